//! What is particular to Windows: file names, copies for links, and a child in place of `exec`.

use std::ffi::OsStr;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::{self, Path};
use std::process::{self, Child, Command, ExitCode, ExitStatus};
use std::ptr::{null, null_mut};
use std::time::Duration;
use std::{env, fs, io};

use libloading::Library;
use libloading::os::windows::{self, LOAD_LIBRARY_SEARCH_SYSTEM32, LOAD_WITH_ALTERED_SEARCH_PATH};
use windows_sys::Win32::Foundation::{HANDLE, TRUE};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::core::BOOL;

use crate::compare::Usage;
use crate::doctor::Finding;

/// The only names under which the UR loader looks for a Level Zero adapter.
pub const V1_NAME: &str = "ur_adapter_level_zero.dll";
pub const V2_NAME: &str = "ur_adapter_level_zero_v2.dll";
/// Its name from oneAPI 2026.2 on, and before.
pub const UR_LOADERS: &[&str] = &["ur_loader_shared.dll", "ur_loader.dll"];
pub const LEVEL_ZERO_LOADER: &str = "ze_loader.dll";
/// They lie in the driver store, where no name finds them, and come with the loader.
pub const INTEL_DRIVERS: &[&str] = &[];
pub const OPENCL_CPU_RUNTIME: &str = "intelocl64.dll";
/// Of an installation's prefix, as in Intel's wheels.
pub const LIBRARY_FOLDER: &str = r"Library\bin";
pub const LIBRARY_PATH: &str = "PATH";
pub const SYSTEM_FOLDERS: &[&str] = &[];
pub const CONSTANTS_SECTION: &str = ".rdata";
/// The adapters of SYCL's other back ends.
pub const OTHER_ADAPTERS: [&str; 4] = [
    "ur_adapter_opencl.dll",
    "ur_adapter_cuda.dll",
    "ur_adapter_hip.dll",
    "ur_adapter_native_cpu.dll",
];
pub const HAS_SOFT_GPU: bool = false;

pub const GET_LEVEL_ZERO_LOADER: &str =
    "Install Intel's graphics driver, which puts ze_loader.dll in System32.";
pub const GET_NEWER_LEVEL_ZERO_LOADER: &str = "Update Intel's graphics driver.";
pub const GET_DRIVER: &str = GET_LEVEL_ZERO_LOADER;

/// A file, or a name that the system looks for. Level Zero is the one that the adapter takes.
pub fn open_library(file: impl AsRef<OsStr>) -> anyhow::Result<&'static Library> {
    let file = Path::new(&file);
    let (file, search) = if file == Path::new(LEVEL_ZERO_LOADER) {
        (file.into(), LOAD_LIBRARY_SEARCH_SYSTEM32)
    } else if file.file_name() == Some(file.as_os_str()) {
        (file.into(), 0)
    } else {
        // What it imports lies beside it.
        (path::absolute(file)?, LOAD_WITH_ALTERED_SEARCH_PATH)
    };
    // SAFETY: these are the libraries that a SYCL program loads, and they ask nothing of it first.
    let library = unsafe { windows::Library::load_with_flags(&file, search) };
    // The system's message doesn't name the file.
    let library = library.map_err(|error| {
        anyhow::anyhow!("{}: {}", file.display(), anyhow::Error::from(error).root_cause())
    })?;
    // Drivers leave threads and exit handlers behind.
    Ok(Box::leak(Box::new(library.into())))
}

/// Gives `library` a second name. A relative path starts at that name's folder.
///
/// It is a copy, since a link needs a privilege.
pub fn alias(library: &Path, name: &Path) -> io::Result<()> {
    let copied = fs::copy(name.with_file_name(library), name);
    copied.map(drop).inspect_err(|_| _ = fs::remove_file(name))
}

pub fn is_alias(library: &Path, name: &Path) -> bool {
    matches!((fs::read(library), fs::read(name)), (Ok(library), Ok(copy)) if library == copy)
}

/// No shell could be told of a path that isn't Unicode.
pub fn require_loadable(path: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(path.to_str().is_some(), "the path {path:?} is not valid Unicode");
    Ok(())
}

/// The lines that set a variable in either shell.
pub fn assignment(name: &str, value: &OsStr) -> String {
    let value = value.to_string_lossy();
    let marked = |special: &str, mark: fn(char) -> char| -> String {
        let with_mark = |it| special.contains(it).then(|| mark(it)).into_iter().chain([it]);
        value.chars().flat_map(with_mark).collect()
    };
    // Between quotes cmd takes a caret literally, so the quotes are escaped too.
    let is_plain = !value.contains(['&', '^', '%']);
    let for_cmd = marked(if is_plain { "" } else { "&^%\"" }, |_| '^');
    // PowerShell takes the curly quotes for straight ones.
    let quoted = marked("'\u{2018}\u{2019}\u{201a}\u{201b}", |quote| quote);
    format!("set {name}={for_cmd}\n\nor in PowerShell:\n\n    $env:{name} = '{quoted}'")
}

/// Waits for the command, and exits with all 32 bits of its code.
pub fn hand_over_to(command: &mut Command) -> io::Result<ExitCode> {
    // The console tells the command of Ctrl-C too, and it decides.
    extern "system" fn ignore(_: u32) -> BOOL {
        TRUE
    }
    // SAFETY: the handler does nothing.
    unsafe { SetConsoleCtrlHandler(Some(ignore), TRUE) };
    let mut child = command.spawn()?;
    end_with_us(&child, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK);
    process::exit(child.wait()?.code().unwrap_or(1))
}

/// Waits for the command, which ends if this process does. The usage covers its descendants, since
/// a virtual environment's `python.exe` only starts another. It is zero if a job is refused.
pub fn run_measured(command: &mut Command) -> io::Result<(ExitStatus, Usage)> {
    fn ask<T: Default>(job: HANDLE, class: JOBOBJECTINFOCLASS) -> T {
        let (mut answer, size) = (T::default(), size_of::<T>() as u32);
        // SAFETY: the answer is a plain structure of this size, and a null job is refused.
        unsafe {
            QueryInformationJobObject(job, class, (&raw mut answer).cast(), size, null_mut())
        };
        answer
    }
    let mut child = command.spawn()?;
    let job = end_with_us(&child, JOB_OBJECT_LIMIT_BREAKAWAY_OK);
    let status = child.wait()?;
    let times: JOBOBJECT_BASIC_ACCOUNTING_INFORMATION =
        ask(job, JobObjectBasicAccountingInformation);
    let memory: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = ask(job, JobObjectExtendedLimitInformation);
    let cpu = Duration::from_nanos((times.TotalUserTime + times.TotalKernelTime) as u64 * 100);
    Ok((status, Usage { cpu, peak_memory: memory.PeakProcessMemoryUsed as u64 }))
}

pub fn stdin_as_file() -> io::Result<fs::File> {
    io::stdin().as_handle().try_clone_to_owned().map(fs::File::from)
}

/// So that whoever ends this process ends the command. If a job is refused, it runs all the same.
fn end_with_us(child: &Child, breakaway: JOB_OBJECT_LIMIT) -> HANDLE {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | breakaway;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: the limits are of their class, and a null job is refused. Our exit closes the job.
    unsafe {
        let job = CreateJobObjectW(null(), null());
        SetInformationJobObject(job, class, (&raw const limits).cast(), size);
        AssignProcessToJobObject(job, child.as_raw_handle());
        job
    }
}

/// For a bug report.
pub fn system() -> String {
    let windows_version::OsVersion { major, minor, build, .. } =
        windows_version::OsVersion::current();
    format!("Windows {major}.{minor}.{build}, {}", env::consts::ARCH)
}

/// There are no render nodes, and every user may use the GPU.
pub fn check_hardware(_: &Path) -> Vec<Finding> {
    Vec::new()
}

/// Always `None`: the file is wanted for its compiler's note, which a DLL doesn't have.
pub fn file_at(_address: *const std::ffi::c_void) -> Option<std::path::PathBuf> {
    None
}
