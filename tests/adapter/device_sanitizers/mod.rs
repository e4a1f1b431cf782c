//! UR's device AddressSanitizer, on top of the adapter. `docs/guide/sanitizers.md` is the manual.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use testkit::releases::{compiler_prefix, served};

use crate::common::rig::Argument::{Buffer, Int, Pointer};
use crate::common::rig::{IN_ORDER, OUT_OF_ORDER, Rig};
use crate::common::{Gpu, UR_LOADER_FILE, cpp, isolated, soft_gpu};
use crate::virtual_memory::fill;

const SOURCE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/adapter/device_sanitizers/program.cpp");

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut compiler = Command::new(compiler_prefix().join("bin/icpx"));
    compiler.args(["-fsycl", "-O1", "-Xarch_device", "-fsanitize=address", SOURCE]);
    compiler.env_remove("LD_LIBRARY_PATH");
    cpp::built(compiler, SOURCE)
});

/// Runs the program on its compiler's runtime. It must succeed unless it is told to make a mistake.
#[track_caller]
fn run(vars: &[(&str, &str)], mistake: Option<&str>) -> testkit::Output {
    let program = &*PROGRAM;
    isolated(vars, || {
        let others = env::var_os("LD_LIBRARY_PATH").unwrap();
        let folders = [compiler_prefix().join("lib")].into_iter().chain(env::split_paths(&others));
        let mut command = Command::new(program);
        command.args(mistake).env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
        let status = command.status().unwrap();
        assert_eq!(status.success(), mistake.is_none(), "{status}");
    })
}

#[test]
fn a_program_without_mistakes_gets_right_results_and_no_report() {
    for preset in ["bmg", "dg2", "pvc", "tgllp"] {
        let preset = ("SOFT_GPU_PRESET", preset);
        for vars in [&[preset][..], &[preset, ("SOFT_GPU_SEED", "1")]] {
            let output = run(vars, None);
            assert!(output.stdout.ends_with("ok\n"), "{vars:?}: {output:?}");
            assert_eq!(output.stderr.trim(), "==== DeviceSanitizer: ASAN", "{vars:?}");
        }
    }
}

#[test]
fn each_mistake_of_a_kernel_is_reported() {
    for (mistake, words) in [
        ("usm", ["out-of-bounds-access on Device USM", "WRITE of size 4", "GID(100, 0, 0)"]),
        ("buffer", ["out-of-bounds-access on Memory Buffer", "READ of size 4", "GID(100, 0, 0)"]),
        ("local", ["out-of-bounds-access on Local Memory", "WRITE of size 4", "LID(19, 0, 0)"]),
        ("freed", ["invalid-argument on kernel", "count_up", "is a released USM pointer"]),
    ] {
        for preset in ["bmg", "tgllp"] {
            let vars = [("SOFT_GPU_PRESET", preset), ("SOFT_GPU_SEED", "2")];
            let report = run(&vars, Some(mistake)).stderr;
            assert!(words.iter().all(|word| report.contains(word)), "{mistake}: {report}");
        }
    }
}

/// Each release has a layer of its own, and only 2025.3 a compiler. So these kernels have no
/// checks, but the layer still keeps its shadow memory and stands in for buffers.
#[test]
fn the_layer_of_each_later_release_keeps_its_shadow_memory() {
    for release in served().iter().filter(|release| release.version[0] > 2025) {
        let loader = release.loader();
        let vars = [
            (UR_LOADER_FILE, loader.to_str().unwrap()),
            ("UR_ENABLE_LAYERS", "UR_LAYER_ASAN"),
            ("SOFT_GPU_SEED", "3"),
        ];
        isolated(&vars, || {
            let gpu = Gpu::start();
            through_the_layer(&Rig::new(&gpu));
            assert!(soft_gpu::calls("zeVirtualMemMap") > 1, "{} has no layer", release.name());
            ok!(urAdapterRelease(gpu.adapter));
            ok!(urLoaderTearDown());
        });
    }
}

fn through_the_layer(rig: &Rig) {
    // The shadow of so many bytes takes several mappings.
    const SIZE: usize = 4 << 20;
    for flags in [IN_ORDER, OUT_OF_ORDER] {
        let (queue, add) = (rig.queue(flags), rig.kernel(c"add"));
        let (memory, buffer) = (rig.device_memory(SIZE), rig.buffer(&[1, 2, 3]));
        fill(queue, memory, SIZE, 7);
        queue.finish();
        queue.run(add, 2, &[Pointer(memory), Int(1)]);
        assert_eq!(queue.read::<i32>(memory, 3), [8, 8, 7]);
        queue.run(add, 3, &[Buffer(buffer), Int(10)]);
        assert_eq!(queue.read_buffer::<i32>(buffer, 3), [11, 12, 13]);
    }
}
