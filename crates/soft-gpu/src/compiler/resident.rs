//! Runs work-groups that may wait for one another, which a GPU keeps resident all at once.
//!
//! The OpenCL CPU runtime has one thread for each core, and each runs a work-group to its end. Here
//! every work-group is a launch of its own, and threads are added for as long as none ends.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::opencl::{Raw, STACK_SIZE, runtime};
use crate::error::{Result, error};

/// No preset's GPU holds many more than this of any useful size.
const MOST_GROUPS: u64 = 1024;
const PATIENCE: Duration = Duration::from_millis(5);

/// Whether a launch has several work-groups, and few enough to be resident together.
pub fn holds(counts: [u32; 3]) -> bool {
    let total = counts.into_iter().fold(1_u64, |total, count| total.saturating_mul(count.into()));
    (2..=MOST_GROUPS).contains(&total)
}

/// Calls `run_group` for each work-group's id, with a queue that only the calling thread uses.
pub fn run(counts: [u32; 3], run_group: impl Fn(Raw, [u32; 3]) -> Result + Sync) -> Result {
    let ([x, y, z], runtime, dispatcher) = (counts, runtime()?, thread::current());
    let (total, next, outcome) = (x * y * z, AtomicU32::new(0), Mutex::new(Ok(())));
    let run_groups = || {
        let queue = runtime.new_queue()?;
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let mut ids =
            indices.take_while(|&it| it < total).map(|it| [it % x, it / x % y, it / x / y]);
        let result = ids.try_for_each(|id| run_group(queue, id));
        // SAFETY: this is the one reference to the queue, whose work is done.
        unsafe { (runtime.cl.clReleaseCommandQueue)(queue) };
        result
    };
    let fail = |error| {
        *outcome.lock() = Err(error);
        next.store(total, Relaxed);
    };
    let work = || {
        run_groups().unwrap_or_else(fail);
        dispatcher.unpark();
    };
    thread::scope(|scope| {
        let (mut threads, mut seen) = (0, 0);
        while let started = next.load(Relaxed)
            && started < total
        {
            let wanted = if started == seen { (2 * threads).clamp(2, total) } else { threads };
            for _ in threads..wanted {
                let builder = thread::Builder::new().name("soft-gpu-group".into());
                if let Err(cause) = builder.stack_size(STACK_SIZE).spawn_scoped(scope, work) {
                    // The error comes out only if the groups that have started can end.
                    eprintln!(
                        "soft-gpu: no thread for a work-group that others may await: {cause}"
                    );
                    return fail(error!(ERROR_OUT_OF_HOST_MEMORY, "no new thread: {cause}"));
                }
            }
            (threads, seen) = (wanted, started);
            thread::park_timeout(PATIENCE);
        }
    });
    outcome.into_inner()
}
