//! Small programs that between them make each kind of object and command, and check their results.
//!
//! Launches append digits to a number, which shows one that was lost, repeated or out of order.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::Workload;
use super::trial::{Outcome, Trial};
use crate::command_buffers::support::{self as recorded, Commands, Ties, Update};
use crate::common::images::{self, INTS, Kind, origin, region};
use crate::common::rig::{Argument::*, *};
use crate::virtual_memory::{PAGE, READ_WRITE};

const DIGITS: &str = "kernel void push(global int *to, int digit) { *to = *to * 10 + digit; }";
const NO_EVENT: *mut ur_event_handle_t = null_mut();

/// Those without kernels come first, as a new process gets through them much sooner.
pub const ALL: [(&str, Workload); 8] = [
    ("virtual_memory", virtual_memory),
    ("usm", usm),
    ("programs", programs),
    ("queues", queues),
    ("buffers", buffers),
    ("images", images),
    ("command_buffers", command_buffers),
    ("graphs", graphs),
];

fn programs(trial: &Trial) -> Outcome {
    const CALLER: &str = "int seven(void); kernel void call(global int *to) { *to = seven(); }";
    let context = trial.context()?;
    let parts = [context.program(CALLER)?, context.program("int seven(void) { return 7; }")?];
    for part in parts {
        attempt!(trial, urProgramCompile(context.handle, part, null()))?;
    }
    let mut linked = null_mut();
    trial.call("urProgramLink", || {
        // Even a failed link may hand out a program, for its log.
        linked = null_mut();
        let code = ur!(urProgramLink(context.handle, 2, parts.as_ptr(), null(), &mut linked));
        if !linked.is_null() {
            trial.defer(move || ur!(urProgramRelease(linked)));
        }
        code
    })?;

    let (count, mut sizes) = (trial.gpu.devices.len(), [0usize; 2]);
    let (name, to) = (ur_program_info_t::BINARY_SIZES, sizes.as_mut_ptr());
    attempt!(trial, urProgramGetInfo(linked, name, 8 * count, to.cast(), null_mut()))?;
    let mut binaries = sizes.map(|size| vec![0u8; size]);
    let mut starts = binaries.each_mut().map(Vec::as_mut_ptr);
    let (name, to) = (ur_program_info_t::BINARIES, starts.as_mut_ptr());
    attempt!(trial, urProgramGetInfo(linked, name, 8 * count, to.cast(), null_mut()))?;
    let (mut device, size) = (trial.gpu.device, sizes.as_mut_ptr());
    let reloaded = obtain!(
        trial,
        urProgramCreateWithBinary(context.handle, 1, &mut device, size, to.cast(), null()),
        urProgramRelease
    )?;
    attempt!(trial, urProgramBuild(context.handle, reloaded, null()))?;
    let kernel = obtain!(trial, urKernelCreate(reloaded, c"call".as_ptr()), urKernelRelease)?;

    let (queue, number) = (context.queue(0, IN_ORDER)?, context.number()?);
    context.launch(queue, kernel, &[Pointer(number.start())], &[])?;
    context.read(queue, number.start(), &[]).map(|read| assert_eq!(read, [7]))
}

fn queues(trial: &Trial) -> Outcome {
    let context = trial.context()?;
    let (kernel, number) = (context.kernel(DIGITS, c"push")?, context.number()?);
    let timed = context.queue(0, UR_QUEUE_FLAG_PROFILING_ENABLE)?;
    let loose = context.queue(1, OUT_OF_ORDER)?;
    let push = |queue, digit, waits: &[_]| {
        context.launch(queue, kernel, &[Pointer(number.start()), Int(digit)], waits)
    };

    let first = push(timed, 1, &[])?;
    let second = push(loose, 2, &[first])?;
    // Another stream, for the barrier to join.
    attempt!(trial, urEnqueueUSMPrefetch(loose.0, number.start(), 4, 0, 1, &first, NO_EVENT))?;
    push(loose, 3, &[second])?;
    attempt!(trial, urEnqueueEventsWaitWithBarrier(loose.0, 0, null(), NO_EVENT))?;
    push(loose, 4, &[])?;
    attempt!(trial, urQueueFinish(loose.0))?;
    assert_eq!(number.read(), [1234]);

    let last = push(timed, 5, &[])?;
    obtain!(trial, urEnqueueTimestampRecordingExp(timed.0, false, 0, null()), urEventRelease)?;
    attempt!(trial, urQueueFlush(timed.0))?;
    let (name, mut is_empty) = (ur_queue_info_t::EMPTY, false);
    attempt!(trial, urQueueGetInfo(timed.0, name, 1, (&raw mut is_empty).cast(), null_mut()))?;
    attempt!(trial, urEventWait(1, &last))?;
    let (name, mut end) = (ur_profiling_info_t::COMMAND_END, 0u64);
    attempt!(trial, urEventGetProfilingInfo(last, name, 8, (&raw mut end).cast(), null_mut()))?;
    assert!(end > 0);
    context.read(loose, number.start(), &[]).map(|read| assert_eq!(read, [12345]))
}

fn usm(trial: &Trial) -> Outcome {
    const UNPOOLED: usize = 5 << 20;
    let (context, device) = (trial.context()?, trial.gpu.device);
    let (handle, queue) = (context.handle, context.queue(0, OUT_OF_ORDER)?);
    let kept =
        context.owned(obtain!(trial, urUSMSharedAlloc(handle, device, null(), null_mut(), 24))?);
    let triple = [1, 2, 3].as_ptr().cast();
    let mut last =
        obtain!(trial, urEnqueueUSMFill(queue.0, kept, 12, triple, 24, 0, null()), urEventRelease)?;

    // The data goes through memory that is freed under the copies.
    let pass_through = |other: *mut c_void, last: &mut ur_event_handle_t| {
        for (to, from) in [(other, kept), (kept, other)] {
            *last = obtain!(
                trial,
                urEnqueueUSMMemcpy2D(queue.0, false, to, 12, from, 12, 8, 2, 1, last),
                urEventRelease
            )?;
        }
        Ok(())
    };
    for size in [24, UNPOOLED, 3000] {
        let other = obtain!(trial, urUSMDeviceAlloc(handle, device, null(), null_mut(), size))?;
        let passed = pass_through(other, &mut last);
        trial.release(|| ur!(urUSMFree(handle, other)));
        passed?;
    }
    // The context frees what a lost device leaves of these.
    for _ in 0..2 {
        let (mut other, pool) = (null_mut(), null_mut());
        last = obtain!(
            trial,
            urEnqueueUSMDeviceAllocExp(queue.0, pool, 24, null(), 1, &last, &mut other),
            urEventRelease
        )?;
        pass_through(other, &mut last)?;
        attempt!(trial, urEnqueueUSMFreeExp(queue.0, pool, other, 1, &last, NO_EVENT))?;
    }
    attempt!(trial, urQueueFinish(queue.0))?;
    context.read(queue, kept, &[]).map(|read| assert_eq!(read, [1, 2, 3, 1, 2, 3]))
}

fn buffers(trial: &Trial) -> Outcome {
    let (context, mut first) = (trial.context()?, 1);
    let kernel = context.kernel(DIGITS, c"push")?;
    let (here, there) = (context.queue(0, IN_ORDER)?, context.queue(1, IN_ORDER)?);
    let (flags, contents) =
        (UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER, buffer_properties((&raw mut first).cast()));
    let buffer =
        obtain!(trial, urMemBufferCreate(context.handle, flags, 4, &contents), urMemRelease)?;
    let pushed = context.launch(here, kernel, &[Buffer(buffer), Int(2)], &[])?;
    context.launch(there, kernel, &[Buffer(buffer), Int(3)], &[pushed])?;

    let both = UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE;
    let mapped: *mut c_void = obtain!(
        trial,
        urEnqueueMemBufferMap(there.0, buffer, true, both, 0, 4, 0, null(), NO_EVENT)
    )?;
    // SAFETY: the map is complete.
    assert_eq!(unsafe { mapped.cast::<i32>().replace(1234) }, 123);
    attempt!(trial, urEnqueueMemUnmap(there.0, buffer, mapped, 0, null(), NO_EVENT))?;
    context.launch(there, kernel, &[Buffer(buffer), Int(5)], &[])?;
    let mut read = 0;
    let to = (&raw mut read).cast();
    attempt!(trial, urEnqueueMemBufferRead(there.0, buffer, true, 0, 4, to, 0, null(), NO_EVENT))?;
    assert_eq!(read, 12345);
    Ok(())
}

fn images(trial: &Trial) -> Outcome {
    const ADD: &str = "
        kernel void add(read_only image2d_t from, write_only image2d_t to, sampler_t how) {
            write_imagei(to, (int2)0, read_imagei(from, how, (int2)0) + 1);
        }";
    let context = trial.context()?;
    let (handle, kernel) = (context.handle, context.kernel(ADD, c"add")?);
    let (shape, mut pixel) = (images::description(Kind::IMAGE2D, [1, 1, 1]), 6);
    let (flags, host) = (UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER, (&raw mut pixel).cast());
    let from = obtain!(trial, urMemImageCreate(handle, flags, &INTS, &shape, host), urMemRelease)?;
    let to = obtain!(trial, urMemImageCreate(handle, 0, &INTS, &shape, null_mut()), urMemRelease)?;
    let sampler =
        obtain!(trial, urSamplerCreate(handle, &images::plain_modes()), urSamplerRelease)?;
    let queue = context.queue(1, IN_ORDER)?;
    context.launch(queue, kernel, &[Image(from), Image(to), Sampler(sampler)], &[])?;
    let (at, one) = (origin([0; 3]), region([1; 3]));
    attempt!(trial, urEnqueueMemImageCopy(queue.0, to, from, at, at, one, 0, null(), NO_EVENT))?;
    trial.call("urEnqueueMemImageRead", || {
        queue.try_read_image(from, images::Part::of([1; 3]), host)
    })?;
    assert_eq!(pixel, 7);
    Ok(())
}

fn virtual_memory(trial: &Trial) -> Outcome {
    let (context, device) = (trial.context()?, trial.gpu.device);
    let (handle, queue) = (context.handle, context.queue(0, IN_ORDER)?);
    // The context frees the range, which may still be mapped when the device is lost.
    let start: *mut c_void = obtain!(trial, urVirtualMemReserve(handle, null(), 2 * PAGE))?;
    let physical =
        obtain!(trial, urPhysicalMemCreate(handle, device, PAGE, null()), urPhysicalMemRelease)?;
    attempt!(trial, urVirtualMemMap(handle, start, PAGE, physical, 0, READ_WRITE))?;
    attempt!(
        trial,
        urEnqueueUSMFill(queue.0, start, 4, [7].as_ptr().cast(), 4, 0, null(), NO_EVENT)
    )?;
    attempt!(trial, urVirtualMemUnmap(handle, start, PAGE))?;
    let moved = start.wrapping_byte_add(PAGE);
    attempt!(trial, urVirtualMemMap(handle, moved, PAGE, physical, 0, READ_WRITE))?;
    context.read(queue, moved, &[]).map(|read| assert_eq!(read, [7]))
}

fn command_buffers(trial: &Trial) -> Outcome {
    let (context, device) = (trial.context()?, trial.gpu.device);
    let (kernel, number) = (context.kernel(DIGITS, c"push")?, context.number()?);
    let queue = context.queue(0, IN_ORDER)?;
    let (name, mut updates) = (ur_device_info_t::COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP, 0u32);
    attempt!(trial, urDeviceGetInfo(device, name, 4, (&raw mut updates).cast(), null_mut()))?;
    let kind = if updates == 0 { recorded::PLAIN } else { recorded::UPDATABLE };
    let handle = obtain!(
        trial,
        urCommandBufferCreateExp(context.handle, device, &recorded::description(kind)),
        urCommandBufferReleaseExp
    )?;
    let (commands, mut appended) = (Commands(handle, kind), recorded::Appended::default());
    // An event splits the commands between two lists.
    let first = Ties { signals: updates & recorded::EVENT_UPDATES != 0, ..Ties::default() };
    for (digit, ties) in [(1, first), (2, recorded::after(&[0]))] {
        trial.call("urCommandBufferAppendKernelLaunchWithArgsExp", || {
            let outcome =
                commands.try_launch(kernel, 1, &[Pointer(number.start()), Int(digit)], ties);
            outcome.map(|new| appended = new).err().unwrap_or(ur_result_t::SUCCESS)
        })?;
        if ties.signals {
            trial.defer(move || ur!(urEventRelease(appended.event)));
        }
    }
    attempt!(trial, urCommandBufferFinalizeExp(handle))?;
    attempt!(trial, urEnqueueCommandBufferExp(queue.0, handle, 0, null(), NO_EVENT))?;
    let can_update =
        updates & UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_ARGUMENTS != 0;
    if can_update {
        let update = [Update::of(appended.command, &[(1, Int(3))])];
        trial.call("urCommandBufferUpdateKernelLaunchExp", || commands.try_update(&update))?;
    }
    attempt!(trial, urEnqueueCommandBufferExp(queue.0, handle, 0, null(), NO_EVENT))?;
    let expected = if can_update { 1213 } else { 1212 };
    context.read(queue, number.start(), &[]).map(|read| assert_eq!(read, [expected]))
}

fn graphs(trial: &Trial) -> Outcome {
    let context = trial.context()?;
    let (kernel, number) = (context.kernel(DIGITS, c"push")?, context.number()?);
    let (queue, fork) = (context.queue(0, IN_ORDER)?, context.queue(0, IN_ORDER)?);
    let batched = context.queue(0, UR_QUEUE_FLAG_SUBMISSION_BATCHED)?;
    let push = |queue, digit, waits: &[_]| {
        context.launch(queue, kernel, &[Pointer(number.start()), Int(digit)], waits)
    };
    let graph = obtain!(trial, urGraphCreateExp(context.handle), urGraphDestroyExp)?;
    attempt!(trial, urQueueBeginCaptureIntoGraphExp(queue.0, graph))?;
    let forked = push(fork, 2, &[push(queue, 1, &[])?])?;
    push(queue, 3, &[forked])?;
    let _: ur_exp_graph_handle_t = obtain!(trial, urQueueEndGraphCaptureExp(queue.0))?;
    let instance =
        obtain!(trial, urGraphInstantiateGraphExp(graph), urGraphExecutableGraphDestroyExp)?;
    for on in [queue, batched] {
        attempt!(trial, urEnqueueGraphExp(on.0, instance, 0, null(), NO_EVENT))?;
    }
    // Its batches go to a command queue from here on.
    let _: usize = obtain!(trial, urQueueGetNativeHandle(batched.0, null_mut()))?;
    attempt!(trial, urEnqueueGraphExp(batched.0, instance, 0, null(), NO_EVENT))?;
    assert_eq!(context.read(batched, number.start(), &[])?, [123123123]);
    // The former list is put away after the read's wait, so a loss there is this one's to report.
    attempt!(trial, urQueueFinish(batched.0))
}
