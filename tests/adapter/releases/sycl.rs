//! `program.cpp`, built against each release's SYCL and run on its runtime.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use testkit::releases::{Release, compiler_prefix, served};

use super::THROUGH_WORD_ZERO;
use crate::common::rig::KERNELS;
use crate::common::{cpp, isolated};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/adapter/releases/program.cpp");

fn built_by_gcc(Release { prefix, version }: &Release) -> PathBuf {
    let mut libraries =
        ["libsycl.so.8", "libsycl.so.9"].iter().map(|it| prefix.join("lib").join(it));
    let mut compiler = Command::new("g++");
    compiler.args(["-Wall", "-Werror", SOURCE, "-isystem"]).arg(prefix.join("include"));
    compiler.arg(libraries.find(|library| library.exists()).expect("a SYCL runtime"));
    compiler.args((*version < [2025, 2, 0]).then_some("-DONEAPI_2025_1"));
    compiler.arg("-Wl,--allow-shlib-undefined");
    cpp::built(compiler, SOURCE)
}

/// What the program prints, once it has succeeded with no breach and no leak.
#[track_caller]
fn run(program: &Path, runtime: &Path, vars: &[(&str, &str)]) -> String {
    let output = isolated(vars, || {
        let kernels = program.with_extension("spv");
        fs::write(&kernels, testkit::spirv(KERNELS)).unwrap();
        let others = env::var_os("LD_LIBRARY_PATH").unwrap();
        let folders = [runtime.join("lib")].into_iter().chain(env::split_paths(&others));
        let mut command = Command::new(program);
        command.arg(kernels).env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
        panic!("{}", command.exec())
    });
    assert!(output.stdout.ends_with("ok\n"), "{runtime:?} with {vars:?}: {output:?}");
    output.stdout
}

/// The newest device, and an older one whose queues are batched, with commands reordered.
const DEVICES: [&[(&str, &str)]; 2] = [
    &[("SOFT_GPU_SEED", "1"), THROUGH_WORD_ZERO],
    &[("SOFT_GPU_SEED", "2"), ("SOFT_GPU_PRESET", "tgllp")],
];

#[test]
fn a_sycl_program_is_right_and_sees_the_same_device_under_every_release() {
    let releases = served();
    let programs: Vec<_> = releases.iter().map(built_by_gcc).collect();
    for vars in DEVICES {
        let under = |(release, program): (&Release, &PathBuf)| run(program, &release.prefix, vars);
        let outputs: Vec<_> = releases.iter().zip(&programs).map(under).collect();
        assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:#?}");
        for line in ["updated a graph", "copied bindless images"] {
            assert!(vars != DEVICES[0] || outputs[0].contains(line), "{}", outputs[0]);
        }
        assert!(outputs[0].contains("Unified Runtime over Level-Zero V2"), "{}", outputs[0]);
    }
}

#[test]
fn so_is_one_from_the_sycl_compiler_of_2025_3() {
    let prefix = compiler_prefix();
    let mut compiler = Command::new(prefix.join("bin/icpx"));
    compiler.args(["-fsycl", "-O1", SOURCE]).env_remove("LD_LIBRARY_PATH");
    let program = cpp::built(compiler, SOURCE);
    for vars in DEVICES {
        assert!(run(&program, &prefix, vars).contains("ran single-source kernels"));
    }
}
