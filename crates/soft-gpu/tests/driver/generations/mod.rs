//! What Intel's driver does on some parts and releases, and the software GPU on just those.

mod copies;
mod events;
mod frees;
mod ipc;
mod last_list;
mod peers;

use std::ptr::null_mut;

use crate::support::*;

const PARTS: [&str; 7] = ["tgllp", "dg2", "pvc", "mtl", "bmg", "lnl", "ptl"];
const SET: &str = "kernel void k(global int *out) { *out = 1; }";

/// An event that holds up what a list is given next.
#[derive(Clone, Copy)]
struct Gate(ze_event_handle_t);
// SAFETY: a handle is only a name, which any thread may use.
unsafe impl Send for Gate {}

impl Gate {
    fn on(gpu: Gpu, list: List) -> Self {
        let event = gpu.event();
        list.wait_for(event);
        Self(event)
    }

    fn open(self) {
        ok!(zeEventHostSignal(self.0));
    }

    /// Runs `call`, which must wait for the gate or must not, and leaves the gate open.
    #[track_caller]
    fn holds_up<T>(self, waits: bool, call: impl FnOnce() -> T) -> T {
        testkit::check_waits(waits, move || self.open(), call)
    }
}

fn launch(list: List, kernel: Kernel, signal: ze_event_handle_t) {
    ok!(zeCommandListAppendLaunchKernel(list.0, kernel.0, &groups(1), signal, 0, null_mut()));
}

/// Calls a hook that counts bytes.
fn bytes(hook: &str) -> u64 {
    symbol::<extern "C" fn() -> u64>(&DRIVER, hook)()
}

/// The breaches to expect: `text` if `condition` holds, and otherwise none.
fn breach_if(condition: bool, text: &str) -> Vec<&str> {
    Vec::from_iter(condition.then_some(text))
}
