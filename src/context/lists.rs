//! The lists that a context keeps for reuse, since making one takes the driver long.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use super::Context;
use crate::base::error::{Result, retry_on_oom};
use crate::ze;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ListKind {
    Immediate,
    /// An immediate list in an unknown state, which is kept but never used again.
    Retired,
    /// An immediate list whose appends return once the command is done.
    Synchronous,
    Regular,
    Mutable,
}

impl ListKind {
    /// How many idle lists are kept. Each has over a megabyte of command buffers.
    fn most_idle(self) -> usize {
        match self {
            // Events point to the immediate list that signalled them: see `PoolContext`.
            Self::Immediate | Self::Retired => usize::MAX,
            // Batches go through two dozen.
            Self::Regular => 32,
            Self::Synchronous | Self::Mutable => 16,
        }
    }
}

pub struct Lists {
    idle: DashMap<(ze::Engine, ListKind), Vec<ze::List>, FxBuildHasher>,
    /// How many lists the context's queues have taken for batches on immediate lists.
    pub in_batches: AtomicUsize,
    context: Arc<ze::Context>,
}

impl Lists {
    pub fn new(context: Arc<ze::Context>) -> Self {
        Self { idle: DashMap::default(), in_batches: AtomicUsize::new(0), context }
    }

    pub fn take(&self, engine: ze::Engine, kind: ListKind) -> Result<ze::List> {
        let create = match kind {
            ListKind::Immediate | ListKind::Retired => ze::List::immediate,
            ListKind::Synchronous => ze::List::synchronous,
            ListKind::Regular => ze::List::regular,
            ListKind::Mutable => ze::List::mutable,
        };
        let idle = self.idle.get_mut(&(engine, kind)).and_then(|mut lists| lists.pop());
        idle.map_or_else(|| create(&self.context, &engine), Ok)
    }

    /// Resets and keeps a regular list that isn't running. A list that can't be reset is destroyed.
    pub fn recycle(&self, engine: ze::Engine, kind: ListKind, mut list: ze::List) -> Result {
        if self.idle.get(&(engine, kind)).is_some_and(|idle| idle.len() >= kind.most_idle()) {
            return Ok(());
        }
        match list.reset() {
            Err(error) if error.is_out_of_memory() => Ok(()),
            outcome => outcome.map(|()| self.put_back(engine, kind, list)),
        }
    }

    /// Keeps a list that has no commands left in it.
    pub fn put_back(&self, engine: ze::Engine, kind: ListKind, list: ze::List) {
        let mut idle = self.idle.entry((engine, kind)).or_default();
        if idle.len() < kind.most_idle() {
            idle.push(list);
        }
    }
}

/// An immediate list that goes back to its context when dropped. Drop it once its commands are
/// done.
pub struct BorrowedList {
    list: Option<ze::List>,
    engine: ze::Engine,
    context: Arc<Context>,
}

impl BorrowedList {
    pub fn new(context: Arc<Context>, engine: ze::Engine, list: ze::List) -> Self {
        Self { list: Some(list), engine, context }
    }
}

impl Drop for BorrowedList {
    fn drop(&mut self) {
        // Synchronising prints the kernels' output, and makes the driver let go of the host's memory.
        if let Some(mut list) = self.list.take() {
            let is_idle = retry_on_oom(|| list.finish()).is_ok();
            let kind = if is_idle { ListKind::Immediate } else { ListKind::Retired };
            self.context.lists.put_back(self.engine, kind, list);
        }
    }
}
