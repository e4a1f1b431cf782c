//! The Event table.

use ur_l0_sys::ur::*;

use crate::abi::{InfoOut, Opaque, Written};
use crate::context::Context;
use crate::device::Span;
use crate::error::{Code, Error, Result, require};
use crate::event::{Event, EventRef};
use crate::ze;

pub fn event_retain(event: &Event) -> Result {
    std::mem::forget(event.share());
    Ok(())
}

#[inline]
pub fn event_release(_: EventRef) -> Result {
    Ok(())
}

pub fn event_wait(events: &[&Event]) -> Result {
    require(!events.is_empty(), Code::ERROR_INVALID_VALUE, "there is no event to wait for")?;
    // All batches first, so that they run side by side.
    events.iter().try_for_each(|event| event.flush())?;
    events.iter().try_for_each(|event| event.wait())
}

pub fn event_get_info(event: &Event, name: ur_event_info_t, out: InfoOut) -> Result<Written> {
    match name {
        ur_event_info_t::COMMAND_QUEUE => out.value(event.queue()),
        ur_event_info_t::CONTEXT => out.value(event.context),
        ur_event_info_t::COMMAND_TYPE => out.value(event.command()),
        ur_event_info_t::COMMAND_EXECUTION_STATUS => out.value(match event.is_complete()? {
            true => ur_event_status_t::COMPLETE,
            false => ur_event_status_t::SUBMITTED,
        }),
        ur_event_info_t::REFERENCE_COUNT => out.value(event.reference_count()),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn event_get_profiling_info(
    event: &Event,
    name: ur_profiling_info_t,
    out: InfoOut,
) -> Result<Written> {
    let time: fn(Span) -> u64 = match name {
        ur_profiling_info_t::COMMAND_QUEUED | ur_profiling_info_t::COMMAND_SUBMIT => {
            |span| span.submitted
        }
        ur_profiling_info_t::COMMAND_START => |span| span.started,
        ur_profiling_info_t::COMMAND_END | ur_profiling_info_t::COMMAND_COMPLETE => {
            |span| span.ended
        }
        _ => return Err(Error::unknown_enumerator(name.0)),
    };
    out.value(time(event.span()?))
}

pub fn event_get_native_handle(event: &Event) -> Result<ur_native_handle_t> {
    // The program may wait on the handle, where we can't see it.
    event.flush()?;
    Ok(event.native.raw() as usize)
}

pub fn event_create_with_native_handle(
    handle: ur_native_handle_t,
    context: &Context,
    properties: Option<&ur_event_native_properties_t>,
) -> Result<EventRef> {
    if handle == 0 {
        // SYCL's way of asking for an event that is already complete.
        let event = context.ordinary_event(context.devices[0])?;
        return event.native.signal().map(|()| event);
    }
    let native = ze::Event::adopt(handle, properties.is_some_and(|p| p.isNativeHandleOwned));
    Ok(Event::adopt(native, Opaque::of(context), context.native.clone()))
}
