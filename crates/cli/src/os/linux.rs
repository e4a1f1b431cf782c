//! What is particular to Linux: file names, links, `exec`, signals and render nodes.

use std::ffi::{CStr, OsStr, c_void};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, io};

use libloading::Library;

use crate::compare::Usage;
use crate::doctor::Finding;

/// The only names under which the UR loader looks for a Level Zero adapter.
pub const V1_NAME: &str = "libur_adapter_level_zero.so.0";
pub const V2_NAME: &str = "libur_adapter_level_zero_v2.so.0";
/// The adapters of SYCL's other back ends.
pub const OTHER_ADAPTERS: [&str; 4] = [
    "libur_adapter_opencl.so.0",
    "libur_adapter_cuda.so.0",
    "libur_adapter_hip.so.0",
    "libur_adapter_native_cpu.so.0",
];
pub const UR_LOADERS: &[&str] = &["libur_loader.so.0"];
pub const LEVEL_ZERO_LOADER: &str = "libze_loader.so.1";
pub const INTEL_DRIVERS: &[&str] = &["libze_intel_gpu.so.1", "libze_intel_gpu_legacy1.so.1"];
pub const OPENCL_CPU_RUNTIME: &str = "libintelocl.so";
/// Of an installation's prefix.
pub const LIBRARY_FOLDER: &str = "lib";
pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
pub const SYSTEM_FOLDERS: &[&str] =
    &["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
pub const CONSTANTS_SECTION: &str = ".rodata";
pub const HAS_SOFT_GPU: bool = true;

pub const GET_LEVEL_ZERO_LOADER: &str = "Install the package libze1 (Debian, Ubuntu) or \
    oneapi-level-zero (Fedora). Without root, install conda-forge's level-zero, and put its lib \
    folder on LD_LIBRARY_PATH.";
pub const GET_NEWER_LEVEL_ZERO_LOADER: &str = "Upgrade the package libze1, or install \
    conda-forge's level-zero and put its lib folder first on LD_LIBRARY_PATH.";
pub const GET_DRIVER: &str = "Install Intel's compute runtime: the package libze-intel-gpu1 \
    (Debian, Ubuntu) or intel-level-zero (Fedora).";

/// A file, or a name that the system looks for.
pub fn open_library(file: impl AsRef<OsStr>) -> anyhow::Result<&'static Library> {
    // SAFETY: these are the libraries that a SYCL program loads, and they ask nothing of it first.
    let library = unsafe { Library::new(file.as_ref()) }?;
    // Drivers leave threads and exit handlers behind.
    Ok(Box::leak(Box::new(library)))
}

/// The file of the loaded library that has this address.
pub fn file_at(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: any address may be asked about. A success names the file with a C string.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut found) != 0).then(|| CStr::from_ptr(found.dli_fname))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// Gives `library` a second name. A relative path starts at that name's folder.
///
/// With a link, debuggers and `/proc` show the library's own name, and not Intel's.
pub fn alias(library: &Path, name: &Path) -> io::Result<()> {
    symlink(library, name)
}

pub fn is_alias(library: &Path, name: &Path) -> bool {
    name.read_link().is_ok_and(|target| target == library)
}

/// `dlopen` replaces three names in a path, and nothing escapes them.
pub fn require_loadable(path: &Path) -> anyhow::Result<()> {
    for rest in path.to_string_lossy().split('$').skip(1) {
        let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
        let name = match rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}').map_or("", |(name, _)| name),
            None => rest.split(|it| !is_in_name(it)).next().unwrap_or_default(),
        };
        anyhow::ensure!(
            !["ORIGIN", "LIB", "PLATFORM"].contains(&name),
            "no library can be loaded from {path:?}, since the system replaces ${name} in a path"
        );
    }
    Ok(())
}

/// The line that sets a variable in the user's shell.
///
/// Bytes that can't be copied from a terminal come from `printf`, since not every shell has `$''`.
/// A newline stays, since `$()` would drop it.
pub fn assignment(name: &str, value: &OsStr) -> String {
    let escaped = |bytes: &[u8]| {
        let octal: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
        if octal.is_empty() { octal } else { format!("\"$(printf '{octal}')\"") }
    };
    let is_unprintable = |it: char| it.is_control() && it != '\n';
    let mut line = format!("export {name}=");
    for chunk in value.as_encoded_bytes().utf8_chunks() {
        for piece in chunk.valid().split_inclusive(is_unprintable) {
            let (text, rest) = piece.split_at(piece.trim_end_matches(is_unprintable).len());
            if !text.is_empty() {
                line += &shlex::try_quote(text).expect("only a zero can't be quoted");
            }
            line += &escaped(rest.as_bytes());
        }
        line += &escaped(chunk.invalid());
    }
    line
}

/// Rust's runtime ignores SIGPIPE before `main`, and resets it for a new program.
static INHERITED_SIGPIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: it installs no handler. The runtime is about to do the same.
        let inherited = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        INHERITED_SIGPIPE.store(inherited, Ordering::Relaxed);
    }
    note
};

/// With no process in between, signals, the terminal and the exit status are the command's own.
pub fn hand_over_to(command: &mut Command) -> io::Result<ExitCode> {
    restore_sigpipe(command);
    Err(command.exec())
}

fn restore_sigpipe(command: &mut Command) {
    // SAFETY: `signal` is async-signal-safe, and a new process inherits no handler.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED_SIGPIPE.load(Ordering::Relaxed));
            Ok(())
        })
    };
}

/// Waits for the command, which ends if this process does. The usage covers the descendants that
/// were waited for.
pub fn run_measured(command: &mut Command) -> io::Result<(ExitStatus, Usage)> {
    restore_sigpipe(command);
    // SAFETY: `prctl` is only a system call. With SIGCHLD ignored, no status would be kept.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        })
    };
    let child = command.spawn()?.id() as libc::pid_t;
    // SAFETY: zero is a valid value of each field.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: there is room for both answers, and nothing else waits for this child.
    while unsafe { libc::wait4(child, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    let cpu = time(usage.ru_utime) + time(usage.ru_stime);
    Ok((ExitStatus::from_raw(status), Usage { cpu, peak_memory: usage.ru_maxrss as u64 * 1024 }))
}

pub fn stdin_as_file() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// For a bug report.
pub fn system() -> String {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let name = name.unwrap_or("Linux").trim_matches('"');
    format!("{name}, kernel {}, {}", kernel.trim(), env::consts::ARCH)
}

/// Whether the kernel offers this user an Intel GPU. `root` holds `sys` and `dev`.
pub fn check_hardware(root: &Path) -> Vec<Finding> {
    let is_intel = |device: PathBuf| reads(device.join("vendor"), "0x8086");
    let nodes: Vec<_> = entries(root.join("sys/class/drm"))
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("renderD"))
        .filter(|entry| is_intel(entry.path().join("device")))
        .map(|entry| check_render_node(&root.join("dev/dri").join(entry.file_name())))
        .collect();
    // Under WSL the GPU is Windows's, and has no node of its own.
    if !nodes.is_empty() || root.join("dev/dxg").exists() {
        return nodes;
    }
    let is_gpu = |device: &fs::DirEntry| {
        is_intel(device.path()) && reads(device.path().join("class"), "0x03")
    };
    vec![match entries(root.join("sys/bus/pci/devices")).find(is_gpu) {
        Some(gpu) => Finding::problem(
            format!("no kernel driver runs the Intel GPU at {}", gpu.file_name().display()),
            "Load the module i915 or xe; `dmesg` tells why it failed. A new GPU needs a new kernel.",
        ),
        None => Finding::problem(
            "this machine shows no Intel GPU",
            "To work without one, use `ur-l0-rs run --soft-gpu -- COMMAND`.",
        ),
    }]
}

fn check_render_node(node: &Path) -> Finding {
    let name = node.display();
    match (File::options().read(true).write(true).open(node), node.metadata()) {
        (Ok(_), _) => Finding::Fine(format!("the render node {name} can be opened")),
        (Err(error), Ok(metadata)) if error.kind() == io::ErrorKind::PermissionDenied => {
            let group = metadata.gid();
            Finding::problem(
                format!("this user has no permission to open the render node {name}"),
                format!(
                    "Join its group, which is usually `render`: `sudo usermod -aG {group} $USER`, \
                     and log in again. Start a container with `--group-add {group}`."
                ),
            )
        }
        (Err(error), _) => Finding::problem(
            format!("the render node {name} can't be opened: {error}"),
            "Start a container with `--device /dev/dri`. In a batch job, ask for a GPU.",
        ),
    }
}

fn entries(folder: PathBuf) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn reads(file: PathBuf, start: &str) -> bool {
    fs::read_to_string(file).is_ok_and(|text| text.starts_with(start))
}
