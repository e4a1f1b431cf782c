//! An immediate list, whose commands go to the device as they are appended.

use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::event::EventRef;
use crate::ze;

pub enum Immediate {
    Ready(ze::List),
    /// A graph has the list, to capture on. Until it comes back, it can't be synchronised.
    Lent {
        handle: ze::ListHandle,
        /// Signalled after all that was appended before, unless that had finished.
        last_marker: Option<EventRef>,
    },
}

impl Immediate {
    #[inline]
    pub fn list(&mut self) -> Result<&mut ze::List> {
        match self {
            Self::Ready(list) => Ok(list),
            Self::Lent { .. } => Err(Error::unsupported("a graph has the list")),
        }
    }

    pub fn handle(&self) -> ze::ListHandle {
        match self {
            Self::Ready(list) => list.handle(),
            Self::Lent { handle, .. } => *handle,
        }
    }

    /// Takes the list away, unless it is lent already.
    pub fn take_list(&mut self, last_marker: Option<EventRef>) -> Option<ze::List> {
        let Self::Ready(_) = self else { return None };
        match std::mem::replace(self, Self::Lent { handle: self.handle(), last_marker }) {
            Self::Ready(list) => Some(list),
            Self::Lent { .. } => None,
        }
    }

    /// Whether the list became idle in time. `None` if only an event can tell.
    pub fn synchronize(&mut self, device: &Device, nanoseconds: u64) -> Result<Option<bool>> {
        match self {
            Self::Ready(list) if device.driver.can.synchronize_lists => {
                list.synchronize(nanoseconds).map(Some)
            }
            Self::Lent { last_marker: None, .. } => Ok(Some(true)),
            _ => Ok(None),
        }
    }
}
