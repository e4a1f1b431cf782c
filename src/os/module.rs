//! The library that is calling the adapter, and its constants.

use std::ops::Range;

use super::system::modules::{loaded_modules, return_addresses};

/// A loaded program or library.
#[derive(Default, PartialEq, Eq)]
pub struct Module {
    pub path: String,
    pub(super) code: Vec<Range<usize>>,
    pub(super) read_only: Vec<Range<usize>>,
}

impl Module {
    /// The nearest module up the stack that isn't this library.
    pub fn of_caller() -> Self {
        let mut frames = [std::ptr::null_mut(); 32];
        let depth = return_addresses(&mut frames);
        let mut modules = loaded_modules();
        let index_of = |code: usize| {
            modules.iter().position(|module| module.code.iter().any(|range| range.contains(&code)))
        };
        let ours = index_of(Self::of_caller as *const () as usize);
        let callers = frames[..depth].iter().map(|frame| index_of(*frame as usize));
        // A sanitizer's interceptor of `backtrace` may come before our own frames.
        let caller = callers.skip_while(|module| *module != ours).find(|module| *module != ours);
        caller.flatten().map(|index| modules.swap_remove(index)).unwrap_or_default()
    }

    pub fn constants(&self) -> impl Iterator<Item = &[u8]> {
        // Older linkers put constants in the code's segment.
        let segments = if self.read_only.is_empty() { &self.code } else { &self.read_only };
        // SAFETY: the segments are readable, and stay mapped while their module is calling us.
        segments.iter().map(|at| unsafe { std::slice::from_raw_parts(at.start as _, at.len()) })
    }
}
