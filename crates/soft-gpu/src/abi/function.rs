//! What is known of each entry point at run time: its calls, and the errors waiting for it.

use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use ur_l0_sys::ze::ze_result_t;

use super::dispatch::ENTRIES;
use crate::engine;
use crate::error::{Error, Result};
use crate::os;

/// Stands for every function.
static ANY: Function = Function::new("*");

pub struct Function {
    pub name: &'static str,
    calls: AtomicU64,
    /// The number of a call, and what befalls it.
    injected: Mutex<Vec<(u64, Fault)>>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Error(ze_result_t),
    Loss,
}

impl Function {
    pub const fn new(name: &'static str) -> Self {
        Self { name, calls: AtomicU64::new(0), injected: Mutex::new(Vec::new()) }
    }

    pub fn named(name: &str) -> Result<&'static Self, String> {
        let mut all = ENTRIES.iter().map(|entry| entry.function).chain([&ANY]);
        all.find(|function| function.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("`{name}` is not a function that this driver implements"))
    }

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

    pub fn inject(&self, nth_from_now: u64, fault: Fault) {
        let mut injected = self.injected.lock();
        match nth_from_now {
            0 => injected.clear(),
            nth => injected.push((self.call_count().saturating_add(nth), fault)),
        }
    }

    /// Counts a call, and runs it unless a fault was injected for it.
    pub fn admit<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let code = match self.count_call().or(ANY.count_call()) {
            None => return body(),
            Some(Fault::Error(code)) => code,
            Some(Fault::Loss) => {
                engine::lose();
                if self.ends_something() {
                    let _ = body();
                }
                ze_result_t::ERROR_DEVICE_LOST
            }
        };
        Err(Error { code, message: "an injected error".into() })
    }

    /// A lost device doesn't keep a program from cleaning up.
    fn ends_something(&self) -> bool {
        ["Destroy", "Free", "Unmap", "EndGraphCapture"].iter().any(|verb| self.name.contains(verb))
    }

    fn count_call(&self) -> Option<Fault> {
        let call = self.calls.fetch_add(1, Relaxed) + 1;
        let mut injected = self.injected.lock();
        let due = injected.iter().position(|&(number, _)| number == call)?;
        Some(injected.swap_remove(due).1)
    }
}

fn set_current(function: Option<&'static Function>) {
    os::set_thread_slot(function.map_or(ptr::null(), ptr::from_ref).cast());
}
