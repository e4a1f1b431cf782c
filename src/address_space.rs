//! A context's virtual memory: the addresses that it reserved, and what is mapped to them.
//!
//! The driver changes page tables at once, whatever is running. So any change to a mapping first
//! waits for the commands enqueued so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::Address;
use crate::error::{Code, Error, Result, require};
use crate::event::Activity;
use crate::limits::require_bytes;
use crate::ze::{self, Access, Mapping, Reservation, View};

#[derive(Default)]
pub struct AddressSpace(Mutex<Ranges>);

/// Both by their starts. The mappings must be dropped first.
#[derive(Default)]
struct Ranges {
    mappings: BTreeMap<Address, Mapping>,
    reservations: BTreeMap<Address, Reservation>,
}

impl AddressSpace {
    pub fn reserve(
        &self,
        context: &Arc<ze::Context>,
        wanted: Option<Address>,
        size: usize,
    ) -> Result<Address> {
        require_bytes(size)?;
        let reservation = Reservation::new(context, wanted, size)?;
        let start = reservation.start;
        self.0.lock().reservations.insert(start, reservation);
        Ok(start)
    }

    /// Unmaps whatever is still mapped there.
    pub fn free(&self, activity: &Activity, start: Address, size: usize) -> Result {
        let is_reserved = self.0.lock().reservations.get(&start).is_some_and(|it| it.size == size);
        require(is_reserved, Code::ERROR_INVALID_VALUE, "the range is not a whole reservation")?;
        self.unmap(activity, start, size)?;
        self.0.lock().reservations.remove(&start);
        Ok(())
    }

    pub fn map(&self, physical: &Arc<ze::Physical>, view: View) -> Result {
        let mut ranges = self.0.lock();
        let is_free = ranges.views_in(view.start, view.size)?.is_empty();
        require(is_free, Code::ERROR_INVALID_VALUE, "a part of the range is mapped already")?;
        ranges.mappings.insert(view.start, physical.map(view)?);
        Ok(())
    }

    pub fn unmap(&self, activity: &Activity, start: Address, size: usize) -> Result {
        let views = self.0.lock().whole_views_in(start, size)?;
        if !views.is_empty() {
            activity.wait()?;
        }
        let mut ranges = self.0.lock();
        views.iter().for_each(|view| drop(ranges.mappings.remove(&view.start)));
        Ok(())
    }

    /// Maps anew. Intel's driver keeps one set of rights for a whole reservation, and when it is
    /// asked to change them it maps the memory again from offset zero.
    pub fn set_access(
        &self,
        activity: &Activity,
        start: Address,
        size: usize,
        access: Access,
    ) -> Result {
        let mut views = self.0.lock().whole_views_in(start, size)?;
        require(!views.is_empty(), Code::ERROR_INVALID_VALUE, "nothing is mapped in the range")?;
        views.retain(|view| view.access != access);
        if !views.is_empty() {
            activity.wait()?;
        }
        let mut ranges = self.0.lock();
        views.iter().try_for_each(|view| ranges.remap(view.start, access))
    }

    /// The rights that hold for all of a range.
    pub fn access(&self, start: Address, size: usize) -> Result<Access> {
        let views = self.0.lock().views_in(start, size)?;
        let overlap = |view: &View| view.end().min(start + size).0 - view.start.max(start).0;
        let is_covered = views.iter().map(overlap).sum::<usize>() == size;
        let has = |access| views.iter().any(|view| view.access == access);
        Ok(if !is_covered || has(Access::NONE) {
            Access::NONE
        } else if has(Access::READONLY) {
            Access::READONLY
        } else {
            Access::READWRITE
        })
    }
}

impl Ranges {
    /// Those that overlap a range, which must be reserved.
    fn views_in(&self, start: Address, size: usize) -> Result<Vec<View>> {
        let end = start + size;
        require(
            end > start,
            Code::ERROR_INVALID_SIZE,
            "the size is zero, or passes the last address",
        )?;
        // A range may run on through neighbouring reservations.
        let mut reached = start;
        while reached < end {
            let last = self.reservations.range(..=reached).next_back();
            let next = last.map(|(_, it)| it.start + it.size).filter(|next| *next > reached);
            reached = next.ok_or_else(|| {
                Error::new(Code::ERROR_INVALID_VALUE, "the range is not reserved in this context")
            })?;
        }
        let before_end = self.mappings.range(..end).rev().map(|(_, mapping)| mapping.view);
        Ok(before_end.take_while(|view| view.end() > start).collect())
    }

    /// The driver can't change a part of a mapping.
    fn whole_views_in(&self, start: Address, size: usize) -> Result<Vec<View>> {
        let views = self.views_in(start, size)?;
        let are_whole = views.iter().all(|view| start <= view.start && view.end() <= start + size);
        require(are_whole, Code::ERROR_INVALID_VALUE, "the range cuts through a mapping")?;
        Ok(views)
    }

    /// If the driver refuses the new rights, the old ones come back.
    fn remap(&mut self, start: Address, access: Access) -> Result {
        let old = self.mappings.remove(&start).map(|old| (old.physical.clone(), old.view));
        let Some((physical, view)) = old else { return Ok(()) };
        let (mapping, outcome) = match physical.map(View { access, ..view }) {
            Ok(mapping) => (mapping, Ok(())),
            Err(error) => (physical.map(view)?, Err(error)),
        };
        self.mappings.insert(start, mapping);
        outcome
    }
}
