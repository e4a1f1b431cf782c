//! A GPU address space, and reads and writes through it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use rangemap::RangeMap;

use super::buffer::{Buffer, PAGE, STORE};
use super::{Errno, INVALID, NOT_FOUND, unknown};
use crate::config::CONFIG;
use crate::uapi::*;

/// How many bytes a copy or a fill moves at a time.
const STEP: u64 = 1 << 18;

/// The program's memory is reached through this file. As for a GPU, `mprotect` is then no barrier,
/// and memory that is gone gives an error and no signal.
static PROGRAM_MEMORY: LazyLock<File> = LazyLock::new(|| {
    File::options().read(true).write(true).open("/proc/self/mem").expect("/proc is mounted")
});

#[derive(Default)]
pub struct AddressSpace(RangeMap<u64, Mapping>);

#[derive(Clone, PartialEq, Eq)]
struct Mapping {
    /// None for the program's own memory.
    buffer: Option<Arc<Buffer>>,
    /// The CPU's address less the GPU's.
    distance: u64,
    is_read_only: bool,
}

impl AddressSpace {
    pub(super) fn bind(
        &mut self,
        bind: &drm_xe_vm_bind_op,
        buffer: Option<Arc<Buffer>>,
    ) -> super::Result {
        // SAFETY: the union's members are all 64-bit integers.
        let offset = unsafe { bind.__bindgen_anon_1.obj_offset };
        let end = bind.addr.checked_add(bind.range).ok_or(INVALID)?;
        let is_aligned = (bind.addr | bind.range | offset).is_multiple_of(PAGE);
        if bind.range == 0 || !is_aligned || end > 1 << CONFIG.part.address_bits {
            return Err(INVALID);
        }
        if bind.flags & DRM_XE_VM_BIND_FLAG_NULL != 0 {
            return Err(unknown(format_args!("bind of no memory")));
        }
        let (buffer, start) = match bind.op {
            DRM_XE_VM_BIND_OP_MAP => {
                let buffer = buffer.ok_or(NOT_FOUND)?;
                if offset.saturating_add(bind.range) > buffer.size() {
                    return Err(INVALID);
                }
                let start = STORE.address as u64 + buffer.range.start + offset;
                (Some(buffer), start)
            }
            DRM_XE_VM_BIND_OP_MAP_USERPTR => {
                // SAFETY: with `MS_ASYNC`, `msync` only checks that the range is mapped.
                if unsafe { libc::msync(offset as _, bind.range as _, libc::MS_ASYNC) } != 0 {
                    return Err(Errno(libc::EFAULT));
                }
                (None, offset)
            }
            DRM_XE_VM_BIND_OP_UNMAP => {
                self.0.remove(bind.addr..end);
                return Ok(());
            }
            // All memory is equally near.
            DRM_XE_VM_BIND_OP_PREFETCH => return Ok(()),
            other => return Err(unknown(format_args!("bind operation {other}"))),
        };
        let is_read_only = bind.flags & DRM_XE_VM_BIND_FLAG_READONLY != 0;
        let distance = start.wrapping_sub(bind.addr);
        self.0.insert(bind.addr..end, Mapping { buffer, distance, is_read_only });
        Ok(())
    }

    /// The mapping at `address`, the CPU's address there, and how many bytes of the mapping follow.
    fn translate(&self, address: u64) -> Result<(&Mapping, u64, usize)> {
        // Commands hold sign-extended addresses, and binds don't.
        let address = address & ((1 << CONFIG.part.address_bits) - 1);
        let found = self.0.get_key_value(&address);
        let (range, mapping) =
            found.with_context(|| format!("nothing is bound at {address:#x}"))?;
        Ok((mapping, address.wrapping_add(mapping.distance), (range.end - address) as usize))
    }

    /// Up to `limit` bytes, as far as the mapping at `address` reaches.
    pub fn read_up_to(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        self.read_bytes(address, limit.min(self.translate(address)?.2))
    }

    /// Like [`Self::read_up_to`], for commands and code. Those are the driver's, which neither protects
    /// them nor unmaps them while they are bound, so this spares a system call.
    pub fn fetch(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        let (_, from, room) = self.translate(address)?;
        let mut bytes = vec![0; limit.min(room)];
        // SAFETY: the range is bound, and so readable, as said above.
        unsafe { read_shared(from, &mut bytes) };
        Ok(bytes)
    }

    pub fn read_bytes(&self, address: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// An integer of `size` bytes.
    pub fn load(&self, address: u64, size: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size]).map(|()| u64::from_le_bytes(bytes))
    }

    /// An integer of `size` bytes.
    pub fn store(&self, address: u64, size: usize, value: u64) -> Result<()> {
        self.write(address, &value.to_le_bytes()[..size])
    }

    pub fn read(&self, mut address: u64, mut bytes: &mut [u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (mapping, from, room) = self.translate(address)?;
            let (piece, rest) = bytes.split_at_mut(room.min(bytes.len()));
            if mapping.buffer.is_some() {
                // SAFETY: the mapping keeps this range of the store alive.
                unsafe { read_shared(from, piece) };
            } else {
                let read = PROGRAM_MEMORY.read_exact_at(piece, from);
                read.with_context(|| format!("the program's memory at {from:#x} is gone"))?;
            }
            (address, bytes) = (address + piece.len() as u64, rest);
        }
        Ok(())
    }

    pub fn write(&self, mut address: u64, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (mapping, to, room) = self.translate(address)?;
            ensure!(!mapping.is_read_only, "a write to {address:#x}, which is read-only");
            let (piece, rest) = bytes.split_at(room.min(bytes.len()));
            if mapping.buffer.is_some() {
                // SAFETY: the mapping keeps this range of the store alive.
                unsafe { write_shared(to, piece) };
            } else {
                let written = PROGRAM_MEMORY.write_all_at(piece, to);
                written.with_context(|| format!("the program's memory at {to:#x} is gone"))?;
            }
            (address, bytes) = (address + piece.len() as u64, rest);
        }
        Ok(())
    }

    pub fn copy(&self, to: u64, from: u64, size: u64) -> Result<()> {
        (0..size).step_by(STEP as usize).try_for_each(|done| {
            self.write(to + done, &self.read_bytes(from + done, STEP.min(size - done) as usize)?)
        })
    }

    pub fn fill(&self, to: u64, size: u64, pattern: &[u8]) -> Result<()> {
        let block = pattern.repeat((STEP.min(size) as usize).div_ceil(pattern.len()).max(1));
        (0..size).step_by(block.len()).try_for_each(|done| {
            self.write(to + done, &block[..block.len().min((size - done) as usize)])
        })
    }
}

/// Reads an aligned dword or qword in one piece, since the driver may be writing it.
///
/// # Safety
/// The range at `from` is readable.
unsafe fn read_shared(from: u64, bytes: &mut [u8]) {
    // SAFETY: the caller's promise, and each atomic is aligned.
    unsafe {
        match (bytes.len(), from % 8) {
            (8, 0) => bytes.copy_from_slice(
                &AtomicU64::from_ptr(from as _).load(Ordering::Acquire).to_le_bytes(),
            ),
            (4, 0 | 4) => bytes.copy_from_slice(
                &AtomicU32::from_ptr(from as _).load(Ordering::Acquire).to_le_bytes(),
            ),
            (size, _) => bytes.as_mut_ptr().copy_from(from as _, size),
        }
    }
}

/// Writes an aligned dword or qword in one piece, since the driver may be polling it.
///
/// # Safety
/// The range at `to` is writable.
unsafe fn write_shared(to: u64, bytes: &[u8]) {
    // SAFETY: the caller's promise, and each atomic is aligned.
    unsafe {
        if let (Ok(qword), 0) = (bytes.try_into(), to % 8) {
            AtomicU64::from_ptr(to as _).store(u64::from_le_bytes(qword), Ordering::Release);
        } else if let (Ok(dword), 0) = (bytes.try_into(), to % 4) {
            AtomicU32::from_ptr(to as _).store(u32::from_le_bytes(dword), Ordering::Release);
        } else {
            bytes.as_ptr().copy_to(to as _, bytes.len());
        }
    }
}
