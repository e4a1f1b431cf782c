//! The `zeEventPool` and `zeEvent` functions.

use std::ptr;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::Handles;
use crate::abi::chain::{Chain, Extensible};
use crate::config::{extensions, settings};
use crate::engine;
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::capture;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::event::{Event, Pool};

pub fn create_pool(
    context: Arc<Context>,
    desc: &ze_event_pool_desc_t,
    device_count: u32,
    devices: Handles<Device>,
    out: &mut ze_event_pool_handle_t,
) -> Result {
    devices
        .objects::<Device>(device_count)?
        .iter()
        .try_for_each(|device| context.check_has(device))?;
    if desc.count == 0 {
        return Err(error!(ERROR_INVALID_SIZE, "a pool holds at least one event"));
    }
    // A driver without the extension passes over its structure.
    let counter_based = desc.chain().get::<ze_event_pool_counter_based_exp_desc_t>();
    let counter_based =
        counter_based.filter(|_| settings().extensions.has(extensions::COUNTER_BASED_POOLS));
    answer(out, Pool::new(context, desc, counter_based.map(|extension| extension.flags)).publish())
}

pub fn destroy_pool(pool: Arc<Pool>) -> Result {
    pool.destroy()
}

pub fn pool_context(pool: Arc<Pool>, out: &mut ze_context_handle_t) -> Result {
    answer(out, pool.context.handle())
}

pub fn pool_flags(pool: Arc<Pool>, out: &mut ze_event_pool_flags_t) -> Result {
    answer(out, pool.flags)
}

pub fn create(pool: Arc<Pool>, desc: &ze_event_desc_t, out: &mut ze_event_handle_t) -> Result {
    answer(out, Event::in_pool(pool, desc)?.publish())
}

pub fn create_counter_based(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_event_counter_based_desc_t,
    out: &mut ze_event_handle_t,
) -> Result {
    context.check_has(&device)?;
    check_own_storage(desc.chain())?;
    answer(out, Event::counter_based(desc.flags, desc.signal, desc.wait)?.publish())
}

/// Intel's earlier form, whose flags have the same values.
pub fn create_counter_based_exp(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &zex_counter_based_event_desc_t,
    out: &mut ze_event_handle_t,
) -> Result {
    context.check_has(&device)?;
    check_own_storage(desc.chain())?;
    answer(out, Event::counter_based(desc.flags, desc.signalScope, desc.waitScope)?.publish())
}

fn check_own_storage(chain: Chain) -> Result {
    let external_storage = [
        ze_structure_type_t::EVENT_COUNTER_BASED_EXTERNAL_SYNC_ALLOCATION_DESC,
        ze_structure_type_t::EVENT_COUNTER_BASED_EXTERNAL_AGGREGATE_STORAGE_DESC,
        ze_structure_type_t(ZEX_STRUCTURE_COUNTER_BASED_EVENT_EXTERNAL_SYNC_ALLOC_PROPERTIES),
        ze_structure_type_t(ZEX_STRUCTURE_COUNTER_BASED_EVENT_EXTERNAL_STORAGE_ALLOC_PROPERTIES),
    ];
    if external_storage.iter().any(|&tag| chain.has(tag)) {
        return Err(error!(ERROR_UNSUPPORTED_FEATURE, "an event's counter can't be the program's"));
    }
    Ok(())
}

pub fn destroy(event: Arc<Event>) -> Result {
    event.destroy()
}

pub fn signal(event: Arc<Event>) -> Result {
    event.signal_from_host()
}

pub fn reset(event: Arc<Event>) -> Result {
    event.reset_from_host()
}

pub fn synchronize(event: Arc<Event>, timeout: u64) -> Result {
    capture::forbid_host_wait(&event)?;
    event.wait_on_host(timeout)
}

pub fn query(event: Arc<Event>) -> Result {
    event.query()
}

pub fn kernel_timestamp(event: Arc<Event>, out: &mut ze_kernel_timestamp_result_t) -> Result {
    event.check_timestamps()?;
    let flag = event.flag();
    engine::wait_for_flag(&flag, 0)?;
    answer(out, flag.timestamps())
}

pub fn pool(event: Arc<Event>, out: &mut ze_event_pool_handle_t) -> Result {
    answer(out, event.place.as_ref().map_or(ptr::null_mut(), |(pool, _)| pool.handle()))
}

pub fn signal_scope(event: Arc<Event>, out: &mut ze_event_scope_flags_t) -> Result {
    answer(out, event.signal_scope)
}

pub fn wait_scope(event: Arc<Event>, out: &mut ze_event_scope_flags_t) -> Result {
    answer(out, event.wait_scope)
}

pub fn counter_based_flags(event: Arc<Event>, out: &mut ze_event_counter_based_flags_t) -> Result {
    answer(out, event.counter_based)
}
