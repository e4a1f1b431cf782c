//! Runs part of a test in a process of its own.
//!
//! The loaders and the software GPU read their settings once per process, and report leaks at exit.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use tempfile::TempDir;
use wait_timeout::ChildExt;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// Tells a child which of the test's calls is its own.
const OWN_CALL: &str = "TESTKIT_OWN_CALL";
/// Tells a child where the output of the earlier calls is.
const RECORDINGS: &str = "TESTKIT_RECORDINGS";
/// Carries the message to a second process.
const MESSAGE: &str = "TESTKIT_MESSAGE";
/// Divides the harness's output from the body's, and proves that the body was reached.
const BODY_BEGINS: &str = "testkit: the body begins\n";

thread_local! {
    // The harness gives each test a thread, named after it.
    static CALLS_SO_FAR: Cell<usize> = const { Cell::new(0) };
    static RECORDING_FOLDER: TempDir = TempDir::new().expect("a temporary folder");
}

/// What a child printed from the start of its body to the end of its exit handlers.
#[derive(Clone, Debug)]
pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

/// Runs `body` in a child process with `vars` added to its environment. Panics if the child
/// panics, crashes or takes over two minutes.
///
/// The child runs the current test again from its start, and exits after `body`. There, earlier
/// calls skip their bodies and return what they returned in the parent, so a test may call this
/// many times and assert on each output. Call it from the test's own thread, and not from a body.
#[track_caller]
pub fn isolated(vars: &[(&str, &str)], body: impl FnOnce()) -> Output {
    isolated_within(DEFAULT_TIMEOUT, vars, body)
}

/// [`isolated`], with another time limit.
#[track_caller]
pub fn isolated_within(timeout: Duration, vars: &[(&str, &str)], body: impl FnOnce()) -> Output {
    let call = CALLS_SO_FAR.replace(CALLS_SO_FAR.get() + 1);
    let Ok(own_call) = env::var(OWN_CALL) else {
        let folder = RECORDING_FOLDER.with(|folder| folder.path().to_owned());
        return run_child(&folder, call, timeout, vars);
    };
    let own_call: usize = own_call.parse().expect("the parent wrote a number");
    assert!(call <= own_call, "`isolated` can't be called from an isolated body");
    if call < own_call {
        let folder = env::var_os(RECORDINGS).expect("the parent named a folder");
        return recorded(Path::new(&folder), call).0;
    }
    print!("{BODY_BEGINS}");
    body();
    process::exit(0)
}

#[track_caller]
fn run_child(folder: &Path, call: usize, timeout: Duration, vars: &[(&str, &str)]) -> Output {
    let thread = thread::current();
    let test = thread.name().expect("`isolated` is called from the test's own thread");
    let [stdout, stderr] = files(folder, call).map(|path| File::create(path).expect("a new file"));
    let mut child = Command::new(env::current_exe().expect("the test knows its own path"))
        .args(["--exact", test, "--include-ignored", "--nocapture"])
        .envs(vars.iter().copied())
        .env(OWN_CALL, call.to_string())
        .env(RECORDINGS, folder)
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .expect("the test can start itself");

    let status = child.wait_timeout(timeout).expect("the child can be waited for");
    if status.is_none() {
        child.kill().and_then(|()| child.wait()).expect("the child can be ended");
    }
    let (output, reached_body) = recorded(folder, call);
    // Under `#[should_panic]` the child's harness counts a panic as a pass, and says so.
    let harness_finished = output.stdout.contains("\ntest result: ");
    let problem = match status {
        None => format!("did not finish within {timeout:?}"),
        Some(status) if !status.success() => format!("failed ({status})"),
        Some(_) if !reached_body => "never reached its body".to_owned(),
        Some(_) if harness_finished => "panicked".to_owned(),
        Some(_) => return output,
    };
    let Output { stdout, stderr } = output;
    panic!("the child with {vars:?} {problem}\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
}

fn files(folder: &Path, call: usize) -> [PathBuf; 2] {
    ["stdout", "stderr"].map(|stream| folder.join(format!("{call}.{stream}")))
}

/// The output of a call, and whether its body was reached.
fn recorded(folder: &Path, call: usize) -> (Output, bool) {
    let [stdout, stderr] = files(folder, call)
        .map(|path| String::from_utf8_lossy(&fs::read(path).expect("a recording")).into_owned());
    match stdout.split_once(BODY_BEGINS) {
        Some((_, of_body)) => (Output { stdout: of_body.to_owned(), stderr }, true),
        None => (Output { stdout, stderr }, false),
    }
}

/// Runs the isolated body that calls this once more, in a second process, which gets `message`
/// from [`message_from_first_process`]. Its output joins this process's.
pub fn second_process(message: &[u8]) -> SecondProcess {
    assert!(env::var_os(OWN_CALL).is_some(), "`second_process` is called from an isolated body");
    let bytes: Vec<_> = message.iter().map(u8::to_string).collect();
    let child = Command::new(env::current_exe().expect("the test knows its own path"))
        .args(env::args_os().skip(1))
        .env(MESSAGE, bytes.join(" "))
        .stdout(Stdio::null())
        .spawn();
    SecondProcess(child.expect("the test can start itself"))
}

/// `None` in the first process.
pub fn message_from_first_process() -> Option<Vec<u8>> {
    let byte = |text: &str| text.parse().expect("the first process wrote bytes");
    let message = env::var(MESSAGE).ok()?;
    // A time limit on the first process doesn't reach this one.
    thread::spawn(|| {
        thread::sleep(DEFAULT_TIMEOUT / 2);
        process::abort()
    });
    Some(message.split_whitespace().map(byte).collect())
}

/// Ends with the first process's test, however that goes.
pub struct SecondProcess(Child);

impl SecondProcess {
    /// Waits for it, and panics unless it succeeded.
    #[track_caller]
    pub fn join(mut self) {
        // Not `wait_timeout`, whose pipe would pass for leaked descriptors.
        let status = self.0.wait().expect("it can be waited for");
        assert!(status.success(), "the second process failed ({status})");
    }
}

impl Drop for SecondProcess {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// How many file descriptors this process has, but for the alarms of the adapter's two timer threads.
pub fn open_descriptors() -> usize {
    let targets = fs::read_dir("/proc/self/fd").expect("/proc is mounted").flatten();
    let targets = targets.map(|entry| entry.path().read_link().unwrap_or_default());
    // A sanitizer opens pipes to its symbolizer even for a report that it then suppresses.
    let targets =
        targets.filter(|to| !(cfg!(sanitized) && to.to_string_lossy().starts_with("pipe:")));
    let (alarms, others): (Vec<_>, Vec<_>) =
        targets.partition(|to| to.as_os_str() == "anon_inode:[timerfd]");
    others.len() + alarms.len().saturating_sub(2)
}
