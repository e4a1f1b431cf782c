//! Mappings of virtual memory that the program has unmapped, but that commands may still use.
//!
//! They are kept for the whole process, since any context can map their addresses or their physical
//! memory next.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::deferred_free::DeferredFrees;
use super::{MemoryId, Reach, Waiting};
use crate::abi::Address;
use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::ze::{self, Mapping, Reservation};

/// Held through the driver's unmap, so that no other thread maps the range before that.
static UNMAPS: Mutex<Unmaps> =
    Mutex::new(Unmaps { by_start: BTreeMap::new(), by_physical: BTreeSet::new(), serial: 0 });

struct Unmaps {
    by_start: BTreeMap<Address, Pending>,
    by_physical: BTreeSet<(usize, Address)>,
    serial: u64,
}

/// The mapping must be dropped before the reservations.
struct Pending {
    mapping: Mapping,
    _reservations: Vec<Arc<Reservation>>,
    reach: Reach,
    deferred: Arc<DeferredFrees>,
    serial: u64,
}

/// Unmaps when it is dropped, unless that has been done. The serial number tells it from a later
/// unmap of the same address.
struct Unmap(Address, u64);

pub fn defer(
    deferred: &Arc<DeferredFrees>,
    (mapping, memory): (Mapping, MemoryId),
    _reservations: Vec<Arc<Reservation>>,
    mut reach: Reach,
) {
    let (view, mut all) = (mapping.view, UNMAPS.lock());
    // A copy names only its first byte, which may be in a neighbour that was unmapped before.
    let before = all.by_start.range(..reach.addresses.start).next_back();
    if let Some((_, before)) =
        before.filter(|(_, it)| it.mapping.view.end() == reach.addresses.start)
    {
        reach.addresses.start = before.reach.addresses.start;
    }
    all.serial += 1;
    all.by_physical.insert((Arc::as_ptr(&mapping.physical) as usize, view.start));
    let (users, serial) = (reach.clone(), all.serial);
    let pending = Pending { mapping, _reservations, reach, deferred: deferred.clone(), serial };
    all.by_start.insert(view.start, pending);
    drop(all);
    deferred.drop_when_unused(
        Unmap(view.start, serial),
        users,
        (memory, view.size),
        Waiting::Never,
    );
}

/// Finishes the unmaps that stand in the way of a new mapping, after their commands. Intel's driver
/// maps physical memory at only one address at a time.
pub fn make_way(range: &Range<Address>, physical: &Arc<ze::Physical>) -> Result {
    let physical = Arc::as_ptr(physical) as usize;
    loop {
        let all = UNMAPS.lock();
        let last = all.by_start.range(..range.end).next_back();
        let overlapping = last.filter(|(_, it)| it.mapping.view.end() > range.start);
        let alike =
            all.by_physical.range((physical, Address(0))..(physical + 1, Address(0))).next();
        let Some((start, it)) = overlapping.or_else(|| all.by_start.get_key_value(&alike?.1))
        else {
            return Ok(());
        };
        let (start, serial, reach, deferred) =
            (*start, it.serial, it.reach.clone(), it.deferred.clone());
        drop(all);
        deferred.wait_unless_gated(&reach)?;
        drop(Unmap(start, serial));
    }
}

impl Drop for Unmap {
    fn drop(&mut self) {
        let all = &mut *UNMAPS.lock();
        if let Some(it) = all.by_start.get(&self.0).filter(|it| it.serial == self.1) {
            all.by_physical.remove(&(Arc::as_ptr(&it.mapping.physical) as usize, self.0));
            all.by_start.remove(&self.0);
        }
    }
}
