//! What a SYCL runtime gets under `run` and `install`, by its release.

use std::fs;
use std::path::Path;
use std::process::Command;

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
