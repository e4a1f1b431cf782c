//! Lists, queues and fences, and the commands that need no kernel.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc::{Receiver, channel};
use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

#[test]
fn data_goes_through_device_memory_and_back() {
    in_both_modes(|gpu| {
        let (list, device) = (gpu.immediate(IN_ORDER), gpu.device_memory(16));
        let (mut from, mut to) = (*b"0123456789abcdef", [0_u8; 16]);
        assert_eq!(list.try_copy(device, from.as_mut_ptr().cast(), 16), Code::SUCCESS);
        assert_eq!(
            list.try_fill(device.wrapping_byte_add(3), b"WXYZ", 10, NO_EVENT),
            Code::SUCCESS
        );
        assert_eq!(list.try_copy(to.as_mut_ptr().cast(), device, 16), Code::SUCCESS);
        list.finish();
        assert_eq!(&to, b"012WXYZWXYZWXdef");
    });
}

#[test]
fn a_region_is_copied_between_pitches() {
    in_both_modes(|gpu| {
        let (from, to) = (gpu.ints(&Vec::from_iter(0..18)), gpu.ints(&[-1; 8]));
        let region = |x, y| ze_copy_region_t {
            originX: x,
            originY: y,
            originZ: 0,
            width: 4,
            height: 2,
            depth: 2,
        };
        let list = gpu.immediate(0);
        ok!(zeCommandListAppendMemoryCopyRegion(
            list.0,
            to.0,
            &region(4, 0),
            8,
            16,
            from.0,
            &region(8, 1),
            12,
            36,
            NO_EVENT,
            0,
            null_mut()
        ));
        list.finish();
        assert_eq!(to.read(), [-1, 5, -1, 8, -1, 14, -1, 17]);
    });
}

#[test]
fn a_regular_list_runs_each_time_it_is_submitted_and_not_before() {
    in_both_modes(|gpu| {
        let (list, queue, from, to) =
            (gpu.regular(0), gpu.queue(), gpu.ints(&[0]), gpu.ints(&[-1]));
        let fence = get!(zeFenceCreate(queue, &Default::default()));
        list.copy(to, from);
        list.close();
        for round in 0..3 {
            assert_eq!(
                (ze!(zeFenceQueryStatus(fence)), to.read()[0]),
                (Code::NOT_READY, round - 1)
            );
            from.write(&[round]);
            assert_eq!(list.try_execute(queue, fence), Code::SUCCESS);
            ok!(zeFenceHostSynchronize(fence, FOREVER));
            assert_eq!(to.read(), [round]);
            ok!(zeFenceReset(fence));
        }
        ok!(zeCommandListReset(list.0));
        from.write(&[9]);
        list.close().execute(queue);
        ok!(zeCommandQueueSynchronize(queue, FOREVER));
        assert_eq!(to.read(), [2]);
    });
}

#[test]
fn an_immediate_list_runs_regular_ones_between_its_events() {
    in_both_modes(|gpu| {
        let (first, second) = (gpu.ints(&[0]), gpu.ints(&[0]));
        let (writer, reader) = (gpu.regular(0), gpu.regular(0));
        writer.fill(first, 7, NO_EVENT);
        reader.copy(second, first);
        let (mut lists, mut gate, done) =
            ([writer.close().0, reader.close().0], gpu.event(), gpu.event());
        let list = gpu.immediate(IN_ORDER);
        ok!(zeCommandListImmediateAppendCommandListsExp(
            list.0,
            2,
            lists.as_mut_ptr(),
            done,
            1,
            &mut gate
        ));
        assert_eq!(ze!(zeEventHostSynchronize(done, 50_000_000)), Code::NOT_READY);
        assert_eq!(first.read(), [0]);
        ok!(zeEventHostSignal(gate));
        ok!(zeEventHostSynchronize(done, FOREVER));
        assert_eq!(second.read(), [7]);
    });
}

#[test]
fn a_synchronous_list_is_done_when_the_append_returns() {
    correct(ADVERSARIAL, |gpu| {
        let desc = ze_command_queue_desc_t {
            mode: ze_command_queue_mode_t::SYNCHRONOUS,
            ..Default::default()
        };
        let out = gpu.ints(&[0]);
        List(get!(zeCommandListCreateImmediate(gpu.context, gpu.device, &desc)))
            .fill(out, 3, NO_EVENT);
        assert_eq!(out.read(), [3]);
    });
}

#[test]
fn the_device_waits_for_all_its_lists() {
    correct(ADVERSARIAL, |gpu| {
        let outs = [gpu.ints(&[0]), gpu.ints(&[0])];
        outs.iter().for_each(|&out| gpu.immediate(0).fill(out, 1, NO_EVENT));
        ok!(zeDeviceSynchronize(gpu.device));
        assert_eq!(outs.map(Ints::read), [[1], [1]]);
    });
}

#[test]
fn a_host_function_holds_up_its_own_list_and_no_other() {
    extern "C" fn wait_for_message(receiver: *mut c_void) {
        // SAFETY: the test passes a receiver that outlives the list's work, and doesn't use it.
        unsafe { &*receiver.cast::<Receiver<()>>() }.recv().unwrap();
    }
    in_both_modes(|gpu| {
        let (blocked, free, out) =
            (gpu.immediate(IN_ORDER), gpu.immediate(IN_ORDER), gpu.ints(&[0]));
        let (sender, mut receiver) = channel::<()>();
        let append: zeCommandListAppendHostFunction =
            gpu.function("zeCommandListAppendHostFunction").unwrap();
        let argument = (&raw mut receiver).cast();
        let code = call!(
            append,
            blocked.0,
            Some(wait_for_message),
            argument,
            null(),
            NO_EVENT,
            0,
            null_mut()
        );
        assert_eq!(code, Code::SUCCESS);
        blocked.fill(out, 2, NO_EVENT);
        sleep(Duration::from_millis(60));
        free.fill(out, 1, NO_EVENT);
        free.finish();
        assert_eq!(out.read(), [1]);
        sender.send(()).unwrap();
        blocked.finish();
        assert_eq!(out.read(), [2]);
    });
}

#[test]
fn a_blocked_wait_uses_no_processor_time() {
    fn processor_time() -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        call!(libc::clock_gettime, libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
    in_both_modes(|gpu| {
        let list = gpu.immediate(IN_ORDER);
        list.wait_for(gpu.event());
        let before = processor_time();
        assert_eq!(ze!(zeCommandListHostSynchronize(list.0, 300_000_000)), Code::NOT_READY);
        assert!(processor_time() - before < Duration::from_millis(30));
    });
}

#[test]
fn an_engine_that_the_device_lacks_is_refused_with_a_reason() {
    correct(&[], |gpu| {
        let (desc, mut queue) =
            (ze_command_queue_desc_t { ordinal: 2, ..Default::default() }, null_mut());
        let code = ze!(zeCommandQueueCreate(gpu.context, gpu.device, &desc, &mut queue));
        assert_eq!(code, Code::ERROR_INVALID_ARGUMENT);
        let reason =
            call!(std::ffi::CStr::from_ptr, get!(zeDriverGetLastErrorDescription(gpu.driver)));
        assert_eq!(reason, c"zeCommandQueueCreate: there is no queue group 2");
    });
}
