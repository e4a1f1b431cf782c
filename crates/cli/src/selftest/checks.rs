//! The checks. Each states all its dependencies, and so holds on any kind of queue.

use std::ptr::{null, null_mut};
use std::time::Instant;

use anyhow::{Result, ensure};
use ur_l0_sys::ur::*;

use super::bench::Argument::*;
use super::bench::{BYTES, Bench, COUNT, c_arguments, compare, wait_list};
use super::kernels::{GROUP_SIZE, step};

type Check = fn(&Bench) -> Result<()>;

pub const CHECKS: [(&str, Check); 9] = [
    ("copies through device, host and shared memory", copies),
    ("fills", fills),
    ("a chain of 300 kernels", chain),
    ("a kernel with local memory", local_memory),
    ("a kernel on a buffer", buffer),
    ("events between two queues", two_queues),
    ("a barrier", barrier),
    ("profiling", profiling),
    ("a command buffer, run three times", command_buffer),
];

fn steps(value: u32, count: u32) -> u32 {
    (0..count).fold(value, step)
}

fn copies(bench: &Bench) -> Result<()> {
    let Bench { ur, context, device, .. } = *bench;
    let host = bench.own(get!(ur, urUSMHostAlloc(context, null(), null_mut(), BYTES))?);
    let shared = bench.own(get!(ur, urUSMSharedAlloc(context, device, null(), null_mut(), BYTES))?);
    bench.copy_now(host, bench.indices()?, &[])?;
    bench.copy_now(shared, host, &[])?;
    // SAFETY: the host can read shared memory, which has this size, and the copy has ended.
    compare(unsafe { std::slice::from_raw_parts(shared.cast(), COUNT) }, |index| index)
}

fn fills(bench: &Bench) -> Result<()> {
    // Level Zero has no fill whose pattern isn't a power of two.
    for pattern in [&[7u32][..], &[1, 2, 3]] {
        let (memory, width) = (bench.indices()?, size_of_val(pattern));
        let (bytes, size) = (pattern.as_ptr().cast(), BYTES / width * width);
        let fill =
            get!(bench.ur, urEnqueueUSMFill(bench.queue, memory, width, bytes, size, 0, null()))?;
        bench.expect(memory, &[bench.keep(fill)], |index| match index as usize {
            filled if filled < size / size_of::<u32>() => pattern[filled % pattern.len()],
            _ => index,
        })?;
    }
    Ok(())
}

fn chain(bench: &Bench) -> Result<()> {
    const LENGTH: u32 = 300;
    let (memory, kernel, mut last) = (bench.indices()?, bench.kernel(c"step")?, None);
    for amount in 0..LENGTH {
        last = Some(bench.launch(
            bench.queue,
            kernel,
            [Pointer(memory), Number(amount)],
            last.as_slice(),
        )?);
    }
    bench.expect(memory, last.as_slice(), |index| steps(index, LENGTH))
}

fn local_memory(bench: &Bench) -> Result<()> {
    let (memory, group) = (bench.indices()?, GROUP_SIZE as u32);
    let arguments = [Pointer(memory), LocalBytes(GROUP_SIZE * size_of::<u32>())];
    let rotated = bench.launch(bench.queue, bench.kernel(c"rotate")?, arguments, &[])?;
    bench.expect(memory, &[rotated], |index| index / group * group + (index + 1) % group)
}

fn buffer(bench: &Bench) -> Result<()> {
    let Bench { ur, context, queue, .. } = *bench;
    let buffer = get!(ur, urMemBufferCreate(context, UR_MEM_FLAG_READ_WRITE, BYTES, null()))?;
    bench.defer(move |ur| call!(ur, urMemRelease(buffer)));
    let mut values: Vec<u32> = (0..COUNT as u32).collect();
    let start = values.as_mut_ptr().cast();
    call!(
        ur,
        urEnqueueMemBufferWrite(queue, buffer, true, 0, BYTES, start, 0, null(), null_mut())
    )?;
    let stepped = bench.launch(queue, bench.kernel(c"step")?, [Buffer(buffer), Number(5)], &[])?;
    call!(
        ur,
        urEnqueueMemBufferRead(queue, buffer, true, 0, BYTES, start, 1, &stepped, null_mut())
    )?;
    compare(&values, |index| step(index, 5))
}

fn two_queues(bench: &Bench) -> Result<()> {
    const TURNS: u32 = 20;
    let (memory, kernel, mut last) = (bench.indices()?, bench.kernel(c"step")?, Vec::new());
    let queues = [bench.queue, bench.new_queue(bench.flags)?];
    for (amount, queue) in (0..TURNS).zip(queues.into_iter().cycle()) {
        last = vec![bench.launch(queue, kernel, [Pointer(memory), Number(amount)], &last)?];
    }
    call!(bench.ur, urEventWait(1, last.as_ptr()))?;
    let status =
        info!(bench.ur, urEventGetInfo(last[0], ur_event_info_t::COMMAND_EXECUTION_STATUS) as u32)?;
    ensure!(
        status == ur_event_status_t::COMPLETE.0,
        "after a wait, the event's status is {status}"
    );
    bench.expect(memory, &[], |index| steps(index, TURNS))
}

fn barrier(bench: &Bench) -> Result<()> {
    let kernel = bench.kernel(c"step")?;
    let arrays = (0..6).map(|_| bench.indices()).collect::<Result<Vec<_>>>()?;
    for amount in 0..3 {
        for &memory in &arrays {
            bench.launch(bench.queue, kernel, [Pointer(memory), Number(amount)], &[])?;
        }
        call!(bench.ur, urEnqueueEventsWaitWithBarrier(bench.queue, 0, null(), null_mut()))?;
    }
    arrays.iter().try_for_each(|memory| bench.expect(*memory, &[], |index| steps(index, 3)))
}

fn profiling(bench: &Bench) -> Result<()> {
    use ur_profiling_info_t as Time;
    /// The device's clock and the host's drift, and tick at different rates.
    const SLACK_NANOSECONDS: u128 = 1_000_000;
    let queue = bench.new_queue(bench.flags | UR_QUEUE_FLAG_PROFILING_ENABLE)?;
    let (memory, kernel) = (bench.indices()?, bench.kernel(c"step")?);
    let before = Instant::now();
    let event = bench.launch(queue, kernel, [Pointer(memory), Number(1)], &[])?;
    call!(bench.ur, urEventWait(1, &event))?;
    let on_host = before.elapsed().as_nanos();
    let time = |which| info!(bench.ur, urEventGetProfilingInfo(event, which) as u64);
    let (submit, start, end) =
        (time(Time::COMMAND_SUBMIT)?, time(Time::COMMAND_START)?, time(Time::COMMAND_END)?);
    ensure!(
        submit <= start
            && start < end
            && u128::from(end - submit) <= on_host + on_host / 100 + SLACK_NANOSECONDS,
        "submitted at {submit} ns, started at {start} and ended at {end}, within {on_host} on the host"
    );
    Ok(())
}

fn command_buffer(bench: &Bench) -> Result<()> {
    let Bench { ur, context, device, queue, .. } = *bench;
    let (memory, copy, kernel) = (bench.indices()?, bench.indices()?, bench.kernel(c"step")?);
    let stype = ur_structure_type_t::EXP_COMMAND_BUFFER_DESC;
    let description = ur_exp_command_buffer_desc_t { stype, ..Default::default() };
    let commands = get!(ur, urCommandBufferCreateExp(context, device, &description))?;
    bench.defer(move |ur| call!(ur, urCommandBufferReleaseExp(commands)));

    let (arguments, mut stepped) = ([Pointer(memory), Number(9)], 0);
    let arguments = c_arguments(&arguments);
    #[rustfmt::skip]
    call!(ur, urCommandBufferAppendKernelLaunchWithArgsExp(
        commands, kernel, 1, null(), &COUNT, &GROUP_SIZE, 2, arguments.as_ptr(), 0, null_mut(),
        0, null(), 0, null(), &mut stepped, null_mut(), null_mut(),
    ))?;
    #[rustfmt::skip]
    call!(ur, urCommandBufferAppendUSMMemcpyExp(
        commands, copy, memory, BYTES, 1, &stepped, 0, null(), null_mut(), null_mut(), null_mut(),
    ))?;
    call!(ur, urCommandBufferFinalizeExp(commands))?;

    let mut last = Vec::new();
    for _ in 0..3 {
        let (count, waits) = wait_list(&last);
        last =
            vec![bench.keep(get!(ur, urEnqueueCommandBufferExp(queue, commands, count, waits))?)];
    }
    bench.expect(copy, &last, |index| [9; 3].into_iter().fold(index, step))
}
