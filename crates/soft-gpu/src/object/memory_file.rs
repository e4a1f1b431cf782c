//! Memory with a file descriptor, which other mappings and other processes can share.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use crate::error::{Error, Result, error};

/// The size of every kind of IPC handle.
const HANDLE_SIZE: usize = ur_l0_sys::ze::ZE_MAX_IPC_HANDLE_SIZE as usize;

pub type HandleData = [std::ffi::c_char; HANDLE_SIZE];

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

    fn open(process: u32, descriptor: RawFd, fits: impl Fn(&Metadata) -> bool) -> Option<Self> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        // The number may by now stand for any other file, which must not even be opened.
        let is_ours = fs::read_link(&path).ok()?.to_str()?.starts_with("/memfd:");
        let file = is_ours.then(|| File::options().read(true).write(true).open(&path))?.ok()?;
        fits(&file.metadata().ok()?).then(|| Self::of(file).ok())?
    }

    pub fn duplicate(&self) -> Result<File> {
        self.file.try_clone().map_err(exhausted)
    }

    /// Whether `descriptor` still stands for this memory.
    pub fn is_behind(&self, descriptor: RawFd) -> bool {
        let found = fs::metadata(format!("/proc/self/fd/{descriptor}"));
        let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
        found.map(identity).ok() == self.file.metadata().map(identity).ok()
    }
}

/// What an IPC handle holds.
#[derive(Clone, Copy)]
pub struct Locator {
    /// It comes first, as with Intel's driver: programs replace it with a copy of their own.
    local: RawFd,
    exported: RawFd,
    process: u32,
    pub inode: u64,
    /// For the owner of the handle to use.
    pub detail: u64,
}

impl Locator {
    pub fn new(memory: &MemoryFile, detail: u64) -> Self {
        let (descriptor, process) = (memory.file.as_raw_fd(), std::process::id());
        Self { local: descriptor, exported: descriptor, process, inode: memory.inode, detail }
    }

    pub fn open(self) -> Result<MemoryFile> {
        let is_it = |metadata: &Metadata| metadata.ino() == self.inode;
        MemoryFile::open(std::process::id(), self.local, is_it)
            .or_else(|| MemoryFile::open(self.process, self.exported, is_it))
            .ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "the IPC handle is stale or damaged"))
    }

    pub fn encode(self) -> HandleData {
        let Self { local, exported, process, inode, detail } = self;
        let words = [local as u64, exported as u64, process.into(), inode, detail];
        let mut bytes = words.into_iter().flat_map(u64::to_le_bytes);
        std::array::from_fn(|_| bytes.next().unwrap_or(0) as _)
    }

    pub fn decode(data: HandleData) -> Self {
        let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| data[8 * at + i] as u8));
        let [local, exported, process, inode, detail] = std::array::from_fn(word);
        Self { local: local as _, exported: exported as _, process: process as _, inode, detail }
    }
}
