//! The Level Zero functions that the driver implements: their addresses, their call counts, and the
//! faults that tests inject into them.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use ur_l0_sys::ze::ze_result_t;

use crate::os;

static ENTRIES: OnceLock<Vec<Entry>> = OnceLock::new();

/// Counts the calls of all functions together, and holds the faults injected for any function.
static ANY: Function = Function::new("*");

/// One way to reach a function: a slot in a dispatch table, or a look-up by name.
pub struct Entry {
    pub function: &'static Function,
    pub address: usize,
    /// None if only `zeDriverGetExtensionFunctionAddress` finds this entry.
    pub slot: Option<Slot>,
}

/// A function's place in a dispatch table.
pub struct Slot {
    /// The name of the `*Get*ProcAddrTable` function that fills the table.
    pub getter: &'static str,
    pub offset: usize,
    /// The minor API version that added the slot.
    pub since: u32,
}

/// Called once, when the library is loaded.
pub fn set_entries(entries: Vec<Entry>) {
    ENTRIES.get_or_init(|| entries);
}

pub fn entries() -> &'static [Entry] {
    ENTRIES.get().expect("the entries are set when the library is loaded")
}

pub struct Function {
    pub name: &'static str,
    calls: AtomicU64,
    /// Each pending fault, with the value of `calls` at which it strikes.
    injected: Mutex<Vec<(u64, Fault)>>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    /// The call returns this code, and does nothing.
    Error(ze_result_t),
    /// The call loses the devices.
    Loss,
}

impl Function {
    pub const fn new(name: &'static str) -> Self {
        Self { name, calls: AtomicU64::new(0), injected: Mutex::new(Vec::new()) }
    }

    /// The name `*` stands for any function.
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let mut all = entries().iter().map(|entry| entry.function).chain([&ANY]);
        all.find(|function| function.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("`{name}` is not a function that this driver implements"))
    }

    /// The function that the calling thread is inside.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the slot holds null or a `&'static Function`.
        unsafe { os::thread_slot().cast::<Self>().as_ref() }
    }

    /// Runs `body` with the calling thread marked as inside this function.
    pub fn enter<T>(&'static self, body: impl FnOnce() -> T) -> T {
        let outer = Self::current();
        set_current(Some(self));
        let result = body();
        set_current(outer);
        result
    }

    pub fn call_count(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    /// The next call is the first. Zero withdraws the pending faults.
    pub fn inject(&self, nth_from_now: u64, fault: Fault) {
        let mut injected = self.injected.lock();
        match nth_from_now {
            0 => injected.clear(),
            nth => injected.push((self.call_count().saturating_add(nth), fault)),
        }
    }

    /// Counts a call, and returns the fault that was injected for the call.
    pub fn count_call(&self) -> Option<Fault> {
        self.count().or(ANY.count())
    }

    fn count(&self) -> Option<Fault> {
        let call = self.calls.fetch_add(1, Relaxed) + 1;
        let mut injected = self.injected.lock();
        let due = injected.iter().position(|&(number, _)| number == call)?;
        Some(injected.swap_remove(due).1)
    }
}

fn set_current(function: Option<&'static Function>) {
    os::set_thread_slot(function.map_or(ptr::null(), ptr::from_ref).cast());
}
