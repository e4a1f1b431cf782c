//! Finds a command that names an address within a range.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::abi::Address;

/// Each granule of 64 KiB has a tree of its own, so that no tree deepens with the number of commands.
const GRANULE_BITS: u32 = 16;

/// An address, and the id of the timeline whose command names it.
pub type Name = (Address, u64);

#[derive(Default)]
pub struct Named {
    by_granule: FxHashMap<usize, BTreeMap<Name, usize>>,
    /// The keys of `by_granule`, for the ranges that span several.
    granules: BTreeSet<usize>,
}

impl Named {
    /// Replaces any earlier value of the name.
    pub fn insert(&mut self, name: Name, value: usize) {
        let granule = name.0.0 >> GRANULE_BITS;
        let add = || {
            self.granules.insert(granule);
            BTreeMap::new()
        };
        self.by_granule.entry(granule).or_insert_with(add).insert(name, value);
    }

    /// Removes the name, unless a later value has replaced this one.
    pub fn remove(&mut self, name: Name, value: usize) {
        let granule = name.0.0 >> GRANULE_BITS;
        let Some(names) = self.by_granule.get_mut(&granule) else { return };
        if names.get(&name) == Some(&value) && names.remove(&name).is_some() && names.is_empty() {
            self.by_granule.remove(&granule);
            self.granules.remove(&granule);
        }
    }

    pub fn any_within(&self, addresses: &Range<Address>) -> Option<usize> {
        if addresses.is_empty() {
            return None;
        }
        let search = |granule: &usize| {
            let names = self.by_granule.get(granule)?;
            Some(*names.range((addresses.start, 0)..(addresses.end, 0)).next()?.1)
        };
        match [addresses.start.0, addresses.end.0 - 1].map(|address| address >> GRANULE_BITS) {
            [first, last] if first == last => search(&first),
            [first, last] => self.granules.range(first..=last).find_map(search),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Seeded churn, checked against one plain map.
    #[test]
    fn a_range_finds_a_name_exactly_if_it_holds_one() {
        let (mut named, mut plain) = (Named::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for value in 0..5_000 {
            let name = (Address(random.usize(0..64) << 13), random.u64(0..2));
            if random.usize(0..4) == 0 {
                named.insert(name, value);
                plain.insert(name, value).inspect(|replaced| named.remove(name, *replaced));
            } else if let Some(value) = plain.remove(&name) {
                named.remove(name, value);
            }
            let start = Address(random.usize(0..128) << 12);
            let range = start..start + (random.usize(0..24) << 12);
            let first = plain.range((range.start, 0)..(range.end, 0)).next();
            assert_eq!(named.any_within(&range), first.map(|(_, value)| *value));
        }
    }
}
