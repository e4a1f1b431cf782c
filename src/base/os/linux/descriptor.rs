//! File descriptors, and their way between processes.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;

use crate::base::error::{Code, Error, Result};
use crate::base::os::descriptor::{RemoteDescriptor, exhausted};

/// Closes when dropped.
pub struct Descriptor(OwnedFd);

impl Descriptor {
    pub fn copy_of(number: RawFd) -> io::Result<Self> {
        duplicate(number).map(Self)
    }

    /// # Safety
    ///
    /// `result` is negative, or a descriptor that nothing else will close.
    pub unsafe fn own(result: RawFd) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { own(result) }.map(Self)
    }

    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

pub fn is_not_open(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::EBADF)
}

impl RemoteDescriptor {
    /// For one of this process's own.
    pub fn of(number: RawFd) -> Result<Self> {
        let inode = duplicate(number).and_then(|copy| File::from(copy).metadata());
        Ok(Self { process: std::process::id(), number, inode: inode.map_err(exhausted)?.ino() })
    }

    /// A descriptor of this process for the same memory.
    pub fn fetch(self) -> Result<Descriptor> {
        let stale = || {
            let why = "the IPC handle was put back, its memory freed, or its process has ended";
            Error::new(Code::ERROR_INVALID_VALUE, why)
        };
        let copy = if self.is_local() { duplicate(self.number) } else { self.copy_from_process() };
        let file = File::from(copy.map_err(|cause| match cause.raw_os_error() {
            Some(libc::ENOSYS) => Error::unsupported("opening IPC handles needs Linux 5.6"),
            Some(libc::EPERM) => Error::new(
                Code::ERROR_INVALID_ARGUMENT,
                "opening an IPC handle needs the right to trace its process; \
                 see PR_SET_PTRACER, and in a container CAP_SYS_PTRACE",
            ),
            Some(libc::EMFILE | libc::ENFILE) => exhausted(cause),
            _ => stale(),
        })?);
        let is_same = file.metadata().is_ok_and(|metadata| metadata.ino() == self.inode);
        is_same.then(|| Descriptor(file.into())).ok_or_else(stale)
    }

    fn copy_from_process(self) -> io::Result<OwnedFd> {
        // SAFETY: both calls take only numbers, and return a new descriptor.
        unsafe {
            let process = own(libc::syscall(libc::SYS_pidfd_open, self.process, 0) as RawFd)?;
            own(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), self.number, 0) as RawFd)
        }
    }
}

fn duplicate(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call takes only numbers, and returns a new descriptor.
    unsafe { own(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0)) }
}

/// # Safety
///
/// `result` is negative, or a descriptor that nothing else will close.
unsafe fn own(result: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    (result >= 0)
        .then(|| unsafe { OwnedFd::from_raw_fd(result) })
        .ok_or_else(io::Error::last_os_error)
}
