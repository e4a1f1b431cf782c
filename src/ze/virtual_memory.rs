//! Reserved addresses, physical memory, and mappings of the one to the other.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::owned::Ownership;
use super::properties::describe;
use super::{Context, Device, PhysicalHandle, RawHandle, Tagged, call, produce};
use crate::abi::Address;
use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::base::os::descriptor::{self, Descriptor, Number};

pub type Access = ze_memory_access_attribute_t;

impl Context {
    /// The size of the pages that `size` bytes of virtual or physical memory need.
    pub fn page_size(&self, on: Device, size: usize) -> Result<usize> {
        // SAFETY: live handles, and room for the answer.
        produce(|page| unsafe {
            call!(zeVirtualMemQueryPageSize(self.raw(), on.raw(), size, page))
        })
    }
}

impl Device {
    pub fn smallest_page(self, context: &Context) -> Result<usize> {
        #[derive(Clone)]
        struct Smallest(usize);
        self.remember(|| context.page_size(self, 1).map(Smallest)).map(|page| page.0)
    }
}

pub struct Reservation {
    pub start: Address,
    pub size: usize,
    _ownership: Ownership,
}

impl Reservation {
    /// The driver may choose another address than the one that is wanted.
    pub fn new(context: &Arc<Context>, wanted: Option<Address>, size: usize) -> Result<Self> {
        let wanted = wanted.unwrap_or_default().pointer();
        // SAFETY: a live handle, an address that is only a hint, and room for the answer.
        let start: *mut c_void = produce(|start| unsafe {
            call!(zeVirtualMemReserve(context.raw(), wanted, size, start))
        })?;
        let (start, context) = (Address(start as usize), context.clone());
        // SAFETY: a live handle, and the range that it reserved.
        let free = move || unsafe { call!(zeVirtualMemFree(context.raw(), start.pointer(), size)) };
        Ok(Self { start, size, _ownership: Ownership::ending_with(free) })
    }
}

/// Whether physical memory is shared with another process, and in which direction.
#[derive(Clone, Copy)]
pub enum Sharing<'a> {
    Private,
    Exportable,
    Imported(&'a Descriptor),
}

pub struct Physical {
    handle: PhysicalHandle,
    /// Intel's driver makes one descriptor and then repeats its number, so it is asked only once.
    exported: Mutex<Option<(Number, Ownership)>>,
    _ownership: Ownership,
    context: Arc<Context>,
}

impl Physical {
    pub fn new(context: &Arc<Context>, on: Device, size: usize, sharing: Sharing) -> Result<Self> {
        let flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD;
        let export = ze_external_memory_export_desc_t { flags, ..Tagged::new() };
        let mut import = ze_external_memory_import_fd_t { flags, ..Tagged::new() };
        let next = match sharing {
            Sharing::Private => std::ptr::null(),
            Sharing::Exportable => (&raw const export).cast(),
            Sharing::Imported(descriptor) => {
                import.fd = descriptor.number();
                (&raw const import).cast()
            }
        };
        let mut description = ze_physical_mem_desc_t { pNext: next, size, ..Tagged::new() };
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        let handle = PhysicalHandle::produced_by(|physical| unsafe {
            call!(zePhysicalMemCreate(context.raw(), on.raw(), &mut description, physical))
        })?;
        let owner = context.clone();
        // SAFETY: live handles, and the memory's last use.
        let destroy = move || unsafe { call!(zePhysicalMemDestroy(owner.raw(), handle.raw())) };
        let _ownership = Ownership::ending_with(destroy);
        Ok(Self { handle, exported: Mutex::default(), _ownership, context: context.clone() })
    }

    /// A new descriptor, which keeps the memory alive by itself.
    pub fn export(&self) -> Result<Descriptor> {
        let mut exported = self.exported.lock();
        let (number, _) = match &mut *exported {
            Some(known) => known,
            unknown => unknown.insert(self.first_export()?),
        };
        Descriptor::copy_of(*number).map_err(descriptor::exhausted)
    }

    fn first_export(&self) -> Result<(Number, Ownership)> {
        let flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD;
        let mut export = ze_external_memory_export_fd_t { flags, fd: -1, ..Tagged::new() };
        // SAFETY: live handles, and a chain of tagged structures.
        describe(|properties: *mut ze_physical_mem_properties_t| unsafe {
            (*properties).pNext = (&raw mut export).cast();
            call!(zePhysicalMemGetProperties(self.context.raw(), self.handle.raw(), properties))
        })?;
        // SAFETY: the driver leaves the descriptor of physical memory to its caller.
        let owned = unsafe { Descriptor::own(export.fd) }.map_err(descriptor::exhausted)?;
        Ok((export.fd, Ownership::of(owned)))
    }

    pub fn map(self: &Arc<Self>, view: View) -> Result<Mapping> {
        let (View { start, size, offset, access }, context) = (view, self.context.clone());
        let physical = self.handle.raw();
        // SAFETY: live handles; the driver looks the address up.
        let outcome = unsafe {
            call!(zeVirtualMemMap(context.raw(), start.pointer(), size, physical, offset, access))
        };
        // SAFETY: a live handle, and the range that it mapped.
        let unmap =
            move || unsafe { call!(zeVirtualMemUnmap(context.raw(), start.pointer(), size)) };
        if let Err(error) = outcome {
            // Intel's driver leaves the mapping in place if it then can't make it resident.
            let mapped = self.context.memory_at(start);
            if mapped.is_ok_and(|(kind, _)| kind != ze_memory_type_t::UNKNOWN) {
                let _ = unmap();
            }
            return Err(error);
        }
        Ok(Mapping { view, _ownership: Ownership::ending_with(unmap), physical: self.clone() })
    }
}

/// Where a part of some physical memory appears, and with what rights.
#[derive(Clone, Copy)]
pub struct View {
    pub start: Address,
    pub size: usize,
    pub offset: usize,
    pub access: Access,
}

impl View {
    pub fn end(&self) -> Address {
        self.start + self.size
    }

    pub fn is_within(&self, range: &Range<Address>) -> bool {
        range.start <= self.start && self.end() <= range.end
    }
}

pub struct Mapping {
    pub view: View,
    _ownership: Ownership,
    /// Declared last, as it must outlive the mapping.
    pub physical: Arc<Physical>,
}
