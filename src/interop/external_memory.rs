//! Memory imported from another API or process. What is mapped from it outlives its handle.

use std::sync::{Arc, Weak};

use ur_l0_sys::ze::ze_external_memory_type_flags_t;

use crate::abi::{Address, Counted, ExternalObject, Header, handle};
use crate::base::error::{Code, Result, require};
use crate::base::limits::require_bytes;
use crate::base::lock_order::{ALLOCATION, Mutex};
use crate::context::Context;
use crate::device::Device;
use crate::usm::free_unused;
use crate::usm::sharing::{Region, WholeMapping};
use crate::ze::ForeignMemory;

#[repr(C)]
pub struct ExternalMemory {
    header: Header<Weak<Self>>,
    source: Arc<ForeignMemory>,
    /// The driver maps only the whole, so all the parts on one device share a mapping.
    mappings: Mutex<Vec<(&'static Device, Weak<WholeMapping>)>, ALLOCATION>,
    context: Arc<Context>,
}
handle!(counted ExternalMemory => ur_exp_external_mem_handle_t_);

impl ExternalMemory {
    pub fn import(
        context: &Context,
        device: &Device,
        object: ExternalObject,
        kind: ze_external_memory_type_flags_t,
        size: usize,
    ) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let can = device.native.importable_memory()? & kind != 0;
        let why = "the device can't import that type of memory";
        require(can, Code::ERROR_UNSUPPORTED_FEATURE, why)?;
        let source = Arc::new(ForeignMemory::new(object, kind, size)?);
        Ok(Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            source,
            mappings: Mutex::default(),
            context: context.share(),
        }))
    }

    pub fn source_in(&self, context: &Context) -> Result<&Arc<ForeignMemory>> {
        let why = "the memory was imported into another context";
        require(std::ptr::eq(context, &*self.context), Code::ERROR_INVALID_CONTEXT, why)?;
        Ok(&self.source)
    }

    pub fn map(
        &self,
        context: &Context,
        device: &'static Device,
        offset: u64,
        size: u64,
    ) -> Result<Address> {
        let source = self.source_in(context)?;
        context.member_for(device)?;
        let end = offset.saturating_add(size) as usize;
        // Intel's adapters never read the import's size, so a program may leave it out.
        let whole_size = if source.size == 0 { end } else { source.size };
        require(end <= whole_size, Code::ERROR_INVALID_VALUE, "the range passes the memory's end")?;
        require_bytes(whole_size)?;

        let mut mappings = self.mappings.lock();
        mappings.retain(|(_, whole)| whole.strong_count() > 0);
        let known = (mappings.iter().filter(|(on, _)| *on == device))
            .find_map(|(_, whole)| whole.upgrade().filter(|whole| whole.region.size >= end));
        let whole = match known {
            Some(whole) => whole,
            None => {
                let free = |from: &_, start| free_unused(from, device, start);
                let (memory, _descriptor) =
                    source.map(&context.native, device.native, whole_size, free)?;
                let region = Region::new(&context.heap, memory);
                region.make_resident(&context.heap, device)?;
                let whole = Arc::new(WholeMapping { region, _descriptor, _source: source.clone() });
                mappings.push((device, Arc::downgrade(&whole)));
                whole
            }
        };
        Ok(context.mapped.add(whole, offset as usize))
    }
}
