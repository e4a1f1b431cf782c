//! The `zeContext` functions.

use std::sync::{Arc, OnceLock};

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::Handles;
use crate::engine;
use crate::error::Result;
use crate::handle::Object;
use crate::object;
use crate::object::context::Context;
use crate::object::device::{Device, Driver};

pub fn create(driver: Arc<Driver>, _: &ze_context_desc_t, out: &mut ze_context_handle_t) -> Result {
    answer(out, Context::new(&driver.devices).publish())
}

pub fn create_for_devices(
    driver: Arc<Driver>,
    desc: &ze_context_desc_t,
    count: u32,
    devices: Handles<Device>,
    out: &mut ze_context_handle_t,
) -> Result {
    match count {
        0 => create(driver, desc, out),
        _ => answer(out, Context::new(&devices.objects(count)?).publish()),
    }
}

pub fn default(driver: Arc<Driver>) -> Result<ze_context_handle_t> {
    static DEFAULT: OnceLock<Arc<Context>> = OnceLock::new();
    Ok(DEFAULT.get_or_init(|| Context::new(&driver.devices).permanent()).handle())
}

pub fn destroy(context: Arc<Context>) -> Result {
    object::destroy(&*context).inspect(|()| object::free::wait_for_deferred())
}

pub fn status(_: Arc<Context>) -> Result {
    engine::status()
}
