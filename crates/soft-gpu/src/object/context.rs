//! A context: the devices that its objects may be made for.

use std::sync::Arc;

use super::device::Device;
use crate::error::Result;
use crate::handle::{Id, Identity, Object, object};
use crate::report::refusal;

pub struct Context {
    identity: Identity,
    cards: Vec<u32>,
    /// Used by each launch that may touch any allocation.
    pub indirect_access: Id,
}
object!(Context, _ze_context_handle_t, "context");

impl Context {
    pub fn new(devices: &[Arc<Device>]) -> Self {
        let cards = devices.iter().map(|device| device.card).collect();
        Self { identity: Identity::new(), cards, indirect_access: Id::new() }
    }

    pub fn check_has(&self, device: &Device) -> Result {
        if !self.cards.contains(&device.card) {
            return Err(refusal!(
                ERROR_INVALID_ARGUMENT,
                "{} is not in {}",
                device.label(),
                self.label()
            ));
        }
        Ok(())
    }
}
