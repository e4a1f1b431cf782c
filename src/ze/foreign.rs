//! Memory of another API or process, known by a file descriptor.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::description::describe;
use super::owned::Ownership;
use super::{Context, Device, Image, Tagged, Unpooled, call};
use crate::error::{Code, Error, Result};
use crate::os::descriptor::{RemoteDescriptor, duplicate, exhausted};

pub struct ForeignMemory {
    /// Our own copy, so that the program may close its descriptor at any time.
    descriptor: RawFd,
    kind: ze_external_memory_type_flags_t,
    pub size: usize,
    _ownership: Ownership,
}

impl ForeignMemory {
    pub fn new(
        descriptor: RawFd,
        kind: ze_external_memory_type_flags_t,
        size: usize,
    ) -> Result<Self> {
        let copy = duplicate(descriptor).map_err(|cause| match cause.raw_os_error() {
            Some(libc::EBADF) => {
                Error::new(Code::ERROR_INVALID_VALUE, "the descriptor is not open")
            }
            _ => exhausted(cause),
        })?;
        let descriptor = copy.as_raw_fd();
        Ok(Self { descriptor, kind, size, _ownership: Ownership::of(copy) })
    }

    fn import(&self) -> ze_external_memory_import_fd_t {
        ze_external_memory_import_fd_t { flags: self.kind, fd: self.descriptor, ..Tagged::new() }
    }

    /// Intel's driver closes the descriptor of an image that it imports, so it gets a copy.
    pub(super) fn give_to_image(
        &self,
        create: impl FnOnce(ze_external_memory_import_fd_t) -> Result<Image>,
    ) -> Result<Image> {
        let copy = duplicate(self.descriptor).map_err(exhausted)?;
        let given = RemoteDescriptor::of(copy.as_raw_fd())?;
        let outcome = create(ze_external_memory_import_fd_t { fd: given.number, ..self.import() });
        // A failure may come before or after the driver has closed it.
        if outcome.is_ok() || RemoteDescriptor::of(given.number).ok() != Some(given) {
            std::mem::forget(copy);
        }
        outcome
    }

    /// All of it, as device memory.
    pub fn map(&self, context: &Arc<Context>, on: Device) -> Result<Unpooled> {
        let import = self.import();
        let local =
            ze_device_mem_alloc_desc_t { pNext: (&raw const import).cast(), ..Tagged::new() };
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        Unpooled::allocate(context, self.size, |start| unsafe {
            call!(zeMemAllocDevice(context.raw(), &local, self.size, 0, on.raw(), start))
        })
    }
}

impl Device {
    pub fn importable_memory(self) -> Result<ze_external_memory_type_flags_t> {
        // SAFETY: a live handle, and a tagged structure.
        match describe(|to| unsafe { call!(zeDeviceGetExternalMemoryProperties(self.raw(), to)) }) {
            Err(error) if error.is_missing_function() => Ok(0),
            answer => answer.map(|external| external.memoryAllocationImportTypes),
        }
    }
}
