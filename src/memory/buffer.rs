//! Buffers, and their parts.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use super::storage::Storage;
use super::{access_in, check_host_pointer};
use crate::abi::Address;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Code, Error, Result, require};

/// A whole buffer or a part of one.
pub struct Buffer {
    pub(super) storage: Arc<Storage>,
    pub(super) offset: usize,
    pub size: usize,
    /// One of `ACCESS_FLAGS`.
    access: ur_mem_flags_t,
}

/// A buffer's memory, kept alive, and the address at which recorded commands expect its contents.
pub struct Anchor {
    storage: Arc<Storage>,
    address: Address,
}

impl Anchor {
    /// Moves the contents back if they have left, under the rules of [`Buffer::prepare`].
    pub fn restore(&self) -> Result {
        self.storage.return_to(self.address)
    }
}

impl Buffer {
    pub fn new(
        context: &Context,
        flags: ur_mem_flags_t,
        size: usize,
        host: Option<Address>,
    ) -> Result<Self> {
        require(size > 0, Code::ERROR_INVALID_BUFFER_SIZE, "the size is zero")?;
        let devices = || context.devices.iter().map(|device| &device.properties);
        if devices().all(|device| size as u64 > device.max_device_allocation()) {
            let ceiling = devices().map(|device| device.max_relaxed_allocation()).max();
            let why = crate::usm::too_large(size, ceiling.unwrap_or_default());
            return Err(Error::new(Code::ERROR_INVALID_BUFFER_SIZE, why));
        }
        check_host_pointer(flags, host)?;
        let maps_to = host.filter(|_| flags & UR_MEM_FLAG_USE_HOST_POINTER != 0);
        let storage = Storage::new(context, size, maps_to);
        if let Some(contents) = host.filter(|_| maps_to.is_none()) {
            let device = context.devices[0];
            context.copy_now(device, storage.prepare(device)?, contents, size)?;
        }
        Ok(Self::whole(storage, access_in(flags).unwrap_or(UR_MEM_FLAG_READ_WRITE)))
    }

    /// Works in place on an allocation of the program's own.
    pub fn adopt(context: &Context, start: Address, is_owned: bool) -> Result<Self> {
        Ok(Self::whole(Storage::adopt(context, start, is_owned)?, UR_MEM_FLAG_READ_WRITE))
    }

    fn whole(storage: Storage, access: ur_mem_flags_t) -> Self {
        let (size, storage) = (storage.size, Arc::new(storage));
        Self { storage, offset: 0, size, access }
    }

    pub fn part(&self, flags: ur_mem_flags_t, offset: usize, size: usize) -> Result<Self> {
        let fits = size > 0 && self.check_range(offset, size).is_ok();
        require(fits, Code::ERROR_INVALID_BUFFER_SIZE, "the region is empty, or passes the end")?;
        let access = access_in(flags).unwrap_or(self.access);
        let is_allowed = self.access == UR_MEM_FLAG_READ_WRITE || access == self.access;
        require(is_allowed, Code::ERROR_INVALID_VALUE, "a part can't allow more than its buffer")?;
        let (storage, offset) = (self.storage.clone(), self.offset + offset);
        Ok(Self { storage, offset, size, access })
    }

    pub fn context(&self) -> &Context {
        &self.storage.context
    }

    /// What keeps the memory allocated.
    pub fn owner(&self) -> &Arc<impl Send + Sync + use<>> {
        &self.storage
    }

    pub fn check_range(&self, offset: usize, size: usize) -> Result {
        let fits = offset.checked_add(size).is_some_and(|end| end <= self.size);
        require(fits, Code::ERROR_INVALID_SIZE, "the range passes the end of the buffer")
    }

    /// Puts the buffer where `device` can reach it, and returns its address there. Buffers must be
    /// [pinned](Context::pin_buffers), and no lock of a queue held.
    #[inline]
    pub fn prepare(&self, device: &Device) -> Result<Address> {
        Ok(self.storage.prepare(device)? + self.offset)
    }

    /// Like [`Self::prepare`], for commands that will run later and again.
    pub fn anchor(&self, device: &Device) -> Result<Anchor> {
        Ok(Anchor { address: self.storage.prepare(device)?, storage: self.storage.clone() })
    }

    /// The same for a buffer and all its parts.
    pub fn storage_id(&self) -> usize {
        Arc::as_ptr(&self.storage) as usize
    }

    /// Where [`Self::prepare`] last put it.
    #[inline]
    pub fn address(&self) -> Address {
        self.storage.address() + self.offset
    }
}
