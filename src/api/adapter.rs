//! The Adapter table, and the `urLoader*` calls for a runtime that links to the adapter directly.

use std::ffi::c_char;

use ur_l0_sys::ur::*;

use crate::abi::{InfoOut, ListOut, LoggerCallback, Out, Written, boundary};
use crate::adapter::Adapter;
use crate::api::teardown;
use crate::base::error::{Code, Error, Result, require, require_known_flags};
use crate::base::log;

/// Programs and the conformance suite take this to mean the behaviour of Intel's v2 adapter.
const ADAPTER_VERSION: u32 = 2;

pub fn loader_init(devices: ur_device_init_flags_t, config: ur_loader_config_handle_t) -> Result {
    require_known_flags(devices, UR_DEVICE_INIT_FLAGS_MASK)?;
    require(config.is_null(), Code::ERROR_UNSUPPORTED_FEATURE, "layers need Intel's loader")?;
    Adapter::get().retain();
    Ok(())
}

pub fn loader_tear_down() -> Result {
    adapter_release(Adapter::get())
}

pub fn adapter_get(out: ListOut<Adapter>) {
    out.put(&[Adapter::get()]).iter().for_each(|adapter| adapter.retain());
}

pub fn adapter_retain(adapter: &Adapter) {
    adapter.retain();
}

pub fn adapter_release(adapter: &Adapter) -> Result {
    adapter.release(teardown::free_leftovers)
}

pub fn adapter_get_last_error(_: &Adapter, message: Out<*const c_char>) -> i32 {
    let (text, driver_result) = boundary::last_error();
    message.put(text);
    driver_result
}

pub fn adapter_get_info(
    adapter: &Adapter,
    name: ur_adapter_info_t,
    out: InfoOut,
) -> Result<Written> {
    match name {
        ur_adapter_info_t::BACKEND => out.value(ur_backend_t::LEVEL_ZERO),
        ur_adapter_info_t::REFERENCE_COUNT => out.value(adapter.reference_count()),
        ur_adapter_info_t::VERSION => out.value(ADAPTER_VERSION),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn adapter_set_logger_callback(
    adapter: &Adapter,
    callback: LoggerCallback,
    level: ur_logger_level_t,
) -> Result {
    adapter_set_logger_callback_level(adapter, level)?;
    log::set_callback(log::Callback { function: callback.function, user_data: callback.data });
    Ok(())
}

pub fn adapter_set_logger_callback_level(_: &Adapter, level: ur_logger_level_t) -> Result {
    if level.0 > ur_logger_level_t::QUIET.0 {
        return Err(Error::unknown_enumerator(level.0));
    }
    log::set_callback_level(level);
    Ok(())
}
