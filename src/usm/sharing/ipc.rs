//! USM between processes.
//!
//! The driver shares whole allocations, and a pooled one is only a chunk of such a slab. So a
//! payload names the slab and an offset, and a process opens each slab once for all its chunks.

use std::collections::BTreeMap;
use std::sync::Arc;

use ur_l0_sys::ze::ze_memory_type_t;

use super::exports::Export;
use super::{IpcPayload, Region, Subject};
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{ALLOCATION, Mutex};
use crate::usm::{Heap, Waiting};
use crate::ze::{self, Unpooled};

/// Returns the IPC payload of an address, and what keeps it valid.
pub fn export_memory(
    context: &ze::Context,
    address: Address,
) -> Result<(IpcPayload, impl Send + use<>)> {
    IpcPayload::require_support()?;
    let (kind, _) = context.memory_at(address)?;
    let is_shareable = matches!(kind, ze_memory_type_t::DEVICE | ze_memory_type_t::HOST);
    require(is_shareable, Code::ERROR_INVALID_VALUE, "the address is neither device nor host USM")?;
    let (slab, _) = context.range_around(address)?;
    let (export, extent) = (Export::of(context, slab)?, address.0 - slab.0);
    let Export { descriptor, native, .. } = *export;
    Ok((IpcPayload { subject: Subject::Memory, descriptor, extent, native }, export))
}

/// The slabs that a context has open, by their starts.
#[derive(Default)]
pub struct OpenedMemory(Mutex<BTreeMap<Address, Slab>, ALLOCATION>);

struct Slab {
    /// The IPC payload of the slab's start, and the device that it was opened for.
    origin: (IpcPayload, ze::Device),
    /// What the program was given and has yet to close, with repeats.
    addresses: Vec<Address>,
    region: Region,
}

impl OpenedMemory {
    /// `on_new_slab` gets a slab that wasn't open yet.
    pub fn open(
        &self,
        context: &Arc<ze::Context>,
        heap: &Heap,
        on: ze::Device,
        payload: IpcPayload,
        on_new_slab: impl FnOnce(&Region),
    ) -> Result<Address> {
        let origin = (IpcPayload { extent: 0, ..payload }, on);
        let mut slabs = self.0.lock();
        if let Some(slab) = slabs.values_mut().find(|slab| slab.origin == origin) {
            return slab.open_at(payload.extent);
        }
        let file = payload.descriptor.fetch()?;
        let region = Region::new(heap, Unpooled::open(context, on, payload.native, &file)?);
        let mut slab = Slab { origin, addresses: Vec::new(), region };
        let address = slab.open_at(payload.extent)?;
        on_new_slab(&slab.region);
        slabs.insert(slab.region.start, slab);
        Ok(address)
    }

    pub fn close(&self, heap: &Heap, address: Address) -> Result {
        let mut slabs = self.0.lock();
        let found = slabs.range_mut(..=address).next_back().and_then(|(start, slab)| {
            Some((*start, slab.addresses.iter().position(|open| *open == address)?, slab))
        });
        let why = "the address is not from urIPCOpenMemHandleExp in this context";
        let (start, index, slab) =
            found.ok_or_else(|| Error::new(Code::ERROR_INVALID_VALUE, why))?;
        slab.addresses.swap_remove(index);
        let closed = slab.addresses.is_empty().then(|| slabs.remove(&start)).flatten();
        drop(slabs);
        closed
            .into_iter()
            .for_each(|it| Region::release(heap, it, |it| &it.region, Waiting::Never));
        Ok(())
    }
}

impl Slab {
    fn open_at(&mut self, offset: usize) -> Result<Address> {
        require(offset < self.region.size, Code::ERROR_INVALID_VALUE, "the IPC handle is damaged")?;
        let address = self.region.start + offset;
        self.addresses.push(address);
        Ok(address)
    }
}
