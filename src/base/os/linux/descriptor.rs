//! File descriptors, and how to copy one from another process.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use libc::{SYS_kcmp, SYS_pidfd_getfd, SYS_pidfd_open};

use crate::base::error::{Code, Error, Result};
use crate::base::os::descriptor::{RemoteDescriptor, exhausted};

/// Closes when dropped.
pub struct Descriptor(File);

impl Descriptor {
    pub fn copy_of(number: RawFd) -> io::Result<Self> {
        // SAFETY: the call takes only numbers, and returns a new descriptor.
        unsafe { Self::own(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0)) }
    }

    /// # Safety
    ///
    /// `result` is negative, or a descriptor that nothing else will close.
    pub unsafe fn own(result: RawFd) -> io::Result<Self> {
        // SAFETY: the caller promises that nothing else will close the descriptor.
        let owned = (result >= 0).then(|| unsafe { File::from_raw_fd(result) });
        owned.map(Self).ok_or_else(io::Error::last_os_error)
    }

    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Whether the number is still open, and for the same file as `original`.
    pub fn is_copy_of(&self, original: RawFd) -> bool {
        const KCMP_FILE: libc::c_int = 0;
        let (process, number) = (std::process::id(), self.number());
        // SAFETY: the call takes only numbers.
        match unsafe { libc::syscall(SYS_kcmp, process, process, KCMP_FILE, number, original) } {
            // Containers forbid the call. Inodes tell dma-bufs apart, though not sync objects.
            ..0 => inode(number).is_some_and(|ours| Some(ours) == inode(original)),
            order => order == 0,
        }
    }
}

fn inode(number: RawFd) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` fills `status` when it succeeds.
    let status =
        unsafe { (libc::fstat(number, status.as_mut_ptr()) == 0).then(|| status.assume_init()) };
    status.map(|status| (status.st_dev, status.st_ino))
}

pub fn is_dma_buf(number: RawFd) -> bool {
    const DMA_BUF_MAGIC: u32 = 0x444d_4142;
    let mut system = MaybeUninit::uninit();
    // SAFETY: `fstatfs` fills `system` when it succeeds.
    unsafe {
        libc::fstatfs(number, system.as_mut_ptr()) == 0
            && system.assume_init().f_type as u32 == DMA_BUF_MAGIC
    }
}

pub fn is_not_open(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::EBADF)
}

impl RemoteDescriptor {
    /// Names a descriptor of this process.
    pub fn of(number: RawFd) -> Result<Self> {
        let inode = Descriptor::copy_of(number).and_then(|copy| copy.0.metadata());
        Ok(Self { process: std::process::id(), number, inode: inode.map_err(exhausted)?.ino() })
    }

    /// A descriptor of this process for the same memory.
    pub fn fetch(self) -> Result<Descriptor> {
        let stale = || {
            let why = "the IPC handle was put back, its memory freed, or its process has ended";
            Error::new(Code::ERROR_INVALID_VALUE, why)
        };
        let copy = self.duplicate().map_err(|cause| match cause.raw_os_error() {
            Some(libc::ENOSYS) => Error::unsupported("opening IPC handles needs Linux 5.6"),
            Some(libc::EPERM) => Error::new(
                Code::ERROR_INVALID_ARGUMENT,
                "opening an IPC handle needs the right to trace its process; \
                 see PR_SET_PTRACER, and in a container CAP_SYS_PTRACE",
            ),
            Some(libc::EMFILE | libc::ENFILE) => exhausted(cause),
            _ => stale(),
        })?;
        let is_same = copy.0.metadata().is_ok_and(|metadata| metadata.ino() == self.inode);
        is_same.then_some(copy).ok_or_else(stale)
    }

    fn duplicate(self) -> io::Result<Descriptor> {
        if self.process == std::process::id() {
            return Descriptor::copy_of(self.number);
        }
        // SAFETY: both calls take only numbers, and return a new descriptor.
        unsafe {
            let process = Descriptor::own(libc::syscall(SYS_pidfd_open, self.process, 0) as _)?;
            Descriptor::own(libc::syscall(SYS_pidfd_getfd, process.number(), self.number, 0) as _)
        }
    }
}
