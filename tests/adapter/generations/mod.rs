//! The adapter steers clear of what Intel's driver does on some parts, which their presets imitate.

mod copies;
mod events;
mod frees;
mod ipc;
mod last_list;
mod peers;

use ur_l0_sys::ur::*;

use crate::common::rig::*;
use crate::common::soft_gpu;

/// Returns a function that submits a kernel which shifts a digit into `data`, and gives its event.
fn launcher(
    rig: &Rig,
    data: Shared<i32>,
) -> impl Fn(Queue, i32, &[ur_event_handle_t]) -> ur_event_handle_t {
    let kernel = rig.kernel(c"shift_in");
    move |queue, digit, waits| {
        let arguments = [Argument::Pointer(data.start()), Argument::Int(digit)];
        let event = queue.launch(kernel, 1, &arguments, waits);
        ok!(urQueueFlush(queue.0));
        event
    }
}

/// Runs `call`, which must return while the gate is shut, and then opens the gate.
#[track_caller]
fn returns_before<T>(gate: &Gate, call: impl FnOnce() -> T) -> T {
    testkit::check_waits(false, || gate.open(), call)
}
