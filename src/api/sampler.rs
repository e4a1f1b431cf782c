//! The Sampler table.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use crate::abi::{Counted, InfoOut, Written};
use crate::base::error::{Error, Result};
use crate::context::Context;
use crate::memory::Sampler;
use crate::ze::{self, Adopted};

pub fn sampler_create(context: &Context, description: &ur_sampler_desc_t) -> Result<Arc<Sampler>> {
    Sampler::new(context, description)
}

pub fn sampler_retain(sampler: &Sampler) {
    sampler.retain();
}

pub fn sampler_release(_: Arc<Sampler>) {}

pub fn sampler_get_info(
    sampler: &Sampler,
    name: ur_sampler_info_t,
    out: InfoOut,
) -> Result<Written> {
    let unknown = || Error::unanswerable("Level Zero doesn't tell a native sampler's modes");
    let modes = || sampler.modes.ok_or_else(unknown);
    match name {
        ur_sampler_info_t::REFERENCE_COUNT => out.value(sampler.reference_count()),
        ur_sampler_info_t::CONTEXT => out.handle(&*sampler.context),
        ur_sampler_info_t::NORMALIZED_COORDS => out.value(modes()?.is_normalized),
        ur_sampler_info_t::ADDRESSING_MODE => out.value(modes()?.addressing),
        ur_sampler_info_t::FILTER_MODE => out.value(modes()?.filter),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn sampler_get_native_handle(sampler: &Sampler) -> ze::SamplerHandle {
    sampler.export()
}

pub fn sampler_create_with_native_handle(
    native: Adopted<ze::SamplerHandle>,
    context: &Context,
    properties: Option<&ur_sampler_native_properties_t>,
) -> Arc<Sampler> {
    Sampler::adopt(context, native.owned_if(properties.is_some_and(|p| p.isNativeHandleOwned)))
}
