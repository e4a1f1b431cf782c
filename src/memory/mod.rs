//! Buffers: memory whose place the adapter chooses.

mod mapping;
mod storage;

use std::sync::Arc;

pub use mapping::Mapping;
use storage::Storage;
use ur_l0_sys::ur::*;

use crate::abi::{Address, Header, handle};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Code, Error, Result, require};

const ACCESS_FLAGS: ur_mem_flags_t =
    UR_MEM_FLAG_READ_WRITE | UR_MEM_FLAG_READ_ONLY | UR_MEM_FLAG_WRITE_ONLY;

/// A whole buffer or a part of one.
#[repr(C)]
pub struct Buffer {
    header: Header,
    storage: Arc<Storage>,
    offset: usize,
    pub size: usize,
    /// One of `ACCESS_FLAGS`.
    access: ur_mem_flags_t,
}
handle!(counted Buffer => ur_mem_handle_t_);

impl Buffer {
    pub fn new(
        context: &Context,
        flags: ur_mem_flags_t,
        size: usize,
        host: Option<Address>,
    ) -> Result<Arc<Self>> {
        require(size > 0, Code::ERROR_INVALID_BUFFER_SIZE, "the size is zero")?;
        let limit = context.devices.iter().map(|device| device.properties.max_allocation()).max();
        if Some(size as u64) > limit {
            return Err(Error::new(Code::ERROR_INVALID_BUFFER_SIZE, crate::usm::too_large(size)));
        }
        let takes_host =
            flags & (UR_MEM_FLAG_USE_HOST_POINTER | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER) != 0;
        let why = "a host pointer and a flag that uses it go together";
        require(takes_host == host.is_some(), Code::ERROR_INVALID_HOST_PTR, why)?;
        let maps_to = host.filter(|_| flags & UR_MEM_FLAG_USE_HOST_POINTER != 0);
        let storage = Storage::new(context, size, maps_to);
        if let Some(contents) = host {
            let device = context.devices[0];
            context.copy_now(device, storage.prepare(device)?, contents, size)?;
        }
        Ok(Self::whole(storage, access_in(flags).unwrap_or(UR_MEM_FLAG_READ_WRITE)))
    }

    /// Works in place on an allocation of the program's own.
    pub fn adopt(context: &Context, start: Address, is_owned: bool) -> Result<Arc<Self>> {
        Ok(Self::whole(Storage::adopt(context, start, is_owned)?, UR_MEM_FLAG_READ_WRITE))
    }

    fn whole(storage: Storage, access: ur_mem_flags_t) -> Arc<Self> {
        let (size, storage) = (storage.size, Arc::new(storage));
        Arc::new(Self { header: Header::default(), storage, offset: 0, size, access })
    }

    pub fn part(&self, flags: ur_mem_flags_t, offset: usize, size: usize) -> Result<Arc<Self>> {
        let fits = size > 0 && self.check_range(offset, size).is_ok();
        require(fits, Code::ERROR_INVALID_BUFFER_SIZE, "the region is empty, or passes the end")?;
        let access = access_in(flags).unwrap_or(self.access);
        let is_allowed = self.access == UR_MEM_FLAG_READ_WRITE || access == self.access;
        require(is_allowed, Code::ERROR_INVALID_VALUE, "a part can't allow more than its buffer")?;
        let (storage, offset) = (self.storage.clone(), self.offset + offset);
        Ok(Arc::new(Self { header: Header::default(), storage, offset, size, access }))
    }

    pub fn context(&self) -> &Context {
        &self.storage.context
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

    /// Where [`Self::prepare`] last put it.
    #[inline]
    pub fn address(&self) -> Address {
        self.storage.address() + self.offset
    }
}

fn access_in(flags: ur_mem_flags_t) -> Option<ur_mem_flags_t> {
    match flags & ACCESS_FLAGS {
        0 => None,
        one @ (UR_MEM_FLAG_READ_ONLY | UR_MEM_FLAG_WRITE_ONLY) => Some(one),
        _ => Some(UR_MEM_FLAG_READ_WRITE),
    }
}
