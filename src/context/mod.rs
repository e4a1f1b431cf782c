//! A context: some devices of one platform, and the lists, events and memory that they share.

mod lists;
mod pool;

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use dashmap::DashMap;
pub use lists::Lists;
pub use lists::{BorrowedList, ListKind};
use pool::DevicePools;
pub use pool::UsmPool;
use rustc_hash::FxBuildHasher;
use ur_l0_sys::ze::{ze_command_queue_priority_t as Priority, ze_memory_type_t as Memory};

use crate::abi::{Address, Callback, Header, Id, Identity, Opaque, handle};
use crate::adapter::Adapter;
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{
    BUFFER_MIGRATION, IMAGE_MIGRATION, Mutex, ReentrantGuard, ReentrantMutex, TABLE,
};
use crate::base::settings::settings;
use crate::device::{Device, Link, Tree};
use crate::event::{EventKind, EventPool, EventRef, PoolContext};
use crate::usm::sharing::{MappedMemory, OpenedMemory, Region, Regions};
use crate::usm::virtual_memory::{AddressSpace, may_be_stale_on_peers};
use crate::usm::{Block, Heap, Kind, migration};
use crate::{ext, ze};

/// The most host memory that a move between devices takes.
pub const MOVE_STEP: usize = 64 << 20;

#[repr(C)]
pub struct Context {
    header: Header<Weak<Self>>,
    identity: Identity,
    pub devices: Vec<&'static Device>,
    pub tree: &'static Tree,
    /// The program still owns the native context.
    pub is_borrowed: bool,
    /// Some device can't reach another's memory.
    is_split: bool,
    spans_cards: bool,
    /// Present if some device lacks atomics on another's memory, so that buffers have to move.
    migration: Option<ReentrantMutex<BUFFER_MIGRATION>>,
    /// Present if there are several devices, between which images have to move.
    image_migration: Option<ReentrantMutex<IMAGE_MIGRATION>>,
    pub lists: Arc<Lists>,
    completed_event: Mutex<Option<EventRef>, TABLE>,
    event_pools: DashMap<(ze::Device, EventKind), Arc<EventPool>, FxBuildHasher>,
    /// By a device's id, the pools of allocations that its queues make.
    device_pools: DashMap<usize, DevicePools, FxBuildHasher>,
    has_set_a_pool: AtomicBool,
    deleters: Mutex<Vec<Callback>>,
    pub address_space: Arc<AddressSpace>,
    pub opened: OpenedMemory,
    pub mapped: MappedMemory,
    pub exportable: Regions,
    pub registered: Regions,
    /// Released external semaphores whose signals the driver may still be delivering, oldest first.
    pub signalled_semaphores: Arc<Mutex<VecDeque<Arc<ext::Semaphore>>>>,
    pub heap: Arc<Heap>,
    pub native: Arc<ze::Context>,
}
handle!(counted Context => ur_context_handle_t_);

impl Context {
    pub fn new(devices: &[&'static Device]) -> Result<Arc<Self>> {
        Self::with(devices, false, |tree| {
            let driver = devices[0].driver;
            // Sharing the driver's own context lets plain Level Zero code use SYCL's memory.
            let is_whole_platform = tree.roots.iter().all(|root| devices.contains(root))
                && devices.iter().all(|device| tree.roots.contains(device));
            let shared = (is_whole_platform && driver.can.default_context).then_some(driver.native);
            shared
                .and_then(ze::Context::default_of)
                .map_or_else(|| ze::Context::new(driver.native), Ok)
        })
    }

    pub fn adopt(
        devices: &[&'static Device],
        native: ze::Adopted<ze::ContextHandle>,
    ) -> Result<Arc<Self>> {
        Self::with(devices, !native.is_owned(), |_| Ok(ze::Context::adopt(native)))
    }

    fn with(
        listed: &[&'static Device],
        is_borrowed: bool,
        native: impl FnOnce(&Tree) -> Result<ze::Context>,
    ) -> Result<Arc<Self>> {
        require(!listed.is_empty(), Code::ERROR_INVALID_SIZE, "a context needs a device")?;
        let mut devices = Vec::new();
        let mut weakest = Link::Atomic;
        for device in listed {
            let is_alike = device.platform == listed[0].platform;
            require(
                is_alike,
                Code::ERROR_INVALID_DEVICE,
                "the devices are of different platforms",
            )?;
            for owner in listed {
                // Peer access that is enabled now could be disabled later.
                let is_lasting = !settings().resident_on_enabled_peers_only;
                let may_link = is_lasting || device.overlaps(owner);
                weakest = weakest.min(if may_link { device.link_to(owner)? } else { Link::None });
            }
            if !devices.contains(device) {
                devices.push(*device);
            }
        }
        let tree = Adapter::get().platform_of(devices[0]).devices()?;
        let native = Arc::new(native(tree)?);
        let heap = Heap::new(native.clone(), &devices);
        Ok(Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            identity: Identity::new(Opaque(this.as_ptr() as usize)),
            tree,
            is_borrowed,
            is_split: weakest == Link::None,
            spans_cards: devices.iter().any(|device| !device.shares_card_with(devices[0])),
            migration: (weakest < Link::Atomic).then(ReentrantMutex::default),
            image_migration: (devices.len() > 1).then(ReentrantMutex::default),
            lists: Arc::new(Lists::new(native.clone())),
            event_pools: DashMap::default(),
            device_pools: DashMap::default(),
            completed_event: Mutex::default(),
            has_set_a_pool: AtomicBool::new(false),
            deleters: Mutex::default(),
            address_space: AddressSpace::new(devices[0].driver.native, heap.large_ranges().clone()),
            opened: OpenedMemory::default(),
            mapped: MappedMemory::default(),
            exportable: Regions::default(),
            registered: Regions::default(),
            signalled_semaphores: Arc::default(),
            heap,
            devices,
            native,
        }))
    }

    #[inline]
    pub fn id(&self) -> Id {
        self.identity.id
    }

    /// The device whose memory holds `address`, unless that is host memory.
    pub fn owner_of(&self, address: Address) -> Result<Option<&'static Device>> {
        if let Some(allocation) = self.heap.allocation_at(address) {
            return Ok(allocation.kind.device());
        }
        let (_, device) = self.native.memory_at(address)?;
        Ok(device.and_then(|device| self.tree.with_native_handle(device.native())))
    }

    /// Tells [`migration`] if one of these is shared memory that the program got from Level Zero.
    #[cold]
    pub fn look_for_migrating_memory(&self, addresses: impl Iterator<Item = Address>) -> Result {
        if self.devices.iter().all(|device| device.properties.is_integrated()) {
            return Ok(());
        }
        for address in addresses.filter(|it| self.heap.allocation_at(*it).is_none()) {
            if self.native.memory_at(address)?.0 == Memory::SHARED {
                migration::note_foreign();
                break;
            }
        }
        Ok(())
    }

    /// Whether a copy engine should do this copy. It is slow between two places in a device's
    /// memory, and on DG2 also with shared memory.
    pub fn suits_copy_engine(&self, to: Address, from: Address) -> Result<bool> {
        let kind = |address| match self.heap.allocation_at(address).map(|it| it.kind) {
            Some(Kind::Host) => Ok(Memory::HOST),
            Some(Kind::Device(_)) => Ok(Memory::DEVICE),
            Some(_) => Ok(Memory::SHARED),
            None => self.native.memory_at(address).map(|(kind, _)| kind),
        };
        let kinds = [kind(to)?, kind(from)?];
        Ok(kinds != [Memory::DEVICE; 2] && !kinds.contains(&Memory::SHARED))
    }

    /// The device that has to copy from or to `address` for `user`: `user` itself, unless the
    /// memory is on a card that it has no peer access to, or may have a stale import from.
    pub fn device_reaching(
        &self,
        address: Address,
        user: &'static Device,
    ) -> Result<&'static Device> {
        let may_be_remote = self.may_be_out_of_reach(address) && address != Address(0);
        let is_stale = |owner| may_be_stale_on_peers(address) && !user.shares_card_with(owner);
        match may_be_remote.then(|| self.owner_of(address)).transpose()?.flatten() {
            Some(owner) if is_stale(owner) || !self.heap.is_reachable(owner, user)? => {
                self.member_for(owner)
            }
            _ => Ok(user),
        }
    }

    /// Whether [`Self::device_reaching`] has to be asked.
    #[inline]
    pub fn may_be_out_of_reach(&self, address: Address) -> bool {
        self.is_split || self.spans_cards && may_be_stale_on_peers(address)
    }

    /// The context's device that `device` is, or is a partition of.
    pub fn member_for(&self, device: &Device) -> Result<&'static Device> {
        let member = |wanted| self.devices.iter().copied().find(|member| *member == wanted);
        // In the COMBINED hierarchy a card stands for its tiles too.
        let card = || device.lineage().last()?.card;
        (device.lineage().find_map(member).or_else(|| member(card()?))).ok_or_else(|| {
            Error::new(Code::ERROR_INVALID_DEVICE, "the device is not in the context")
        })
    }

    /// Lets kernels on its device's peers reach memory that was opened from an IPC handle.
    /// The owner can use the memory even if the driver refuses that, so a refusal is no error.
    pub fn share_with_peers(&self, region: &Region) {
        if self.devices.len() > 1
            && let Ok((_, Some(owner))) = self.native.memory_at(region.start)
            && let Some(owner) = self.tree.with_native_handle(owner.native())
        {
            let _ = region.make_resident(&self.heap, owner);
        }
    }

    pub fn is_split(&self) -> bool {
        self.is_split
    }

    pub fn moves_buffers(&self) -> bool {
        self.migration.is_some()
    }

    /// Whether each of the devices can wait for another's counter-based event. The waiter must reach the
    /// counter's memory. Intel's driver binds such an event's timestamps on the signaller's card alone,
    /// though a waiter may poll them. And after a kernel that signals one, each tile waits only for its
    /// own part of the kernel.
    pub fn shares_counter_events(&self, is_timed: bool) -> bool {
        let spans_tiles = || self.devices.iter().any(|device| device.spans_tiles());
        !(self.is_split || is_timed && (self.spans_cards || spans_tiles()))
    }

    /// Takes the migration guard for buffers. Hold it from finding a buffer's address until the
    /// command is enqueued.
    #[inline]
    pub fn pin_buffers(&self) -> Option<ReentrantGuard<'_, BUFFER_MIGRATION>> {
        self.migration.as_ref().map(ReentrantMutex::lock)
    }

    /// Takes the migration guard for images, which comes after that for buffers.
    pub fn pin_images(&self) -> Option<ReentrantGuard<'_, IMAGE_MIGRATION>> {
        self.image_migration.as_ref().map(ReentrantMutex::lock)
    }

    pub fn event_pool(&self, device: &'static Device, kind: EventKind) -> Arc<EventPool> {
        let create = || {
            let mut visible_to = vec![device.native];
            for member in &self.devices {
                if !visible_to.contains(&member.native) {
                    visible_to.push(member.native);
                }
            }
            let context = PoolContext {
                id: self.id(),
                tracker: self.heap.tracker.clone(),
                visible_to,
                stays_ordinary: !self.shares_counter_events(kind.is_timed),
                _lists: self.lists.clone(),
                native: self.native.clone(),
            };
            EventPool::new(kind, device, context)
        };
        self.event_pools.entry((device.native, kind)).or_insert_with(create).clone()
    }

    /// An unsignalled event of no queue.
    pub fn unsignalled_event(&self, device: &'static Device) -> Result<EventRef> {
        self.event_pool(device, EventKind::ORDINARY).take_marker()
    }

    /// An unsignalled event of no queue, for the host to signal.
    pub fn host_event(&self, device: &'static Device) -> Result<EventRef> {
        self.event_pool(device, EventKind { is_for_host: true, ..EventKind::ORDINARY })
            .take_marker()
    }

    pub fn complete_event(&self) -> Result<EventRef> {
        let event = self.host_event(self.devices[0])?;
        event.native.signal().map(|()| event)
    }

    /// One complete event for all the context's queues: see `Recorder::completed_event`.
    pub fn shared_complete_event(&self) -> Result<EventRef> {
        let mut shared = self.completed_event.lock();
        let event = shared.take().map_or_else(|| self.complete_event(), Ok)?;
        Ok(shared.insert(event).share())
    }

    pub fn reusable_event(&self, device: &'static Device, is_timed: bool) -> Result<EventRef> {
        self.member_for(device)?;
        let why = "reusable events need a driver with counter-based events";
        require(device.driver.can.counter_events(), Code::ERROR_UNSUPPORTED_FEATURE, why)?;
        let kind = EventKind {
            is_counter_based: true,
            is_timed,
            is_reusable: true,
            ..EventKind::ORDINARY
        };
        self.event_pool(device, kind).take()
    }

    /// Runs `deleter` when the context is destroyed, before those that were added earlier.
    pub fn add_deleter(&self, deleter: Callback) {
        self.deleters.lock().push(deleter);
    }

    /// Runs one command outside any queue, and waits for it.
    pub fn run_now(
        &self,
        device: &'static Device,
        append: impl FnOnce(&mut ze::List, ze::EventArgs) -> Result,
    ) -> Result {
        self.run_now_on(device, device.engine(Priority::NORMAL, None), append)
    }

    pub fn run_now_on(
        &self,
        device: &'static Device,
        engine: ze::Engine,
        append: impl FnOnce(&mut ze::List, ze::EventArgs) -> Result,
    ) -> Result {
        // A synchronous list spins through its wait.
        let may_spin = !settings().sleeping_waits;
        let kind = if may_spin { ListKind::Synchronous } else { ListKind::Immediate };
        let mut list = self.lists.take(engine, kind)?;
        if may_spin {
            append(&mut list, ze::EventArgs::NONE)?;
        } else {
            let done = self.unsignalled_event(device)?;
            append(&mut list, ze::EventArgs { signal: Some(done.native.handle()), waits: &[] })?;
            done.wait()?;
        }
        self.lists.put_back(engine, kind, list);
        Ok(())
    }

    pub fn copy_now(&self, on: &'static Device, to: Address, from: Address, size: usize) -> Result {
        let engine = match on.copy_engine(Priority::NORMAL, false) {
            Some(engine) if self.suits_copy_engine(to, from)? => engine,
            _ => on.engine(Priority::NORMAL, None),
        };
        self.run_now_on(on, engine, |list, events| list.copy(to, from, size, events))
    }

    /// Copies between two devices that can't reach each other's memory, and waits.
    pub fn copy_through_host(
        &self,
        (writer, to): (&'static Device, Address),
        (reader, from): (&'static Device, Address),
        size: usize,
    ) -> Result {
        let staging = Block::new(&self.heap, Kind::Host, size.min(MOVE_STEP))?;
        for offset in (0..size).step_by(MOVE_STEP) {
            let size = MOVE_STEP.min(size - offset);
            self.copy_now(reader, staging.start, from + offset, size)?;
            self.copy_now(writer, to + offset, staging.start, size)?;
        }
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.deleters.get_mut().drain(..).rev().for_each(Callback::call);
        *self.completed_event.get_mut() = None;
        self.event_pools.iter().for_each(|pool| pool.close());
    }
}
