//! The exports through which a test steers and observes the device. `testkit::xe` wraps them.

use crate::device::{DEVICE, WORK_CAME};
use crate::operation::{Kind, Operation};

/// While `is_held`, a program's launch of exactly this many work-items starts but doesn't end.
#[unsafe(no_mangle)]
pub extern "C" fn xe_device_hold(work_items: u64, is_held: bool) {
    let holds = &mut DEVICE.lock().history.holds;
    if is_held {
        holds.insert(work_items);
    } else {
        holds.remove(&work_items);
    }
    WORK_CAME.notify_one();
}

/// From now on, a random quarter of the kernels and blits take a few milliseconds.
#[unsafe(no_mangle)]
pub extern "C" fn xe_device_delay(seed: u64) {
    DEVICE.lock().history.delays = Some(fastrand::Rng::with_seed(seed));
}

/// Bans every exec queue, as Linux does after a hang.
#[unsafe(no_mangle)]
pub extern "C" fn xe_device_lose() {
    DEVICE.lock().queues.values_mut().for_each(|queue| queue.is_banned = true);
}

/// How many operations of this kind have started in this process.
#[unsafe(no_mangle)]
pub extern "C" fn xe_device_count(kind: Kind) -> u64 {
    DEVICE.lock().history.counts[kind as usize]
}

/// Writes what an exec queue of the card would read at `address`, and returns whether anything is
/// bound there.
#[unsafe(no_mangle)]
pub extern "C" fn xe_device_load(card: u16, address: u64, out: &mut u64) -> bool {
    let device = DEVICE.lock();
    let mut queues = device.queues.values().filter(|queue| queue.origin.card == card);
    let loaded = queues.find_map(|queue| device.spaces.get(&queue.space)?.load(address, 8).ok());
    loaded.map(|value| *out = value).is_some()
}

/// Records each operation from now on, and returns the index of the next.
#[unsafe(no_mangle)]
pub extern "C" fn xe_device_record() -> usize {
    let history = &mut DEVICE.lock().history;
    history.is_recording = true;
    history.operations.len()
}

/// Writes the recorded operation with this index, and returns whether there is one.
///
/// # Safety
/// `out` is writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xe_device_operation(index: usize, out: *mut Operation) -> bool {
    let operation = DEVICE.lock().history.operations.get(index).copied();
    // SAFETY: the caller's promise.
    operation.map(|operation| unsafe { out.write(operation) }).is_some()
}
