//! The IPCExp table.

use std::ffi::c_void;
use std::sync::Arc;

use crate::abi::{Address, Out};
use crate::base::error::{Code, Result, require};
use crate::context::Context;
use crate::device::Device;
use crate::event::{Event, EventRef};
use crate::memory::PhysicalMemory;
use crate::usm::sharing::{self, IpcPayload, Region, Subject};

/// If `data` is null, only the handle's size is returned.
pub fn ipc_get_mem_handle_exp(
    context: &Context,
    address: Address,
    data: Option<Out<*mut c_void>>,
    size: Option<Out<usize>>,
) -> Result {
    let has_target = data.is_some() || size.is_some();
    require(has_target, Code::ERROR_INVALID_NULL_POINTER, "the answer has nowhere to go")?;
    if let Some(data) = data {
        let (payload, backing) = sharing::export_memory(&context.native, address)?;
        data.put(payload.issue(backing));
    }
    size.inspect(|size| size.put(IpcPayload::SIZE));
    Ok(())
}

pub fn ipc_put_mem_handle_exp(_: &Context, data: Address) -> Result {
    IpcPayload::put_back(Subject::Memory, data)
}

pub fn ipc_open_mem_handle_exp(context: &Context, device: &Device, data: &[u8]) -> Result<Address> {
    context.member_for(device)?;
    let payload = IpcPayload::decode(Subject::Memory, data)?;
    let share = |region: &Region| context.share_with_peers(region);
    context.opened.open(&context.native, &context.heap, device.native, payload, share)
}

pub fn ipc_close_mem_handle_exp(context: &Context, address: Address) -> Result {
    context.opened.close(&context.heap, address)
}

pub fn ipc_get_phys_mem_handle_exp(
    _: &Context,
    physical: &PhysicalMemory,
    data: Out<*mut c_void>,
) -> Result<usize> {
    let (payload, backing) = physical.export()?;
    data.put(payload.issue(backing));
    Ok(IpcPayload::SIZE)
}

pub fn ipc_put_phys_mem_handle_exp(_: &Context, data: Address) -> Result {
    IpcPayload::put_back(Subject::PhysicalMemory, data)
}

pub fn ipc_open_phys_mem_handle_exp(
    context: &Context,
    device: &'static Device,
    data: &[u8],
) -> Result<Arc<PhysicalMemory>> {
    PhysicalMemory::open(context, device, IpcPayload::decode(Subject::PhysicalMemory, data)?)
}

pub fn ipc_close_phys_mem_handle_exp(_: &Context, _: Arc<PhysicalMemory>) {}

pub fn ipc_get_event_handle_exp(event: &Event, data: Out<*mut c_void>) -> Result<usize> {
    // The driver's handle lasts as long as the event, and is never put back.
    let payload = IpcPayload { native: event.ipc_handle()?, ..IpcPayload::blank(Subject::Event) };
    data.put(payload.issue(()));
    Ok(IpcPayload::SIZE)
}

pub fn ipc_put_event_handle_exp(_: &Context, data: Address) -> Result {
    IpcPayload::put_back(Subject::Event, data)
}

pub fn ipc_open_event_handle_exp(context: &Context, data: &[u8]) -> Result<EventRef> {
    let payload = IpcPayload::decode(Subject::Event, data)?;
    context.devices.iter().try_for_each(|device| require_shared_events(device))?;
    Event::open(payload.native, context.id(), &context.native)
}

pub(super) fn require_shared_events(device: &Device) -> Result {
    let why = "events can be shared only on Linux, from Battlemage and driver 1.15.38646 on";
    require(device.shares_events(), Code::ERROR_UNSUPPORTED_FEATURE, why)
}
