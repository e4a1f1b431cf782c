//! The Enqueue tables: launches, markers, host and native work, and device globals.

use std::ffi::CStr;

use ur_l0_sys::ur::*;

use crate::abi::{Address, Callback, Chain, FromC, Handle, Out, QueueCallback, Unsized};
use crate::error::{Code, Result, require, require_known_flags};
use crate::event::Event;
use crate::memory::Memory;
use crate::program::{Argument, Kernel, Launch, Program, Sizes};
use crate::queue::{Order, Queue};

#[inline(always)]
pub fn enqueue_kernel_launch_with_args_exp(
    queue: &Queue,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    arguments: &[Argument],
    properties: Option<Chain<ur_kernel_launch_ext_properties_t>>,
    order: Order,
) -> Result {
    // SAFETY: each of these arrays has an entry for each dimension.
    let sizes = unsafe { Sizes::new(dimensions, offset, global, local) }?;
    if properties.is_none()
        && kernel.is_routine()
        && std::ptr::eq(&*kernel.context, queue.context())
        && let Some(outcome) = queue.enqueue_routine(
            ur_command_t::KERNEL_LAUNCH,
            order,
            #[inline(always)]
            |list, held, sync| {
                held.object(kernel);
                kernel.append_routine(queue.device(), sizes, arguments, list, sync)
            },
        )
    {
        return outcome;
    }
    std::hint::cold_path();
    let is_cooperative = properties.map_or(Ok(false), is_cooperative)?;
    launch(
        queue,
        &Launch { kernel, range: sizes.range()?, arguments, is_cooperative },
        order.waits,
        order.event,
    )
}

/// The order comes in pieces, which the routine launch then need not store.
#[inline(never)]
fn launch(
    queue: &Queue,
    launch: &Launch,
    waits: &[&Event],
    event: Option<Out<ur_event_handle_t>>,
) -> Result {
    let order = Order { event, ..Order::after(waits) };
    queue.require_context(&launch.kernel.context)?;
    if !launch.range.is_empty() {
        launch.kernel.fit_to(queue.context(), queue.device())?;
    }
    let enqueue =
        || queue.enqueue(ur_command_t::KERNEL_LAUNCH, order, |recorder| recorder.launch(launch));
    let names_objects = Argument::name_objects(launch.arguments);
    launch.kernel.expect_routine(!names_objects);
    if names_objects { queue.with_arguments(launch.arguments, enqueue) } else { enqueue() }
}

fn is_cooperative(properties: Chain<ur_kernel_launch_ext_properties_t>) -> Result<bool> {
    require_known_flags(properties.flags, UR_KERNEL_LAUNCH_FLAGS_MASK)?;
    let is_plain = properties.flags & UR_KERNEL_LAUNCH_FLAG_OPPORTUNISTIC_QUEUE_SERIALIZE == 0
        && properties.find::<ur_kernel_launch_cluster_property_t>().is_none()
        && properties.find::<ur_kernel_launch_workgroup_property_t>().is_none();
    let why = "the only launch property that Level Zero has is the cooperative launch";
    require(is_plain, Code::ERROR_UNSUPPORTED_FEATURE, why)?;
    Ok(properties.flags & UR_KERNEL_LAUNCH_FLAG_COOPERATIVE != 0)
}

pub fn enqueue_events_wait(queue: &Queue, order: Order) -> Result {
    queue.marker(order)
}

pub fn enqueue_events_wait_with_barrier(queue: &Queue, order: Order) -> Result {
    queue.barrier(order)
}

pub fn enqueue_events_wait_with_barrier_ext(
    queue: &Queue,
    properties: Option<&ur_exp_enqueue_ext_properties_t>,
    order: Order,
) -> Result {
    // The one flag is a hint for low-power events.
    require_known_flags(properties.map_or(0, |p| p.flags), UR_EXP_ENQUEUE_EXT_FLAGS_MASK)?;
    // SAFETY: here the event argument is `[in,out]`. Unless it holds a reusable event, it is only out.
    match order.event.as_ref().map(|event| unsafe { event.get() }) {
        Some(handle) if Event::is_reusable_handle(handle) => {
            // SAFETY: the handle was just found to be a live event's.
            queue.signal(unsafe { FromC::from_c(handle) }?, order.waits)
        }
        _ => queue.barrier(order),
    }
}

pub fn enqueue_host_task_exp(
    queue: &Queue,
    task: Callback,
    properties: Option<&ur_exp_host_task_properties_t>,
    order: Order,
) -> Result {
    require_known_flags(properties.map_or(0, |p| p.flags), UR_EXP_HOST_TASK_FLAGS_MASK)?;
    queue.enqueue_promptly(ur_command_t::HOST_TASK_EXP, order, |recorder| recorder.call_host(task))
}

pub fn enqueue_native_command_exp(
    queue: &Queue,
    add_work: QueueCallback,
    memory: &[&Memory],
    properties: Option<&ur_exp_enqueue_native_command_properties_t>,
    order: Order,
) -> Result {
    require_known_flags(
        properties.map_or(0, |p| p.flags),
        UR_EXP_ENQUEUE_NATIVE_COMMAND_FLAGS_MASK,
    )?;
    queue
        .with_memory(memory.iter().copied(), || queue.lend(order, || add_work.lend(queue.handle())))
}

pub fn enqueue_timestamp_recording_exp(queue: &Queue, blocking: bool, order: Order) -> Result {
    queue.record_timestamp(order.blocking(blocking))
}

pub fn enqueue_device_global_variable_write(
    queue: &Queue,
    program: &Program,
    name: &CStr,
    blocking: bool,
    size: usize,
    offset: usize,
    from: Option<Address>,
    order: Order,
) -> Result {
    let from = Address::of_range(from, size)?;
    let to = global_part(queue, program, name, offset, size)?;
    queue.enqueue(
        ur_command_t::DEVICE_GLOBAL_VARIABLE_WRITE,
        order.blocking(blocking),
        |recorder| {
            recorder.held.object(program);
            recorder.copy(to, from, size)
        },
    )
}

pub fn enqueue_device_global_variable_read(
    queue: &Queue,
    program: &Program,
    name: &CStr,
    blocking: bool,
    size: usize,
    offset: usize,
    to: Option<Address>,
    order: Order,
) -> Result {
    let to = Address::of_range(to, size)?;
    let from = global_part(queue, program, name, offset, size)?;
    queue.enqueue(ur_command_t::DEVICE_GLOBAL_VARIABLE_READ, order.blocking(blocking), |recorder| {
        recorder.held.object(program);
        recorder.copy(to, from, size)
    })
}

fn global_part(
    queue: &Queue,
    program: &Program,
    name: &CStr,
    offset: usize,
    size: usize,
) -> Result<Address> {
    queue.require_context(&program.context)?;
    let (start, whole) = program.global(queue.device(), name)?;
    let fits = offset.checked_add(size).is_some_and(|end| end <= whole);
    require(fits, Code::ERROR_INVALID_VALUE, "the range passes the end of the variable")?;
    Ok(start + offset)
}
