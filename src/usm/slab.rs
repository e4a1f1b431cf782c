//! One allocation of the driver, cut into equal chunks.

use super::{Kind, PoolId};
use crate::abi::Address;

/// A chunk's entry is the size that the program holds, `GIVEN_UP`, or this bit and the next free chunk.
const FREE: u32 = 1 << 31;
/// Given up by the program, but not free yet.
const GIVEN_UP: u32 = 0;
/// Stands for any size from here on. Such memory isn't pooled, and is held whole.
const LARGE: u32 = FREE - 1;
pub const MAX_POOLABLE: usize = LARGE as usize;

pub struct Slab {
    pub start: Address,
    pub size: usize,
    pub kind: Kind,
    pub pool: PoolId,
    /// `None` for memory that isn't pooled, which is one chunk that goes back when it is freed.
    pub bucket: Option<u32>,
    pub chunk_size: usize,
    /// Its position among its bucket's open slabs, while it has a free chunk.
    pub position: usize,
    /// Four bytes each, since there may be millions.
    chunks: Box<[u32]>,
    /// Past the end if there is none.
    first_free: u32,
    /// The chunks that are held or in limbo.
    taken: u32,
}

impl Slab {
    /// All its chunks are free.
    pub fn new(
        start: Address,
        size: usize,
        chunk_size: usize,
        kind: Kind,
        pool: PoolId,
        bucket: Option<u32>,
    ) -> Self {
        let chunks = (1..=(size / chunk_size) as u32).map(|next| FREE | next).collect();
        Self {
            start,
            size,
            kind,
            pool,
            bucket,
            chunk_size,
            position: 0,
            chunks,
            first_free: 0,
            taken: 0,
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.taken == 0
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.taken as usize == self.chunks.len()
    }

    #[inline(always)]
    pub fn contains(&self, address: Address) -> bool {
        address.0.wrapping_sub(self.start.0) < self.size
    }

    pub fn last_chunk(&self) -> Address {
        self.start + (self.chunks.len() - 1) * self.chunk_size
    }

    /// Gives the program a free chunk, of which there is one.
    #[inline(always)]
    pub fn take(&mut self, size: usize) -> Address {
        let chunk = self.first_free;
        self.first_free = self.chunks[chunk as usize] & !FREE;
        self.taken += 1;
        self.hold(chunk, size)
    }

    /// The chunk is in limbo.
    #[inline(always)]
    pub fn hold(&mut self, chunk: u32, size: usize) -> Address {
        self.chunks[chunk as usize] = size.min(MAX_POOLABLE) as u32;
        self.start + chunk as usize * self.chunk_size
    }

    /// The size that the program holds of a chunk, if it does.
    #[inline(always)]
    fn held(&self, chunk: usize) -> Option<usize> {
        match *self.chunks.get(chunk)? {
            size @ 1..LARGE => Some(size as usize),
            LARGE => Some(self.chunk_size),
            _ => None,
        }
    }

    /// If the program holds the address: its offset in its chunk, and the size that is held.
    pub fn held_at(&self, address: Address) -> Option<(usize, usize)> {
        let offset = address.0 - self.start.0;
        let within = offset % self.chunk_size;
        self.held(offset / self.chunk_size).filter(|size| within < *size).map(|size| (within, size))
    }

    /// The chunk and the size of the program's allocation that starts here.
    #[inline(always)]
    pub fn starting_at(&self, address: Address) -> Option<(u32, usize)> {
        let offset = address.0 - self.start.0;
        let chunk = offset / self.chunk_size;
        let size = self.held(chunk).filter(|_| chunk * self.chunk_size == offset)?;
        Some((chunk as u32, size))
    }

    #[inline(always)]
    pub fn give_up(&mut self, chunk: u32) {
        self.chunks[chunk as usize] = GIVEN_UP;
    }

    /// The chunk is held or in limbo.
    #[inline(always)]
    pub fn free(&mut self, chunk: u32) {
        self.chunks[chunk as usize] = FREE | std::mem::replace(&mut self.first_free, chunk);
        self.taken -= 1;
    }
}
