//! The SYCL programs in `examples` build with g++, and get right answers on this adapter.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::common::isolated;

/// Every example, or the one that `EXAMPLE` names.
fn sources() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let chosen = env::var_os("EXAMPLE");
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "cpp"));
    files.retain(|file| chosen.is_none() || chosen.as_deref() == file.file_stem());
    files.sort();
    assert!(!files.is_empty(), "there is no such example");
    files
}

fn build(source: &Path, program: &Path) {
    let status = Command::new("g++")
        .args(["-std=c++17", "-Wall", "-Werror", "-o"])
        .args([program, source])
        .args(["-lsycl", "-lcommon_clang", "-l:libze_loader.so.1"])
        .status();
    assert!(status.expect("a C++ compiler, `g++`").success(), "{source:?} doesn't compile");
}

#[test]
fn each_example_is_right_with_no_breach_and_no_leak() {
    let folder = TempDir::new().unwrap();
    for source in sources() {
        let program = folder.path().join(source.file_stem().unwrap());
        // A child makes a folder of its own, so it is told where the program is.
        let path = ("EXAMPLE_PROGRAM", program.to_str().unwrap());
        let given_path = || PathBuf::from(env::var_os(path.0).unwrap());
        isolated(&[path], || build(&source, &given_path()));
        for preset in ["bmg", "pvc-2x2", "tgllp"] {
            for seed in ["", "1"] {
                let vars = [path, ("SOFT_GPU_PRESET", preset), ("SOFT_GPU_SEED", seed)];
                let output = isolated(&vars, || panic!("{}", Command::new(given_path()).exec()));
                let says = |word| output.stdout.lines().any(|line| line.starts_with(word));
                // Of these, only `bmg` has the driver's own graphs.
                let may_lack =
                    preset == "tgllp" || (preset != "bmg" && source.ends_with("graph_capture.cpp"));
                let is_ok = says("ok") || (may_lack && says("unsupported"));
                assert!(is_ok, "{source:?} with {vars:?}: {output:?}");
            }
        }
    }
}
