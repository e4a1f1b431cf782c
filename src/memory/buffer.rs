//! Buffers and sub-buffers.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use super::check_host_pointer;
use super::storage::Storage;
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::context::Context;
use crate::device::Device;
use crate::event::Event;
use crate::usm::{Exposure, Heap, Waiting};

/// A buffer or a sub-buffer. Its access flags are ignored: Level Zero has no use for them, and SYCL
/// takes writable sub-buffers of a read-only buffer.
pub struct Buffer {
    pub(super) storage: Arc<Storage>,
    pub(super) offset: usize,
    pub size: usize,
}

/// A buffer's memory, kept alive, and the address at which recorded commands expect its contents.
pub struct RecordedBuffer {
    storage: Arc<Storage>,
    address: Address,
}

impl RecordedBuffer {
    /// Migrates the contents back to the recorded address. It needs the same guard as
    /// [`Buffer::prepare`].
    pub fn restore(&self) -> Result {
        self.storage.return_to(self.address)
    }

    pub fn size(&self) -> usize {
        self.storage.size
    }

    /// See [`Storage::note_run`]. It needs the guard of [`Self::restore`].
    pub fn note_run(&self, key: usize, end: &Event) {
        self.storage.note_run(key, end);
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
        Ok(Self::whole(storage))
    }

    /// Wraps a USM allocation of the program's, without copying it.
    pub fn adopt(context: &Context, start: Address, is_owned: bool) -> Result<Self> {
        Ok(Self::whole(Storage::adopt(context, start, is_owned)?))
    }

    fn whole(storage: Storage) -> Self {
        let (size, storage) = (storage.size, Arc::new(storage));
        Self { storage, offset: 0, size }
    }

    pub fn part(&self, offset: usize, size: usize) -> Result<Self> {
        let fits = self.check_range(offset, size).is_ok();
        require(fits, Code::ERROR_INVALID_BUFFER_SIZE, "the region passes the end of the buffer")?;
        let (storage, offset) = (self.storage.clone(), self.offset + offset);
        Ok(Self { storage, offset, size })
    }

    pub fn context(&self) -> &Context {
        &self.storage.context
    }

    /// What keeps the memory allocated.
    pub fn owner(&self) -> &Arc<impl Send + Sync + use<>> {
        &self.storage
    }

    /// A range may pass the end of a sub-buffer, within its parent. SYCL gives a sub-buffer the
    /// size of its first accessor, and then adds that accessor's offset.
    pub fn check_range(&self, offset: usize, size: usize) -> Result {
        let room = self.storage.size - self.offset;
        let fits = offset.checked_add(size).is_some_and(|end| end <= room);
        require(fits, Code::ERROR_INVALID_SIZE, "the range passes the end of the buffer")
    }

    /// Migrates the buffer to where `device` can reach it, and returns its address there. Hold the
    /// [migration guard](Context::pin_buffers), and no queue's lock.
    #[inline]
    pub fn prepare(&self, device: &Device) -> Result<Address> {
        Ok(self.storage.prepare(device)? + self.offset)
    }

    /// Waits for the commands that [`Self::prepare`] would wait for, but without the migration guard.
    #[inline]
    pub fn await_move(&self, device: &Device) -> Result {
        if self.context().moves_buffers() { self.storage.await_move(device) } else { Ok(()) }
    }

    /// For a sub-buffer, the size of its parent.
    pub fn whole_size(&self) -> usize {
        self.storage.size
    }

    /// For users that the migration guard can't protect: stops the buffer from moving, if all devices
    /// reach it. With `user`, it must still be on that device. Returns whether it stays.
    pub fn anchor(&self, user: Option<&Device>) -> bool {
        self.storage.anchor(user)
    }

    /// Call it before the program or a graph gets the address, which any later kernel may then use.
    pub fn expose(&self) {
        self.storage.expose();
    }

    /// Keeps the memory until the commands of another heap's queues are done with it.
    pub fn keep_for(&self, heap: &Heap) {
        let start = self.storage.address();
        let reach = Exposure::never().reach(heap, start..start + self.storage.size);
        heap.deferred.drop_when_unused(
            self.storage.clone(),
            reach,
            Default::default(),
            Waiting::Never,
        );
    }

    /// Like [`Self::prepare`], for commands that will run later and again.
    pub fn for_recording(&self, device: &Device) -> Result<RecordedBuffer> {
        self.storage.begin_recording();
        Ok(RecordedBuffer { address: self.storage.prepare(device)?, storage: self.storage.clone() })
    }

    /// The address that [`Self::prepare`] last returned.
    #[inline]
    pub fn address(&self) -> Address {
        self.storage.address() + self.offset
    }
}
