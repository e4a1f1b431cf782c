//! Launches, copies, fills, events and queues.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::{PROFILED, queues};
use crate::common::images::{origin, region};
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::common::tree::{ask, whole_tree};

on_real_driver! {
    launches cooperative_launches copies fills buffers barriers_and_waits profiling reusable_events
    native_handles every_device_of_the_tree
}

/// The compiler drops what a kernel doesn't use, and the driver then describes it otherwise.
pub const UNUSUAL_KERNELS: &str = "
    typedef struct { char first; long second; int unused[20]; } Mixed;
    kernel void unused(global int *data, global int *pointer, local int *scratch, long number) {
        *data = 1;
    }
    kernel void mixed(global long *data, Mixed value, char small, constant int *table) {
        *data = value.first + value.second + small + *table;
    }
    kernel void prints(int value) { printf(\"%d\", value); }
    kernel void nothing() {}";

fn launches(rig: &Rig) {
    let (usual, unusual) = (rig.built(KERNELS), rig.built(UNUSUAL_KERNELS));
    let (data, buffer) = (rig.host(&[0; 64]).start(), rig.buffer(&[0; 64]));
    let mixed = [0_u64; 12];
    let value = |index, size| ur_exp_kernel_arg_properties_t {
        type_: ur_exp_kernel_arg_type_t::VALUE,
        index,
        size,
        value: ur_exp_kernel_arg_value_t { value: mixed.as_ptr().cast() },
        ..Default::default()
    };
    let mut unused = c_arguments(&[Pointer(data), Pointer(null_mut()), Local(64)]);
    unused.push(value(3, 8));
    let mut by_value = c_arguments(&[Pointer(data), Local(1), Local(1), Pointer(data)]);
    (by_value[1], by_value[2]) = (value(1, size_of_val(&mixed)), value(2, 1));
    let cases = [
        (usual, c"add", c_arguments(&[Pointer(data), Int(0)])),
        (usual, c"reverse", c_arguments(&[Buffer(buffer), Local(256)])),
        (usual, c"is_null", c_arguments(&[Pointer(data), Buffer(null_mut())])),
        (usual, c"group_size", c_arguments(&[Pointer(data)])),
        (unusual, c"unused", unused),
        (unusual, c"mixed", by_value),
        (unusual, c"prints", vec![value(0, 4)]),
        (unusual, c"nothing", Vec::new()),
    ];
    let queues = queues(rig);
    for (program, name, mut arguments) in cases {
        if name == c"add" {
            arguments[1] = value(1, 4);
        }
        let kernel = rig.kernel_of(program, name);
        let everywhere = ur_kernel_exec_info_t::USM_INDIRECT_ACCESS;
        ok!(urKernelSetExecInfo(kernel, everywhere, 1, null(), [1_u8].as_ptr().cast()));
        let first = Launch { kernel, arguments: &arguments, global: 64, ..Launch::default() };
        let offset = Launch { local: Some(4), offset: Some(8), ..first };
        for queue in &queues {
            for launch in [first, first, offset, Launch { global: 1 << 33, ..offset }] {
                let code = queue.try_launch(launch, null_mut());
                assert_eq!(code, ur_result_t::SUCCESS, "{name:?}: {}", crate::common::last_error());
            }
            queue.finish();
        }
    }
}

fn cooperative_launches(rig: &Rig) {
    let kinds: u32 = ask(rig.gpu.device, ur_device_info_t::KERNEL_LAUNCH_CAPABILITIES).value();
    if kinds & UR_KERNEL_LAUNCH_PROPERTIES_FLAG_COOPERATIVE == 0 {
        return eprintln!("skipped: the device has no cooperative launches");
    }
    let (kernel, data, local) = (rig.kernel(c"add"), rig.host(&[0; 64]).start(), 32);
    let groups =
        get!(urKernelSuggestMaxCooperativeGroupCount(kernel, rig.gpu.device, 1, &local, 0));
    assert!(groups > 0);
    let properties = ur_kernel_launch_ext_properties_t {
        stype: ur_structure_type_t::KERNEL_LAUNCH_EXT_PROPERTIES,
        flags: UR_KERNEL_LAUNCH_FLAG_COOPERATIVE,
        ..Default::default()
    };
    let (values, global) = ([Pointer(data), Int(1)], local * groups as usize);
    let arguments = c_arguments(&values);
    for queue in queues(rig) {
        rig.keep(get!(urEnqueueKernelLaunchWithArgsExp(
            queue.0,
            kernel,
            1,
            null(),
            &global,
            &local,
            2,
            arguments.as_ptr(),
            &properties,
            0,
            null()
        )));
        queue.finish();
    }
}

fn copies(rig: &Rig) {
    const SIZE: usize = 8 << 20;
    let mut ordinary = vec![0_u8; SIZE];
    let shared = get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), SIZE));
    let places = [
        rig.device_memory(SIZE),
        rig.host(&ordinary).start(),
        rig.owned(shared),
        ordinary.as_mut_ptr().cast(),
    ];
    for queue in &queues(rig)[..5] {
        for (to, from) in places.iter().flat_map(|to| places.map(|from| (*to, from))) {
            let to = to.wrapping_byte_add(SIZE / 2);
            for size in [1, 4099, SIZE / 2] {
                rig.keep(get!(urEnqueueUSMMemcpy(queue.0, false, to, from, size, 0, null())));
            }
            rig.keep(get!(urEnqueueUSMMemcpy2D(
                queue.0,
                true,
                to,
                128,
                from,
                67,
                33,
                9,
                0,
                null()
            )));
        }
        rig.keep(get!(urEnqueueUSMPrefetch(queue.0, shared, SIZE, 1, 0, null())));
        for advice in (0..19).map(|bit| 1 << bit).filter(|it| it & UR_USM_ADVICE_FLAGS_MASK == 0) {
            rig.keep(get!(urEnqueueUSMAdvise(queue.0, shared, SIZE, advice)));
        }
        queue.finish();
    }
    ok!(urUSMContextMemcpyExp(rig.context, places[0], places[3], SIZE));
}

fn fills(rig: &Rig) {
    let pattern: Vec<u8> = (1..=255).cycle().take(1024).collect();
    let (pattern, places) =
        (pattern.as_ptr().cast(), [rig.device_memory(1 << 20), rig.host(&[0_u8; 1 << 20]).start()]);
    for (queue, start) in
        queues(rig)[..5].iter().flat_map(|queue| places.map(|start| (queue, start)))
    {
        for length in [1, 2, 3, 4, 7, 8, 16, 128, 1024] {
            for (offset, count) in [(0, 1), (1, 1), (2, 3), (0, 999)] {
                let to = start.wrapping_byte_add(offset);
                rig.keep(get!(urEnqueueUSMFill(
                    queue.0,
                    to,
                    length,
                    pattern,
                    length * count,
                    0,
                    null()
                )));
            }
        }
        rig.keep(get!(urEnqueueUSMFill2D(queue.0, start, 64, 4, pattern, 10, 20, 0, null())));
        queue.finish();
    }
}

fn buffers(rig: &Rig) {
    let mut host = vec![0_u8; 4096];
    let (first, second) = (rig.buffer(&host), rig.buffer(&host));
    let (host, at, size) = (host.as_mut_ptr().cast(), origin([1, 1, 1]), region([5, 3, 2]));
    for Queue(queue) in queues(rig) {
        rig.keep(get!(urEnqueueMemBufferWrite(queue, first, false, 4, 100, host, 0, null())));
        rig.keep(get!(urEnqueueMemBufferFill(queue, first, host, 4, 8, 64, 0, null())));
        rig.keep(get!(urEnqueueMemBufferCopy(queue, first, second, 1, 2, 999, 0, null())));
        rig.keep(get!(urEnqueueMemBufferWriteRect(
            queue,
            first,
            false,
            at,
            at,
            size,
            16,
            128,
            8,
            64,
            host,
            0,
            null()
        )));
        rig.keep(get!(urEnqueueMemBufferCopyRect(
            queue,
            first,
            second,
            at,
            at,
            size,
            16,
            128,
            8,
            64,
            0,
            null()
        )));
        rig.keep(get!(urEnqueueMemBufferReadRect(
            queue,
            second,
            true,
            at,
            at,
            size,
            16,
            128,
            8,
            64,
            host,
            0,
            null()
        )));
        let flags = UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE;
        let mapped =
            get!(urEnqueueMemBufferMap(queue, second, true, flags, 0, 64, 0, null(), null_mut()));
        rig.keep(get!(urEnqueueMemUnmap(queue, second, mapped, 0, null())));
        rig.keep(get!(urEnqueueMemBufferRead(queue, second, true, 0, 4096, host, 0, null())));
    }
}

/// Each kind of queue waits for the events of each other kind, and of another device.
fn barriers_and_waits(rig: &Rig) {
    let (kernel, data, queues) = (rig.kernel(c"add"), rig.host(&[0]).start(), queues(rig));
    let launch =
        |queue: Queue, waits: &[_]| queue.launch(kernel, 1, &[Pointer(data), Int(1)], waits);
    let events: Vec<_> = queues.iter().map(|queue| rig.keep(launch(*queue, &[]))).collect();
    let (count, waits) = (events.len() as u32, events.as_ptr());
    for &queue in &queues {
        // Enough for every stream, for several batches, and for events to be used again.
        (0..300).for_each(|_| ok!(urEventRelease(launch(queue, &events))));
        for (count, waits) in [(0, null()), (count, waits)] {
            rig.keep(get!(urEnqueueEventsWait(queue.0, count, waits)));
            rig.keep(get!(urEnqueueEventsWaitWithBarrier(queue.0, count, waits)));
            ok!(urEnqueueEventsWait(queue.0, count, waits, null_mut()));
        }
        ok!(urQueueFlush(queue.0));
        queue.finish();
        assert!(queue.is_empty());
    }
    ok!(urEventWait(count, waits));
    let complete = rig.keep(get!(urEventCreateWithNativeHandle(0, rig.context, null())));
    assert!(is_complete(complete));
    ok!(urDeviceWaitExp(rig.gpu.device));
}

fn profiling(rig: &Rig) {
    let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0]).start(), rig.queue(PROFILED));
    let launch = rig.keep(queue.launch(kernel, 1, &[Pointer(data), Int(1)], &[]));
    let stamp = rig.keep(get!(urEnqueueTimestampRecordingExp(queue.0, true, 0, null())));
    ok!(urEventWait(2, [launch, stamp].as_ptr()));
    let time = |name| info!(urEventGetProfilingInfo(stamp, name)).value::<u64>();
    assert!(time(ur_profiling_info_t::COMMAND_SUBMIT) <= time(ur_profiling_info_t::COMMAND_END));
    ok!(urDeviceGetGlobalTimestamps(rig.gpu.device, &mut 0, &mut 0));
}

fn reusable_events(rig: &Rig) {
    for flags in [0, UR_EXP_EVENT_FLAG_ENABLE_PROFILING] {
        let stype = ur_structure_type_t::EXP_EVENT_DESC;
        let description = ur_exp_event_desc_t { stype, flags, ..Default::default() };
        let event = rig.keep(get!(urEventCreateExp(rig.context, rig.gpu.device, &description)));
        assert!(is_complete(event));
        for queue in &queues(rig)[..5] {
            let mut signalled = event;
            ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut signalled));
            assert_eq!(signalled, event);
            ok!(urEnqueueEventsWait(queue.0, 1, &event, null_mut()));
            queue.finish();
        }
    }
}

fn native_handles(rig: &Rig) {
    extern "C" fn add_work(_: ur_queue_handle_t, _: *mut c_void) {}
    let (context, device, data) = (rig.context, rig.gpu.device, rig.host(&[0]).start());
    let program = get!(urProgramGetNativeHandle(rig.built(KERNELS)));
    let program = rig.keep_program(get!(urProgramCreateWithNativeHandle(program, context, null())));
    let kernel = rig.kernel_of(program, c"add");
    for own in &queues(rig)[..5] {
        rig.keep(get!(urEnqueueNativeCommandExp(
            own.0,
            Some(add_work),
            null_mut(),
            0,
            null(),
            null(),
            0,
            null()
        )));
        let native = get!(urQueueGetNativeHandle(own.0, null_mut()));
        let adopted = Queue(get!(urQueueCreateWithNativeHandle(native, context, device, null())));
        let event = rig.keep(adopted.launch(kernel, 1, &[Pointer(data), Int(1)], &[]));
        let native = get!(urEventGetNativeHandle(event));
        let event = rig.keep(get!(urEventCreateWithNativeHandle(native, context, null())));
        adopted.finish();
        ok!(urQueueRelease(adopted.0));
        ok!(urEnqueueEventsWait(own.0, 1, &event, null_mut()));
    }
}

/// Cards, tiles and compute slices, each in a context of its own.
fn every_device_of_the_tree(rig: &Rig) {
    for device in whole_tree(&rig.gpu.devices) {
        let gpu = crate::common::Gpu { device, devices: vec![device], ..*rig.gpu };
        let rig = Rig::new(&gpu);
        let (kernel, data) = (rig.kernel(c"add"), rig.device_memory(256));
        for queue in [rig.queue(IN_ORDER), rig.queue(super::BATCHED)] {
            queue.run(kernel, 64, &[Pointer(data), Int(1)]);
            queue.read::<i32>(data, 64);
        }
    }
}
