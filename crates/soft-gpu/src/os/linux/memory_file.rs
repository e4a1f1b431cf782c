//! Memory with a file descriptor, which other mappings and other processes can share.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use crate::error::{Error, Result, error};

pub struct MemoryFile {
    pub file: File,
    pub size: usize,
    pub inode: u64,
}

fn exhausted(cause: io::Error) -> Error {
    error!(ERROR_OUT_OF_HOST_MEMORY, "no descriptor for the memory: {cause}")
}

impl MemoryFile {
    pub fn new(size: usize) -> Result<Self> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"soft-gpu".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(exhausted(io::Error::last_os_error()));
        }
        // SAFETY: the descriptor is new, and so ours alone.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(size as u64).and_then(|()| Self::of(file)).map_err(exhausted)
    }

    fn of(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { file, size: metadata.len() as usize, inode: metadata.ino() })
    }

    /// The memory behind one of the program's descriptors, which stays the program's.
    pub fn import(descriptor: RawFd) -> Result<Self> {
        Self::open(std::process::id(), descriptor, |_| true).ok_or_else(|| {
            error!(ERROR_INVALID_ARGUMENT, "descriptor {descriptor} is not of a memfd")
        })
    }

    /// # Safety
    /// None: only Windows has named objects.
    pub unsafe fn named(_: *const u16) -> Result<Self> {
        Err(error!(ERROR_UNSUPPORTED_FEATURE, "only Windows has named objects"))
    }

    /// The memory behind a descriptor of some process, if it still is the one with this inode.
    pub fn of_process(process: u32, descriptor: RawFd, inode: u64) -> Option<Self> {
        Self::open(process, descriptor, |metadata| metadata.ino() == inode)
    }

    fn open(process: u32, descriptor: RawFd, fits: impl Fn(&Metadata) -> bool) -> Option<Self> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        // The number may by now stand for any other file, which must not even be opened.
        let is_ours = fs::read_link(&path).ok()?.to_str()?.starts_with("/memfd:");
        let file = is_ours.then(|| File::options().read(true).write(true).open(&path))?.ok()?;
        fits(&file.metadata().ok()?).then(|| Self::of(file).ok())?
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    /// A new descriptor, which the caller must close.
    pub fn duplicate(&self) -> Result<RawFd> {
        self.file.try_clone().map(IntoRawFd::into_raw_fd).map_err(exhausted)
    }

    /// Whether `descriptor` still stands for this memory.
    pub fn is_behind(&self, descriptor: RawFd) -> bool {
        let found = fs::metadata(format!("/proc/self/fd/{descriptor}"));
        let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
        found.map(identity).ok() == self.file.metadata().map(identity).ok()
    }
}

/// # Safety
/// Nothing else will use or close the descriptor.
pub unsafe fn close(descriptor: RawFd) {
    // SAFETY: the caller's promise.
    unsafe { libc::close(descriptor) };
}
