//! The lists that a context keeps for reuse, since making one takes the driver long.

use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use crate::error::Result;
use crate::ze;

/// Each idle list keeps megabytes of command buffers.
const MAX_IDLE_OF_A_KIND: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ListKind {
    Immediate,
    /// An immediate list whose appends return once the command is done.
    Synchronous,
    Regular,
    Mutable,
}

pub struct Lists {
    idle: DashMap<(ze::Engine, ListKind), Vec<ze::List>, FxBuildHasher>,
    context: Arc<ze::Context>,
}

impl Lists {
    pub fn new(context: Arc<ze::Context>) -> Self {
        Self { idle: DashMap::default(), context }
    }

    pub fn take(&self, engine: ze::Engine, kind: ListKind) -> Result<ze::List> {
        let create = match kind {
            ListKind::Immediate => ze::List::immediate,
            ListKind::Synchronous => ze::List::synchronous,
            ListKind::Regular => ze::List::regular,
            ListKind::Mutable => ze::List::mutable,
        };
        let idle = self.idle.get_mut(&(engine, kind)).and_then(|mut lists| lists.pop());
        idle.map_or_else(|| create(&self.context, &engine), Ok)
    }

    /// None of the list's commands is running.
    pub fn put_back(&self, engine: ze::Engine, kind: ListKind, mut list: ze::List) {
        let has_room = |idle: &Vec<_>| idle.len() < MAX_IDLE_OF_A_KIND;
        if matches!(kind, ListKind::Regular | ListKind::Mutable) {
            let is_wanted = self.idle.get(&(engine, kind)).is_none_or(|idle| has_room(&idle));
            if !is_wanted || list.reset().is_err() {
                return;
            }
        }
        let mut idle = self.idle.entry((engine, kind)).or_default();
        if has_room(&idle) {
            idle.push(list);
        }
    }
}
