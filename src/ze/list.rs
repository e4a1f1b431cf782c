//! Command lists, and the command queues and fences that regular lists need.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ze::*;

use super::owned::owned;
use super::{Context, Device, EventHandle, Kernel, Tagged, call, ready};
use crate::abi::Address;
use crate::base::error::Result;

owned!(List(ListHandle) => zeCommandListDestroy);
owned!(CommandQueue(CommandQueueHandle) => zeCommandQueueDestroy);
owned!(Fence(FenceHandle) => zeFenceDestroy);

/// Where a list's commands run, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Engine {
    pub device: Device,
    pub ordinal: u32,
    /// One engine of the group, if the work must go to just that one.
    pub index: Option<u32>,
    pub priority: ze_command_queue_priority_t,
    /// The driver runs each command after the one before.
    pub in_order: bool,
    /// Ask for copy offload with `ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT`.
    pub offload_flag: bool,
    /// Ask for copy offload with Intel's older extension, unless `offload_flag` is set.
    pub offload_extension: bool,
}

impl Engine {
    pub fn without_offload(self) -> Self {
        Self { offload_flag: false, offload_extension: false, ..self }
    }
}

/// The events that a command waits for, and the one that it signals.
#[derive(Clone, Copy)]
pub struct EventArgs<'a> {
    pub waits: &'a [EventHandle],
    pub signal: Option<EventHandle>,
}

/// One side of a strided copy. `at` holds its origin and the size of the copy.
pub struct Region {
    pub base: Address,
    pub at: ze_copy_region_t,
    pub row_pitch: u32,
    pub slice_pitch: u32,
}

impl EventArgs<'_> {
    pub const NONE: Self = Self { waits: &[], signal: None };

    #[inline]
    pub fn raw_signal(&self) -> ze_event_handle_t {
        self.signal.map_or(null_mut(), EventHandle::raw)
    }

    #[inline]
    pub fn raw_waits(&self) -> *mut ze_event_handle_t {
        // The API lacks the `const`, but only reads the array.
        if self.waits.is_empty() { null_mut() } else { self.waits.as_ptr().cast_mut().cast() }
    }
}

/// Calls an append whose last three arguments are the signal and the wait list.
macro_rules! append {
    ($name:ident($list:expr $(, $argument:expr)*; $events:expr)) => {
        call!($name($list.raw(), $($argument,)* $events.raw_signal(), $events.waits.len() as u32, $events.raw_waits()))
    };
}
pub(super) use append;

impl Engine {
    fn queue_description(&self) -> ze_command_queue_desc_t {
        ze_command_queue_desc_t {
            ordinal: self.ordinal,
            index: self.index.unwrap_or(0),
            flags: self.index.map_or(0, |_| ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY),
            mode: ze_command_queue_mode_t::ASYNCHRONOUS,
            priority: self.priority,
            ..Tagged::new()
        }
    }
}

impl List {
    pub fn immediate(context: &Context, engine: &Engine) -> Result<Self> {
        Self::in_mode(context, engine, ze_command_queue_mode_t::ASYNCHRONOUS)
    }

    /// An immediate list whose appends wait for their commands.
    pub fn synchronous(context: &Context, engine: &Engine) -> Result<Self> {
        Self::in_mode(context, engine, ze_command_queue_mode_t::SYNCHRONOUS)
    }

    fn in_mode(context: &Context, engine: &Engine, mode: ze_command_queue_mode_t) -> Result<Self> {
        let offload = zex_intel_queue_copy_operations_offload_hint_exp_desc_t {
            stype: ZEX_INTEL_STRUCTURE_TYPE_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_PROPERTIES as _,
            pNext: null(),
            copyOffloadEnabled: 1,
        };
        let mut description = ze_command_queue_desc_t { mode, ..engine.queue_description() };
        if engine.in_order {
            description.flags |= ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
        }
        if engine.offload_flag {
            description.flags |= ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT;
        } else if engine.offload_extension {
            description.pNext = (&raw const offload).cast();
        }
        let device = engine.device.raw();
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        Self::create(|list| unsafe {
            call!(zeCommandListCreateImmediate(context.raw(), device, &description, list))
        })
    }

    pub fn regular(context: &Context, engine: &Engine) -> Result<Self> {
        Self::extended(context, engine, null())
    }

    /// A regular list whose launches can be changed after it is closed.
    pub fn mutable(context: &Context, engine: &Engine) -> Result<Self> {
        let mutable = ze_mutable_command_list_exp_desc_t::new();
        Self::extended(context, engine, (&raw const mutable).cast())
    }

    fn extended(context: &Context, engine: &Engine, extension: *const c_void) -> Result<Self> {
        let description = ze_command_list_desc_t {
            pNext: extension,
            commandQueueGroupOrdinal: engine.ordinal,
            flags: if engine.in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 },
            ..Tagged::new()
        };
        // SAFETY: live handles, a tagged description, and room for the answer.
        Self::create(|list| unsafe {
            call!(zeCommandListCreate(context.raw(), engine.device.raw(), &description, list))
        })
    }

    pub fn close(&mut self) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeCommandListClose(self.raw())) }
    }

    pub fn reset(&mut self) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeCommandListReset(self.raw())) }
    }

    /// Waits until an immediate list is idle.
    pub fn finish(&mut self) -> Result {
        super::waiting::wait(|nanoseconds| self.synchronize(nanoseconds))
    }

    /// Returns whether an immediate list became idle in time. This also prints its kernels' output.
    pub fn synchronize(&mut self, nanoseconds: u64) -> Result<bool> {
        // SAFETY: a live handle.
        unsafe { ready!(zeCommandListHostSynchronize(self.raw(), nanoseconds)) }
    }

    #[inline]
    pub fn barrier(&mut self, events: EventArgs) -> Result {
        // SAFETY: live handles.
        unsafe { append!(zeCommandListAppendBarrier(self; events)) }
    }

    pub fn wait(&mut self, waits: &[EventHandle]) -> Result {
        let handles = EventArgs { waits, ..EventArgs::NONE }.raw_waits();
        // SAFETY: live handles.
        unsafe { call!(zeCommandListAppendWaitOnEvents(self.raw(), waits.len() as u32, handles)) }
    }

    #[inline(always)]
    pub fn copy(&mut self, to: Address, from: Address, size: usize, events: EventArgs) -> Result {
        // SAFETY: live handles, and memory that its owner keeps until the command is done.
        unsafe {
            append!(zeCommandListAppendMemoryCopy(self, to.pointer(), from.pointer(), size; events))
        }
    }

    pub fn copy_region(&mut self, to: &Region, from: &Region, events: EventArgs) -> Result {
        // SAFETY: live handles, and memory that its owner keeps until the command is done.
        unsafe {
            append!(zeCommandListAppendMemoryCopyRegion(
                self, to.base.pointer(), &to.at, to.row_pitch, to.slice_pitch,
                from.base.pointer(), &from.at, from.row_pitch, from.slice_pitch; events
            ))
        }
    }

    /// The driver copies the pattern before it returns.
    pub fn fill(&mut self, to: Address, pattern: &[u8], size: usize, events: EventArgs) -> Result {
        let (bytes, length) = (pattern.as_ptr().cast(), pattern.len());
        // SAFETY: live handles, and memory that its owner keeps until the command is done.
        unsafe {
            append!(zeCommandListAppendMemoryFill(self, to.pointer(), bytes, length, size; events))
        }
    }

    pub fn prefetch(&mut self, start: Address, size: usize) -> Result {
        // SAFETY: a live handle; the driver looks the address up.
        unsafe { call!(zeCommandListAppendMemoryPrefetch(self.raw(), start.pointer(), size)) }
    }

    pub fn advise(
        &mut self,
        device: Device,
        start: Address,
        size: usize,
        advice: ze_memory_advice_t,
    ) -> Result {
        let (device, start) = (device.raw(), start.pointer());
        // SAFETY: live handles; the driver looks the address up.
        unsafe { call!(zeCommandListAppendMemAdvise(self.raw(), device, start, size, advice)) }
    }

    pub fn write_timestamp(&mut self, to: Address, events: EventArgs) -> Result {
        // SAFETY: live handles, and memory that its owner keeps until the command is done.
        unsafe {
            append!(zeCommandListAppendWriteGlobalTimestamp(self, to.pointer().cast(); events))
        }
    }

    /// Launches with the arguments and the group size that were set on the kernel.
    pub fn launch(
        &mut self,
        kernel: &mut Kernel,
        groups: [u32; 3],
        cooperative: bool,
        events: EventArgs,
    ) -> Result {
        let (kernel, groups) = (kernel.raw(), &group_count(groups));
        // SAFETY: live handles.
        unsafe {
            if cooperative {
                append!(zeCommandListAppendLaunchCooperativeKernel(self, kernel, groups; events))
            } else {
                append!(zeCommandListAppendLaunchKernel(self, kernel, groups; events))
            }
        }
    }

    /// # Safety
    ///
    /// `arguments` has, for each of the kernel's parameters, the address of a value of its size,
    /// or for local memory that of a `usize`. The driver checks neither the count nor any size.
    #[inline(always)]
    pub unsafe fn launch_with_arguments(
        &mut self,
        kernel: &mut Kernel,
        groups: [u32; 3],
        [x, y, z]: [u32; 3],
        arguments: &[usize],
        events: EventArgs,
    ) -> Result {
        let groups = group_count(groups);
        let size = ze_group_size_t { groupSizeX: x, groupSizeY: y, groupSizeZ: z };
        let arguments = arguments.as_ptr().cast_mut().cast::<*mut c_void>();
        // SAFETY: live handles, and the caller's promise.
        unsafe {
            append!(zeCommandListAppendLaunchKernelWithArguments(
                self, kernel.raw(), groups, size, arguments, null(); events
            ))
        }
    }
}

#[inline(always)]
fn group_count([x, y, z]: [u32; 3]) -> ze_group_count_t {
    ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z }
}

impl CommandQueue {
    pub fn new(context: &Context, engine: &Engine) -> Result<Self> {
        let description = engine.queue_description();
        // SAFETY: live handles, a tagged description, and room for the answer.
        Self::create(|queue| unsafe {
            call!(zeCommandQueueCreate(context.raw(), engine.device.raw(), &description, queue))
        })
    }

    /// The fence must be dropped before the queue.
    pub fn fence(&self) -> Result<Fence> {
        let description = ze_fence_desc_t::new();
        // SAFETY: a live handle, a tagged description, and room for the answer.
        Fence::create(|fence| unsafe { call!(zeFenceCreate(self.raw(), &description, fence)) })
    }

    /// The list must be closed, and left alone until it has run.
    pub fn execute(&mut self, list: &List, fence: Option<&Fence>) -> Result {
        let (mut list, fence) = (list.raw(), fence.map_or(null_mut(), Fence::raw));
        // SAFETY: live handles.
        unsafe { call!(zeCommandQueueExecuteCommandLists(self.raw(), 1, &mut list, fence)) }
    }

    /// Returns whether the command queue became idle in time.
    pub fn synchronize(&mut self, nanoseconds: u64) -> Result<bool> {
        // SAFETY: a live handle.
        unsafe { ready!(zeCommandQueueSynchronize(self.raw(), nanoseconds)) }
    }
}

impl Fence {
    /// Returns whether the fence was signalled in time.
    pub fn synchronize(&self, nanoseconds: u64) -> Result<bool> {
        // SAFETY: a live handle.
        unsafe { ready!(zeFenceHostSynchronize(self.raw(), nanoseconds)) }
    }

    pub fn reset(&mut self) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeFenceReset(self.raw())) }
    }
}
