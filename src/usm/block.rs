//! An allocation of the adapter's own, which frees itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Exposure, Heap, Kind, PoolId, Request, Waiting};
use crate::abi::Address;
use crate::base::error::Result;
use crate::base::settings::settings;

pub struct Block {
    pub start: Address,
    pub exposure: Exposure,
    size: usize,
    waiting: Waiting,
    heap: Arc<Heap>,
}

impl Block {
    pub fn new(heap: &Arc<Heap>, kind: Kind, size: usize) -> Result<Self> {
        let pool = if settings().pools.pools_buffers { PoolId::DEFAULT } else { PoolId::UNPOOLED };
        let start = heap.allocate(Request { pool, kind, size, alignment: 0 })?;
        let (exposure, waiting) = (Exposure::never(), Waiting::IfFarAhead);
        heap.block_bytes.fetch_add(size, Relaxed);
        Ok(Self { start, exposure, size, waiting, heap: heap.clone() })
    }

    /// Drops the block without waiting for the commands that use it.
    pub fn defer_free(mut self) {
        self.waiting = Waiting::Never;
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.heap.block_bytes.fetch_sub(self.size, Relaxed);
        let Some(mut freed) = self.heap.slabs.lock().end_use(self.start) else { return };
        freed.born = self.exposure.epoch();
        // Only a lost device fails here, and its next use will say so.
        let _ = self.heap.defer(freed, self.waiting);
    }
}
