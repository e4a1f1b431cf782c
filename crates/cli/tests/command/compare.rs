//! `compare`, on real SYCL runtimes with Intel's adapters.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use testkit::releases::{compiler_prefix, served, unserved_loader};

use crate::support::*;

/// Makes a queue on the GPU through the SYCL runtime `argv[1]`, and goes on without one.
const QUEUE: &str = r#"#include <dlfcn.h>
#include <stdlib.h>
#include <functional>
int main(int, char **argv) {
    void *sycl = dlopen(argv[1], RTLD_NOW);
    struct { void *start, *end, *room; } gpus;
    ((void (*)(void *, int))dlsym(sycl, "_ZN4sycl3_V16device11get_devicesENS0_4info11device_typeE"))(&gpus, 3);
    static void *queue[8], *properties[8];
    std::function<void()> handler;
    if (gpus.start != gpus.end && !getenv("NO_QUEUE"))
        ((void (*)(void *, void *, void *, void *))dlsym(sycl,
            "_ZN4sycl3_V15queueC1ERKNS0_6deviceERKSt8functionIFvNS0_14exception_listEEERKNS0_13property_listE"
        ))(queue, gpus.start, &handler, properties);
}"#;

/// In a script, it succeeds on Intel's adapter.
const IS_INTELS: &str = r#"[ -z "$UR_ADAPTERS_SEARCH_PATH" ]"#;

fn user() -> User {
    let user = User::new();
    user.write("queue.cpp", QUEUE);
    said(user.command("c++").args(["queue.cpp", "-o", "queue", "-ldl"])).ok();
    user
}

/// Compares a script that first uses the GPU through `sycl`.
fn compare_on(user: &User, sycl: &Path, runs: &str, script: &str) -> Command {
    let script = format!("./queue \"$0\" || exit; {script}");
    let mut command = user.ur_l0_rs(&["compare", "--runs", runs, "--", "sh", "-c", &script]);
    command.arg(sycl).env("SOFT_GPU_LEAKS", "off").env_remove("OCL_ICD_FILENAMES");
    command
}

fn compare(user: &User, runs: &str, script: &str) -> Command {
    compare_on(user, &testkit::oneapi_prefix().join("lib/libsycl.so.9"), runs, script)
}

#[track_caller]
fn assert_reports(command: &mut Command, code: i32, parts: &[&str]) -> String {
    let said = said(command);
    let has_all = parts.iter().all(|part| said.stdout.contains(part));
    assert!(said.status.code() == Some(code) && has_all, "{}\n{said:#?}", said.stdout);
    said.stdout
}

/// The medians of a row: ours and Intel's.
fn medians(report: &str, row: &str) -> [f64; 2] {
    let cells = Vec::from_iter(report.lines().find(|it| it.contains(row)).unwrap().split('|'));
    [2, 3].map(|column| cells[column].split_whitespace().next().unwrap().parse().unwrap())
}

#[test]
fn the_adapters_take_turns_even_after_install_and_each_has_its_own_figures() {
    let user = user();
    said(&mut user.ur_l0_rs(&["install", "adapters"])).ok();
    let script = format!(
        "echo same; if {IS_INTELS}; then echo -n i >>order; python -c \"b'x' * (600 << 20)\"; \
         else echo -n o >>order; fi"
    );
    let mut command = compare(&user, "2", &script);
    let parts =
        ["GPU: Intel(R) ", "adapter: oneAPI 20", "2 runs", "same in every", "is 0 in every"];
    let report = assert_reports(command.env(SEARCH_PATH, user.path("adapters")), 0, &parts);
    assert_eq!(fs::read_to_string(user.path("order")).unwrap(), "oiiooi");
    let [ours, intels] = medians(&report, "Peak memory");
    assert!(ours < 600.0 && (600.0..700.0).contains(&intels), "{report}");
    for row in ["Wall time", "CPU time"] {
        assert!(medians(&report, row).iter().all(|time| *time > 0.0), "{report}");
    }
}

#[test]
fn a_difference_is_shown_and_told_from_output_that_always_varies() {
    let user = user();
    let large = format!("yes | head -n 20000000; {IS_INTELS} && echo 1.0 || printf '\\033```1.1'");
    let parts = [
        "differs between the adapters**, first in line 20000001",
        "\n    ur-l0-rs:  \"\\u{1b}```1.1\"\n    Intel's:   \"1.0\\n\"\n",
    ];
    assert_reports(&mut compare(&user, "1", &large), 1, &parts);
    let parts = ["varies from run to run on ur-l0-rs", "varies from run to run on Intel's"];
    let report = assert_reports(&mut compare(&user, "2", "echo >>count; wc -l count"), 1, &parts);
    assert!(!report.contains("between the adapters"), "{report}");
}

#[test]
fn a_failure_is_shown_with_its_last_words_even_if_only_the_warm_up_had_it() {
    let user = user();
    let once = "[ -e ran ] || { touch ran; echo ouch >&2; kill -KILL $$; }";
    let parts = ["status differs", "1 x signal: 9 (SIGKILL), 1 x exit status: 0", "\n    ouch\n"];
    assert_reports(&mut compare(&user, "1", once), 1, &parts);
    assert_reports(&mut compare(&user, "1", "exit 3"), 1, &["failed** alike, with exit status: 3"]);
    said(&mut user.ur_l0_rs(&["compare", "no-such-program"])).fails(127, "`no-such-program`");
    said(&mut user.ur_l0_rs(&["compare", "--runs", "0", "true"])).fails(2, "--runs");
}

#[test]
fn every_run_gets_the_same_input_from_a_file_or_a_pipe() {
    let user = user();
    let mut file = File::open(user.write("input", "read already, rest\n")).unwrap();
    file.seek(SeekFrom::Start(14)).unwrap();
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"rest\n").unwrap();
    drop(writer);
    for input in [Stdio::from(file), pipe.into()] {
        assert_reports(compare(&user, "1", "cat >>seen").stdin(input), 0, &["No run had output"]);
    }
    assert_eq!(fs::read_to_string(user.path("seen")).unwrap(), "rest\n".repeat(8));
}

#[test]
fn a_run_that_did_not_use_its_adapter_gives_no_figures() {
    let user = user();
    let refused = |command: &mut Command, parts: &[&str]| {
        let report = assert_reports(command, 125, parts);
        assert!(!report.contains("Wall time"), "{report}");
    };
    let (not_ours, not_intels) = ("no queue on this adapter", "no context on Intel's");
    refused(compare(&user, "3", "").env("NO_QUEUE", "1"), &[not_ours]);
    refused(compare(&user, "3", "").env("SOFT_GPU_PRESET", "none such"), &[not_ours, not_intels]);
    refused(&mut user.ur_l0_rs(&["compare", "true"]), &[not_ours, not_intels]);

    said(&mut user.ur_l0_rs(&["install", "adapters"])).ok();
    let own_way = format!("{SEARCH_PATH}=$PWD/adapters ./queue \"$0\"");
    refused(&mut compare(&user, "3", &own_way), &["it ran on this adapter"]);

    let mut unserved =
        compare_on(&user, &unserved_loader().with_file_name("libsycl.so.8"), "3", "");
    std::os::unix::fs::symlink(unserved_loader().parent().unwrap(), user.path("lib")).unwrap();
    refused(unserved.env("LD_LIBRARY_PATH", user.library_path("none")), &["loader is not served"]);

    // Only after the warm-up.
    let script =
        format!("[ -e ran ] && export NO_QUEUE=1; ./queue \"$0\"; {IS_INTELS} && touch ran; true");
    let mut later = user.ur_l0_rs(&["compare", "sh", "-c", &script]);
    refused(later.arg(testkit::oneapi_prefix().join("lib/libsycl.so.9")), &[not_ours]);
}

#[test]
fn compare_and_run_say_that_intels_adapter_is_missing() {
    let user = user();
    fs::create_dir(user.path("lib")).unwrap();
    for file in fs::read_dir(testkit::oneapi_prefix().join("lib")).unwrap().flatten() {
        let (name, copy) = (file.file_name(), user.path("lib").join(file.file_name()));
        if name == "libsycl.so.9" {
            fs::copy(file.path(), copy).unwrap();
        } else if !name.to_string_lossy().starts_with("libur_adapter") {
            std::os::unix::fs::symlink(file.path(), copy).unwrap();
        }
    }
    let mut commands = [
        compare_on(&user, &user.path("lib/libsycl.so.9"), "3", ""),
        user.ur_l0_rs(&["run", "--adapter", "intel", "true"]),
    ];
    for command in &mut commands {
        command.env("LD_LIBRARY_PATH", user.library_path("libsycl.so.9"));
        command.env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX");
    }
    assert_reports(&mut commands[0], 125, &["Intel's adapter is missing", "No such file"]);
    said(&mut commands[1]).fails(0, "Intel's adapter was not found");
}

#[test]
fn both_of_intels_adapters_are_recognised_in_two_releases() {
    for (sycl, release) in [
        (testkit::oneapi_prefix().join("lib/libsycl.so.9"), served().pop().unwrap().name()),
        (compiler_prefix().join("lib/libsycl.so.8"), "2025.3".into()),
    ] {
        let user = user();
        std::os::unix::fs::symlink(sycl.parent().unwrap(), user.path("lib")).unwrap();
        for use_v2 in ["0", "1"] {
            // The second process makes no context, and must not wipe out the first one's log.
            let mut command = compare_on(&user, &sycl, "1", "NO_QUEUE=1 ./queue \"$0\"");
            command.env("LD_LIBRARY_PATH", user.library_path("none"));
            command.env("SYCL_UR_USE_LEVEL_ZERO_V2", use_v2);
            assert_reports(&mut command, 0, &[&format!("adapter: oneAPI {release}")]);
        }
    }
}

#[test]
fn ctrl_c_gives_the_report_so_far_and_a_second_ends_a_program_that_ignores_it() {
    for (trap, has_report) in [("", true), ("trap '' INT;", false)] {
        let user = user();
        said(user.command("mkfifo").arg("alive")).ok();
        let script = format!(
            "echo >>count; [ $(wc -l <count) = 5 ] || exit 0; {trap} exec >alive; echo; exec sleep 600"
        );
        let mut command = compare(&user, "3", &script);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        // The second Ctrl-C leaves the folder of the logs behind.
        command.env("TMPDIR", user.path(""));
        let mut child = command.process_group(0).spawn().unwrap();
        let mut alive = BufReader::new(File::open(user.path("alive")).unwrap());
        alive.read_line(&mut String::new()).unwrap();
        // Signals that are sent close together count as one.
        loop {
            // SAFETY: the group is that of our child, which hasn't been waited for.
            unsafe { libc::kill(-(child.id() as i32), libc::SIGINT) };
            std::thread::sleep(std::time::Duration::from_millis(20));
            if has_report || child.try_wait().unwrap().is_some() {
                break;
            }
        }
        let output = child.wait_with_output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(130));
        for part in ["Interrupted** during run 2 of 3 on ur-l0-rs", "Intel's, 1 run"] {
            assert_eq!(report.contains(part), has_report, "{report}");
        }
        assert_eq!(alive.read(&mut [0]).unwrap(), 0);
    }
}
