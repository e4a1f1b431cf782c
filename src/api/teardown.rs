//! The adapter's last release, which frees the driver objects that the program left behind.
//!
//! Runtimes keep their default context, and often a queue, until the process ends. Leak checkers
//! would blame those on the adapter, and a program that starts it again would pile them up.

use std::sync::Once;
use std::time::{Duration, Instant};

use crate::abi::{self, boundary};
use crate::base::error::Result;
use crate::base::lifecycle::{self, Phase};
use crate::base::{os, timer};
use crate::event;
use crate::interop::bindless;
use crate::usm::virtual_memory::AddressSpace;
use crate::usm::{Heap, sharing};
use crate::{queue, ze};

/// Registers an exit handler if Level Zero's validation layer is on. To be called once Level Zero
/// has started.
///
/// The validation layer destroys itself in an exit handler, long before the loader announces its
/// teardown or SYCL releases the adapter. So the adapter frees its objects and stops calling
/// Level Zero in an exit handler of its own, which is registered later and so runs just before.
pub(crate) fn prepare_for_exit() {
    extern "C" fn on_exit() {
        boundary::run_if_driver_usable("exit", free_leftovers);
        lifecycle::advance(Phase::TornDown);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        if ze::is_validated() {
            os::at_exit(on_exit);
        }
    });
}

/// Afterwards, the program's old handles can be released, but are refused for anything else.
pub(crate) fn free_leftovers() {
    // The driver ties a capturing list and its graph together, and neither can be destroyed first.
    if queue::is_any_capturing() || !work_ends_in_time().unwrap_or(false) {
        return;
    }
    abi::invalidate_handles();
    event::cancel_callbacks();
    sharing::put_back_all_payloads();
    bindless::forget_all();
    AddressSpace::forget_all();
    Heap::free_all();
    // SAFETY: all work is done, and only the handles, which are now stale, led to the objects.
    unsafe { ze::destroy_all() };
}

fn work_ends_in_time() -> Result<bool> {
    let deadline = Instant::now() + timer::EXIT_TIMEOUT;
    Heap::all().iter().try_for_each(|heap| heap.tracker.flush())?;
    if !timer::finish_tasks(deadline) {
        return Ok(false);
    }
    for heap in Heap::all() {
        for marker in heap.tracker.last_markers()? {
            while !marker.is_complete()? {
                if Instant::now() > deadline {
                    return Ok(false);
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        // The queues are idle now, so this waits on the command lists themselves, which makes the
        // driver print their kernels' `printf` output.
        let markers = heap.tracker.last_markers()?;
        markers.iter().try_for_each(|marker| marker.wait())?;
    }
    Ok(true)
}
