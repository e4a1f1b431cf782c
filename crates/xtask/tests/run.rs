//! `cargo xtask run` as a user calls it. Intel's adapter is chosen so that ours need not be built.

use std::process::{Command, Output};

const MISUSE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/misuse.py");

fn run(options: &[&str], words: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command.args(["run", "--adapter", "v2", "--profile", "dev"]);
    command.args(options).arg("--").args(words);
    command
}

#[track_caller]
fn assert_ends(mut command: Command, code: i32, in_stderr: &str) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(status.code() == Some(code) && stderr.contains(in_stderr), "{status}:\n{stderr}");
}

fn validated(misuse: &str) -> Command {
    run(&["--validate"], &["python", MISUSE, misuse])
}

#[test]
fn the_folder_the_arguments_and_the_exit_code_pass_through() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"printf '%s|' "$(pwd -P)" "$@"; exit 42"#;
    let mut command = run(&[], &["sh", "-c", script, "sh", "--help", "--", "a b", ""]);
    let output = command.current_dir(&folder).output().unwrap();
    let expected = format!("{}|--help|--|a b||", folder.path().canonicalize().unwrap().display());
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn sycl_lists_the_gpu_once_beside_the_cpu() {
    let script = "import dpctl; print(*sorted(d.filter_string for d in dpctl.get_devices()))";
    let output = run(&[], &["python", "-c", script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "level_zero:gpu:0 opencl:cpu:0\n");
}

#[test]
fn a_missing_program_is_named() {
    assert_ends(run(&[], &["no-such-program"]), 1, "can't start `no-such-program`");
}

#[test]
fn validation_passes_a_correct_program() {
    assert_ends(validated("none"), 0, "found nothing");
}

#[test]
fn validation_fails_on_a_refused_call() {
    assert_ends(validated("bad-parameter"), 1, "INVALID_NULL_POINTER) in zeContextCreate");
}

#[test]
fn validation_fails_on_a_leak_that_the_layer_and_the_software_gpu_both_see() {
    assert_ends(validated("leak"), 1, "2 findings");
}

#[test]
fn validation_fails_on_a_breach_that_only_the_software_gpu_sees() {
    assert_ends(validated("two-events-in-one-slot"), 1, "soft-gpu: breach: zeEventCreate");
}

#[test]
fn validation_fails_where_the_layer_never_ran() {
    assert_ends(run(&["--validate"], &["true"]), 1, "the layer gave no full report");
}
