//! The Context table.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use crate::abi::{Callback, Counted, InfoOut, Written};
use crate::adapter::Adapter;
use crate::base::error::{Error, Result, require_known_flags};
use crate::context::Context;
use crate::device::Device;
use crate::ze::{self, Adopted};

pub fn context_create(
    devices: &[&'static Device],
    properties: Option<&ur_context_properties_t>,
) -> Result<Arc<Context>> {
    require_known_flags(properties.map_or(0, |p| p.flags), UR_CONTEXT_FLAGS_MASK)?;
    Context::new(devices)
}

pub fn context_retain(context: &Context) {
    context.retain();
}

pub fn context_release(_: Arc<Context>) {}

pub fn context_get_info(
    context: &Context,
    name: ur_context_info_t,
    out: InfoOut,
) -> Result<Written> {
    match name {
        ur_context_info_t::NUM_DEVICES => out.value(context.devices.len() as u32),
        ur_context_info_t::DEVICES => out.handles(&context.devices),
        ur_context_info_t::REFERENCE_COUNT => out.value(context.reference_count()),
        ur_context_info_t::USM_MEMCPY2D_SUPPORT => out.value(true),
        // SYCL would give `urEnqueueUSMFill2D` the pitch and the width in elements, where UR says
        // bytes. With this answer, SYCL fills with a kernel instead.
        ur_context_info_t::USM_FILL2D_SUPPORT => out.value(false),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn context_get_native_handle(context: &Context) -> ze::ContextHandle {
    context.native.handle()
}

pub fn context_create_with_native_handle(
    native: Adopted<ze::ContextHandle>,
    _: &Adapter,
    devices: &[&'static Device],
    properties: Option<&ur_context_native_properties_t>,
) -> Result<Arc<Context>> {
    Context::adopt(devices, native.owned_if(properties.is_some_and(|p| p.isNativeHandleOwned)))
}

pub fn context_set_extended_deleter(context: &Context, deleter: Callback) {
    context.add_deleter(deleter);
}
