//! Unified shared memory: a context's heap of pooled allocations.
//!
//! UR lets a program free memory that enqueued commands still use. The driver waits for those
//! commands when it frees an allocation, but it knows nothing of the chunks within a slab. So the heap
//! holds such a chunk back: `deferred_free` explains that for `urUSMFree`, and `async_free` for
//! `urEnqueueUSMFreeExp`.

mod accounts;
mod async_free;
mod deferred_free;
mod index;
mod large;
mod provider;
mod reclaim;
mod residency;
pub mod sharing;
mod slab;
mod suballocator;
pub mod virtual_memory;

use std::sync::{Arc, Weak};

pub use accounts::Accounts;
use async_free::AsyncFrees;
use deferred_free::DeferredFrees;
pub use large::{LargeRange, LargeRanges};
use provider::Provider;
pub use provider::{require_alignment, too_large};
pub use suballocator::{Allocation, PoolId};
use suballocator::{Freed, Suballocator};

use crate::abi::{Address, Id, Opaque};
use crate::base::error::{Code, Error, Result, require, retry_on_oom};
use crate::base::lock_order::{HEAP, Mutex, MutexGuard, TABLE};
use crate::base::settings::{PoolSettings, settings};
use crate::device::Device;
use crate::event::{EventRef, QueueTracker};
use crate::ze;

/// Every live heap. Contexts may share a native context, and then each other's memory.
static HEAPS: Mutex<Vec<Weak<Heap>>, TABLE> = Mutex::new(Vec::new());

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
}

#[derive(Clone, Copy)]
pub struct Request {
    pub pool: PoolId,
    pub kind: Kind,
    pub size: usize,
    /// Zero, or a power of two.
    pub alignment: usize,
}

/// A heap's calls may reach into queues, so no lock of a queue or a kernel may be held around them.
pub struct Heap {
    /// Shared by all contexts with this native context, since any of their queues may use the
    /// memory.
    pub tracker: Arc<QueueTracker>,
    state: Mutex<State, HEAP>,
    provider: Provider,
}

struct State {
    slabs: Suballocator,
    deferred_frees: DeferredFrees,
    async_frees: AsyncFrees,
}

impl Heap {
    pub fn new(native: Arc<ze::Context>, devices: &[&'static Device]) -> Arc<Self> {
        let (slabs, mut provider) =
            (Suballocator::new(settings().pools), Provider::new(native, devices));
        let state = State {
            slabs,
            deferred_frees: DeferredFrees::default(),
            async_frees: AsyncFrees::default(),
        };
        let mut heaps = HEAPS.lock();
        heaps.retain(|heap| heap.strong_count() > 0);
        let others: Vec<_> = heaps.iter().filter_map(Weak::upgrade).collect();
        let peer = others.iter().find(|other| other.provider.shares_context_with(&provider));
        let tracker = peer.map(|peer| peer.tracker.clone()).unwrap_or_default();
        peer.inspect(|peer| provider.residents = peer.provider.residents.clone());
        let heap = Arc::new(Self { tracker, state: Mutex::new(state), provider });
        heaps.push(Arc::downgrade(&heap));
        // Unlocked before `others` is dropped, which may hold the last reference to a heap.
        drop(heaps);
        heap
    }

    pub fn all() -> Vec<Arc<Self>> {
        HEAPS.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Gives every heap's memory back, live or not, and forgets the heaps.
    pub fn free_all() {
        for heap in Self::all() {
            let slabs = std::mem::take(&mut heap.state.lock().slabs);
            heap.provider.give_back(slabs.all().map(|(start, ..)| start));
        }
        HEAPS.lock().clear();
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

    pub fn add_pool(&self, handle: Opaque, settings: PoolSettings) -> PoolId {
        self.state.lock().slabs.add_pool(handle, settings)
    }

    /// Forgets a pool. Its allocations that are still live stay valid until they are freed.
    pub fn close_pool(&self, pool: PoolId) {
        let idle = self.state.lock().slabs.close_pool(pool);
        self.provider.give_back(idle);
    }

    pub fn with_accounts<T>(&self, pool: PoolId, act: impl FnOnce(&mut Accounts) -> T) -> T {
        act(self.state.lock().slabs.accounts(pool))
    }

    pub fn trim(&self, pool: PoolId, bytes_to_keep: usize) -> Result {
        self.reclaim()?;
        let spare = self.state.lock().slabs.trim(Some(pool), bytes_to_keep);
        self.provider.give_back(spare);
        Ok(())
    }

    #[inline(always)]
    pub fn allocate(&self, request: Request) -> Result<Address> {
        require(request.size > 0, Code::ERROR_INVALID_USM_SIZE, "the size is zero")?;
        let is_aligned = request.alignment & request.alignment.wrapping_sub(1) == 0;
        require(is_aligned, Code::ERROR_INVALID_VALUE, "the alignment is not a power of two")?;
        if let Some(start) = self.state.lock().slabs.take_chunk(request) {
            return Ok(start);
        }
        self.allocate_slowly(request)
    }

    #[inline(never)]
    fn allocate_slowly(&self, request: Request) -> Result<Address> {
        self.reclaim_if_worthwhile()?;
        self.with_reclaim(|| self.reuse_or_grow(request))
    }

    /// If memory runs out, gives back what is cached and tries once more.
    pub fn with_reclaim<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.is_out_of_memory() => {
                self.give_back_everything_unused()?;
                attempt()
            }
            outcome => outcome,
        }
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

    fn reuse_or_grow(&self, request: Request) -> Result<Address> {
        let mut plan = {
            let slabs = &mut self.state.lock().slabs;
            if let Some(chunk) = slabs.take_chunk(request) {
                return Ok(chunk);
            }
            slabs.plan(request)
        };
        let start = loop {
            match self.provider.allocate(request.kind, plan.size, plan.alignment) {
                Err(_) if plan.size > plan.least_size => plan.size = plan.least_size,
                outcome => break outcome?,
            }
        };
        self.state.lock().slabs.add_slab(start, plan, request);
        Ok(start)
    }

    /// Frees an allocation. It waits for the commands that may use it only if it goes back to the
    /// driver.
    #[inline(always)]
    pub fn free(&self, start: Address) -> Result {
        self.free_knowing(start, || false)
    }

    /// [`Self::free`] for `urUSMFree`. By a setting, the user may vouch that no command uses the
    /// memory.
    #[inline(always)]
    pub fn free_for_program(&self, start: Address) -> Result {
        self.free_knowing(start, || settings().frees_only_unused)
    }

    #[inline(always)]
    fn free_knowing(&self, start: Address, is_unused: impl Fn() -> bool) -> Result {
        let mut state = self.state.lock();
        if !(self.tracker.is_idle() || is_unused()) {
            return self.free_beside_work(state, start);
        }
        match state.slabs.free(start) {
            Some(false) => Ok(()),
            Some(true) => self.trim_after_free(state),
            None => {
                drop(state);
                self.free_in_other_heap(start)
            }
        }
    }

    #[inline(never)]
    fn trim_after_free(&self, mut state: MutexGuard<State, HEAP>) -> Result {
        let spare = state.slabs.trim_after_free();
        drop(state);
        spare.into_iter().map(|slab| self.provider.free(slab)).fold(Ok(()), Result::and)
    }

    #[inline(never)]
    fn free_beside_work(&self, mut state: MutexGuard<State, HEAP>, start: Address) -> Result {
        let Some(freed) = state.slabs.end_use(start) else {
            drop(state);
            return self.free_in_other_heap(start);
        };
        if freed.is_pooled {
            let is_full = state.deferred_frees.add(freed);
            drop(state);
            return if is_full { retry_on_oom(|| self.reclaim()) } else { Ok(()) };
        }
        drop(state);
        self.free_in_use(freed)
    }

    #[inline(never)]
    fn free_in_use(&self, freed: Freed) -> Result {
        let ready = match self.provider.waits_when_freeing() {
            // The driver can only wait for commands that it has been given.
            true => self.tracker.flush().map(|()| true),
            false => self.tracker.wait_for_users(),
        };
        let mut state = self.state.lock();
        if !matches!(ready, Ok(true)) {
            state.deferred_frees.add(freed);
            return ready.map(drop);
        }
        let spare = state.slabs.recycle(freed);
        drop(state);
        spare.map_or(Ok(()), |slab| self.provider.free(slab))
    }

    #[cold]
    fn free_in_other_heap(&self, start: Address) -> Result {
        let is_owner = |heap: &Arc<Self>| {
            heap.provider.shares_context_with(&self.provider)
                && heap.require_allocation(start).is_ok()
        };
        Self::all().into_iter().find(is_owner).ok_or_else(no_allocation)?.free(start)
    }

    pub fn require_allocation(&self, start: Address) -> Result {
        self.state.lock().slabs.is_start(start).then_some(()).ok_or_else(no_allocation)
    }

    /// Frees without ever waiting. The memory isn't reused until the commands so far are done.
    pub fn defer_free(&self, start: Address) {
        let mut state = self.state.lock();
        if let Some(freed) = state.slabs.end_use(start) {
            state.deferred_frees.add(freed);
        }
    }

    /// Frees the memory once the event is complete. Without an event, that is once the queue's
    /// commands so far are done.
    pub fn free_async(&self, start: Address, queue: Id, event: Option<EventRef>) {
        let State { slabs, async_frees, .. } = &mut *self.state.lock();
        if let Some(freed) = slabs.end_use(start) {
            let class = slabs.class_of(&freed);
            async_frees.add(freed, class, queue, event);
        }
    }

    /// Takes memory from one of the queue's async frees, with any event that its next use must wait
    /// for.
    pub fn reuse_async_free(
        &self,
        request: Request,
        queue: Id,
    ) -> Option<(Address, Option<EventRef>)> {
        let State { slabs, async_frees, .. } = &mut *self.state.lock();
        let class = suballocator::class_of(request.pool, request.kind);
        let entry =
            (request.size > 0).then(|| async_frees.take_fit(queue, class, request.size))??;
        Some((slabs.resume_use(entry.freed, request.size), entry.event))
    }

    /// The live allocation that contains an address.
    pub fn allocation_at(&self, address: Address) -> Option<Allocation> {
        self.state.lock().slabs.allocation_at(address)
    }

    /// How far an address lies into the driver's allocation. The driver is asked only about foreign
    /// memory.
    pub fn offset_in_slab(&self, address: Address) -> Result<usize> {
        let known = self.state.lock().slabs.offset_in_slab(address);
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
        self.provider.give_back(self.state.get_mut().slabs.all().map(|(start, ..)| start));
    }
}

/// An allocation of the adapter's own, which frees itself.
pub struct Block {
    pub start: Address,
    heap: Arc<Heap>,
    defers_free: bool,
}

impl Block {
    pub fn new(heap: &Arc<Heap>, kind: Kind, size: usize) -> Result<Self> {
        let pool = if settings().pools.pools_buffers { PoolId::DEFAULT } else { PoolId::UNPOOLED };
        let start = heap.allocate(Request { pool, kind, size, alignment: 0 })?;
        Ok(Self { start, heap: heap.clone(), defers_free: false })
    }

    /// Drops the block without waiting for the commands that use it.
    pub fn defer_free(mut self) {
        self.defers_free = true;
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        match self.defers_free {
            true => self.heap.defer_free(self.start),
            // Only a lost device fails here, and its next use will say so.
            false => drop(self.heap.free(self.start)),
        }
    }
}
