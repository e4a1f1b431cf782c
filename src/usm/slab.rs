//! One allocation of the driver, cut into equal chunks.

use std::ops::Range;

use super::{Kind, PoolId};
use crate::abi::Address;
use crate::event::Epoch;

/// A chunk's entry is the size that the program has, or `GIVEN_UP`, or this bit and the index of
/// the next free chunk.
const FREE: u32 = 1 << 31;
/// The program has freed the chunk, but commands may still use it.
const GIVEN_UP: u32 = 0;
/// The entry of an allocation of this size or more. It isn't pooled, so its size is its chunk's.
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
    /// Its position among its bucket's open slabs, while it is one of them.
    pub position: usize,
    /// The epoch in which the driver gave the slab.
    pub born: Epoch,
    /// For each chunk, how many epochs later the program got it. Empty while all are zero.
    ages: Vec<u32>,
    /// One entry for each chunk. They take four bytes each, since there may be millions.
    chunks: Box<[u32]>,
    /// The head of the list of free chunks, or past the end if there is none.
    first_free: u32,
    /// How many chunks are not free.
    taken: u32,
}

impl Slab {
    /// A slab whose chunks are all free.
    pub fn new(
        start: Address,
        size: usize,
        chunk_size: usize,
        kind: Kind,
        pool: PoolId,
        bucket: Option<u32>,
        born: Epoch,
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
            born,
            ages: Vec::new(),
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

    /// Gives the program a free chunk. The slab must not be full.
    #[inline(always)]
    pub fn take(&mut self, size: usize, now: Epoch) -> Address {
        let chunk = self.first_free;
        if now != self.born {
            self.set_birth(chunk, now);
        }
        self.first_free = self.chunks[chunk as usize] & !FREE;
        self.taken += 1;
        self.hand_out(chunk, size)
    }

    /// An age past 32 bits makes the chunk seem older, so that its free waits for more kernels.
    fn set_birth(&mut self, chunk: u32, now: Epoch) {
        self.ages.resize(self.chunks.len(), 0);
        self.ages[chunk as usize] = u32::try_from(now.saturating_sub(self.born)).unwrap_or(!1);
    }

    /// The addresses of a chunk, and the epoch in which the program got it.
    pub fn chunk(&self, chunk: u32) -> (Range<Address>, Epoch) {
        let start = self.start + chunk as usize * self.chunk_size;
        let age = self.ages.get(chunk as usize).copied().unwrap_or(0);
        (start..start + self.chunk_size, self.born + Epoch::from(age))
    }

    /// Gives the program a chunk that is off the free list.
    #[inline(always)]
    pub fn hand_out(&mut self, chunk: u32, size: usize) -> Address {
        self.chunks[chunk as usize] = size.min(MAX_POOLABLE) as u32;
        self.start + chunk as usize * self.chunk_size
    }

    /// The size that the program holds of a chunk, if it does.
    #[inline(always)]
    fn live_size(&self, chunk: usize) -> Option<usize> {
        match *self.chunks.get(chunk)? {
            size @ 1..LARGE => Some(size as usize),
            LARGE => Some(self.chunk_size),
            _ => None,
        }
    }

    /// The sizes of the live allocations.
    pub fn live_sizes(&self) -> impl Iterator<Item = usize> {
        (0..self.chunks.len()).filter_map(|chunk| self.live_size(chunk))
    }

    /// The address's offset in its allocation and that allocation's size, if the address is in a
    /// live one.
    pub fn allocation_at(&self, address: Address) -> Option<(usize, usize)> {
        let offset = address.0 - self.start.0;
        let within = offset % self.chunk_size;
        self.live_size(offset / self.chunk_size)
            .filter(|size| within < *size)
            .map(|size| (within, size))
    }

    /// The chunk and the size of the program's allocation that starts here.
    #[inline(always)]
    pub fn starting_at(&self, address: Address) -> Option<(u32, usize)> {
        let offset = address.0 - self.start.0;
        let chunk = offset / self.chunk_size;
        let size = self.live_size(chunk).filter(|_| chunk * self.chunk_size == offset)?;
        Some((chunk as u32, size))
    }

    #[inline(always)]
    pub fn give_up(&mut self, chunk: u32) {
        self.chunks[chunk as usize] = GIVEN_UP;
    }

    /// Puts a chunk that isn't free on the free list.
    #[inline(always)]
    pub fn free(&mut self, chunk: u32) {
        self.chunks[chunk as usize] = FREE | std::mem::replace(&mut self.first_free, chunk);
        self.taken -= 1;
    }
}
