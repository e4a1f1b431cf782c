//! Reserved addresses, and the physical memory that is mapped to them.
//!
//! Access rights are those of the host's pages, so a kernel that oversteps them faults. Copies and
//! fills are checked when they are appended.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;

use parking_lot::RwLock;
use ur_l0_sys::ze::ze_memory_access_attribute_t as Access;

use super::memory::{self, Allocation, Backing, DEVICE_PAGE_SIZE, Kind};
use super::physical::Physical;
use crate::engine;
use crate::error::{Result, error};
use crate::handle::{Id, Object};
use crate::os::mapping::{Mapping, NO_ACCESS, READ_ONLY, READ_WRITE};
use crate::report::{LiveObject, breach, refusal};

const LARGE_PAGE_SIZE: usize = 2 << 20;

static SPACE: RwLock<Space> =
    RwLock::new(Space { reservations: BTreeMap::new(), views: BTreeMap::new() });

/// Both maps are keyed by start address.
struct Space {
    reservations: BTreeMap<usize, Arc<Mapping>>,
    views: BTreeMap<usize, View>,
}

/// The result of one `zeVirtualMemMap`: physical memory at a reserved address.
struct View {
    allocation: Arc<Allocation>,
    reservation: Arc<Mapping>,
    physical: Id,
    access: Access,
}

/// As with Intel's driver, a large size needs large pages.
pub fn page_size(size: usize) -> usize {
    if size >= LARGE_PAGE_SIZE { LARGE_PAGE_SIZE } else { DEVICE_PAGE_SIZE }
}

/// Checks that a size is of whole pages, and that an address is aligned to them.
pub fn check_pages(start: usize, size: usize) -> Result {
    let page = page_size(size);
    if size == 0 || !size.is_multiple_of(page) {
        return Err(error!(ERROR_UNSUPPORTED_SIZE, "{size} bytes are not whole pages of {page}"));
    }
    if !start.is_multiple_of(page) {
        return Err(error!(ERROR_UNSUPPORTED_ALIGNMENT, "{start:#x} is not aligned to {page}"));
    }
    Ok(())
}

fn protection(access: Access) -> Result<c_int> {
    match access {
        Access::NONE => Ok(NO_ACCESS),
        Access::READONLY => Ok(READ_ONLY),
        Access::READWRITE => Ok(READ_WRITE),
        _ => Err(error!(ERROR_INVALID_ENUMERATION, "{} is no access attribute", access.0)),
    }
}

impl Space {
    fn reservation(&self, start: usize, size: usize) -> Option<&Arc<Mapping>> {
        let (_, reservation) = self.reservations.range(..=start).next_back()?;
        reservation.holds(start, size).then_some(reservation)
    }

    fn require_reservation(&self, start: usize, size: usize) -> Result<&Arc<Mapping>> {
        self.reservation(start, size).ok_or_else(|| {
            error!(ERROR_INVALID_ARGUMENT, "{size} bytes at {start:#x} are not in one reservation")
        })
    }

    /// The views that overlap a range, last first.
    fn views_in(&self, start: usize, size: usize) -> impl Iterator<Item = &View> {
        let before_end = self.views.range(..start.saturating_add(size)).rev().map(|(_, view)| view);
        before_end.take_while(move |view| view.allocation.end() > start)
    }

    /// Takes out the views of a range, which must not cut through any.
    fn take_views(&mut self, start: usize, size: usize) -> Result<Vec<View>> {
        let (end, mut starts) = (start.saturating_add(size), Vec::new());
        for View { allocation, .. } in self.views_in(start, size) {
            if allocation.start < start || allocation.end() > end {
                return Err(refusal!(
                    ERROR_INVALID_ARGUMENT,
                    "the range cuts through {allocation}"
                ));
            }
            starts.push(allocation.start);
        }
        Ok(starts.iter().filter_map(|start| self.views.remove(start)).collect())
    }
}

impl View {
    /// Whether commands in flight use the view, which makes `change` a breach. The caller then
    /// leaves the pages as they are, so that the commands finish without a fault.
    fn is_disturbed_by(&self, change: &str) -> bool {
        let is_in_use = engine::is_using(self.allocation.id);
        if is_in_use {
            breach!("{} {change} while commands that use it are in flight", self.allocation);
        }
        is_in_use
    }

    fn unmap(self) -> Result {
        let is_in_use = self.is_disturbed_by("is unmapped");
        self.allocation.free(is_in_use)?;
        if is_in_use {
            return Ok(());
        }
        self.reservation.place(self.allocation.start, self.allocation.size, None, NO_ACCESS)
    }

    fn set_access(&mut self, access: Access) -> Result {
        let is_changed = std::mem::replace(&mut self.access, access) != access;
        if !is_changed || self.is_disturbed_by("gets other access rights") {
            return Ok(());
        }
        self.reservation.protect(self.allocation.start, self.allocation.size, protection(access)?)
    }
}

pub fn reserve(wanted: usize, size: usize) -> Result<usize> {
    if size == 0 || !size.is_multiple_of(memory::PAGE_SIZE) {
        return Err(error!(ERROR_UNSUPPORTED_SIZE, "{size} bytes are not whole pages"));
    }
    let reservation = Mapping::reserve(wanted, size, LARGE_PAGE_SIZE)?;
    let start = reservation.start;
    SPACE.write().reservations.insert(start, Arc::new(reservation));
    Ok(start)
}

pub fn free(start: usize, size: usize) -> Result {
    let mut space = SPACE.write();
    if space.reservations.get(&start).is_none_or(|reservation| reservation.size != size) {
        return Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "{size} bytes at {start:#x} are no reservation"
        ));
    }
    space.reservations.remove(&start);
    let views = space.take_views(start, size)?;
    if !views.is_empty() {
        breach!("reservation {start:#x} is freed while memory is mapped to it");
    }
    views.into_iter().try_for_each(View::unmap)
}

pub fn map(
    start: usize,
    size: usize,
    physical: &Physical,
    offset: usize,
    access: Access,
) -> Result {
    check_pages(start, size)?;
    if offset > 0 && !offset.is_multiple_of(page_size(offset)) {
        return Err(error!(ERROR_UNSUPPORTED_ALIGNMENT, "offset {offset} is not of whole pages"));
    }
    if offset.saturating_add(size) > physical.memory.size {
        return Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "the range passes the end of {}",
            physical.label()
        ));
    }
    let mut space = SPACE.write();
    let reservation = space.require_reservation(start, size)?.clone();
    if let Some(View { allocation, .. }) = space.views_in(start, size).next() {
        return Err(refusal!(ERROR_INVALID_ARGUMENT, "the range overlaps {allocation}"));
    }
    // Intel's driver maps a device's physical memory at only one address at a time.
    if space.views.values().any(|view| view.physical == physical.id()) {
        return Err(error!(ERROR_INVALID_ARGUMENT, "{} is mapped already", physical.label()));
    }
    reservation.place(start, size, Some((&physical.memory, offset)), protection(access)?)?;
    let backing = Backing::Physical { _reservation: reservation.clone() };
    let allocation = memory::insert(Kind::Device(physical.device.clone()), start, size, backing);
    allocation.set_resident(&physical.device, true);
    space.views.insert(start, View { allocation, reservation, physical: physical.id(), access });
    Ok(())
}

pub fn unmap(start: usize, size: usize) -> Result {
    check_pages(start, size)?;
    SPACE.write().take_views(start, size)?.into_iter().try_for_each(View::unmap)
}

pub fn is_mapped(physical: &Physical) -> bool {
    SPACE.read().views.values().any(|view| view.physical == physical.id())
}

pub fn set_access(start: usize, size: usize, access: Access) -> Result {
    protection(access)?;
    let mut space = SPACE.write();
    space.require_reservation(start, size)?;
    let mut views = space.take_views(start, size)?;
    let outcome = views.iter_mut().try_for_each(|view| view.set_access(access));
    space.views.extend(views.into_iter().map(|view| (view.allocation.start, view)));
    outcome
}

/// The rights at the start of a range, and for how many bytes they are known to hold.
pub fn access(start: usize, size: usize) -> Result<(Access, usize)> {
    let space = SPACE.read();
    space.require_reservation(start, size)?;
    Ok(match space.views_in(start, size).last() {
        Some(view) if view.allocation.start <= start => {
            (view.access, size.min(view.allocation.end() - start))
        }
        next => (Access::NONE, next.map_or(size, |view| view.allocation.start - start)),
    })
}

/// The mappings behind a range that a command reads or writes. Empty unless the range starts in a
/// reservation, and then the mappings must cover the range.
pub fn mappings_for(start: usize, size: usize, needed: Access) -> Result<Vec<Arc<Allocation>>> {
    let space = SPACE.read();
    if size == 0 || space.reservation(start, 1).is_none() {
        return Ok(Vec::new());
    }
    let (mut mappings, mut uncovered_end) = (Vec::new(), start.saturating_add(size));
    for View { allocation, access, .. } in space.views_in(start, size) {
        if ![needed, Access::READWRITE].contains(access) {
            return Err(refusal!(
                ERROR_INVALID_ARGUMENT,
                "the command lacks the rights to {allocation}"
            ));
        }
        if allocation.end() >= uncovered_end {
            uncovered_end = allocation.start;
        }
        mappings.push(allocation.clone());
    }
    if uncovered_end > start {
        return Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "{size} bytes at {start:#x} are not all mapped"
        ));
    }
    Ok(mappings)
}

pub fn check_writable(start: usize, size: usize) -> Result {
    mappings_for(start, size, Access::READWRITE).map(drop)
}

pub fn live_objects() -> Vec<LiveObject> {
    let kind = "reservation";
    let describe =
        |pages: &Arc<Mapping>| format!("{kind} {:#x} ({} bytes)", pages.start, pages.size);
    SPACE
        .read()
        .reservations
        .values()
        .map(|pages| LiveObject { kind, text: describe(pages) })
        .collect()
}
