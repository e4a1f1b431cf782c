//! A context's virtual memory: the addresses that it reserved, and what is mapped to them.
//!
//! The driver changes page tables at once, whatever is running. So an unmap is deferred until
//! the commands that may use the mapping are done, and a new mapping there, or a change of rights,
//! waits for them.
//!
//! Mapped memory is not made resident on peers. Intel's driver would import it there at another
//! address, which no kernel knows. It also keeps such an import after the unmap, and uses it for
//! whatever is at the address next: see [`may_be_stale_on_peers`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once, Weak};

use rangemap::{RangeMap, RangeSet};

use super::{Heap, LargeRange, LargeRanges, MemoryId, Reach, unmapping};
use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::base::limits::MAX_RESERVATION;
use crate::base::lock_order::Mutex;
use crate::event::{Epoch, QueueTracker};
use crate::ze::{self, Access, Mapping, Reservation, View};

/// The address space of every live context that has used virtual memory. A driver's addresses are
/// the same in all of its contexts.
static SPACES: Mutex<Vec<Weak<AddressSpace>>> = Mutex::new(Vec::new());

/// Every address that has been unmapped, and whether there is any.
static UNMAPPED: LazyLock<Mutex<RangeSet<Address>>> = LazyLock::new(Mutex::default);
static HAS_UNMAPPED: AtomicBool = AtomicBool::new(false);

/// Whether another card than the owner's may find the memory that was mapped here before.
#[inline]
pub fn may_be_stale_on_peers(address: Address) -> bool {
    HAS_UNMAPPED.load(Ordering::Relaxed) && was_unmapped(address)
}

#[inline(never)]
fn was_unmapped(address: Address) -> bool {
    UNMAPPED.lock().contains(&address)
}

pub struct AddressSpace {
    driver: ze::Driver,
    large: Arc<LargeRanges>,
    ranges: Mutex<Ranges>,
    listed: Once,
}

/// The mappings must be dropped before the reservations.
#[derive(Default)]
struct Ranges {
    mappings: BTreeMap<Address, Mapping>,
    reservations: BTreeMap<Address, Arc<Reservation>>,
    /// By a mapping's start: when it was made, by the epochs of which tracker, and in which memory.
    origins: BTreeMap<Address, (Epoch, Weak<QueueTracker>, MemoryId)>,
    /// The rights that the program asked for. A mapping has at least the rights of each of its
    /// parts.
    rights: RangeMap<Address, Access>,
    /// The mapped addresses. Neighbouring mappings merge, since to a kernel they are one array.
    mapped: RangeSet<Address>,
    /// Set while any such array is too large for kernels with 32-bit offsets.
    large: Option<LargeRange>,
}

type Mapped = (Mapping, MemoryId);

impl AddressSpace {
    pub fn new(driver: ze::Driver, large: Arc<LargeRanges>) -> Arc<Self> {
        Arc::new(Self { driver, large, ranges: Mutex::default(), listed: Once::new() })
    }

    fn list(self: &Arc<Self>) {
        self.listed.call_once(|| {
            let mut spaces = SPACES.lock();
            spaces.retain(|space| space.strong_count() > 0);
            spaces.push(Arc::downgrade(self));
        });
    }

    /// For the adapter's last release, after which the ranges of leaked contexts are gone.
    pub fn forget_all() {
        SPACES.lock().clear();
        *UNMAPPED.lock() = RangeSet::new();
    }

    /// The space that has reserved or mapped an address, which may be another context's.
    /// Otherwise this one.
    pub fn holding(self: &Arc<Self>, address: Address) -> Arc<Self> {
        let holds =
            |space: &Arc<Self>| space.driver == self.driver && space.ranges.lock().holds(address);
        if holds(self) {
            return self.clone();
        }
        let spaces: Vec<_> = SPACES.lock().iter().filter_map(Weak::upgrade).collect();
        spaces.into_iter().find(holds).unwrap_or_else(|| self.clone())
    }

    pub fn reserve(
        self: &Arc<Self>,
        context: &Arc<ze::Context>,
        wanted: Option<Address>,
        size: usize,
    ) -> Result<Address> {
        let why = "the size is zero, or more than any device has addresses";
        require((1..=MAX_RESERVATION).contains(&size), Code::ERROR_INVALID_SIZE, why)?;
        let reservation = Reservation::new(context, wanted, size)?;
        let start = reservation.start;
        self.list();
        self.ranges.lock().reservations.insert(start, Arc::new(reservation));
        Ok(start)
    }

    /// Frees a reservation, and unmaps whatever is still mapped there.
    pub fn free(&self, heap: &Heap, start: Address, size: usize) -> Result {
        let reserved = self.ranges.lock().reservations.get(&start).map(|it| it.size);
        let why = "the range is not a whole reservation";
        require(reserved == Some(size), Code::ERROR_INVALID_VALUE, why)?;
        self.unmap(heap, start, size)?;
        self.ranges.lock().reservations.remove(&start);
        Ok(())
    }

    pub fn map(
        self: &Arc<Self>,
        heap: &Heap,
        (physical, memory): (&Arc<ze::Physical>, MemoryId),
        view: View,
    ) -> Result {
        self.list();
        unmapping::make_way(&range(view.start, view.size)?, physical)?;
        let (range, mut ranges) = (range(view.start, view.size)?, self.ranges.lock());
        // Only the driver knows a reservation that the program made with `zeVirtualMemReserve`.
        if ranges.holds(view.start) {
            ranges.require_reserved(&range)?;
        }
        let is_free = ranges.views_in(&range).is_empty();
        require(is_free, Code::ERROR_INVALID_VALUE, "a part of the range is mapped already")?;
        ranges.mappings.insert(view.start, physical.map(view)?);
        ranges.origins.insert(view.start, (heap.now(), Arc::downgrade(&heap.tracker), memory));
        ranges.rights.insert(range.clone(), view.access);
        ranges.mapped.insert(range);
        let array = ranges.mapped.get(&view.start);
        ranges.large = array.and_then(|it| self.if_large(it)).or(ranges.large.take());
        Ok(())
    }

    pub fn unmap(&self, heap: &Heap, start: Address, size: usize) -> Result {
        let range = range(start, size)?;
        let views = self.views_in(&range)?;
        let are_whole = views.iter().all(|view| view.is_within(&range));
        let why = "the range cuts through a mapping, which the driver can only unmap whole";
        require(are_whole, Code::ERROR_INVALID_VALUE, why)?;
        if !views.is_empty() {
            UNMAPPED.lock().extend(views.iter().map(|view| view.start..view.end()));
            HAS_UNMAPPED.store(true, Ordering::Relaxed);
        }
        let mut ranges = self.ranges.lock();
        let taken = Vec::from_iter(views.iter().filter_map(|view| ranges.take(heap, view)));
        ranges.rights.remove(range.clone());
        ranges.mapped.remove(range);
        if ranges.large.is_some() {
            ranges.large = ranges.mapped.iter().find_map(|it| self.if_large(it));
        }
        drop(ranges);
        for (mapping, reservations, reach) in taken {
            unmapping::defer(&heap.deferred, mapping, reservations, reach);
        }
        Ok(())
    }

    fn if_large(&self, array: &Range<Address>) -> Option<LargeRange> {
        self.large.add(array.end.0 - array.start.0, None)
    }

    /// Changes rights by mapping anew. Intel's driver keeps one set of rights for a whole
    /// reservation, and when it is asked to change them it maps the memory again from offset zero.
    ///
    /// Nor can the driver change a part of a mapping. So a mapping that the range cuts through may
    /// gain rights, and loses none.
    pub fn set_access(&self, heap: &Heap, start: Address, size: usize, access: Access) -> Result {
        let range = range(start, size)?;
        let mut views = self.views_in(&range)?;
        views.retain(|view| match view.is_within(&range) {
            true => view.access != access,
            false => strength(view.access) < strength(access),
        });
        for view in &views {
            let reach = self.ranges.lock().reach(heap, view);
            heap.deferred.wait_unless_gated(&reach)?;
        }
        let mut ranges = self.ranges.lock();
        for view in views {
            ranges.remap(view.start, access)?;
            // Noted at once, since the next mapping may fail.
            ranges.rights.insert(view.start.max(range.start)..view.end().min(range.end), access);
        }
        ranges.rights.insert(range, access);
        Ok(())
    }

    /// The rights that hold for all of a range.
    pub fn access(&self, start: Address, size: usize) -> Result<Access> {
        let (range, ranges) = (range(start, size)?, self.ranges.lock());
        ranges.require_reserved(&range)?;
        let unmapped = ranges.rights.gaps(&range).map(|_| Access::NONE);
        let parts = ranges.rights.overlapping(&range).map(|(_, access)| *access);
        Ok(parts.chain(unmapped).min_by_key(|access| strength(*access)).unwrap_or(Access::NONE))
    }

    fn views_in(&self, range: &Range<Address>) -> Result<Vec<View>> {
        let ranges = self.ranges.lock();
        ranges.require_reserved(range).map(|()| ranges.views_in(range))
    }
}

impl Ranges {
    fn holds(&self, address: Address) -> bool {
        self.end_around(address).is_some()
    }

    /// The end of the reservation that an address is in, or else of the mapping.
    fn end_around(&self, address: Address) -> Option<Address> {
        let reservation = self.reservations.range(..=address).next_back();
        let mapping = self.mappings.range(..=address).next_back();
        let reserved = reservation.map(|(_, it)| it.start + it.size);
        reserved.max(mapping.map(|(_, it)| it.view.end())).filter(|end| *end > address)
    }

    /// Checks that all of a range is reserved or mapped. It may run on through neighbouring
    /// reservations.
    fn require_reserved(&self, range: &Range<Address>) -> Result {
        let mut ends = std::iter::successors(Some(range.start), |start| self.end_around(*start));
        let is_reserved = ends.any(|end| end >= range.end);
        require(is_reserved, Code::ERROR_INVALID_VALUE, "a part of the range is not reserved")
    }

    /// The commands so far that may use a mapping. A copy names only its first byte, which may be in
    /// an earlier mapping of the same array.
    fn reach(&self, heap: &Heap, view: &View) -> Reach {
        let first = self.mapped.get(&view.start).map_or(view.start, |array| array.start);
        let origin = self.origins.get(&view.start);
        let origin =
            origin.filter(|(_, tracker, _)| tracker.as_ptr() == Arc::as_ptr(&heap.tracker));
        Reach::new(first..view.end(), origin.map_or(0, |it| it.0)..heap.now())
    }

    /// Removes a mapping, and returns it with all that its deferred unmap needs.
    fn take(&mut self, heap: &Heap, view: &View) -> Option<(Mapped, Vec<Arc<Reservation>>, Reach)> {
        let reach = self.reach(heap, view);
        let before_end = self.reservations.range(..view.end()).rev().map(|(_, it)| it);
        let reservations = before_end.take_while(|it| it.start + it.size > view.start).cloned();
        let (.., memory) = self.origins.remove(&view.start)?;
        Some(((self.mappings.remove(&view.start)?, memory), reservations.collect(), reach))
    }

    /// The mappings that overlap a range.
    fn views_in(&self, range: &Range<Address>) -> Vec<View> {
        let before_end = self.mappings.range(..range.end).rev().map(|(_, mapping)| mapping.view);
        before_end.take_while(|view| view.end() > range.start).collect()
    }

    /// If the driver refuses the new rights, the old ones come back.
    fn remap(&mut self, start: Address, access: Access) -> Result {
        let old = self.mappings.remove(&start).map(|old| (old.physical.clone(), old.view));
        let Some((physical, view)) = old else { return Ok(()) };
        let (mapping, outcome) = match physical.map(View { access, ..view }) {
            Ok(mapping) => (mapping, Ok(())),
            Err(error) => {
                let restored = physical.map(view);
                (restored.inspect_err(|_| self.rights.remove(start..view.end()))?, Err(error))
            }
        };
        self.mappings.insert(start, mapping);
        outcome
    }
}

fn range(start: Address, size: usize) -> Result<Range<Address>> {
    let why = "the size is zero, or passes the last address";
    require(start + size > start, Code::ERROR_INVALID_SIZE, why).map(|()| start..start + size)
}

fn strength(access: Access) -> u8 {
    match access {
        Access::READWRITE => 2,
        Access::READONLY => 1,
        _ => 0,
    }
}
