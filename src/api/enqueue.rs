//! The Enqueue tables: launches, markers, host and native work, and device globals.

use std::ffi::CStr;

use ur_l0_sys::ur::*;

use crate::abi::{Address, Callback, Chain, FromC, Handle, Out, QueueCallback, Unsized};
use crate::base::error::{Code, Result, require, require_known_flags};
use crate::event::Event;
use crate::memory::Memory;
use crate::program::{Argument, Kernel, Launch, Program, Sizes};
use crate::queue::{Dependencies, Queue, Role, fast_path, operands};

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
    deps: Dependencies,
) -> Result {
    // SAFETY: each of these arrays has an entry for each dimension.
    let sizes = unsafe { Sizes::new(dimensions, offset, global, local) }?;
    if properties.is_none()
        && kernel.takes_fast_path()
        && std::ptr::eq(&*kernel.context, queue.context())
        && let Some(outcome) = fast_path::try_enqueue(
            queue,
            fast_path::Plain::Launch(kernel),
            deps,
            #[inline(always)]
            |list, events| kernel.append_fast(queue.device(), sizes, arguments, list, events),
        )
    {
        return outcome;
    }
    std::hint::cold_path();
    let is_cooperative = properties.map_or(Ok(false), is_cooperative)?;
    let range = sizes.range()?;
    launch(queue, &Launch { kernel, range, arguments, is_cooperative }, deps.waits, deps.event)
}

/// A launch that didn't take the fast path. The dependencies come as two arguments, so that the
/// fast path need not store them in memory.
#[inline(never)]
fn launch(
    queue: &Queue,
    launch: &Launch,
    waits: &[&Event],
    event: Option<Out<ur_event_handle_t>>,
) -> Result {
    let deps = Dependencies { event, ..Dependencies::after(waits) };
    queue.require_context(&launch.kernel.context)?;
    if !launch.range.is_empty() {
        queue.context().heap.expect_kernels_on(queue.device())?;
        launch.kernel.widen_if_needed(queue.context(), queue.device())?;
        let pointers = launch.arguments.iter().filter_map(Argument::pointer);
        launch.kernel.at_first_launch(|| queue.context().look_for_migrating_memory(pointers))?;
    }
    // Intel's driver runs a whole list as cooperative if one of its launches is.
    let role = if launch.is_cooperative { Role::Unbatched } else { Role::Work };
    let enqueue =
        || queue.enqueue_as(role, ur_command_t::KERNEL_LAUNCH, deps, |it| it.launch(launch));
    let names_objects = Argument::any_is_object(launch.arguments);
    launch.kernel.expect_fast_path(!names_objects);
    if names_objects {
        operands::with_arguments(queue, launch.arguments, enqueue)
    } else {
        enqueue()
    }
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

pub fn enqueue_events_wait(queue: &Queue, deps: Dependencies) -> Result {
    queue.marker(deps)
}

pub fn enqueue_events_wait_with_barrier(queue: &Queue, deps: Dependencies) -> Result {
    queue.barrier(deps)
}

pub fn enqueue_events_wait_with_barrier_ext(
    queue: &Queue,
    properties: Option<&ur_exp_enqueue_ext_properties_t>,
    deps: Dependencies,
) -> Result {
    // The only flag asks for low-power events. It is a hint, which is ignored.
    require_known_flags(properties.map_or(0, |p| p.flags), UR_EXP_ENQUEUE_EXT_FLAGS_MASK)?;
    // SAFETY: `ur_api.h` marks this call's event `[in,out]`. It is an input only if it is reusable.
    match deps.event.as_ref().map(|event| unsafe { event.get() }) {
        Some(handle) if Event::is_reusable_handle(handle) => {
            // SAFETY: the handle was just found to be a live event's.
            queue.signal(unsafe { FromC::from_c(handle) }?, deps.waits)
        }
        _ => queue.barrier(deps),
    }
}

pub fn enqueue_host_task_exp(
    queue: &Queue,
    task: Callback,
    properties: Option<&ur_exp_host_task_properties_t>,
    deps: Dependencies,
) -> Result {
    require_known_flags(properties.map_or(0, |p| p.flags), UR_EXP_HOST_TASK_FLAGS_MASK)?;
    queue.enqueue_as(Role::Unbatched, ur_command_t::HOST_TASK_EXP, deps, |recorder| {
        recorder.call_host(task)
    })
}

pub fn enqueue_native_command_exp(
    queue: &Queue,
    add_work: QueueCallback,
    memory: &[&Memory],
    properties: Option<&ur_exp_enqueue_native_command_properties_t>,
    deps: Dependencies,
) -> Result {
    let flags = properties.map_or(0, |p| p.flags);
    require_known_flags(flags, UR_EXP_ENQUEUE_NATIVE_COMMAND_FLAGS_MASK)?;
    // The callback may ask for the native handle of any buffer or image. Another thread must not hold
    // a migration guard then, while it waits for this command.
    let _guards = (queue.context().pin_buffers(), queue.context().pin_images());
    operands::with_memory(queue, memory.iter().copied(), || {
        queue.run_native_command(deps, || add_work.call_with(queue.handle()))
    })
}

pub fn enqueue_timestamp_recording_exp(
    queue: &Queue,
    blocking: bool,
    deps: Dependencies,
) -> Result {
    queue.record_timestamp(deps.blocking(blocking))
}

pub fn enqueue_device_global_variable_write(
    queue: &Queue,
    program: &Program,
    name: &CStr,
    blocking: bool,
    size: usize,
    offset: usize,
    from: Option<Address>,
    deps: Dependencies,
) -> Result {
    let from = Address::of_range(from, size)?;
    let to = global_address(queue, program, name, offset, size)?;
    let (command, deps) = (ur_command_t::DEVICE_GLOBAL_VARIABLE_WRITE, deps.blocking(blocking));
    queue.copy(command, deps, (to, from, size), |recorder| recorder.keep_alive.object(program))
}

pub fn enqueue_device_global_variable_read(
    queue: &Queue,
    program: &Program,
    name: &CStr,
    blocking: bool,
    size: usize,
    offset: usize,
    to: Option<Address>,
    deps: Dependencies,
) -> Result {
    let to = Address::of_range(to, size)?;
    let from = global_address(queue, program, name, offset, size)?;
    let (command, deps) = (ur_command_t::DEVICE_GLOBAL_VARIABLE_READ, deps.blocking(blocking));
    queue.copy(command, deps, (to, from, size), |recorder| recorder.keep_alive.object(program))
}

fn global_address(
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
