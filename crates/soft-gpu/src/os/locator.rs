//! The contents of an IPC handle.

use super::Descriptor;
use super::memory_file::MemoryFile;
use crate::error::{Result, error};

/// The size of every kind of IPC handle.
const HANDLE_SIZE: usize = ur_l0_sys::ze::ZE_MAX_IPC_HANDLE_SIZE as usize;

type HandleData = [std::ffi::c_char; HANDLE_SIZE];

/// What an IPC handle holds.
#[derive(Clone, Copy)]
pub struct Locator {
    /// It comes first, as with Intel's driver: programs replace it with a copy of their own.
    local: Descriptor,
    exported: Descriptor,
    process: u32,
    pub inode: u64,
    /// For the owner of the handle to use.
    pub detail: u64,
}

impl Locator {
    pub fn new(memory: &MemoryFile, detail: u64) -> Self {
        Self::through(memory.descriptor(), memory, detail)
    }

    /// Names another of this process's descriptors of `memory`.
    pub fn through(descriptor: Descriptor, memory: &MemoryFile, detail: u64) -> Self {
        let process = std::process::id();
        Self { local: descriptor, exported: descriptor, process, inode: memory.inode, detail }
    }

    /// The exporter and its descriptor, if that is another process and the program has left the
    /// descriptor in the handle as it was.
    pub fn remote_descriptor(self) -> Option<(u32, Descriptor)> {
        let is_remote = self.process != std::process::id() && self.local == self.exported;
        is_remote.then_some((self.process, self.exported))
    }

    pub fn open(self) -> Result<MemoryFile> {
        // oneCCL passes on only the descriptor, and puts it in a handle of zeros.
        if (self.exported, self.process, self.inode, self.detail) == (0, 0, 0, 0) {
            return MemoryFile::import(self.local);
        }
        MemoryFile::of_process(std::process::id(), self.local, self.inode)
            .or_else(|| MemoryFile::of_process(self.process, self.exported, self.inode))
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
