//! The Queue and QueueExp tables.

use std::sync::{Arc, Once};

use ur_l0_sys::ur::*;

use crate::abi::{Chain, Counted, FromC, InfoOut, Out, Written};
use crate::base::error::{Error, Result};
use crate::base::usage;
use crate::context::Context;
use crate::device::Device;
use crate::queue::{AdoptedQueue, NativeQueue, Queue, is_command_queue};
use crate::ze::{self, Adopted};

pub fn queue_create(
    context: &Context,
    device: &'static Device,
    properties: Option<Chain<ur_queue_properties_t>>,
) -> Result<Arc<Queue>> {
    let index = properties.as_ref().and_then(Chain::find::<ur_queue_index_properties_t>);
    let flags = properties.as_ref().map_or(0, |properties| properties.flags);
    Queue::new(context, device, flags, index.map(|index| index.computeIndex)).inspect(note_usage)
}

pub fn queue_retain(queue: &Queue) {
    queue.retain();
}

pub fn queue_release(queue: Arc<Queue>) -> Result {
    queue.flush()
}

pub fn queue_get_info(queue: &Queue, name: ur_queue_info_t, out: InfoOut) -> Result<Written> {
    match name {
        ur_queue_info_t::CONTEXT => out.handle(queue.context()),
        ur_queue_info_t::DEVICE => out.handle(queue.device()),
        ur_queue_info_t::FLAGS => out.value(queue.flags),
        ur_queue_info_t::REFERENCE_COUNT => out.value(queue.reference_count()),
        ur_queue_info_t::EMPTY => out.value(queue.is_empty()?),
        ur_queue_info_t::SIZE | ur_queue_info_t::DEVICE_DEFAULT => {
            Err(Error::unanswerable("Level Zero has no queues on the device"))
        }
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn queue_finish(queue: &Queue) -> Result {
    queue.finish()
}

pub fn queue_flush(queue: &Queue) -> Result {
    queue.flush()
}

pub fn queue_get_native_handle(
    queue: &Queue,
    description: Option<Chain<ur_queue_native_desc_t>>,
) -> Result<ur_native_handle_t> {
    let (handle, is_immediate_list) = match queue.native()? {
        NativeQueue::ImmediateList(list) => (list.native(), true),
        NativeQueue::CommandQueue(queue) => (queue.native(), false),
    };
    if let Some(flag) = description.as_deref().and_then(is_immediate_flag) {
        flag.put(i32::from(is_immediate_list));
    }
    Ok(handle)
}

pub fn queue_create_with_native_handle(
    handle: ur_native_handle_t,
    context: &Context,
    device: Option<&'static Device>,
    properties: Option<Chain<ur_queue_native_properties_t>>,
) -> Result<Arc<Queue>> {
    let properties = properties.as_ref();
    let flags = properties.and_then(Chain::find::<ur_queue_properties_t>).map_or(0, |p| p.flags);
    let flag = properties.and_then(Chain::find).and_then(is_immediate_flag);
    // SAFETY: in this call the flag is an input, which the program has set.
    let is_immediate_list = flag.map(|flag| unsafe { flag.get() } == 1);
    let is_immediate_list = is_immediate_list.unwrap_or_else(|| !is_command_queue(handle));
    let is_owned = properties.is_some_and(|properties| properties.isNativeHandleOwned);
    // SAFETY: the program promises a live handle of the kind that the flag names.
    let native = unsafe {
        match is_immediate_list {
            true => AdoptedQueue::ImmediateList(Adopted::from_c(handle)?.owned_if(is_owned)),
            false => AdoptedQueue::CommandQueue(Adopted::from_c(handle)?.owned_if(is_owned)),
        }
    };
    Queue::adopt(context, device.unwrap_or(context.devices[0]), flags, native).inspect(note_usage)
}

fn note_usage(queue: &Arc<Queue>) {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        let Device { properties, driver, .. } = queue.device();
        let name = ze::text(&properties.core.name);
        let name = String::from_utf8_lossy(&name);
        usage::note("queue", &format!("{name}, driver {}", driver.version_text));
    });
}

fn is_immediate_flag(description: &ur_queue_native_desc_t) -> Option<Out<i32>> {
    // SAFETY: on Level Zero the native data is null or a 32-bit flag.
    unsafe { Out::from_c(description.pNativeData.cast::<i32>()) }.ok()
}
