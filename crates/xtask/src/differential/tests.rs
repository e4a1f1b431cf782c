//! Compares fake programs, which crash, hang and differ.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use super::*;
use crate::conformance::results::Outcome::{self, *};
use crate::stack::Environment;

/// Stands in for an adapter, since every shell loads it.
fn libc() -> PathBuf {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap().into()
}

/// Runs `program` on the three targets, each with its value of `CASES`.
fn compare_with(
    program: &Path,
    arguments: &[&str],
    cases: [&str; 3],
    filter: &Filter,
) -> Comparison {
    let (logs, preset) = (tempfile::tempdir().unwrap(), Preset::Bmg);
    let program = Program::new(program, &[preset], "").unwrap();
    let arguments: Vec<_> = arguments.iter().map(OsString::from).collect();
    let job = |(target, cases)| Job {
        program: &program,
        preset,
        target,
        environment: Environment::default().with("CASES", cases),
        libraries: Libraries { loader: "".into(), adapter: libc() },
        filter,
        arguments: &arguments,
        log: log(logs.path(), preset, target, &program),
        timeout: Duration::from_secs(5),
    };
    let jobs: Vec<_> = preset.targets().into_iter().zip(cases).map(job).collect();
    verdict::comparisons(parallel::map(&jobs, NonZeroUsize::new(3), Job::run).unwrap()).remove(0)
}

fn scripts(scripts: [&str; 3]) -> Comparison {
    compare_with(Path::new("/bin/sh"), &["-c", "eval \"$CASES\""], scripts, &Filter::default())
}

fn catch2(cases: [&str; 3], filter: &Filter) -> Comparison {
    compare_with(
        &checkout().join("crates/xtask/src/differential/fake_catch2.sh"),
        &[],
        cases,
        filter,
    )
}

fn outcomes(comparison: &Comparison, column: usize) -> Vec<Outcome> {
    comparison.rows().iter().map(|row| row.tests[column].outcome).collect()
}

#[test]
fn what_passes_on_intels_must_pass_on_ours_in_both_modes() {
    assert_eq!(scripts(["true"; 3]).problems(), [""; 0]);
    for (ours, outcome) in [("exit 3", Failed), ("kill -KILL $$", Crashed)] {
        for (column, all) in
            [[ours, "true", "true"], ["true", ours, "true"]].into_iter().enumerate()
        {
            let comparison = scripts(all);
            assert_eq!(outcomes(&comparison, column), [outcome]);
            assert_eq!(comparison.problems(), ["bmg sh::main: passes only on Intel's"]);
        }
    }
}

#[test]
fn a_hang_ends_with_all_the_processes_of_the_program() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let hang = format!("sleep 600 & echo $! >{}; wait", file.path().display());
    assert_eq!(outcomes(&scripts([&hang, "true", "true"]), 0), [Hung]);
    let status = format!("/proc/{}/status", fs::read_to_string(file).unwrap().trim());
    let lives = || fs::read_to_string(&status).is_ok_and(|text| !text.contains("zombie"));
    assert!((0..300).any(|_| !lives() || (thread::sleep(Duration::from_millis(100)), false).1));
}

#[test]
fn a_breach_counts_only_against_ours() {
    let breach = "echo 'soft-gpu: breach: zeFake: misuse' >&2";
    assert_eq!(scripts(["true", "true", breach]).problems(), [""; 0]);
    assert_eq!(
        scripts(["true", breach, "true"]).problems(),
        ["bmg sh::main: ours misuses Level Zero"]
    );
}

#[test]
fn different_text_is_reported() {
    let differs = |all| report::describe(&scripts(all)).contains("print different text");
    assert_eq!([["echo 1"; 3], ["echo 1", "echo 1", "echo 2"]].map(differs), [false, true]);
    assert!(!differs(["printf '<LEVEL_ZERO>[WARNING]: a\\n\\n1'", "echo 1", "echo 1"]));
}

#[test]
fn another_adapter_or_none_or_no_pass_on_intels_shows_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let stranger = folder.path().canonicalize().unwrap().join("libur_adapter_level_zero_v2.so.0");
    fs::copy(libc().with_file_name("libm.so.6"), &stranger).unwrap();
    let load = format!("LD_PRELOAD={} /bin/true", stranger.display());
    let expected = format!("bmg rs sh: it loaded {}", stranger.display());
    assert_eq!(scripts([&load, "true", "true"]).problems(), [expected]);

    let mut comparison = scripts(["true"; 3]);
    comparison.programs[0][0].loaded_adapter = false;
    assert_eq!(comparison.problems(), ["bmg rs sh: it didn't load the adapter"]);
    assert_eq!(
        scripts(["false"; 3]).problems(),
        ["bmg: nothing loads Intel's adapter and passes on it"]
    );
}

#[test]
fn a_crash_or_a_hang_costs_only_its_own_case() {
    let cases = "a<1,2>_pass b_crash c_fail d_hang e_skip f_signal g_pass";
    let comparison = catch2([cases; 3], &Filter::default());
    assert_eq!(outcomes(&comparison, 0), [Passed, Crashed, Failed, Hung, Skipped, Crashed, Passed]);
    assert_eq!(comparison.rows()[2].tests[0].message, "Expression at fake.cpp:7");
    assert!(comparison.rows()[5].tests[0].message.contains("SIGKILL"));
    assert_eq!(comparison.problems(), [""; 0]);
}

#[test]
fn trouble_in_or_outside_a_case_is_laid_to_its_place() {
    for (cases, expected) in [
        (["a_pass b_breach"; 3], "bmg fake_catch2.sh::b_breach: ours misuses Level Zero"),
        (["a_pass b_vanish"; 3], "bmg rs fake_catch2.sh: 1 cases were not run"),
        (
            ["a_pass b_die_at_exit", "a_pass", "a_pass"],
            "bmg fake_catch2.sh::main: passes only on Intel's",
        ),
        (
            ["a_pass", "a_pass", "a_pass b_pass"],
            "bmg fake_catch2.sh::b_pass: passes only on Intel's",
        ),
    ] {
        assert_eq!(catch2(cases, &Filter::default()).problems()[0], expected);
    }
}

#[test]
fn cases_that_share_a_name_are_judged_apart() {
    let (ours, intels) = ("a:pass b:crash a:fail", "a:pass b:crash a:pass");
    assert_eq!(
        catch2([ours, intels, intels], &Filter::default()).problems(),
        ["bmg fake_catch2.sh::a (2): passes only on Intel's"]
    );
    let comparison = catch2(["a:crash a:pass b:pass"; 3], &Filter::default());
    assert_eq!(outcomes(&comparison, 0), [Crashed, NotRun, Passed]);
}

#[test]
fn a_failure_that_catch2_forgives_is_a_failure() {
    assert_eq!(
        catch2(["a:mayfail", "a:pass", "a:pass"], &Filter::default()).problems(),
        ["bmg fake_catch2.sh::a: passes only on Intel's"]
    );
}

#[test]
fn a_program_that_cannot_start_counts_as_not_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let comparison = compare_with(file.path(), &[], [""; 3], &Filter::default());
    assert_eq!(outcomes(&comparison, 0), [NotRun]);
    assert!(comparison.rows()[0].tests[0].message.starts_with("can't start"));
}

#[test]
fn filters_choose_programs_and_cases() {
    let filter = Filter { wanted: vec!["fake::_pass".into()], unwanted: vec!["::c_".into()] };
    assert_eq!(outcomes(&catch2(["a_pass b_fail c_pass"; 3], &filter), 0), [Passed]);
    assert_eq!(["a_fake", "real"].map(|name| filter.admits_program(name)), [true, false]);
}
