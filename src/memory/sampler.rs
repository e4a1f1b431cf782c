//! Samplers: one native sampler for each device of the context that has images.

use std::sync::{Arc, LazyLock, Weak};

use dashmap::DashMap;
use ur_l0_sys::ur::{
    ur_sampler_addressing_mode_t as Addressing, ur_sampler_desc_t,
    ur_sampler_filter_mode_t as Filter,
};
use ur_l0_sys::ze::{
    ze_sampler_address_mode_t as Mode, ze_sampler_desc_t, ze_sampler_filter_mode_t,
};

use super::devices_with_images;
use crate::abi::{Counted, Handle, Header, handle};
use crate::base::error::{Code, Error, Result};
use crate::context::Context;
use crate::device::Device;
use crate::ze::{self, Tagged};

/// The samplers whose native handles were exported. Level Zero has no query for a sampler's modes,
/// so adopting such a handle finds them here.
static EXPORTED: LazyLock<DashMap<ze::SamplerHandle, Weak<Sampler>>> = LazyLock::new(DashMap::new);

#[repr(C)]
pub struct Sampler {
    header: Header<Weak<Self>>,
    /// `None` for a sampler that the program made with Level Zero.
    pub modes: Option<Modes>,
    variants: Vec<Variant>,
    /// For an adopted handle that we had exported, the sampler that owns the native one.
    _owner: Option<Arc<Sampler>>,
    pub context: Arc<Context>,
}
handle!(counted Sampler => ur_sampler_handle_t_);

#[derive(Clone, Copy)]
pub struct Modes {
    pub is_normalized: bool,
    pub addressing: Addressing,
    pub filter: Filter,
}

struct Variant {
    /// `None` for an adopted sampler, whose device Level Zero doesn't tell.
    device: Option<&'static Device>,
    native: ze::Sampler,
    argument: usize,
}

impl Sampler {
    pub fn new(context: &Context, description: &ur_sampler_desc_t) -> Result<Arc<Self>> {
        let modes = Modes {
            is_normalized: description.normalizedCoords,
            addressing: description.addressingMode,
            filter: description.filterMode,
        };
        let native = modes.native(context.devices[0].driver.can.swaps_clamp_modes)?;
        let create = |device: &'static Device| {
            let sampler = ze::Sampler::new(&context.native, device.native, &native)?;
            Ok(Variant::new(Some(device), sampler))
        };
        let variants = devices_with_images(context)?.into_iter().map(create);
        Ok(Self::with(context, Some(modes), variants.collect::<Result<_>>()?, None))
    }

    pub fn adopt(context: &Context, native: ze::Adopted<ze::SamplerHandle>) -> Arc<Self> {
        let owner = EXPORTED.get(&native.handle()).and_then(|known| known.upgrade());
        // A stale sampler's handle was destroyed, and the driver may have given it out again.
        let owner = owner.filter(|owner| !owner.is_stale());
        let native = if owner.is_some() { native.borrowed() } else { native };
        let variant = Variant::new(None, ze::Sampler::adopt(native));
        Self::with(context, owner.as_ref().and_then(|owner| owner.modes), vec![variant], owner)
    }

    fn with(
        context: &Context,
        modes: Option<Modes>,
        variants: Vec<Variant>,
        _owner: Option<Arc<Self>>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            modes,
            variants,
            _owner,
            context: context.share(),
        })
    }

    /// The native handle for the first device.
    pub fn export(&self) -> ze::SamplerHandle {
        let Variant { device, native, .. } = &self.variants[0];
        if device.is_some() {
            EXPORTED.insert(native.handle(), self.this().clone());
        }
        native.handle()
    }

    pub fn as_argument(&self, user: &Device) -> Result<usize> {
        let user = self.context.member_for(user)?;
        let serves = |variant: &&Variant| variant.device.is_none_or(|own| own == user);
        let variant = self.variants.iter().find(serves);
        variant.map(|variant| variant.argument).ok_or_else(|| {
            Error::new(Code::ERROR_UNSUPPORTED_FEATURE, "the device has no samplers")
        })
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let native = self.variants[0].native.handle();
        EXPORTED.remove_if(&native, |_, known| std::ptr::eq(known.as_ptr(), self));
    }
}

impl Variant {
    fn new(device: Option<&'static Device>, native: ze::Sampler) -> Self {
        Self { device, argument: native.as_argument(), native }
    }
}

impl Modes {
    pub fn native(self, swaps_clamp_modes: bool) -> Result<ze_sampler_desc_t> {
        let (to_edge, to_border) = match swaps_clamp_modes {
            true => (Mode::CLAMP_TO_BORDER, Mode::CLAMP),
            false => (Mode::CLAMP, Mode::CLAMP_TO_BORDER),
        };
        Ok(ze_sampler_desc_t {
            addressMode: match self.addressing {
                Addressing::NONE => Mode::NONE,
                Addressing::CLAMP_TO_EDGE => to_edge,
                Addressing::CLAMP => to_border,
                Addressing::REPEAT => Mode::REPEAT,
                Addressing::MIRRORED_REPEAT => Mode::MIRROR,
                unknown => return Err(Error::unknown_enumerator(unknown.0)),
            },
            filterMode: match self.filter {
                Filter::NEAREST => ze_sampler_filter_mode_t::NEAREST,
                Filter::LINEAR => ze_sampler_filter_mode_t::LINEAR,
                unknown => return Err(Error::unknown_enumerator(unknown.0)),
            },
            isNormalized: self.is_normalized.into(),
            ..Tagged::new()
        })
    }
}
