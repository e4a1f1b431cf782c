//! The memory behind a buffer and all its sub-buffers, and its migration between devices.
//!
//! 1. The first use allocates it on the using device, or in host memory if all the context's
//!    devices are integrated.
//! 2. It stays there, unless it is device memory and some device of the context lacks atomics on
//!    another's. A kernel may use atomics on any buffer, and over PCIe they would be wrong.
//! 3. In that case, before another device uses it, `prepare` waits for the commands that use the
//!    buffer, and copies the contents through a staging buffer to an allocation on that device.
//! 4. The caller holds the context's migration guard until its command is enqueued, so that no
//!    other thread moves the contents in between.
//! 5. Where no guard can protect its users, a buffer that all devices reach is anchored in its place.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;
use ur_l0_sys::ze::ze_memory_type_t;

use super::HostMapping;
use crate::abi::{Address, Counted};
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{ALLOCATION, Mutex};
use crate::context::Context;
use crate::device::Device;
use crate::event::{Event, EventRef};
use crate::usm::sharing::end_export;
use crate::usm::{Block, Exposure, Kind, LargeRange, Reach, Waiting, free_unused};
use crate::ze::Ownership;

pub struct Storage {
    pub size: usize,
    /// With `UR_MEM_FLAG_USE_HOST_POINTER`, the program's memory, which a map has to return.
    pub maps_to: Option<Address>,
    /// The host and every device reach the contents where they are.
    pub is_on_host: bool,
    /// Where the contents are, or zero before the first use.
    address: AtomicUsize,
    exposure: Exposure,
    /// Like `exposure`, for command buffers. A move waits for their runs instead.
    recording: Exposure,
    residency: Mutex<Residency, ALLOCATION>,
    /// By their host address, oldest first.
    pub mappings: Mutex<FxHashMap<Address, Vec<HostMapping>>>,
    adopted: Option<Adopted>,
    pub context: Arc<Context>,
}

#[derive(Default)]
struct Residency {
    /// The device whose memory holds the contents.
    home: Option<&'static Device>,
    /// An allocation for each device that has held the contents. None is freed by a migration,
    /// since the program may have its address as a native handle.
    blocks: Vec<(&'static Device, Block)>,
    is_anchored: bool,
    /// The end of the latest run of each command buffer that has recorded the buffer, if it can move.
    runs: FxHashMap<usize, EventRef>,
}

struct Adopted {
    start: Address,
    device: Option<&'static Device>,
    is_owned: bool,
    _large: Option<LargeRange>,
}

impl Storage {
    pub fn new(context: &Context, size: usize, maps_to: Option<Address>) -> Self {
        Self {
            size,
            maps_to,
            is_on_host: context.devices.iter().all(|device| device.properties.is_integrated()),
            address: AtomicUsize::new(0),
            exposure: Exposure::never(),
            recording: Exposure::never(),
            residency: Mutex::default(),
            mappings: Mutex::default(),
            adopted: None,
            context: context.share(),
        }
    }

    pub fn adopt(context: &Context, start: Address, is_owned: bool) -> Result<Self> {
        let why = "the handle is not the start of an allocation in the context";
        let (kind, native_device) = context.native.memory_at(start)?;
        require(kind != ze_memory_type_t::UNKNOWN, Code::ERROR_INVALID_VALUE, why)?;
        // The driver sees a pooled allocation as a part of its slab.
        let (base, size) = match context.heap.allocation_at(start) {
            Some(allocation) => (allocation.start, allocation.size),
            None => context.native.range_around(start)?,
        };
        require(base == start, Code::ERROR_INVALID_VALUE, why)?;

        let owner = native_device.filter(|_| kind == ze_memory_type_t::DEVICE);
        let owner = owner.and_then(|native| context.tree.with_native_handle(native.native()));
        let device = owner.map(|owner| context.member_for(owner)).transpose().map_err(|error| {
            error.explained(Code::ERROR_INVALID_CONTEXT, "the memory is on another device")
        })?;
        let mut storage = Self::new(context, size, None);
        storage.is_on_host = kind != ze_memory_type_t::DEVICE;
        *storage.address.get_mut() = start.0;
        storage.residency.get_mut().home = device;
        storage.exposure = Exposure::since(0);
        let _large = context.heap.large_ranges().add(size, device);
        storage.adopted = Some(Adopted { start, device, is_owned, _large });
        Ok(storage)
    }

    #[inline]
    pub fn address(&self) -> Address {
        Address(self.address.load(Ordering::Acquire))
    }

    #[inline]
    pub fn prepare(&self, user: &Device) -> Result<Address> {
        match self.address() {
            Address(0) => self.migrate_to(user),
            _ if self.context.moves_buffers() && !self.is_on_host => self.migrate_to(user),
            address => Ok(address),
        }
    }

    /// Call it before the program or a graph gets the address.
    pub fn expose(&self) {
        self.exposure.begin(self.context.heap.now());
    }

    /// Call it before a command buffer gets the address.
    pub fn begin_recording(&self) {
        self.recording.begin(self.context.heap.now());
    }

    /// Makes the next move wait for a run of the command buffer at the address `key`.
    pub fn note_run(&self, key: usize, end: &Event) {
        self.residency.lock().runs.insert(key, end.share());
    }

    /// The commands so far that may use the contents at `start`, but for command buffers.
    fn reach(&self, start: Address) -> Reach {
        self.exposure.reach(&self.context.heap, start..start + self.size)
    }

    fn must_move(&self, residency: &Residency, user: &Device) -> bool {
        let is_fixed = self.is_on_host || residency.is_anchored || !self.context.moves_buffers();
        !is_fixed && residency.home.is_some_and(|home| !user.overlaps(home))
    }

    /// If the contents have to move to `user`, waits for the commands so far that use them.
    pub fn await_move(&self, user: &Device) -> Result {
        let residency = self.residency.lock();
        if !self.context.member_for(user).is_ok_and(|user| self.must_move(&residency, user)) {
            return Ok(());
        }
        let runs = Vec::from_iter(residency.runs.values().map(|end| end.share()));
        drop(residency);
        runs.iter().try_for_each(|end| end.wait())?;
        self.context.heap.deferred.wait_for_users(&self.reach(self.address()))
    }

    fn migrate_to(&self, user: &Device) -> Result<Address> {
        let user = self.context.member_for(user)?;
        let mut residency = self.residency.lock();
        let from = residency.home;
        if from.is_some() && !self.must_move(&residency, user) {
            return Ok(self.address());
        }
        let address = self.address_on(user, &mut residency)?;
        match (from, self.maps_to) {
            (Some(from), _) => self.move_contents(&mut residency, from, user, address)?,
            (None, Some(contents)) => self.context.copy_now(user, address, contents, self.size)?,
            (None, None) => {}
        }
        residency.home = Some(user);
        self.address.store(address.0, Ordering::Release);
        Ok(address)
    }

    /// Keeps the contents where they are for good, unless some device can't reach them there, or they
    /// have just left `user`. Returns whether they stay.
    pub fn anchor(&self, user: Option<&Device>) -> bool {
        if self.is_on_host || !self.context.moves_buffers() {
            return true;
        }
        let residency = &mut *self.residency.lock();
        let has_left = user.zip(residency.home).is_some_and(|(user, home)| !user.overlaps(home));
        residency.is_anchored |= !(self.context.is_split() || has_left);
        residency.is_anchored
    }

    /// Migrates the contents back to `address`, which an earlier [`Self::prepare`] returned.
    pub fn return_to(&self, address: Address) -> Result {
        if self.address() == address {
            return Ok(());
        }
        let mut residency = self.residency.lock();
        let why = "a graph or another context has since bound a buffer to another card";
        require(!residency.is_anchored, Code::ERROR_INVALID_OPERATION, why)?;
        let block = residency.blocks.iter().find(|(_, block)| block.start == address);
        let owner = block.map(|(owner, _)| *owner).or_else(|| self.adopted.as_ref()?.device);
        if let Some((from, to)) = residency.home.zip(owner) {
            self.move_contents(&mut residency, from, to, address)?;
            residency.home = owner;
            self.address.store(address.0, Ordering::Release);
        }
        Ok(())
    }

    fn address_on(&self, device: &'static Device, residency: &mut Residency) -> Result<Address> {
        if let Some(adopted) = self.adopted.as_ref().filter(|it| it.device == Some(device)) {
            return Ok(adopted.start);
        }
        if let Some((_, block)) = residency.blocks.iter().find(|(owner, _)| *owner == device) {
            return Ok(block.start);
        }
        let kind = if self.is_on_host { Kind::Host } else { Kind::Device(device) };
        let block = Block::new(&self.context.heap, kind, self.size).map_err(as_buffer_error)?;
        Ok(residency.blocks.push_mut((device, block)).1.start)
    }

    fn move_contents(
        &self,
        residency: &mut Residency,
        from: &'static Device,
        to: &'static Device,
        target: Address,
    ) -> Result {
        residency.runs.values().try_for_each(|end| end.wait())?;
        residency.runs.clear();
        self.context.heap.deferred.wait_for_users(&self.reach(self.address()))?;
        self.context.copy_through_host((to, target), (from, self.address()), self.size)
    }

    /// Frees an adopted allocation that we own. Into a borrowed one, migrates the contents back.
    fn release(&self, adopted: &Adopted) -> Result {
        let Context { heap, native, .. } = &*self.context;
        if adopted.is_owned && heap.allocation_at(adopted.start).is_some() {
            heap.defer_free(adopted.start);
            Ok(())
        } else if adopted.is_owned {
            let (start, native, device) = (adopted.start, native.clone(), self.context.devices[0]);
            let memory = Ownership::ending_with(move || {
                end_export(start);
                free_unused(&native, device, start)
            });
            let size = (adopted.device.map_or(Kind::Host, Kind::Device).memory(), self.size);
            heap.deferred.drop_when_unused(memory, self.reach(start), size, Waiting::IfFarAhead);
            Ok(())
        } else {
            self.residency.lock().is_anchored = false;
            adopted.device.map_or(Ok(()), |device| self.prepare(device).map(drop))
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.exposure.begin(self.recording.epoch());
        if let Some(adopted) = &self.adopted {
            // Only a lost device fails here, and its next use will say so.
            let _ = self.release(adopted);
        }
        let since = self.exposure.epoch();
        self.residency.get_mut().blocks.iter().for_each(|(_, block)| block.exposure.begin(since));
    }
}

fn as_buffer_error(error: Error) -> Error {
    let why = "the buffer can't be allocated";
    error.explained_if(&[Code::ERROR_INVALID_USM_SIZE], Code::ERROR_INVALID_BUFFER_SIZE, why)
}
