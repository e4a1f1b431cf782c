use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

/// A program that uses the adapter.
const PROGRAM: &str = r#""$0" exercise 0 0 0 >/dev/null"#;

fn events(file: impl AsRef<std::path::Path>) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn sycl_gets_our_adapter_alone_and_keeps_the_cpu() {
    let (user, intels) = (User::new(), testkit::oneapi_prefix().join("lib"));
    let mut command = user.ur_l0_rs(&["run", "--soft-gpu", "--", "python", "-c", LIST_DEVICES]);
    command.env_remove(DRIVERS).env(SEARCH_PATH, &intels);
    command.env("UR_ADAPTERS_FORCE_LOAD", intels.join("libur_adapter_level_zero_v2.so.0"));
    let expected = "level_zero:gpu:0 opencl:cpu:0 libur_adapter_level_zero_rs.so\n";
    assert_eq!(said(&mut command).ok(), expected);
}

#[test]
fn sycl_gets_intels_adapters_back_after_install_and_inside_run() {
    let user = User::new();
    said(&mut user.ur_l0_rs(&["install", "adapters"])).ok();
    let mut command = user.ur_l0_rs(&["run", UR_L0_RS, "run", "--adapter", "Intel"]);
    command.args(["python", "-c", LIST_DEVICES]).env(SEARCH_PATH, user.path("adapters"));
    let listed = said(&mut command).ok();
    let is_intels = listed.contains("level_zero_v2.so") && !listed.contains("level_zero_rs");
    assert!(listed.starts_with("level_zero:gpu:0 ") && is_intels, "{listed}");

    let mut others = user.ur_l0_rs(&["run", "--adapter=intel", "printenv", SEARCH_PATH]);
    assert_eq!(said(others.env(SEARCH_PATH, "/a,adapters,'/b:c'")).ok(), "/a,\"/b:c\"\n");
    said(&mut user.ur_l0_rs(&["run", "--adapter=intel", "--stats", "true"])).fails(125, "--stats");
}

#[test]
fn a_sycl_program_is_told_of_a_lost_device_and_on_request_of_any_failure() {
    let user = User::new();
    let run = |options: &[&str], fault: &str| {
        let script = "import dpnp; print(dpnp.arange(9, device='gpu').sum())";
        let mut command = user.ur_l0_rs(&[&["run"], options, &["python", "-c", script]].concat());
        said(command.env("SOFT_GPU_FAIL", fault)).stderr
    };
    let lost = run(&[], "zeEventHostSynchronize:1:DEVICE_LOST");
    let ours = Vec::from_iter(lost.lines().filter(|line| line.starts_with("ur-l0-rs: ")));
    assert!(matches!(ours[..], [line] if line.contains("oldest first: `")), "{lost}");

    let [silent, explained] =
        [&[][..], &["--explain"]].map(|options| run(options, "zeKernelCreate:1:INVALID_ARGUMENT"));
    assert!(silent.contains("Traceback") && !silent.contains("ur-l0-rs: "), "{silent}");
    assert!(explained.contains("ur-l0-rs: urKernelCreate: zeKernelCreate returned"), "{explained}");
}

#[test]
fn a_trace_can_leave_out_the_host_calls() {
    let user = User::new();
    let options = ["run", "--trace", "t.json", "--no-host-calls", "sh", "-c", PROGRAM, UR_L0_RS];
    said(&mut user.ur_l0_rs(&options)).ok();
    let events = events(user.path("t.json"));
    assert_eq!(
        BTreeSet::from_iter(events.iter().flat_map(|it| it["cat"].as_str())),
        ["device"].into()
    );
    said(&mut user.ur_l0_rs(&["run", "--no-host-calls", "true"])).fails(2, "--trace");
}

#[test]
fn the_software_gpu_steers_libraries_to_portable_kernels_and_keeps_what_the_user_set() {
    let names = ["SOFT_GPU_PRESET", "GGML_SYCL_ENABLE_ESIMD", "XLA_FLAGS", "OCL_ICD_FILENAMES"];
    let seen = |values: [&str; 4]| {
        let user = User::new();
        let mut command = user.ur_l0_rs(&["run", "--soft-gpu", "--", "printenv"]);
        said(command.args(names).envs(names.into_iter().zip(values))).ok()
    };
    let driver = testkit::built_library("ze_soft_gpu").display().to_string();
    let flag = "--xla_gpu_gemm_rewrite_size_threshold";
    let ours = format!("{flag}={}", i64::MAX);
    assert_eq!(seen([""; 4]), format!("generic\n0\n {ours}\n{driver}\n"));
    assert_eq!(seen(["dg2", "1", "--a", "b"]), format!("dg2\n1\n--a {ours}\nb:{driver}\n"));
    for kept in [&format!("{flag}=7"), "flags.txt"] {
        assert_eq!(seen(["", "", kept, &driver]), format!("generic\n0\n{kept}\n{driver}\n"));
    }
}

#[test]
fn the_software_gpus_switch_for_leaks_covers_those_of_usm() {
    for (given, expected) in [("", "1\n"), ("off", "off\n")] {
        let user = User::new();
        let mut command =
            user.ur_l0_rs(&["run", "--soft-gpu", "printenv", "UR_L0_RS_REPORT_LEAKS"]);
        assert_eq!(said(command.env("SOFT_GPU_LEAKS", given)).ok(), expected);
    }
}

#[test]
fn arguments_and_the_exit_code_pass_through() {
    let words: [&[u8]; _] = [b"--help", b"--", b"--stats", b"a  b", b"", b"$HOME*'\"\\", b"\xff\n"];
    let script = r#"printf '%s|' "$@"; exit 42"#;
    for options in [&["run", "--"][..], &["run"], &["run", "--stats", "--trace", "t.json", "--"]] {
        let user = User::new();
        let mut command = user.ur_l0_rs(options);
        command.args(["sh", "-c", script, "sh"]).args(words.map(OsStr::from_bytes));
        let output = command.output().unwrap();
        assert_eq!(output.stdout, [&words.join(&b'|')[..], b"|"].concat());
        assert_eq!((output.status.code(), &*output.stderr), (Some(42), &[][..]));
    }
}

#[test]
fn a_signal_reaches_the_command_and_its_death_reaches_the_caller() {
    let user = User::new();
    let script = "trap 'kill -USR1 $$' TERM; echo $$; read line";
    let mut command = user.ur_l0_rs(&["run", "--trace", "t.json", "--", "sh", "-c", script]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (_open, stdout) = (child.stdin.take(), child.stdout.take().unwrap());
    assert_eq!(BufReader::new(stdout).lines().next().unwrap().unwrap(), child.id().to_string());
    // SAFETY: the process is our child, and hasn't been waited for.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGUSR1));
}

#[test]
fn the_same_signals_are_ignored_and_blocked() {
    let user = User::new();
    for set_up in [&[][..], &["--ignore-signal=PIPE,HUP", "--block-signal=USR2"]] {
        let masks = |through: &[&str]| {
            let show = ["grep", "^Sig[BI]", "/proc/self/status"];
            said(user.command("env").args(set_up).args(through).args(show)).ok()
        };
        assert_eq!(masks(&[UR_L0_RS, "run", "--"]), masks(&[]));
    }
}

#[test]
fn our_own_failures_have_the_codes_of_env() {
    let user = User::new();
    user.write("script.py", "print()");
    said(&mut user.ur_l0_rs(&["run", "--", "no-such-program"])).fails(127, "`no-such-program`");
    said(&mut user.ur_l0_rs(&["run", "--", "./script.py"])).fails(126, "Permission denied");
    said(&mut user.ur_l0_rs(&["run", "--trace", "no/t.json", "true"])).fails(125, "no/t.json");
    said(&mut user.ur_l0_rs(&["run", "--trace", "script.py", "true"])).fails(125, "not a trace");
    user.write("other.json", r#"{"traceEvents":[{"name":"of another tool"}]}"#);
    said(&mut user.ur_l0_rs(&["run", "--trace", "other.json", "true"])).fails(125, "not a trace");
    assert_eq!(fs::read_to_string(user.path("script.py")).unwrap(), "print()");
}

#[test]
fn a_cache_that_the_loader_cannot_be_told_of_is_refused_with_the_remedy() {
    let user = User::new();
    let mut command = user.ur_l0_rs(&["run", "true"]);
    said(command.env("XDG_CACHE_HOME", user.path("a,b"))).fails(125, "XDG_CACHE_HOME");
}

#[test]
fn processes_share_one_trace_which_the_next_run_replaces() {
    let (user, file) = (User::new(), OsStr::from_bytes(b"my \"trace\"\xff.json"));
    let trace = |script: &str| {
        let mut command = user.ur_l0_rs(&["run", "--trace"]);
        said(command.arg(file).args(["sh", "-c", script, UR_L0_RS])).ok();
        events(user.path(file))
    };
    let events = trace(&format!("cd /; {PROGRAM} & {PROGRAM}; wait"));
    let kernels = events.iter().filter(|event| event["name"] == "rotate");
    assert_eq!(kernels.map(|event| event["pid"].as_u64()).collect::<BTreeSet<_>>().len(), 2);
    assert!(trace("true").is_empty());
}

#[test]
fn a_trace_stays_valid_when_the_disk_is_full() {
    let user = User::new();
    let script = format!("trap '' XFSZ; ulimit -f 100; {PROGRAM}");
    let mut command = user.ur_l0_rs(&["run", "--trace", "t.json", "sh", "-c", &script, UR_L0_RS]);
    said(command.env_remove("SOFT_GPU_CACHE")).fails(0, "the trace stops here");
    assert!(!events(user.path("t.json")).is_empty());
}

#[test]
fn a_sycl_program_gets_its_statistics_and_a_trace_that_survives_a_kill() {
    let (user, sum) = (User::new(), "import dpnp; print(dpnp.arange(9, device='gpu').sum())");
    let finished = said(&mut user.ur_l0_rs(&["run", "--stats", "python", "-c", sum]));
    for part in ["  urEnqueueKernelLaunch", "linear_sequence_step_kernel<", "  device\n"] {
        finished.fails(0, part);
    }
    let fits = |line: &str| line.chars().count() <= 120 && !line.contains("_ZTS");
    assert!(finished.stderr.lines().all(fits), "{}", finished.stderr);
    assert_eq!(finished.stdout, "36\n");

    let script = format!("{sum}; import os, time; time.sleep(1); {sum}; os.kill(os.getpid(), 9)");
    let killed = said(&mut user.ur_l0_rs(&["run", "--trace", "t.json", "python", "-c", &script]));
    assert_eq!(killed.status.signal(), Some(libc::SIGKILL));
    assert!(events(user.path("t.json")).iter().any(|event| event["cat"] == "device"));
}
