//! Steers and observes the emulated xe device, under `cargo xtask test --real-driver`.
//!
//! A test tells its launches apart by their numbers of work-items.

#[path = "../../xe-device/src/operation.rs"]
mod operation;

use std::mem::MaybeUninit;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use libloading::os::unix::Library;
pub use operation::{Dispatch, Kind, Operation};

use crate::DEFAULT_TIMEOUT;

/// Calls an export of `crates/xe-device/src/hooks.rs`.
macro_rules! hook {
    ($name:ident as $type:ty, $($argument:expr),*) => {{
        let program = Library::this();
        // SAFETY: the type is the export's own, and a pointer among the arguments is writable.
        unsafe {
            let function = program.get::<$type>(stringify!($name));
            function.expect("run this with `cargo xtask test --real-driver`")($($argument),*)
        }
    }};
}

/// How many operations of this kind have started in this process.
pub fn count(kind: Kind) -> u64 {
    hook!(xe_device_count as extern "C" fn(Kind) -> u64, kind)
}

/// From now on, a random quarter of the kernels and blits take a few milliseconds, and move their
/// bytes at their ends. A missing dependency then gives wrong bytes.
pub fn delay_at_random(seed: u64) {
    hook!(xe_device_delay as extern "C" fn(u64), seed);
}

/// Bans every exec queue, as Linux does after a hang.
pub fn lose_device() {
    hook!(xe_device_lose as extern "C" fn(),);
}

/// The eight bytes that a kernel on the card would read at `address`. `None` if it would fault.
pub fn load(card: u16, address: *mut std::ffi::c_void) -> Option<u64> {
    let (address, mut value) = (address as u64, 0);
    hook!(xe_device_load as extern "C" fn(u16, u64, &mut u64) -> bool, card, address, &mut value)
        .then_some(value)
}

/// Until it is dropped, each launch of a program's kernel with this many work-items starts but
/// doesn't end.
pub struct Hold(u64);

impl Hold {
    pub fn new(work_items: usize) -> Self {
        hook!(xe_device_hold as extern "C" fn(u64, bool), work_items as u64, true);
        Self(work_items as u64)
    }

    /// Runs `call`, and then releases the kernel. If `call` takes longer than `timeout`, the
    /// kernel is released beside it. Returns its result, and whether it returned with the kernel held.
    pub fn during<T>(self, timeout: Duration, call: impl FnOnce() -> T) -> (T, bool) {
        let (returned, has_returned) = mpsc::channel::<()>();
        let releaser = thread::spawn(move || {
            let outcome = has_returned.recv_timeout(timeout);
            drop(self);
            outcome != Err(RecvTimeoutError::Timeout)
        });
        let result = call();
        drop(returned);
        (result, releaser.join().expect("the releaser doesn't panic"))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        hook!(xe_device_hold as extern "C" fn(u64, bool), self.0, false);
    }
}

/// The operations that start after it is made.
pub struct Recording(usize);

impl Recording {
    pub fn start() -> Self {
        Self(hook!(xe_device_record as extern "C" fn() -> usize,))
    }

    /// In the order of their starts.
    pub fn operations(&self) -> Vec<Operation> {
        let read = |index| {
            let mut out = MaybeUninit::uninit();
            let exists = hook!(
                xe_device_operation as unsafe extern "C" fn(usize, *mut Operation) -> bool,
                index,
                out.as_mut_ptr()
            );
            // SAFETY: the hook has written the operation, if there is one.
            exists.then(|| unsafe { out.assume_init() })
        };
        (self.0..).map_while(read).collect()
    }

    /// The present state of the first launch with this many work-items. Waits for its start.
    #[track_caller]
    pub fn kernel(&self, work_items: usize) -> Operation {
        let is_wanted =
            |it: &Operation| (it.kind, it.work_items) == (Kind::Kernel, work_items as u64);
        let start = Instant::now();
        loop {
            if let Some(found) = self.operations().into_iter().find(is_wanted) {
                return found;
            }
            assert!(start.elapsed() < DEFAULT_TIMEOUT, "no kernel of {work_items} has started");
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Operation {
    pub fn has_ended(&self) -> bool {
        self.end != u64::MAX
    }

    /// Whether each started before the other ended. Only a held or delayed kernel takes any time.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}
