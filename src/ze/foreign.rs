//! Memory of another API or process, known by a file descriptor, a Win32 handle or a name.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::owned::Ownership;
use super::{Context, Device, Image, Tagged, Unpooled, call, produce};
use crate::abi::{Address, ExternalObject};
use crate::base::error::Result;
use crate::base::os::descriptor::{Descriptor, exhausted, is_dma_buf};

pub struct ForeignMemory {
    /// Holds our own duplicate of the descriptor, so that the program may close its own at any
    /// time.
    object: ExternalObject,
    kind: ze_external_memory_type_flags_t,
    pub size: usize,
    _ownership: Ownership,
}

impl ForeignMemory {
    pub fn new(
        mut object: ExternalObject,
        kind: ze_external_memory_type_flags_t,
        size: usize,
    ) -> Result<Self> {
        let mut copy = None;
        if let ExternalObject::Descriptor(number) | ExternalObject::Handle(number) = &mut object {
            *number = copy.insert(Descriptor::copy_of_programs(*number)?).number();
        }
        Ok(Self { object, kind, size, _ownership: Ownership::of(copy) })
    }

    /// Calls `import` with a `pNext` chain: the import descriptor for `object`, followed by `rest`.
    fn linked<T>(
        &self,
        object: &ExternalObject,
        rest: *const c_void,
        import: impl FnOnce(*const c_void) -> T,
    ) -> T {
        let flags = self.kind;
        let mut file = ze_external_memory_import_fd_t { pNext: rest, flags, ..Tagged::new() };
        let mut win32 =
            ze_external_memory_import_win32_handle_t { pNext: rest, flags, ..Tagged::new() };
        match object {
            ExternalObject::Descriptor(number) => {
                file.fd = *number;
                return import((&raw const file).cast());
            }
            ExternalObject::Handle(number) => win32.handle = *number as _,
            ExternalObject::Name(name) => win32.name = name.as_ptr().cast(),
        }
        import((&raw const win32).cast())
    }

    /// Calls `import` with a `pNext` chain that has a duplicate of the file descriptor, since the driver
    /// may close it. Also returns that duplicate, unless the driver did.
    fn import_duplicate<T>(
        &self,
        rest: *const c_void,
        import: impl FnOnce(*const c_void) -> Result<T>,
    ) -> Result<(T, Option<Descriptor>)> {
        let ExternalObject::Descriptor(number) = self.object else {
            return self.linked(&self.object, rest, import).map(|imported| (imported, None));
        };
        let copy = Descriptor::copy_of(number).map_err(exhausted)?;
        let give = |given| self.linked(&ExternalObject::Descriptor(given), rest, import);
        let (outcome, copy) = copy.lend(number, give);
        outcome.map(|imported| (imported, copy))
    }

    /// Intel's driver crashes if it can't import an image's file descriptor, but refuses to map it. A real
    /// dma-buf isn't tried, since the end of that mapping would close the handle of its other images.
    pub fn require_importable(&self, context: &Arc<Context>, on: Device) -> Result {
        match self.object {
            ExternalObject::Descriptor(number) if !is_dma_buf(number) => {
                self.map(context, on, self.size.max(1), Context::free_at_once).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Intel's driver takes over the file descriptor of an image that it imports.
    pub fn give_to_image(
        &self,
        rest: *const c_void,
        create: impl FnOnce(*const c_void) -> Result<Image>,
    ) -> Result<Image> {
        let (image, copy) = self.import_duplicate(rest, create)?;
        std::mem::forget(copy);
        Ok(image)
    }

    /// Maps the first `size` bytes as device memory. From 26.14, Intel's driver closes the file
    /// descriptor. Earlier drivers remember its number, so keep the second result as long as the memory.
    /// For the same reason they get a plain free in place of `free`.
    pub fn map(
        &self,
        context: &Arc<Context>,
        on: Device,
        size: usize,
        free: impl Fn(&Context, Address) -> Result + Send + Sync + 'static,
    ) -> Result<(Unpooled, Ownership)> {
        let (start, copy) = self.import_duplicate(null(), |import| {
            let local = ze_device_mem_alloc_desc_t { pNext: import, ..Tagged::new() };
            // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
            produce(|start| unsafe {
                call!(zeMemAllocDevice(context.raw(), &local, size, 0, on.raw(), start))
            })
        })?;
        let memory = match copy {
            Some(_) => Unpooled::own(context, start, size, Context::free_at_once),
            None => Unpooled::own(context, start, size, free),
        };
        Ok((memory, Ownership::of(copy)))
    }
}

impl Device {
    pub fn importable_memory(self) -> Result<ze_external_memory_type_flags_t> {
        // SAFETY: a live handle, and a tagged structure.
        let ask = |to| unsafe { call!(zeDeviceGetExternalMemoryProperties(self.raw(), to)) };
        match self.description(ask) {
            Err(error) if error.is_missing_function() => Ok(0),
            answer => answer.map(|external| external.memoryAllocationImportTypes),
        }
    }
}
