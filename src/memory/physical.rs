//! Physical memory: pages of a device that have no address until they are mapped.

use std::sync::{Arc, Weak};

use crate::abi::{Counted, Header, handle};
use crate::base::error::{Code, Result, require};
use crate::base::limits::require_bytes;
use crate::base::os::descriptor::RemoteDescriptor;
use crate::context::Context;
use crate::device::Device;
use crate::usm::sharing::{IpcPayload, Subject};
use crate::usm::{Footprint, Kind};
use crate::ze::{self, Sharing, View};

#[repr(C)]
pub struct PhysicalMemory {
    header: Header<Weak<Self>>,
    pub device: &'static Device,
    pub size: usize,
    pub is_shareable: bool,
    /// Each mapping keeps it alive too, so the program may release the handle before it unmaps.
    native: Arc<ze::Physical>,
    _footprint: Footprint,
    pub context: Arc<Context>,
}
handle!(counted PhysicalMemory => ur_physical_mem_handle_t_);

impl PhysicalMemory {
    pub fn new(
        context: &Context,
        device: &'static Device,
        size: usize,
        sharing: Sharing,
    ) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let can_share =
            matches!(sharing, Sharing::Private) || device.driver.can.export_physical_memory;
        let why = "sharing physical memory needs Linux, and Level Zero 1.15";
        require(can_share, Code::ERROR_UNSUPPORTED_FEATURE, why)?;
        require_bytes(size)?;
        let is_whole = size.is_multiple_of(device.native.smallest_page(&context.native)?);
        let why = "the size is not a multiple of the granularity";
        require(is_whole, Code::ERROR_INVALID_SIZE, why)?;
        let allocate = |size| ze::Physical::new(&context.native, device.native, size, sharing);
        let create =
            |size| allocate(size).map_err(|it| it.wanting(Kind::Device(device).shortage(size)));
        let native = match create(size) {
            // UR asks only for the smallest pages, but the driver gives a large size larger ones.
            Err(error) if error.code() == Code::ERROR_UNSUPPORTED_SIZE => {
                let page_size = context.native.page_size(device.native, size)?;
                size.checked_next_multiple_of(page_size).map_or(Err(error), create)
            }
            outcome => outcome,
        }?;
        let taken = if matches!(sharing, Sharing::Imported(_)) { 0 } else { size };
        Ok(Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            device,
            size,
            is_shareable: !matches!(sharing, Sharing::Private),
            native: Arc::new(native),
            _footprint: context.heap.count(Kind::Device(device).memory(), taken),
            context: context.share(),
        }))
    }

    pub fn open(
        context: &Context,
        device: &'static Device,
        payload: IpcPayload,
    ) -> Result<Arc<Self>> {
        let descriptor = payload.descriptor.fetch()?;
        Self::new(context, device, payload.extent, Sharing::Imported(&descriptor))
    }

    pub fn map(&self, context: &Context, view: View) -> Result {
        let is_near = context.devices[0].platform == self.device.platform;
        require(is_near, Code::ERROR_INVALID_CONTEXT, "the memory belongs to another platform")?;
        let fits = view.offset.checked_add(view.size).is_some_and(|end| end <= self.size);
        require(fits, Code::ERROR_INVALID_SIZE, "the range passes the end of the physical memory")?;
        let physical = (&self.native, Kind::Device(self.device).memory());
        context.address_space.holding(view.start).map(&context.heap, physical, view)
    }

    /// An IPC payload, and the file descriptor that must stay open for the payload to be valid.
    pub fn export(&self) -> Result<(IpcPayload, impl Send + use<>)> {
        let why = "the memory was created without UR_PHYSICAL_MEM_FLAG_ENABLE_IPC";
        require(self.is_shareable, Code::ERROR_INVALID_ARGUMENT, why)?;
        let file = self.native.export()?;
        let descriptor = RemoteDescriptor::of(file.number())?;
        let blank = IpcPayload::blank(Subject::PhysicalMemory);
        Ok((IpcPayload { descriptor, extent: self.size, ..blank }, file))
    }
}
