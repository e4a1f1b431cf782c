//! The library that is calling the adapter, and its constants.

use std::ops::Range;
use std::path::PathBuf;

use super::system::modules::module_at;

/// A loaded program or library.
#[derive(Default, PartialEq, Eq)]
pub struct Module {
    /// On Linux, the program's is empty.
    pub path: PathBuf,
    /// All memory that may hold its constants.
    pub(super) read_only: Vec<Range<usize>>,
    /// Small parts of `read_only`, each of which may hold the names of all the module's functions.
    pub(super) likely_ranges: Vec<Range<usize>>,
}

impl Module {
    /// The module with this address in its code or data, which mustn't be unloaded while in use.
    pub fn at(address: usize) -> Option<Self> {
        module_at(address)
    }

    /// Each of `likely_ranges`, and then all of `read_only`. That is slow to search, as it has
    /// megabytes of pages that were never touched.
    pub fn constants_cheapest_first(&self) -> impl Iterator<Item = impl Iterator<Item = &[u8]>> {
        self.likely_ranges.chunks(1).chain([&self.read_only[..]]).map(|ranges| {
            // SAFETY: the ranges are readable, and stay mapped while their module is loaded.
            ranges.iter().map(|at| unsafe { std::slice::from_raw_parts(at.start as _, at.len()) })
        })
    }
}
