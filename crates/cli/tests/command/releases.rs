//! What a SYCL runtime gets under `run` and `install`, by its release.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use testkit::releases::{served, unserved_loader};

use crate::support::*;

const V2: &str = "SYCL_UR_USE_LEVEL_ZERO_V2";
const INTELS: &str = "ur-l0-rs: using Intel's adapter from ";
const NONE: &str = "no adapter of Intel's was found";

/// Prints whether `sycl::device::get_devices` of the given runtime lists a GPU, and a CPU.
const HAS_DEVICES: &str = "import ctypes, sys
get = ctypes.CDLL(sys.argv[1])._ZN4sycl3_V16device11get_devicesENS0_4info11device_typeE
for name, kind in ('gpu', 3), ('cpu', 4):
    vector = (ctypes.c_size_t * 3)()
    get(vector, kind)
    if vector[0] != vector[1]: print(name)";

/// Lists the devices of `sycl`: once under `run`, and once after `install`.
fn listings(user: &User, sycl: &Path) -> [Command; 2] {
    said(&mut user.ur_l0_rs(&["install", "adapters"])).ok();
    let mut commands = [user.ur_l0_rs(&["run", "python"]), user.command("python")];
    commands[1].env(SEARCH_PATH, user.path("adapters"));
    for command in &mut commands {
        command.args(["-c", HAS_DEVICES]).arg(sycl).env_remove(V2).env("SOFT_GPU_LEAKS", "off");
    }
    commands
}

/// The program lists these devices, and stderr is one line with this part.
#[track_caller]
fn assert_lists(command: &mut Command, devices: &str, part: &str) {
    let said = said(command);
    assert!(said.stderr.lines().count() == 1 && said.stderr.contains(part), "{said:#?}");
    assert_eq!(said.ok(), devices);
}

/// Adapters of the newest release are on `LD_LIBRARY_PATH` too, and must be passed over.
#[test]
fn oneapi_2025_0_gets_intels_adapter_or_no_gpu_with_and_without_another_back_end() {
    let level_zero = "libur_adapter_level_zero.so.0";
    let opencl = "libur_adapter_opencl.so.0";
    for (adapters, devices, part) in [
        (&[level_zero, opencl][..], "gpu\ncpu\n", INTELS),
        (&[level_zero], "gpu\n", INTELS),
        (&[opencl], "cpu\n", NONE),
        (&[], "", NONE),
    ] {
        let user = User::new();
        fs::create_dir(user.path("lib")).unwrap();
        for name in ["libsycl.so.8", "libur_loader.so.0", "libumf.so.0"].iter().chain(adapters) {
            fs::copy(unserved_loader().with_file_name(name), user.path("lib").join(name)).unwrap();
        }
        for mut command in listings(&user, &user.path("lib/libsycl.so.8")) {
            command.env("LD_LIBRARY_PATH", user.library_path("none"));
            assert_lists(&mut command, devices, part);
        }
    }
}

/// Intel's two adapters choose between themselves, so the GPU is lost if either is hidden.
#[test]
fn a_newer_release_gets_whichever_of_intels_adapters_takes_the_gpu() {
    let (user, newest) = (User::new(), testkit::oneapi_prefix().join("lib/libsycl.so.9"));
    let sycl = user.altered_copy(&newest, &[("urQueueFlush", "urQueueFlash")]);
    for (mut command, use_v2) in listings(&user, &sycl).into_iter().zip(["1", "0"]) {
        assert_lists(command.env(V2, use_v2), "gpu\ncpu\n", INTELS);
    }
}

/// It opens only the name that this variable chooses.
#[test]
fn oneapi_2025_2_gets_our_adapter_under_either_name() {
    let release = served().into_iter().find(|release| release.name() == "2025.2").unwrap();
    let (user, lib) = (User::new(), release.prefix.join("lib"));
    std::os::unix::fs::symlink(&lib, user.path("lib")).unwrap();
    for use_v2 in ["0", "1"] {
        for mut command in listings(&user, &lib.join("libsycl.so.8")) {
            command.env(V2, use_v2).env("LD_LIBRARY_PATH", user.library_path("none"));
            let said = said(command.env("UR_L0_RS_STATS", "1"));
            said.fails(0, "urDeviceGet");
            assert_eq!(said.stdout, "gpu\n");
        }
    }
}

/// `run` on a C program that lists GPUs through `sycl`, and finds it by its `RUNPATH` alone.
fn run_linked_to(user: &User, sycl: &Path) -> Command {
    let source = "extern void list(long *, int) __asm__(\"_ZN4sycl3_V16device11get_devicesENS0_4info11device_typeE\");
        int main(void) { long gpus[3]; list(gpus, 3); return gpus[0] == gpus[1]; }";
    user.write("a/b/list.c", source);
    let mut compiler = user.command("cc");
    compiler.args([
        "a/b/list.c",
        "-o",
        "a/b/list",
        "-Wl,--allow-shlib-undefined,-rpath,$ORIGIN/../../lib",
    ]);
    said(compiler.arg(sycl)).ok();
    // What the runtime needs, without the other runtimes of that folder.
    let needed = user.write("needed/none", "").with_file_name("");
    for file in fs::read_dir(testkit::oneapi_prefix().join("lib")).unwrap().flatten() {
        let name = file.file_name().into_string().unwrap();
        if !name.starts_with("libsycl")
            && !name.starts_with("libur_")
            && !name.starts_with("python")
        {
            std::os::unix::fs::symlink(file.path(), needed.join(name)).unwrap();
        }
    }
    let others = user.library_path("libsycl.so.9");
    let folders = [needed].into_iter().chain(env::split_paths(&others).skip(1));
    let mut command = user.ur_l0_rs(&["run", "a/b/list"]);
    command.env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
    command.env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX").env("SOFT_GPU_LEAKS", "off");
    command
}

#[test]
fn run_gets_past_adapters_that_are_built_in_unless_another_runtime_may_be_meant() {
    let user = User::new();
    let mut command = run_linked_to(&user, &user.sycl_with_adapters_built_in(&[]));
    assert_lists(&mut command, "", "built in, so UR_ADAPTERS_FORCE_LOAD loads this adapter");
    said(command.env("VIRTUAL_ENV", testkit::oneapi_prefix())).fails(1, "the program may load");
}

#[test]
fn run_says_that_it_cannot_get_past_those_of_an_unknown_release() {
    let user = User::new();
    let sycl = user.sycl_with_adapters_built_in(&[("urQueueFlush", "urQueueFlash")]);
    said(&mut run_linked_to(&user, &sycl))
        .fails(1, "can't be forced on it because its release is not");
}
