//! Errors explain themselves, to whoever asks and to nobody else.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::thread;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_result_t;

use crate::common::rig::*;
use crate::common::*;

const SHORTAGE: ze_result_t = ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY;
const EXPLANATION: &str = "urEnqueueUSMMemcpy: zeCommandListAppendMemoryCopy returned \
    ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY (0x70000003); free some of the device's memory, and try again";

fn copy(queue: Queue, to: Shared<i32>, from: Shared<i32>) -> ur_result_t {
    ur!(urEnqueueUSMMemcpy(queue.0, true, to.start(), from.start(), 4, 0, null(), null_mut()))
}

fn fail_a_copy(rig: &Rig) {
    soft_gpu::inject("zeCommandListAppendMemoryCopy", 1, SHORTAGE);
    let code = copy(rig.queue(IN_ORDER), rig.host(&[0]), rig.host(&[7]));
    assert_eq!(code, ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY);
}

fn log_line() -> String {
    format!("<LEVEL_ZERO>[ERROR]: {EXPLANATION}\n")
}

#[test]
fn the_last_error_names_both_calls_the_code_and_the_remedy_and_nothing_is_printed() {
    let output = with_rig(&[], |rig| {
        fail_a_copy(rig);
        let driver_result: i32 = get!(urAdapterGetLastError(rig.gpu.adapter, &mut null()));
        assert_eq!((&*last_error(), driver_result), (EXPLANATION, SHORTAGE.0 as i32));
        assert_eq!(thread::spawn(last_error).join().unwrap(), "", "each thread has its own");

        let driver_result: i32 = {
            fails!(
                ERROR_INVALID_USM_SIZE,
                urUSMHostAlloc(rig.context, null(), null_mut(), 0, &mut null_mut())
            );
            get!(urAdapterGetLastError(rig.gpu.adapter, &mut null()))
        };
        assert_eq!((&*last_error(), driver_result), ("urUSMHostAlloc: the size is zero", 0));
    });
    assert_eq!([output.stdout, output.stderr], ["", ""]);
}

#[test]
fn the_log_has_the_same_words_wherever_it_goes() {
    let logged = |setting: &str| with_rig(&[("UR_LOG_LEVEL_ZERO", setting)], fail_a_copy);
    assert_eq!(logged("level:error").stderr, log_line());
    assert_eq!(logged("level:error;output:stdout").stdout, log_line());
    assert_eq!(logged("level:error;output:file,/dev/stdout").stdout, log_line());
    assert!(logged("level:error;output:file,/no/such/folder").stderr.ends_with(&log_line()));
    assert_eq!(logged("level:error;output:file,/dev/full").stderr, "");
}

#[test]
fn so_has_the_logger_callback_which_may_call_the_adapter() {
    static HEARD: Mutex<Vec<(ur_logger_level_t, String)>> = Mutex::new(Vec::new());
    unsafe extern "C" fn listen(
        level: ur_logger_level_t,
        line: *const c_char,
        context: *mut c_void,
    ) {
        let _: usize = get!(urContextGetNativeHandle(context.cast()));
        // SAFETY: the line is a C string.
        HEARD
            .lock()
            .unwrap()
            .push((level, unsafe { CStr::from_ptr(line) }.to_str().unwrap().into()));
    }
    let output = with_rig(&[], |rig| {
        let (adapter, level) = (rig.gpu.adapter, ur_logger_level_t::ERROR);
        ok!(urAdapterSetLoggerCallback(adapter, Some(listen), rig.context.cast(), level));
        fail_a_copy(rig);
        ok!(urAdapterSetLoggerCallbackLevel(adapter, ur_logger_level_t::QUIET));
        fail_a_copy(rig);
        assert_eq!(*HEARD.lock().unwrap(), [(level, log_line())]);
    });
    assert_eq!(output.stderr, "");
}

#[test]
fn a_blocking_command_that_cannot_be_waited_for_says_that_it_is_enqueued() {
    // On an immediate list, a blocking command joins no batch.
    let [_, (command_queue, submit)] = crate::batches::OUTLETS;
    with_rig(&[command_queue], |rig| {
        let (to, from) = (rig.host(&[0]), rig.host(&[7]));
        let queue = rig.queue(UR_QUEUE_FLAG_SUBMISSION_BATCHED);
        (1..100).for_each(|nth| soft_gpu::inject(submit, nth, SHORTAGE));
        assert_eq!(copy(queue, to, from), ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY);
        assert!(last_error().contains("the command is enqueued"), "{}", last_error());
        soft_gpu::inject(submit, 0, SHORTAGE);
        queue.finish();
        assert_eq!(to.read(), [7]);
    });
}

#[test]
fn each_wait_for_an_event_that_never_comes_ends_when_the_device_is_lost() {
    on_each_submit_mode(|rig| {
        let (gate, queues) = (rig.gate(), [IN_ORDER, OUT_OF_ORDER].map(|flags| rig.queue(flags)));
        let event = rig.keep(get!(urEnqueueEventsWait(queues[0].0, 1, &gate.event)));
        let (stuck, to, from) = (&Shared(event, 0), rig.host(&[0]), rig.host(&[7]));
        ok!(urEnqueueEventsWaitWithBarrier(queues[1].0, 1, &event, null_mut()));
        let waits: [&(dyn Fn() -> ur_result_t + Sync); 3] =
            [&|| ur!(urEventWait(1, &stuck.0)), &|| ur!(urQueueFinish((&queues)[0].0)), &|| {
                copy(queues[1], to, from)
            }];
        thread::scope(|scope| {
            let event_waits = || soft_gpu::calls("zeEventHostSynchronize");
            let before = event_waits();
            let threads = waits.map(|wait| scope.spawn(|| (wait(), last_error())));
            // Each thread ends up in a wait for an event. A loss in the middle of a submission would
            // leave that half done, which shows as a breach once this test revives the device.
            while event_waits() < before + 3 {
                let_work_run();
            }
            soft_gpu::lose_device("zeEventQueryStatus", 1);
            let status =
                info!(urEventGetInfo(gate.event, ur_event_info_t::COMMAND_EXECUTION_STATUS));
            assert_eq!(status.code(), ur_result_t::ERROR_DEVICE_LOST);
            for (code, message) in threads.map(|thread| thread.join().unwrap()) {
                assert_eq!(code, ur_result_t::ERROR_DEVICE_LOST);
                assert!(message.contains("the system's log"), "{message}");
            }
        });
        soft_gpu::lose_device("*", 0);
        gate.open();
    });
}
