//! The suballocator: the heap's pools, their slabs, and which slabs have room. It calls no driver.
//!
//! A request is rounded up to a size class, and takes a chunk from a slab of that class's bucket.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::index::Index;
use super::slab::{MAX_POOLABLE, Slab};
use super::{Accounts, Kind, Request};
use crate::abi::{Address, Opaque};
use crate::base::settings::{PoolLimits, PoolSettings};
use crate::event::Epoch;

/// The alignment of slabs. Requests for more are not pooled.
const SLAB_ALIGNMENT: usize = 4096;
/// Two size classes for each power of two that can be pooled.
const SIZE_CLASSES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolId(u32);

impl PoolId {
    pub const DEFAULT: Self = Self(0);
    pub const UNPOOLED: Self = Self(1);
}

/// A live allocation, as the program asked for it.
pub struct Allocation {
    pub start: Address,
    pub size: usize,
    pub kind: Kind,
    /// Null for the context's own pools.
    pub pool: Opaque,
}

/// A chunk that the program has given up, but that isn't free yet.
pub struct Freed {
    slab: usize,
    chunk: u32,
    pub addresses: Range<Address>,
    /// The epoch in which the program got it.
    pub born: Epoch,
    pub kind: Kind,
    pub is_pooled: bool,
}

impl Freed {
    pub fn size(&self) -> usize {
        self.addresses.end.0 - self.addresses.start.0
    }
}

/// A slab that has left the heap, and that the driver is to get back.
pub struct Spare {
    pub start: Address,
    pub size: usize,
    pub kind: Kind,
    pub born: Epoch,
    is_leaving: bool,
}

/// How many spare slabs other threads are about to free.
static LEAVING: AtomicUsize = AtomicUsize::new(0);

impl Spare {
    fn new(Slab { start, size, kind, born, .. }: &Slab) -> Self {
        LEAVING.fetch_add(1, SeqCst);
        Self { start: *start, size: *size, kind: *kind, born: *born, is_leaving: true }
    }

    pub fn is_any_leaving() -> bool {
        LEAVING.load(SeqCst) > 0
    }

    /// Lets other threads' frees catch up, for a while at most. One thread may be freeing the slabs
    /// of many, whose new allocations would come on top of those.
    pub fn await_leaving() {
        const FEW: usize = 2;
        const MOST_NAPS: usize = 200;
        for _ in (0..MOST_NAPS).take_while(|_| LEAVING.load(SeqCst) > FEW) {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    }

    /// A slab isn't leaving while its free is deferred.
    pub fn set_leaving(&mut self, is_leaving: bool) {
        match (std::mem::replace(&mut self.is_leaving, is_leaving), is_leaving) {
            (false, true) => _ = LEAVING.fetch_add(1, SeqCst),
            (true, false) => _ = LEAVING.fetch_sub(1, SeqCst),
            _ => {}
        }
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.set_leaving(false);
    }
}

/// The slab that a request needs.
#[derive(Clone, Copy)]
pub struct Plan {
    pub size: usize,
    pub alignment: usize,
    /// `None` if the request isn't pooled.
    size_class: Option<usize>,
}

#[derive(Default)]
pub struct Suballocator {
    slabs: ::slab::Slab<Slab>,
    index: Index,
    /// The slab that was used last, which is the likeliest to be next.
    latest: usize,
    pools: ::slab::Slab<Pool>,
}

struct Pool {
    handle: Opaque,
    accounts: Accounts,
    is_closed: bool,
    /// The total size of the pool's empty slabs.
    idle_bytes: usize,
    buckets: Vec<Bucket>,
    /// By family and size class, the index of the bucket; or `NO_BUCKET`.
    directory: Vec<u32>,
}

const NO_BUCKET: u32 = u32::MAX;

/// A pool and a family. Memory of one class can stand in for other memory of that class, size
/// allowing.
pub type Class = (PoolId, usize);

pub fn class_of(pool: PoolId, kind: Kind) -> Class {
    (pool, family(kind))
}

/// The slabs of one family and size class.
struct Bucket {
    /// The slabs that have both free and taken chunks. They are used first, so that others stay
    /// empty.
    open: Vec<usize>,
    empty: Vec<usize>,
}

impl Bucket {
    #[inline(always)]
    fn open(&mut self, key: usize, slab: &mut Slab) {
        slab.position = self.open.len();
        self.open.push(key);
    }
}

/// A small number for the kind of memory and its device.
#[inline]
fn family(kind: Kind) -> usize {
    match kind {
        Kind::Host => 0,
        Kind::Device(device) => device.id * 3 + 1,
        Kind::Shared(device) => device.id * 3 + 2,
        Kind::ReadOnlyShared(device) => device.id * 3 + 3,
    }
}

/// The class of the next size of the form 2^n or 1.5 * 2^n, which keeps any alignment that divides
/// `size`. The size is at least 4.
#[inline]
fn size_class(size: usize) -> usize {
    let shift = (size - 1).ilog2() as usize - 1;
    shift * 2 + ((size - 1) >> shift)
}

fn chunk_size(size_class: usize) -> usize {
    (3 + size_class % 2) << (size_class / 2 - 1)
}

impl Pool {
    #[inline]
    fn limits(&self, kind: Kind) -> &PoolLimits {
        match kind {
            Kind::Host => &self.accounts.settings.host,
            Kind::Device(_) => &self.accounts.settings.device,
            Kind::Shared(_) => &self.accounts.settings.shared,
            Kind::ReadOnlyShared(_) => &self.accounts.settings.read_only_shared,
        }
    }

    #[inline(always)]
    fn size_class(&self, Request { kind, size, alignment, .. }: Request) -> Option<usize> {
        // Neighbours that shared a cache line could undo each other's writes.
        let granule = alignment.max(if kind == Kind::Host { 256 } else { 512 });
        if size > self.limits(kind).max_poolable || size >= MAX_POOLABLE || granule > SLAB_ALIGNMENT
        {
            return None;
        }
        Some(size_class((size.wrapping_sub(1) | (granule - 1)).wrapping_add(1)))
    }

    #[inline(always)]
    fn bucket(&mut self, kind: Kind, size_class: usize) -> Option<&mut Bucket> {
        let index = *self.directory.get(family(kind) * SIZE_CLASSES + size_class)?;
        self.buckets.get_mut(index as usize)
    }

    fn find_or_add_bucket(&mut self, kind: Kind, size_class: usize) -> u32 {
        let entry = family(kind) * SIZE_CLASSES + size_class;
        self.directory.resize(self.directory.len().max(entry + 1), NO_BUCKET);
        if self.directory[entry] == NO_BUCKET {
            self.directory[entry] = self.buckets.len() as u32;
            self.buckets.push(Bucket { open: Vec::new(), empty: Vec::new() });
        }
        self.directory[entry]
    }
}

impl Suballocator {
    pub fn new(settings: PoolSettings) -> Self {
        let mut slabs = Self::default();
        slabs.add_pool(Opaque::default(), settings);
        slabs.add_pool(Opaque::default(), settings.disabled());
        slabs
    }

    pub fn add_pool(&mut self, handle: Opaque, settings: PoolSettings) -> PoolId {
        let pool = Pool {
            handle,
            accounts: Accounts::new(settings),
            is_closed: false,
            idle_bytes: 0,
            buckets: Vec::new(),
            directory: Vec::new(),
        };
        PoolId(self.pools.insert(pool) as u32)
    }

    /// Returns the slabs to give back now. The pool is forgotten with its last one.
    pub fn close_pool(&mut self, id: PoolId) -> Vec<Spare> {
        let idle = self.trim(Some(id), 0);
        let pool = &mut self.pools[id.0 as usize];
        (pool.is_closed, pool.handle) = (true, Opaque::default());
        if pool.accounts.reserved.current == 0 {
            self.pools.remove(id.0 as usize);
        }
        idle
    }

    /// Takes a free chunk for the request, whose size is not zero.
    #[inline(always)]
    pub fn take_chunk(&mut self, request: Request, now: Epoch) -> Option<Address> {
        let pool = &mut self.pools[request.pool.0 as usize];
        let bucket = pool.bucket(request.kind, pool.size_class(request)?)?;
        self.latest = bucket.open.last().copied().or_else(|| bucket.empty.pop())?;
        let slab = &mut self.slabs[self.latest];
        let was_empty = slab.is_empty();
        let start = slab.take(request.size, now);
        match (was_empty, slab.is_full()) {
            (true, false) => bucket.open(self.latest, slab),
            (false, true) => _ = bucket.open.pop(),
            _ => {}
        }
        if was_empty {
            pool.idle_bytes -= slab.size;
        }
        pool.accounts.used.add(request.size);
        Some(start)
    }

    /// Slabs stay small however large the heap, since one live chunk holds a whole slab.
    pub fn plan(&self, request: Request) -> Plan {
        let pool = &self.pools[request.pool.0 as usize];
        let (size, alignment, size_class) = match pool.size_class(request) {
            Some(class) => {
                let size = pool.limits(request.kind).min_slab.max(chunk_size(class));
                (size, SLAB_ALIGNMENT, Some(class))
            }
            None => (request.size, request.alignment, None),
        };
        Plan { size, alignment, size_class }
    }

    /// Adds a slab from the driver. The request gets its first chunk.
    pub fn add_slab(&mut self, start: Address, plan: Plan, request: Request, now: Epoch) {
        let (key, pool) = (self.slabs.vacant_key(), &mut self.pools[request.pool.0 as usize]);
        let bucket = plan.size_class.map(|class| pool.find_or_add_bucket(request.kind, class));
        let chunk_size = plan.size_class.map_or(plan.size, chunk_size);
        let Request { kind, pool: id, .. } = request;
        let mut slab = Slab::new(start, plan.size, chunk_size, kind, id, bucket, now);
        slab.take(request.size, now);
        pool.accounts.reserved.add(plan.size);
        pool.accounts.used.add(request.size);
        if let Some(bucket) = bucket.filter(|_| !slab.is_full()) {
            pool.buckets[bucket as usize].open(key, &mut slab);
        }
        self.index.add(&slab, key);
        self.slabs.insert(slab);
    }

    pub fn allocation_at(&self, address: Address) -> Option<Allocation> {
        let slab = &self.slabs[self.index.find(address, &self.slabs)?];
        let (within, size) = slab.allocation_at(address)?;
        let pool = self.pools[slab.pool.0 as usize].handle;
        Some(Allocation { start: Address(address.0 - within), size, kind: slab.kind, pool })
    }

    pub fn offset_in_slab(&self, address: Address) -> Option<usize> {
        Some(address.0 - self.slabs[self.index.find(address, &self.slabs)?].start.0)
    }

    /// Gives `act` the live allocation that starts here: its slab and pool, its chunk and size.
    #[inline(always)]
    fn with_allocation<T>(
        &mut self,
        start: Address,
        act: impl FnOnce(usize, &mut Slab, &mut Pool, (u32, usize)) -> T,
    ) -> Option<T> {
        let slab = match self.slabs.get_mut(self.latest) {
            Some(slab) if slab.contains(start) => slab,
            _ => {
                self.latest = self.index.find(start, &self.slabs)?;
                self.slabs.get_mut(self.latest)?
            }
        };
        let (found, pool) = (slab.starting_at(start)?, self.pools.get_mut(slab.pool.0 as usize)?);
        Some(act(self.latest, slab, pool, found))
    }

    pub fn is_start(&mut self, address: Address) -> bool {
        self.with_allocation(address, |_, _, _, _| ()).is_some()
    }

    /// Notes that the program has given up the allocation that starts here. `None` if none does.
    #[inline]
    pub fn end_use(&mut self, start: Address) -> Option<Freed> {
        self.with_allocation(start, |key, slab, pool, (chunk, size)| {
            slab.give_up(chunk);
            pool.accounts.used.current -= size;
            let (addresses, born) = slab.chunk(chunk);
            let (kind, is_pooled) = (slab.kind, slab.bucket.is_some());
            Freed { slab: key, chunk, addresses, born, kind, is_pooled }
        })
    }

    /// `end_use` and `recycle` at once. Returns whether `take_spare` must follow.
    #[inline(always)]
    pub fn free(&mut self, start: Address) -> Option<bool> {
        let chunk = self.with_allocation(
            start,
            #[inline(always)]
            |_, _, pool, (chunk, size)| {
                pool.accounts.used.current -= size;
                chunk
            },
        )?;
        Some(self.free_chunk(chunk))
    }

    /// Frees a chunk of the latest slab, and returns whether its pool then has too many empty slabs.
    #[inline(always)]
    fn free_chunk(&mut self, chunk: u32) -> bool {
        let slab = &mut self.slabs[self.latest];
        let pool = &mut self.pools[slab.pool.0 as usize];
        let Some(bucket) = slab.bucket else { return true };
        let (capacity, was_full) = (pool.limits(slab.kind).capacity, slab.is_full());
        let bucket = &mut pool.buckets[bucket as usize];
        slab.free(chunk);
        if !slab.is_empty() {
            if was_full {
                bucket.open(self.latest, slab);
            }
            return false;
        }
        pool.idle_bytes += slab.size;
        if !was_full {
            let position = slab.position;
            bucket.open.swap_remove(position);
            bucket.open.get(position).inspect(|moved| self.slabs[**moved].position = position);
        }
        bucket.empty.push(self.latest);
        bucket.empty.len() > capacity
            || pool.idle_bytes > pool.accounts.settings.max_idle
            || pool.is_closed
    }

    /// The slabs to give back after a free. Those of other sizes go first, since the size that was
    /// just freed is the likeliest to be wanted again.
    pub fn take_spare(&mut self) -> Vec<Spare> {
        let Slab { pool: id, bucket, kind, size, .. } = self.slabs[self.latest];
        let Some(own) = bucket.map(|index| index as usize) else {
            return vec![self.remove(self.latest)];
        };
        let pool = &self.pools[id.0 as usize];
        let most = pool.accounts.settings.max_idle;
        if pool.buckets[own].empty.len() > pool.limits(kind).capacity
            || pool.is_closed
            || size > most
        {
            return Vec::from_iter(self.remove_empty(id, own));
        }
        let mut spare = Vec::new();
        for bucket in (0..pool.buckets.len()).filter(|index| *index != own).chain([own]) {
            while self.pools[id.0 as usize].idle_bytes > most
                && let Some(slab) = self.remove_empty(id, bucket)
            {
                spare.push(slab);
            }
        }
        spare
    }

    pub fn class_of(&self, freed: &Freed) -> Class {
        let slab = &self.slabs[freed.slab];
        class_of(slab.pool, slab.kind)
    }

    /// Hands a freed chunk straight back to the program. It keeps its epoch, since the commands
    /// from before the free may be pending.
    pub fn resume_use(&mut self, freed: Freed, size: usize) -> Address {
        let slab = &mut self.slabs[freed.slab];
        let size = if size < MAX_POOLABLE { size } else { slab.chunk_size };
        self.pools[slab.pool.0 as usize].accounts.used.add(size);
        slab.hand_out(freed.chunk, size)
    }

    pub fn accounts(&mut self, pool: PoolId) -> &mut Accounts {
        &mut self.pools[pool.0 as usize].accounts
    }

    /// Makes the chunk free. Returns the slabs that should go back to the driver.
    pub fn recycle(&mut self, freed: Freed) -> Vec<Spare> {
        self.latest = freed.slab;
        if self.free_chunk(freed.chunk) { self.take_spare() } else { Vec::new() }
    }

    /// Forgets empty slabs, of one pool or of all, as long as their pool keeps this many bytes.
    pub fn trim(&mut self, chosen: Option<PoolId>, bytes_to_keep: usize) -> Vec<Spare> {
        let all = || Vec::from_iter(self.pools.iter().map(|(id, _)| PoolId(id as u32)));
        let mut spare = Vec::new();
        for id in chosen.map_or_else(all, |id| vec![id]) {
            for bucket in 0..self.pools[id.0 as usize].buckets.len() {
                while let pool = &self.pools[id.0 as usize]
                    && let Some(key) = pool.buckets[bucket].empty.last()
                    && pool.accounts.reserved.current - self.slabs[*key].size >= bytes_to_keep
                {
                    spare.extend(self.remove_empty(id, bucket));
                }
            }
        }
        spare
    }

    fn remove_empty(&mut self, pool: PoolId, bucket: usize) -> Option<Spare> {
        let pool = &mut self.pools[pool.0 as usize];
        let key = pool.buckets[bucket].empty.pop()?;
        pool.idle_bytes -= self.slabs[key].size;
        Some(self.remove(key))
    }

    /// Forgets a slab that is in no bucket's lists.
    fn remove(&mut self, key: usize) -> Spare {
        let slab = self.slabs.remove(key);
        self.index.remove(&slab);
        let pool = &mut self.pools[slab.pool.0 as usize];
        pool.accounts.reserved.current -= slab.size;
        if pool.is_closed && pool.accounts.reserved.current == 0 {
            self.pools.remove(slab.pool.0 as usize);
        }
        Spare::new(&slab)
    }

    pub fn live_bytes(&self) -> usize {
        self.slabs.iter().flat_map(|(_, slab)| slab.live_sizes()).sum()
    }

    /// Gives up every slab, live or not.
    pub fn into_slabs(self) -> impl Iterator<Item = Spare> {
        self.slabs.into_iter().map(|(_, slab)| Spare::new(&slab))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_size_class_is_the_least_that_holds_the_size() {
        for size in (256..1 << 20).step_by(256).chain([MAX_POOLABLE + 1]) {
            let class = size_class(size);
            assert!((chunk_size(class - 1) + 1..=chunk_size(class)).contains(&size));
            assert!(class < SIZE_CLASSES);
        }
    }

    /// Seeded churn, checked against a plain map of what is live.
    #[test]
    fn live_chunks_are_aligned_and_apart_and_every_slab_comes_back() {
        let mut slabs = Suballocator::new(PoolSettings::default());
        let (mut live, mut next_slab, mut seed) =
            (BTreeMap::<Address, usize>::new(), 1 << 30, 1u64);
        let mut random = |below: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % below
        };
        for _ in 0..20_000 {
            if random(100) < 48 && !live.is_empty() {
                let start = *live.keys().nth(random(live.len())).unwrap();
                let size = live.remove(&start).unwrap();
                let found = slabs.allocation_at(start + random(size)).unwrap();
                assert_eq!((found.start, found.size), (start, size));
                let freed = slabs.end_use(start).unwrap();
                assert!(slabs.end_use(start).is_none());
                slabs.recycle(freed);
                continue;
            }
            let bits = random(23);
            let (size, alignment) = (1 + random(1 << bits), 1 << random(14));
            let request = Request { pool: PoolId::DEFAULT, kind: Kind::Host, size, alignment };
            let start = slabs.take_chunk(request, 0).unwrap_or_else(|| {
                // Side by side, so that slabs share granules.
                let plan = slabs.plan(request);
                let start = Address(usize::next_multiple_of(next_slab, plan.alignment.max(256)));
                slabs.add_slab(start, plan, request, 0);
                next_slab = start.0 + plan.size;
                start
            });
            assert_eq!(start.0 % alignment.max(256), 0);
            let before = live.range(..start + size).next_back();
            assert!(before.is_none_or(|(other, size)| *other + *size <= start));
            live.insert(start, size);
        }
        for start in live.into_keys() {
            let freed = slabs.end_use(start).unwrap();
            slabs.recycle(freed);
        }
        assert!(
            slabs.accounts(PoolId::DEFAULT).reserved.current <= PoolSettings::default().max_idle
        );
        slabs.trim(None, 0);
        assert_eq!(slabs.into_slabs().count(), 0);
    }
}
