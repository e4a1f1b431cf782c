//! Unified shared memory: a context's heap of pooled allocations.
//!
//! UR lets a program free memory that enqueued commands still use. The driver knows nothing of the
//! chunks within a slab, and its own waiting free waits for every kernel. So the heap holds such
//! memory back itself, as `deferred_free` explains.

mod accounts;
mod backlog;
mod block;
mod deferred_free;
mod exposure;
mod index;
mod large;
pub mod migration;
mod named;
mod provider;
mod reclaim;
mod residency;
pub mod sharing;
mod slab;
mod suballocator;
mod unmapping;
mod unused;
mod users;
pub mod virtual_memory;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

pub use accounts::Accounts;
use backlog::{Entry, Held, Order, Wait};
pub use block::Block;
use deferred_free::DeferredFrees;
pub use deferred_free::Waiting;
pub use exposure::Exposure;
pub use large::{LargeRange, LargeRanges};
use provider::Provider;
pub use provider::{Footprint, require_alignment, too_large};
pub use reclaim::repeat_if_room_is_made;
pub use suballocator::{Allocation, PoolId};
use suballocator::{Freed, Spare, Suballocator};
pub use unused::free_unused;
pub use users::Reach;

use crate::abi::{Address, Id, Opaque};
use crate::base::error::{Code, Error, Result, Shortage, require};
use crate::base::lock_order::{HEAP, Mutex, MutexGuard, TABLE};
use crate::base::settings::{PoolSettings, settings, tell_user};
use crate::device::Device;
use crate::event::{Epoch, EventRef, Gate, QueueTracker, Timeline};
use crate::ze;

/// Every live heap. Contexts may share a native context, and then each other's memory.
static HEAPS: Mutex<BTreeMap<HeapKey, Weak<Heap>>, TABLE> = Mutex::new(BTreeMap::new());

/// A heap's native context, and its own address.
type HeapKey = (usize, usize);

fn keys_sharing_context(provider: &Provider) -> RangeInclusive<HeapKey> {
    (provider.context_key(), 0)..=(provider.context_key(), usize::MAX)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Host,
    Device(&'static Device),
    Shared(&'static Device),
    /// Shared memory that devices promise not to write.
    ReadOnlyShared(&'static Device),
}

impl Kind {
    pub fn device(self) -> Option<&'static Device> {
        match self {
            Self::Host => None,
            Self::Device(device) | Self::Shared(device) | Self::ReadOnlyShared(device) => {
                Some(device)
            }
        }
    }

    /// The card whose memory this takes. `None` for the host's, which integrated GPUs use too.
    fn card(self) -> Option<&'static Device> {
        self.device()?.lineage().last().filter(|card| !card.properties.is_integrated())
    }

    pub fn memory(self) -> MemoryId {
        self.card().map_or(0, |card| card.id + 1)
    }

    /// For the error of a call that asked the driver for this much.
    pub fn shortage(self, bytes: usize) -> Shortage {
        let capacity = self.card().map_or(usize::MAX, |it| it.properties.memory_size() as usize);
        Shortage { memory: self.memory(), capacity, bytes }
    }
}

/// Tells the host's memory and each card's apart.
pub type MemoryId = usize;

#[derive(Clone, Copy)]
pub struct Request {
    pub pool: PoolId,
    pub kind: Kind,
    pub size: usize,
    /// Zero, or a power of two.
    pub alignment: usize,
}

pub struct Heap {
    /// Shared by all contexts with this native context, since any of their queues may use the
    /// memory.
    pub deferred: Arc<DeferredFrees>,
    pub tracker: Arc<QueueTracker>,
    slabs: Mutex<Suballocator, HEAP>,
    provider: Provider,
    /// How much of the live memory is in a [`Block`], and so not the program's to free.
    block_bytes: AtomicUsize,
}

impl Heap {
    pub fn new(native: Arc<ze::Context>, devices: &[&'static Device]) -> Arc<Self> {
        let (slabs, mut provider) =
            (Mutex::new(Suballocator::new(settings().pools)), Provider::new(native, devices));
        let mut heaps = HEAPS.lock();
        let peer = heaps.range(keys_sharing_context(&provider)).find_map(|(_, it)| it.upgrade());
        let deferred = peer.as_ref().map(|peer| peer.deferred.clone()).unwrap_or_default();
        peer.as_ref().inspect(|peer| provider.residents = peer.provider.residents.clone());
        let (tracker, block_bytes) = (deferred.tracker.clone(), AtomicUsize::new(0));
        let heap = Arc::new(Self { tracker, deferred, slabs, provider, block_bytes });
        heaps.insert(heap.key(), Arc::downgrade(&heap));
        // Unlocked before `peer` is dropped, which may be the last reference to a heap.
        drop(heaps);
        heap
    }

    fn key(&self) -> HeapKey {
        (self.provider.context_key(), std::ptr::from_ref(self).addr())
    }

    pub fn all() -> Vec<Arc<Self>> {
        HEAPS.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// Gives every heap's memory back, live or not, and forgets the heaps.
    pub fn free_all() {
        for heap in Self::all() {
            heap.deferred.with_backlog(|backlog| backlog.unused = backlog.take_all());
            let slabs = std::mem::take(&mut *heap.slabs.lock());
            heap.give_back_all(slabs);
        }
        HEAPS.lock().clear();
    }

    /// This hides the program's leaks from Level Zero's leak checkers, so it tells of them if asked.
    fn give_back_all(&self, slabs: Suballocator) {
        if settings().tells_leaks
            && let leaked @ 1.. = slabs.live_bytes().saturating_sub(self.block_bytes.load(Relaxed))
        {
            tell_user(&format!("leak: the program never freed {leaked} bytes of a context's USM"));
        }
        self.provider.give_back(slabs.into_slabs());
    }

    /// Whether a kernel with 32-bit offsets could reach an allocation that is too large for them.
    #[inline]
    pub fn has_large_allocation(&self) -> bool {
        self.provider.large.any()
    }

    /// For counting large memory that doesn't come from the heap.
    pub fn large_ranges(&self) -> &Arc<LargeRanges> {
        &self.provider.large
    }

    /// For memory that doesn't come from the heap. A call that runs out then knows what is taken.
    pub fn count(&self, memory: MemoryId, bytes: usize) -> Footprint {
        self.provider.count(memory, bytes)
    }

    pub fn add_pool(&self, handle: Opaque, settings: PoolSettings) -> PoolId {
        self.slabs.lock().add_pool(handle, settings)
    }

    /// Forgets a pool. Its allocations that are still live stay valid until they are freed.
    pub fn close_pool(self: &Arc<Self>, pool: PoolId) {
        let empty = self.slabs.lock().close_pool(pool);
        self.deferred.add_slabs(self, empty);
    }

    pub fn with_accounts<T>(&self, pool: PoolId, act: impl FnOnce(&mut Accounts) -> T) -> T {
        act(self.slabs.lock().accounts(pool))
    }

    pub fn trim(self: &Arc<Self>, pool: PoolId, bytes_to_keep: usize) -> Result {
        self.deferred.poll_all().map(|()| self.give_back_empty_slabs(Some(pool), bytes_to_keep))
    }

    fn give_back_empty_slabs(self: &Arc<Self>, pool: Option<PoolId>, bytes_to_keep: usize) {
        let empty = self.slabs.lock().trim(pool, bytes_to_keep);
        self.deferred.add_slabs(self, empty);
    }

    /// The epoch of an object that comes into being now.
    #[inline(always)]
    pub fn now(&self) -> Epoch {
        self.tracker.epochs.between_kernels()
    }

    #[inline(always)]
    pub fn allocate(&self, request: Request) -> Result<Address> {
        require(request.size > 0, Code::ERROR_INVALID_USM_SIZE, "the size is zero")?;
        let is_aligned = request.alignment & request.alignment.wrapping_sub(1) == 0;
        require(is_aligned, Code::ERROR_INVALID_VALUE, "the alignment is not a power of two")?;
        if let Some(start) = self.slabs.lock().take_chunk(request, self.now()) {
            return Ok(start);
        }
        self.allocate_slowly(request)
    }

    #[inline(never)]
    fn allocate_slowly(&self, request: Request) -> Result<Address> {
        self.deferred.poll_before_growing(request.size)?;
        Spare::await_leaving();
        let mut slabs = self.slabs.lock();
        if let Some(chunk) = slabs.take_chunk(request, self.now()) {
            return Ok(chunk);
        }
        // Before the driver's call, since another thread's kernel makes the slab resident from then on.
        let (plan, now) = (slabs.plan(request), self.now());
        drop(slabs);
        let was_migrating = migration::is_in_use();
        let allocate = || self.provider.allocate(request.kind, plan.size, plan.alignment);
        let start = self.deferred.take_slab(self, request.kind, plan).map_or_else(allocate, Ok);
        let start = start.map_err(|error| error.wanting(request.kind.shortage(plan.size)))?;
        self.slabs.lock().add_slab(start, plan, request, now);
        if !was_migrating && migration::is_in_use() {
            migration::submit_open_batches();
        }
        Ok(start)
    }

    /// Call it before a kernel is launched or recorded on the device: see `residency`.
    #[inline]
    pub fn expect_kernels_on(&self, device: &'static Device) -> Result {
        match self.provider.has_several_devices() {
            true => self.provider.residents.expect_kernels_on(device),
            false => Ok(()),
        }
    }

    /// Whether `user` can reach the memory of `owner`. The driver is asked once.
    pub fn is_reachable(&self, owner: &Device, user: &Device) -> Result<bool> {
        Ok(user.overlaps(owner)
            || self.provider.peers(owner)?.iter().any(|(peer, _)| user.overlaps(peer)))
    }

    /// `urUSMFree`. By a setting, the user may vouch that no command uses the memory.
    #[inline(always)]
    pub fn free(self: &Arc<Self>, start: Address) -> Result {
        let mut slabs = self.slabs.lock();
        if !(self.tracker.is_idle() || settings().frees_only_unused) {
            return self.free_beside_work(slabs, start);
        }
        match slabs.free(start) {
            Some(false) => Ok(()),
            Some(true) => self.free_spare(slabs),
            None => {
                drop(slabs);
                self.free_in_other_heap(start)
            }
        }
    }

    #[inline(never)]
    fn free_spare(self: &Arc<Self>, mut slabs: MutexGuard<Suballocator, HEAP>) -> Result {
        let spare = slabs.take_spare();
        drop(slabs);
        let waits = self.leaves_waiting_to_driver();
        if waits || self.tracker.is_idle() {
            return spare
                .into_iter()
                .map(|it| self.provider.free(it, waits))
                .fold(Ok(()), Result::and);
        }
        self.deferred.add_slabs(self, spare);
        Ok(())
    }

    /// Only the driver knows what the program has appended through a queue's native handle. Its
    /// wait has no limit, so it must not begin behind a gate.
    fn leaves_waiting_to_driver(&self) -> bool {
        self.tracker.is_exposed() && !self.tracker.is_gated() && self.provider.has_free_policies()
    }

    #[inline(never)]
    fn free_beside_work(
        self: &Arc<Self>,
        mut slabs: MutexGuard<Suballocator, HEAP>,
        start: Address,
    ) -> Result {
        let freed = slabs.end_use(start);
        drop(slabs);
        match freed {
            None => self.free_in_other_heap(start),
            Some(freed) if freed.is_pooled => self.defer(freed, Waiting::IfFarAhead),
            // The driver can only wait for commands that it has been given.
            Some(freed) if self.leaves_waiting_to_driver() && self.tracker.flush().is_ok() => {
                let spare = self.slabs.lock().recycle(freed);
                spare.into_iter().try_for_each(|slab| self.provider.free(slab, true))
            }
            Some(freed) => self.defer(freed, Waiting::Always),
        }
    }

    fn defer(self: &Arc<Self>, freed: Freed, waiting: Waiting) -> Result {
        let (addresses, actors) = (freed.addresses.clone(), self.provider.actors(freed.kind));
        let reach = Reach { addresses, epochs: freed.born..self.now(), actors };
        let size = (freed.kind.memory(), freed.size());
        self.deferred.add(Held::Chunk(self.clone(), freed), reach, size, waiting)
    }

    #[cold]
    fn free_in_other_heap(&self, start: Address) -> Result {
        let keys = keys_sharing_context(&self.provider);
        let peers: Vec<_> = HEAPS.lock().range(keys).filter_map(|(_, it)| it.upgrade()).collect();
        let is_owner = |heap: &Arc<Self>| heap.require_allocation(start).is_ok();
        peers.into_iter().find(is_owner).ok_or_else(no_allocation)?.free(start)
    }

    pub fn require_allocation(&self, start: Address) -> Result {
        self.slabs.lock().is_start(start).then_some(()).ok_or_else(no_allocation)
    }

    /// Frees without ever waiting. The memory isn't reused until its commands are done.
    pub fn defer_free(self: &Arc<Self>, start: Address) {
        let freed = self.slabs.lock().end_use(start);
        // Only a lost device fails here, and its next use will say so.
        let _ = freed.map(|freed| self.defer(freed, Waiting::Never));
    }

    /// Frees the memory once a queue's command, given by its timeline and sequence number, is done.
    /// That command's event is needed unless the queue runs in order.
    pub fn free_async(
        self: &Arc<Self>,
        start: Address,
        (order, event): (Order, Option<EventRef>),
        command: (&Arc<Timeline>, u64),
    ) {
        let mut slabs = self.slabs.lock();
        if command.0.completed() >= command.1 {
            // Only a lost device fails here, and its next use will say so.
            let _ = (slabs.free(start) == Some(true)).then(|| self.free_spare(slabs));
            return;
        }
        let Some(freed) = slabs.end_use(start) else { return };
        let (memory, bytes) = (freed.kind.memory(), freed.size());
        let wait = Wait::Async { fit: (order, slabs.class_of(&freed), bytes), event };
        drop(slabs);
        let held = Held::Chunk(self.clone(), freed);
        self.deferred.add_after(Entry { held, memory, bytes, wait }, command);
    }

    /// Takes memory from one of the queue's async frees, with any event that its next use must wait
    /// for. The memory may be `most` bytes large.
    pub fn reuse_async_free(
        &self,
        request: Request,
        order: Order,
        most: usize,
    ) -> Option<(Address, Option<EventRef>)> {
        let class = suballocator::class_of(request.pool, request.kind);
        match self.deferred.take_async((order, class, request.size), most)? {
            Entry { held: Held::Chunk(_, freed), wait: Wait::Async { event, .. }, .. } => {
                Some((self.slabs.lock().resume_use(freed, request.size), event))
            }
            _ => unreachable!("an async free is of a chunk"),
        }
    }

    /// Some gate behind which the queue has freed memory that would serve the request.
    pub fn gate_of_async_free(&self, request: Request, queue: Id) -> Option<Gate> {
        let class = suballocator::class_of(request.pool, request.kind);
        self.deferred.with_backlog(|backlog| backlog.gate_of_async(queue, class, request.size))
    }

    /// The live allocation that contains an address.
    pub fn allocation_at(&self, address: Address) -> Option<Allocation> {
        self.slabs.lock().allocation_at(address)
    }

    /// How far an address lies into the driver's allocation. The driver is asked only about foreign
    /// memory.
    pub fn offset_in_slab(&self, address: Address) -> Result<usize> {
        let known = self.slabs.lock().offset_in_slab(address);
        known.map_or_else(|| self.provider.offset_in_allocation(address), Ok)
    }

    /// Lets `device` reach the memory that `owner` already has, in every context.
    pub fn extend_residency(device: &Device, owner: &Device) -> Result {
        Self::all().iter().try_for_each(|heap| heap.provider.residents.extend(device, owner))
    }
}

fn no_allocation() -> Error {
    let why = "the address is not the start of a live allocation of this context";
    Error::new(Code::ERROR_INVALID_MEM_OBJECT, why)
}

impl Drop for Heap {
    /// The native context may live on, so what the program never freed is freed here.
    fn drop(&mut self) {
        HEAPS.lock().remove(&self.key());
        let slabs = std::mem::take(self.slabs.get_mut());
        self.give_back_all(slabs);
        // `zeContextDestroy` waits for all frees that the driver has deferred.
        if unused::left_to_driver() > 0 {
            reclaim::keep_for_kernels(&self.provider.native);
        }
    }
}
