//! USM between processes.
//!
//! The driver shares whole allocations, and a pooled one is only a chunk of such a slab. So a
//! ticket names the slab and an offset, and a process opens each slab once for all its chunks.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ur_l0_sys::ze::ze_memory_type_t;

use super::{Subject, Ticket};
use crate::abi::Address;
use crate::error::{Code, Error, Result, require};
use crate::event::Activity;
use crate::os::descriptor::RemoteDescriptor;
use crate::ze::{self, IpcExport, Unpooled};

/// A ticket, and what keeps it valid.
pub fn export_memory(context: &Arc<ze::Context>, address: Address) -> Result<(Ticket, IpcExport)> {
    Ticket::require_support()?;
    let (kind, _) = context.memory_at(address)?;
    let is_shareable = matches!(kind, ze_memory_type_t::DEVICE | ze_memory_type_t::HOST);
    require(is_shareable, Code::ERROR_INVALID_VALUE, "the address is neither device nor host USM")?;
    let (slab, _) = context.range_around(address)?;
    let export = IpcExport::new(context, slab)?;
    let descriptor = RemoteDescriptor::of(export.handle.descriptor())?;
    let extent = address.0 - slab.0;
    Ok((Ticket { subject: Subject::Memory, descriptor, extent, native: export.handle }, export))
}

/// The slabs that a context has open, by their starts.
#[derive(Default)]
pub struct OpenedMemory(Mutex<BTreeMap<Address, Slab>>);

struct Slab {
    /// The ticket of its start, and the device that it was opened for.
    origin: (Ticket, ze::Device),
    /// What the program was given and has yet to close, with repeats.
    addresses: Vec<Address>,
    region: Unpooled,
}

impl OpenedMemory {
    /// `on_new_slab` gets the start and the size of a slab that wasn't open yet.
    pub fn open(
        &self,
        context: &Arc<ze::Context>,
        on: ze::Device,
        ticket: Ticket,
        on_new_slab: impl FnOnce(Address, usize),
    ) -> Result<Address> {
        let origin = (Ticket { extent: 0, ..ticket }, on);
        let mut slabs = self.0.lock();
        if let Some(slab) = slabs.values_mut().find(|slab| slab.origin == origin) {
            return slab.lend(ticket.extent);
        }
        // Also where the driver won't need it, since it shows that the handle isn't stale.
        let local = ticket.descriptor.fetch()?;
        let native = match ticket.descriptor.is_local() {
            true => ticket.native,
            false => ticket.native.with_descriptor(&local),
        };
        let mut slab =
            Slab { origin, addresses: Vec::new(), region: Unpooled::open(context, on, native)? };
        let address = slab.lend(ticket.extent)?;
        on_new_slab(slab.region.start, slab.region.size);
        slabs.insert(slab.region.start, slab);
        Ok(address)
    }

    /// Waits for the commands enqueued so far, even if the slab stays open: once this returns,
    /// the exporter may be told to use the memory for something else.
    pub fn close(&self, activity: &Activity, address: Address) -> Result {
        activity.wait()?;
        let mut slabs = self.0.lock();
        let found = slabs.range_mut(..=address).next_back().and_then(|(start, slab)| {
            Some((*start, slab.addresses.iter().position(|lent| *lent == address)?, slab))
        });
        let why = "the address is not from urIPCOpenMemHandleExp in this context";
        let (start, index, slab) =
            found.ok_or_else(|| Error::new(Code::ERROR_INVALID_VALUE, why))?;
        slab.addresses.swap_remove(index);
        if slab.addresses.is_empty() {
            slabs.remove(&start);
        }
        Ok(())
    }
}

impl Slab {
    fn lend(&mut self, offset: usize) -> Result<Address> {
        require(offset < self.region.size, Code::ERROR_INVALID_VALUE, "the IPC handle is damaged")?;
        let address = self.region.start + offset;
        self.addresses.push(address);
        Ok(address)
    }
}
