//! The library that is calling the adapter, and its constants.

use std::ops::Range;

use super::system::modules::module_at;

/// A loaded program or library.
#[derive(Default, PartialEq, Eq)]
pub struct Module {
    pub path: String,
    /// All memory that may hold its constants.
    pub(super) read_only: Vec<Range<usize>>,
    /// Small parts of that, each of which may hold every name of a function that it has.
    pub(super) shortcuts: Vec<Range<usize>>,
}

impl Module {
    /// The module with this address in its code or data, which mustn't be unloaded while in use.
    pub fn at(address: usize) -> Option<Self> {
        module_at(address)
    }

    /// Each shortcut, and then the whole: megabytes, of which most pages were never touched.
    pub fn constants_cheapest_first(&self) -> impl Iterator<Item = impl Iterator<Item = &[u8]>> {
        self.shortcuts.chunks(1).chain([&self.read_only[..]]).map(|ranges| {
            // SAFETY: the ranges are readable, and stay mapped while their module is loaded.
            ranges.iter().map(|at| unsafe { std::slice::from_raw_parts(at.start as _, at.len()) })
        })
    }
}
