//! Physical memory: pages of a device that have no address until they are mapped.

use std::sync::Arc;

use super::device::Device;
use super::virtual_memory;
use crate::error::Result;
use crate::handle::{Identity, Object, object};
use crate::os::memory_file::MemoryFile;
use crate::report::breach;

pub struct Physical {
    identity: Identity,
    pub device: Arc<Device>,
    pub memory: MemoryFile,
    pub is_exportable: bool,
    /// Imported memory counts against its exporter's device.
    charged: usize,
}
object!(Physical, _ze_physical_mem_handle_t, "physical memory");

impl Physical {
    pub fn new(device: Arc<Device>, size: usize, is_exportable: bool) -> Result<Self> {
        device.reserve(size)?;
        let memory = MemoryFile::new(size).inspect_err(|_| device.release(size))?;
        Ok(Self { identity: Identity::new(), device, memory, is_exportable, charged: size })
    }

    pub fn imported(device: Arc<Device>, memory: MemoryFile) -> Self {
        Self { identity: Identity::new(), device, memory, is_exportable: true, charged: 0 }
    }

    pub fn destroy(&self) -> Result {
        if virtual_memory::is_mapped(self) {
            breach!("{} is destroyed while it is mapped", self.label());
        }
        self.retire().inspect(|()| self.device.release(self.charged))
    }
}
