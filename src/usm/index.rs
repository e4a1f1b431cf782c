//! Finds the slab of an address, at a cost that doesn't grow with their number.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::slab::Slab;
use crate::abi::Address;

/// The address space is cut into granules of 64 KiB, which is the default size of the smallest
/// slab.
const GRANULE_BITS: u32 = 16;

#[derive(Default)]
pub struct Index {
    /// The slab that holds a granule's last byte, for the granules where chunks start.
    by_granule: FxHashMap<usize, usize>,
    /// Finds the slab of an address that `by_granule` doesn't lead to.
    by_start: BTreeMap<Address, usize>,
}

fn granules(slab: &Slab) -> RangeInclusive<usize> {
    let past_last_whole = (slab.start + slab.size).0 >> GRANULE_BITS;
    let last = (slab.last_chunk().0 >> GRANULE_BITS).min(past_last_whole.saturating_sub(1));
    slab.start.0 >> GRANULE_BITS..=last
}

impl Index {
    pub fn add(&mut self, slab: &Slab, key: usize) {
        self.by_granule.extend(granules(slab).map(|granule| (granule, key)));
        self.by_start.insert(slab.start, key);
    }

    pub fn remove(&mut self, slab: &Slab) {
        granules(slab).for_each(|granule| _ = self.by_granule.remove(&granule));
        self.by_start.remove(&slab.start);
    }

    #[inline(always)]
    pub fn find(&self, address: Address, slabs: &::slab::Slab<Slab>) -> Option<usize> {
        match self.by_granule.get(&(address.0 >> GRANULE_BITS)) {
            Some(key) if slabs[*key].contains(address) => Some(*key),
            _ => self.find_below(address, slabs),
        }
    }

    #[inline(never)]
    fn find_below(&self, address: Address, slabs: &::slab::Slab<Slab>) -> Option<usize> {
        let holds = |key: &&usize| slabs[**key].contains(address);
        let before = self.by_granule.get(&(address.0 >> GRANULE_BITS).wrapping_sub(1));
        let nearest = || self.by_start.range(..=address).next_back().map(|(_, key)| key);
        before.filter(holds).or_else(|| nearest().filter(holds)).copied()
    }
}
