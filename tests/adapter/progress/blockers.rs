//! Commands that stay pending until the test releases them.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc::{Receiver, channel};

use ur_l0_sys::ur::*;

use super::{supports, watchdog};
use crate::common::rig::{Argument::*, *};
use crate::semaphores::{Semaphore, set};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blocker {
    /// Waits for an event of the program's, and names only memory of its own.
    Fill,
    /// Waits for such an event too, and may use all USM that exists.
    Kernel,
    HostTask,
    Semaphore,
}

pub struct Blocked<'a> {
    pub event: ur_event_handle_t,
    unblock: Box<dyn FnOnce() + 'a>,
}

impl Blocker {
    /// Those that the device has. A kernel is left out, since it takes long to load.
    pub fn without_kernel(rig: &Rig) -> Vec<Self> {
        let optional = [
            (Self::HostTask, ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP),
            (Self::Semaphore, ur_device_info_t::EXTERNAL_SEMAPHORE_IMPORT_SUPPORT_EXP),
        ];
        let present = optional.into_iter().filter(|it| supports(rig, it.1)).map(|it| it.0);
        [Self::Fill].into_iter().chain(present).collect()
    }

    /// The queue isn't flushed.
    pub fn enqueue<'a>(self, rig: &'a Rig, queue: Queue) -> Blocked<'a> {
        extern "C" fn await_release(receiver: *mut c_void) {
            // SAFETY: the task owns the box, and runs once.
            let _ = unsafe { Box::from_raw(receiver.cast::<Receiver<()>>()) }.recv();
        }
        watchdog::step(format_args!("enqueueing a blocked {self:?}"));
        let (event, unblock): (_, Box<dyn FnOnce()>) = match self {
            Self::Fill => {
                let gate = rig.gate();
                (fill(queue, rig.device_memory(4), &[gate.event]), Box::new(move || gate.open()))
            }
            Self::Kernel => {
                let (gate, arguments) = (rig.gate(), [Pointer(rig.device_memory(4)), Int(1)]);
                let event = queue.launch(rig.kernel(c"add"), 1, &arguments, &[gate.event]);
                (event, Box::new(move || gate.open()))
            }
            Self::HostTask => {
                let (sender, receiver) = channel::<()>();
                let (task, data) = (Some(await_release as _), Box::into_raw(Box::new(receiver)));
                let event =
                    get!(urEnqueueHostTaskExp(queue.0, task, data.cast(), null(), 0, null()));
                (event, Box::new(move || drop(sender)))
            }
            Self::Semaphore => {
                let semaphore = Semaphore::new(rig, ur_exp_external_semaphore_type_t::TIMELINE_FD);
                let event = semaphore.wait(queue, 1, &[]);
                let unblock = move || {
                    set(&semaphore.file, 1);
                    wait(event);
                };
                (event, Box::new(unblock))
            }
        };
        Blocked { event: rig.keep(event), unblock }
    }

    /// On a new queue, which is flushed.
    pub fn block_a_queue<'a>(self, rig: &'a Rig) -> Blocked<'a> {
        let queue = rig.queue(IN_ORDER);
        let blocked = self.enqueue(rig, queue);
        ok!(urQueueFlush(queue.0));
        blocked
    }
}

impl Blocked<'_> {
    /// Checks that it was blocked all along, lets it run, and waits for it.
    #[track_caller]
    pub fn end(self) {
        watchdog::step("the end of a blocked command");
        assert!(!is_complete(self.event), "the blocked command has run");
        (self.unblock)();
        wait(self.event);
    }
}

/// Sets an `i32` to 1. The caller releases the event.
#[track_caller]
pub fn fill(queue: Queue, to: *mut c_void, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
    let (one, count) = ([1_i32].as_ptr().cast(), waits.len() as u32);
    get!(urEnqueueUSMFill(queue.0, to, 4, one, 4, count, wait_list(waits)))
}

/// Like [`fill`], with no event that could make the adapter submit or poll.
#[track_caller]
pub fn fill_unobserved(queue: Queue, to: *mut c_void, waits: &[ur_event_handle_t]) {
    let (one, count) = ([1_i32].as_ptr().cast(), waits.len() as u32);
    ok!(urEnqueueUSMFill(queue.0, to, 4, one, 4, count, wait_list(waits), null_mut()));
}

#[track_caller]
pub fn wait(event: ur_event_handle_t) {
    ok!(urEventWait(1, &event));
}

#[track_caller]
pub fn wait_and_release(event: ur_event_handle_t) {
    wait(event);
    ok!(urEventRelease(event));
}

/// Waits for a fill of host memory, with no call to the adapter.
pub fn await_flag(what: impl std::fmt::Display, flag: Shared<i32>) {
    watchdog::until(what, || flag.read()[0] == 1);
}
