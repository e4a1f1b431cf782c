//! What one device can do with the memory of another.

use ur_l0_sys::ze::{ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS, ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS};

use super::Device;
use crate::base::error::Result;

/// Ordered from the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    None,
    /// Loads and stores, as between cards on PCIe.
    Plain,
    /// Atomics too, as between the tiles of a card, and over Xe Link.
    Atomic,
}

impl Link {
    /// Whether residency on the peer may cost host memory of the allocation's size. Users of the `xe`
    /// driver have measured that on Arc cards, and only atomics tell PCIe from a fabric.
    pub fn mirrors_in_host_memory(self) -> bool {
        self == Self::Plain
    }
}

impl Device {
    /// How this device reaches the memory of `owner`. The reverse need not be the same.
    pub fn link_to(&self, owner: &Self) -> Result<Link> {
        if self.overlaps(owner) {
            return Ok(Link::Atomic);
        }
        Ok(match self.native.access_to(owner.native)? {
            flags if flags & ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS == 0 => Link::None,
            flags if flags & ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS == 0 => Link::Plain,
            _ => Link::Atomic,
        })
    }

    pub fn can_reach(&self, owner: &Self) -> Result<bool> {
        Ok(self.link_to(owner)? != Link::None)
    }

    /// Tiles of one card have one address space. If the driver doesn't say, they count as two cards.
    pub fn shares_card_with(&self, other: &Self) -> bool {
        let slot = |device: &Self| {
            let address = device.native.pci_address().ok()?;
            Some((address.domain, address.bus, address.device, address.function))
        };
        self.overlaps(other) || slot(self).is_some_and(|ours| Some(ours) == slot(other))
    }
}
