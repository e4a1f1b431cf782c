//! The Event and EventExp tables.

use ur_l0_sys::ur::*;

use crate::abi::{EventCallback, FromC, InfoOut, Written};
use crate::base::error::{Code, Error, Result, require, require_known_flags};
use crate::context::Context;
use crate::device::Device;
use crate::event::{Event, EventRef};
use crate::ze;

pub fn event_retain(event: &Event) {
    std::mem::forget(event.share());
}

#[inline]
pub fn event_release(_: EventRef) {}

pub fn event_wait(events: &[&Event]) -> Result {
    require(!events.is_empty(), Code::ERROR_INVALID_VALUE, "there is no event to wait for")?;
    // Submit every event's batch before the first wait, so that the batches run side by side.
    events.iter().try_for_each(|event| event.flush())?;
    events.iter().try_for_each(|event| event.wait().map(|()| event.note_complete()))
}

pub fn event_get_info(event: &Event, name: ur_event_info_t, out: InfoOut) -> Result<Written> {
    match name {
        ur_event_info_t::COMMAND_QUEUE => out.value(event.queue().handle()),
        ur_event_info_t::CONTEXT => out.value(event.context.handle()),
        ur_event_info_t::COMMAND_TYPE => out.value(event.command()),
        ur_event_info_t::COMMAND_EXECUTION_STATUS if event.is_captured() => {
            out.value(ur_event_status_t::QUEUED)
        }
        ur_event_info_t::COMMAND_EXECUTION_STATUS if event.is_complete()? => {
            event.note_complete();
            out.value(ur_event_status_t::COMPLETE)
        }
        ur_event_info_t::COMMAND_EXECUTION_STATUS => out.value(ur_event_status_t::SUBMITTED),
        ur_event_info_t::REFERENCE_COUNT => out.value(event.reference_count()),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn event_get_profiling_info(
    event: &Event,
    name: ur_profiling_info_t,
    out: InfoOut,
) -> Result<Written> {
    use ur_profiling_info_t as Time;
    let time = match name {
        Time::COMMAND_QUEUED | Time::COMMAND_SUBMIT => event.submit_time()?,
        Time::COMMAND_START => event.start_time()?,
        Time::COMMAND_END | Time::COMMAND_COMPLETE => event.span()?.ended,
        _ => return Err(Error::unknown_enumerator(name.0)),
    };
    require(!out.has_empty_buffer(), Code::ERROR_INVALID_VALUE, "the buffer has no room")?;
    out.value(time)
}

pub fn event_get_native_handle(event: &Event) -> Result<ze::EventHandle> {
    // Submit the event's batch now: the program may wait on the native handle, unseen by the
    // adapter.
    if !event.is_captured() {
        event.flush()?;
    }
    Ok(event.export())
}

pub fn event_create_with_native_handle(
    handle: ur_native_handle_t,
    context: &Context,
    properties: Option<&ur_event_native_properties_t>,
) -> Result<EventRef> {
    // SAFETY: the program promises a live event, or null.
    let Ok(native) = (unsafe { ze::Adopted::from_c(handle) }) else {
        // Null is SYCL's way of asking for an event that is already complete.
        return context.complete_event();
    };
    if let Some(ours) = Event::exported_as(native.handle()) {
        return Ok(ours);
    }
    let native =
        ze::Event::adopt(native.owned_if(properties.is_some_and(|p| p.isNativeHandleOwned)));
    Ok(Event::adopt(native, context.id(), context.native.clone()))
}

pub fn event_set_callback(
    event: &Event,
    status: ur_execution_info_t,
    callback: EventCallback,
) -> Result {
    use ur_execution_info_t as Status;
    match status {
        Status::SUBMITTED | Status::RUNNING | Status::COMPLETE => event.call_back(status, callback),
        Status::QUEUED => Err(Error::unanswerable("every event starts as queued")),
        _ => Err(Error::unknown_enumerator(status.0)),
    }
}

pub fn event_create_exp(
    context: &Context,
    device: &'static Device,
    description: &ur_exp_event_desc_t,
) -> Result<EventRef> {
    require_known_flags(description.flags, UR_EXP_EVENT_FLAGS_MASK)?;
    let is_timed = description.flags & UR_EXP_EVENT_FLAG_ENABLE_PROFILING != 0;
    if description.flags & UR_EXP_EVENT_FLAG_IPC_EXP == 0 {
        return context.reusable_event(device, is_timed);
    }
    require(!is_timed, Code::ERROR_INVALID_VALUE, "an event can't be both profiled and shared")?;
    context.member_for(device)?;
    super::ipc::require_shared_events(device)?;
    Event::shareable(device, context.id(), &context.native)
}
