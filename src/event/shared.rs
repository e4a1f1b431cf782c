//! Events that other processes can signal and wait for.

use std::sync::Arc;

use super::{Event, EventKind, EventRef, Gate, Owner};
use crate::abi::Id;
use crate::base::error::{Code, Result, require};
use crate::device::Device;
use crate::ze::{self, IpcHandle};

impl Event {
    pub fn shareable(device: &Device, context: Id, native: &Arc<ze::Context>) -> Result<EventRef> {
        let event = match device.driver.can.intel_counter_events.as_ref() {
            Some(intel) if !device.driver.can.core_counter_events => {
                intel.create(native, device.native, ze::Counter::Shared)
            }
            _ => ze::Event::counter_based(native, device.native, ze::Counter::Shared),
        };
        Ok(Self::shared(event?, context, native, false))
    }

    pub fn open(handle: IpcHandle, context: Id, native: &Arc<ze::Context>) -> Result<EventRef> {
        Ok(Self::shared(ze::Event::open(native, handle)?, context, native, true))
    }

    fn shared(
        event: ze::Event,
        context: Id,
        native: &Arc<ze::Context>,
        is_opened: bool,
    ) -> EventRef {
        let kind = EventKind { is_counter_based: true, is_reusable: true, ..EventKind::ORDINARY };
        let owner = Owner::Shared { is_opened, _context: native.clone() };
        let event = EventRef::from(Self::new(event, context, kind, owner));
        if is_opened {
            event.set_gate(Gate::new());
        }
        event
    }

    /// Whether the event is shared between processes. Its latest signal may then be another
    /// process's.
    #[inline]
    pub fn is_shared(&self) -> bool {
        matches!(self.owner, Owner::Shared { .. })
    }

    pub fn ipc_handle(&self) -> Result<IpcHandle> {
        let is_own = matches!(self.owner, Owner::Shared { is_opened: false, .. });
        let why = "the event was not created here with UR_EXP_EVENT_FLAG_IPC_EXP";
        require(is_own, Code::ERROR_INVALID_EVENT, why)?;
        self.flush()?;
        self.native.ipc_handle()
    }
}
