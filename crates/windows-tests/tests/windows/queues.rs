//! Copies, fills and events.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc::{self, Sender};

use ur_l0_sys::ur::*;
use windows_tests::calls::driver_calls;
use windows_tests::session::SIZE;
use windows_tests::{get, ok};

use crate::in_session;

/// Immediate lists and batches, with the software GPU reordering all that it may.
const SUBMIT_MODES: [&[(&str, &str)]; 2] =
    [&[("SOFT_GPU_SEED", "1")], &[("SOFT_GPU_SEED", "2"), ("SOFT_GPU_PRESET", "tgllp")]];

#[test]
fn a_fill_reaches_a_buffer_through_an_event_on_another_queue() {
    for vars in SUBMIT_MODES {
        in_session(vars, |session| {
            let properties = ur_queue_properties_t {
                stype: ur_structure_type_t::QUEUE_PROPERTIES,
                flags: UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE,
                ..Default::default()
            };
            let other = get!(urQueueCreate(session.context, session.device, &properties));
            let buffer = get!(urMemBufferCreate(session.context, 0, SIZE, null()));
            for pattern in [&b"a"[..], b"four", b"sixteen, in all."] {
                let filled = session.fill(session.memory as usize, pattern);
                let from = session.memory;
                let written =
                    get!(urEnqueueMemBufferWrite(other, buffer, false, 0, SIZE, from, 1, &filled));
                let mut bytes = vec![0u8; SIZE];
                let to = bytes.as_mut_ptr().cast();
                let read =
                    get!(urEnqueueMemBufferRead(other, buffer, false, 0, SIZE, to, 1, &written));
                ok!(urEventWait(1, &read));
                assert_eq!(bytes, pattern.repeat(SIZE / pattern.len()));
                [filled, written, read].into_iter().for_each(|event| ok!(urEventRelease(event)));
            }
            ok!(urMemRelease(buffer));
            ok!(urQueueRelease(other));
        });
    }
}

#[test]
fn dg2_submits_in_batches_and_battlemage_does_not() {
    for (preset, is_batched) in [("dg2", true), ("bmg", false)] {
        in_session(&[("SOFT_GPU_PRESET", preset)], |session| {
            session.work(1);
            assert_eq!(driver_calls(c"zeCommandQueueExecuteCommandLists") > 0, is_batched);
        });
    }
}

#[test]
fn a_callback_comes_from_the_adapters_thread() {
    unsafe extern "C" fn send(_: ur_event_handle_t, status: ur_execution_info_t, to: *mut c_void) {
        // SAFETY: the test gave this box up, for the one call.
        unsafe { Box::from_raw(to.cast::<Sender<_>>()) }.send(status).unwrap();
    }
    in_session(&[], |session| {
        let (sender, receiver) = mpsc::channel::<ur_execution_info_t>();
        let event = get!(urEnqueueEventsWait(session.queue, 0, null_mut()));
        let sender = Box::into_raw(Box::new(sender)).cast();
        ok!(urEventSetCallback(event, ur_execution_info_t::COMPLETE, Some(send), sender));
        assert_eq!(receiver.recv(), Ok(ur_execution_info_t::COMPLETE));
        ok!(urEventRelease(event));
    });
}
