//! The wheel, and its command `ur-l0-rs`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use windows_tests::command::{exits_with, installed, ur_l0_rs};
use windows_tests::folder::*;

const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";
const INSTALLED_NAME: &str = "ur_adapter_level_zero.dll";

fn program() -> PathBuf {
    built(r"examples\program.exe")
}

fn run<const N: usize>(arguments: [&str; N]) -> Command {
    let mut command = ur_l0_rs(["run", "--"]);
    command.arg(program()).args(arguments);
    command
}

fn names_in(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().flat_map(name).collect();
    names.sort();
    names
}

/// A folder that doesn't exist yet.
fn new_folder() -> PathBuf {
    let _ = fs::remove_dir_all(folder_of_test());
    folder_of_test()
}

/// The value that `install` tells the user to set.
fn install(folder: &Path) -> String {
    let stdout = exits_with(0, ur_l0_rs(["install"]).arg(folder)).stdout;
    let assignment = format!("set {SEARCH_PATH}=");
    stdout.lines().find_map(|line| line.trim().strip_prefix(&assignment)).expect(&stdout).into()
}

#[test]
fn the_wheel_has_the_command_and_three_libraries() {
    assert_eq!(names_in(&installed("bin")), ["ur-l0-rs.exe"]);
    let libraries = [ADAPTER, "ur_l0_rs_placeholder.dll", "ur_l0_rs_proxy.dll"];
    assert_eq!(names_in(&installed(r"Library\bin")), libraries);
}

#[test]
fn after_install_intels_loader_has_one_level_zero_adapter_which_is_ours() {
    let folder = new_folder();
    let value = install(&folder);
    assert_eq!(install(&folder), value);
    let started = |task| exits_with(0, Command::new(program()).arg(task).env(SEARCH_PATH, &value));
    let stdout = started("work").stdout;
    assert_eq!(stdout, format!("worked on {:?}\n", folder.join(INSTALLED_NAME)));
    assert_eq!(started("sycl").stdout, "filled\n");

    fs::write(folder.join("notes.txt"), "mine").unwrap();
    for _ in 0..2 {
        exits_with(0, ur_l0_rs(["uninstall"]).arg(&folder));
        assert_eq!(names_in(&folder), ["notes.txt"]);
    }
}

#[test]
fn intels_adapter_is_neither_overwritten_nor_removed() {
    let folder = Folder(new_folder());
    fs::create_dir_all(&folder.0).unwrap();
    let copy = folder.add(&intels(INTELS_ADAPTER));
    assert!(exits_with(1, ur_l0_rs(["install"]).arg(&folder.0)).stderr.contains("is not ours"));
    exits_with(0, ur_l0_rs(["uninstall"]).arg(&folder.0));
    assert_eq!(names_in(&folder.0), [INTELS_ADAPTER]);
    assert!(fs::read(copy).unwrap() == fs::read(intels(INTELS_ADAPTER)).unwrap());
}

#[test]
fn run_leads_the_loader_and_sycl_to_our_adapter() {
    let stdout = exits_with(0, &mut run(["work"])).stdout;
    assert!(stdout.contains(r"\\ur-l0-rs\\") && stdout.contains(INSTALLED_NAME), "{stdout}");
    assert_eq!(exits_with(0, &mut run(["sycl"])).stdout, "filled\n");
}

#[test]
fn run_passes_the_arguments_and_the_whole_exit_code() {
    let access_violation = 0xc000_0005_u32 as i32;
    for code in [0, 3, 256, access_violation] {
        let arguments = [&code.to_string(), "", "a b", r#"q"\" \"#, "%PATH%", "--stats", "\u{3b1}"];
        assert_eq!(
            exits_with(code, &mut run(arguments)).stdout,
            format!("{:?}\n", &arguments[1..])
        );
    }
    exits_with(127, &mut ur_l0_rs(["run", "--", "no such program"]));
    let refusal = exits_with(125, ur_l0_rs(["run", "--soft-gpu", "--"]).arg(program())).stderr;
    assert!(refusal.contains("needs Linux"), "{refusal}");
}

#[test]
fn the_trace_and_the_statistics_are_written_at_exit() {
    let trace = new_folder().join("a trace.json");
    fs::create_dir_all(folder_of_test()).unwrap();
    let mut command = ur_l0_rs(["run", "--stats", "--trace"]);
    let stderr = exits_with(0, command.arg(&trace).arg(program()).arg("sycl")).stderr;
    assert!(stderr.contains("urQueueFinish"), "{stderr}");
    let trace: serde_json::Value = serde_json::from_slice(&fs::read(trace).unwrap()).unwrap();
    let fills = trace["traceEvents"].as_array().unwrap().iter();
    let fills = fills.filter(|event| event["name"] == "urEnqueueUSMFill");
    assert_eq!(fills.map(|event| &event["cat"]).collect::<Vec<_>>(), ["host", "device"]);
}

/// Intel's adapters can't be loaded here, for want of UMF.
#[test]
fn compare_tells_which_adapter_a_run_used() {
    let compare = |task| exits_with(125, ur_l0_rs(["compare"]).arg(program()).arg(task)).stdout;
    let not_ours = "no queue on this adapter";
    let report = compare("sycl");
    assert!(
        report.contains("Intel's adapter is missing") && !report.contains(not_ours),
        "{report}"
    );
    let report = compare("3");
    assert!(report.contains(not_ours) && report.contains("exit code: 3"), "{report}");
}

#[test]
fn ending_run_ends_the_program() {
    let mut command = run(["wait"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _input_stays_open = child.stdin.take();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "waiting");
    child.kill().and_then(|()| child.wait()).unwrap();
    let (sender, end_of_output) = mpsc::channel();
    thread::spawn(move || sender.send(lines.count()));
    assert_eq!(end_of_output.recv_timeout(testkit::DEFAULT_TIMEOUT), Ok(0));
}

#[test]
fn devices_lists_the_tree() {
    let stdout = exits_with(0, ur_l0_rs(["devices"]).env("SOFT_GPU_PRESET", "bmg")).stdout;
    assert!(stdout.contains("gpu 0: Intel(R) Graphics [0xe202]"), "{stdout}");
}

#[test]
fn doctor_finds_what_keeps_programs_from_the_adapter() {
    let value = install(&new_folder());
    let intels_first = format!("\"{}\",{value}", intels("").display());
    let unquoted = value.trim_matches('"');
    for (code, variable, finding) in [
        (0, (SEARCH_PATH, &*value), "the adapter serves the release of"),
        (1, (SEARCH_PATH, unquoted), "put one with a colon or a semicolon in quotes"),
        (1, (SEARCH_PATH, &intels_first), "shadows this adapter"),
        (1, ("ONEAPI_DEVICE_SELECTOR", "opencl:*"), "hides every Level Zero GPU"),
    ] {
        let mut doctor = ur_l0_rs(["doctor", "--runtime"]);
        doctor.arg(intels(UR_LOADER)).env(SEARCH_PATH, &value).envs([variable]);
        let stdout = exits_with(code, &mut doctor).stdout;
        assert!(stdout.contains(finding), "{stdout}");
    }
}

#[test]
fn doctor_finds_the_loader_of_the_active_environment_under_either_name() {
    for loader in [intels(UR_LOADER)].into_iter().chain(older_loaders()) {
        let mut doctor = ur_l0_rs(["doctor"]);
        doctor.env("VIRTUAL_ENV", loader.ancestors().nth(3).unwrap()).env("PATH", intels(""));
        let stdout = exits_with(1, &mut doctor).stdout;
        let served = stdout.lines().find(|line| line.contains("the adapter serves the release of"));
        assert!(served.expect(&stdout).ends_with(loader.file_name().unwrap().to_str().unwrap()));
    }
}

/// The software GPU has no compiler here.
#[test]
fn selftest_passes_copies_and_fills_and_reports_that_kernels_fail() {
    let stdout = exits_with(1, &mut ur_l0_rs(["selftest"])).stdout;
    assert!(stdout.lines().next().unwrap().contains(" on Windows "), "{stdout}");
    for line in ["ok      copies", "ok      fills", "FAILED  a chain of", "ok      clean exit"] {
        assert_eq!(stdout.matches(line).count(), 3, "{line}: {stdout}");
    }
}
