//! Ids by which an object can refer to another that may be destroyed first, as an event does to
//! its queue.
//!
//! An address won't do: after a release it dangles, and the next object may get it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use super::Opaque;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);
static LIVE: LazyLock<DashMap<Id, Opaque, FxBuildHasher>> = LazyLock::new(DashMap::default);

/// A number that is never given out twice. The default names no object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u64);

impl Id {
    /// The object's handle, or null once the object is destroyed.
    pub fn handle(self) -> Opaque {
        LIVE.get(&self).map_or_else(Opaque::default, |handle| *handle)
    }
}

/// Registers a handle under a new [`Id`]. An object keeps its `Identity` as a field, so that the
/// registration ends when the object is destroyed.
pub struct Identity {
    pub id: Id,
}

impl Identity {
    pub fn new(handle: Opaque) -> Self {
        let id = Id(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        LIVE.insert(id, handle);
        Self { id }
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        LIVE.remove(&self.id);
    }
}
