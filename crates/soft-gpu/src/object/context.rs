//! A context: the devices that its objects may be made for.

use std::sync::Arc;

use super::device::Device;
use crate::error::Result;
use crate::handle::{Identity, Object, object};
use crate::report::refusal;

pub struct Context {
    identity: Identity,
    cards: Vec<u32>,
}
object!(Context, _ze_context_handle_t, "context");

impl Context {
    pub fn new(devices: &[Arc<Device>]) -> Self {
        let cards = devices.iter().map(|device| device.card).collect();
        Self { identity: Identity::new(), cards }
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
