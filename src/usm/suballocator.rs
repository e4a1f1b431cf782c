//! The suballocator: the heap's pools, their slabs, and which slabs have room. It calls no driver.
//!
//! A request is rounded up to a size class, and takes a chunk from a slab of that class's bucket.

use super::index::Index;
use super::slab::{MAX_POOLABLE, Slab};
use super::{Accounts, Kind, Request};
use crate::abi::{Address, Opaque};
use crate::base::settings::{PoolLimits, PoolSettings};

/// The alignment of slabs. Requests for more are not pooled.
const SLAB_ALIGNMENT: usize = 4096;
/// A bucket's new slab is this fraction of its present bytes, so a large heap takes few driver
/// calls.
const GROWTH_DIVISOR: usize = 16;
const LARGEST_GROWN_SLAB: usize = 2 << 20;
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
    pub size: usize,
    pub is_pooled: bool,
}

/// The slab that a request needs.
#[derive(Clone, Copy)]
pub struct Plan {
    pub size: usize,
    pub alignment: usize,
    /// A smaller size that would do as well, should memory be short.
    pub least_size: usize,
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
    /// The slabs that have a free chunk.
    open: Vec<usize>,
    /// How many slabs are empty.
    empty: usize,
    /// How many empty slabs the bucket keeps beyond its capacity, to stand in for deferred frees.
    reserve: usize,
    bytes: usize,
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

    /// Frees a chunk, and returns whether its slab should go back to the driver.
    #[inline(always)]
    fn recycle(&mut self, key: usize, slab: &mut Slab, chunk: u32) -> bool {
        let Some(bucket) = slab.bucket else { return true };
        let (bucket, was_full) = (&mut self.buckets[bucket as usize], slab.is_full());
        slab.free(chunk);
        if was_full {
            slab.position = bucket.open.len();
            bucket.open.push(key);
        }
        if !slab.is_empty() {
            return false;
        }
        bucket.empty += 1;
        self.idle_bytes += slab.size;
        let unreserved = bucket.empty.saturating_sub(bucket.reserve);
        unreserved > self.limits(slab.kind).capacity
            || self.idle_bytes > self.accounts.settings.max_idle
            || self.is_closed
    }

    fn find_or_add_bucket(&mut self, kind: Kind, size_class: usize) -> u32 {
        let entry = family(kind) * SIZE_CLASSES + size_class;
        self.directory.resize(self.directory.len().max(entry + 1), NO_BUCKET);
        if self.directory[entry] == NO_BUCKET {
            self.directory[entry] = self.buckets.len() as u32;
            self.buckets.push(Bucket { open: Vec::new(), empty: 0, reserve: 0, bytes: 0 });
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
    pub fn close_pool(&mut self, id: PoolId) -> Vec<Address> {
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
    pub fn take_chunk(&mut self, request: Request) -> Option<Address> {
        let pool = &mut self.pools[request.pool.0 as usize];
        let bucket = pool.bucket(request.kind, pool.size_class(request)?)?;
        self.latest = *bucket.open.last()?;
        let slab = &mut self.slabs[self.latest];
        let was_empty = slab.is_empty();
        let start = slab.take(request.size);
        if slab.is_full() {
            bucket.open.pop();
        }
        if was_empty {
            bucket.empty -= 1;
            pool.idle_bytes -= slab.size;
        }
        pool.accounts.used.add(request.size);
        Some(start)
    }

    pub fn plan(&mut self, request: Request) -> Plan {
        let pool = &mut self.pools[request.pool.0 as usize];
        let Request { kind, size, alignment, .. } = request;
        let Some(size_class) = pool.size_class(request) else {
            return Plan { size, alignment, least_size: size, size_class: None };
        };
        let least_size = pool.limits(kind).min_slab.max(chunk_size(size_class));
        let bytes = pool.bucket(kind, size_class).map_or(0, |bucket| bucket.bytes);
        let multiple = LARGEST_GROWN_SLAB.min(bytes / GROWTH_DIVISOR) / least_size;
        let size = least_size << multiple.max(1).ilog2();
        Plan { size, alignment: SLAB_ALIGNMENT, least_size, size_class: Some(size_class) }
    }

    /// Adds a slab from the driver. The request gets its first chunk.
    pub fn add_slab(&mut self, start: Address, plan: Plan, request: Request) {
        let (key, pool) = (self.slabs.vacant_key(), &mut self.pools[request.pool.0 as usize]);
        let bucket = plan.size_class.map(|class| pool.find_or_add_bucket(request.kind, class));
        let chunk_size = plan.size_class.map_or(plan.size, chunk_size);
        let mut slab = Slab::new(start, plan.size, chunk_size, request.kind, request.pool, bucket);
        slab.take(request.size);
        pool.accounts.reserved.add(plan.size);
        pool.accounts.used.add(request.size);
        if let Some(bucket) = bucket.map(|index| &mut pool.buckets[index as usize]) {
            bucket.bytes += slab.size;
            if !slab.is_full() {
                slab.position = bucket.open.len();
                bucket.open.push(key);
            }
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
            Freed { slab: key, chunk, size: slab.chunk_size, is_pooled: slab.bucket.is_some() }
        })
    }

    /// `end_use` and `recycle` at once. Returns whether `trim_after_free` must follow.
    #[inline(always)]
    pub fn free(&mut self, start: Address) -> Option<bool> {
        self.with_allocation(
            start,
            #[inline(always)]
            |key, slab, pool, (chunk, size)| {
                pool.accounts.used.current -= size;
                pool.recycle(key, slab, chunk)
            },
        )
    }

    /// The slabs to give back after [`Self::free`]: the one that became empty, or all the pool's
    /// empty ones if its reserves have taken up its room for idle memory.
    pub fn trim_after_free(&mut self) -> Vec<Address> {
        let slab = &self.slabs[self.latest];
        let pool = &self.pools[slab.pool.0 as usize];
        let is_displaced = slab.bucket.is_some()
            && pool.idle_bytes > pool.accounts.settings.max_idle
            && pool.buckets.iter().any(|bucket| bucket.reserve > 0);
        if is_displaced { self.trim(Some(slab.pool), 0) } else { vec![self.remove(self.latest)] }
    }

    pub fn class_of(&self, freed: &Freed) -> Class {
        let slab = &self.slabs[freed.slab];
        class_of(slab.pool, slab.kind)
    }

    /// Hands a freed chunk straight back to the program.
    pub fn resume_use(&mut self, freed: Freed, size: usize) -> Address {
        let slab = &mut self.slabs[freed.slab];
        let size = if size < MAX_POOLABLE { size } else { slab.chunk_size };
        self.pools[slab.pool.0 as usize].accounts.used.add(size);
        slab.hand_out(freed.chunk, size)
    }

    pub fn accounts(&mut self, pool: PoolId) -> &mut Accounts {
        &mut self.pools[pool.0 as usize].accounts
    }

    /// Makes the chunk free. Returns its slab, if that should go back to the driver.
    pub fn recycle(&mut self, freed: Freed) -> Option<Address> {
        let slab = &mut self.slabs[freed.slab];
        let is_spare = self.pools[slab.pool.0 as usize].recycle(freed.slab, slab, freed.chunk);
        is_spare.then(|| self.remove(freed.slab))
    }

    /// [`Self::recycle`] for a deferred free. While the chunk was unavailable, the heap had to add a
    /// slab, and the next deferred frees would make it do so again. So an empty slab stays as a reserve.
    /// If the reserves are too many, a slab of another size makes way.
    pub fn keep_in_reserve(&mut self, freed: Freed) -> Option<Address> {
        let slab = &mut self.slabs[freed.slab];
        let pool = &mut self.pools[slab.pool.0 as usize];
        if !pool.recycle(freed.slab, slab, freed.chunk) {
            return None;
        }
        let keeps_slabs = pool.limits(slab.kind).keeps_reserve && !pool.is_closed;
        let Some(own) = slab.bucket.filter(|_| keeps_slabs).map(|index| index as usize) else {
            return Some(self.remove(freed.slab));
        };
        // A quarter of the room is left for sizes that have no reserve.
        let most = pool.accounts.settings.max_idle;
        if pool.idle_bytes <= most - most / 4 {
            pool.buckets[own].reserve += 1;
            return None;
        }
        let is_enough = |key: &&usize| {
            self.slabs[**key].is_empty() && pool.idle_bytes - self.slabs[**key].size <= most
        };
        let others =
            pool.buckets.iter().enumerate().filter(|(index, it)| *index != own && it.reserve > 0);
        let mut candidates =
            others.filter_map(|(index, it)| Some((index, *it.open.iter().find(is_enough)?)));
        let Some((other, key)) = candidates.next() else { return Some(self.remove(freed.slab)) };
        pool.buckets[other].reserve -= 1;
        pool.buckets[own].reserve += 1;
        Some(self.remove(key))
    }

    /// Forgets empty slabs, of one pool or of all, as long as their pool keeps this many bytes.
    pub fn trim(&mut self, chosen: Option<PoolId>, bytes_to_keep: usize) -> Vec<Address> {
        let is_chosen = |pool: PoolId| chosen.is_none_or(|chosen| chosen == pool);
        for (_, pool) in self.pools.iter_mut().filter(|(id, _)| is_chosen(PoolId(*id as u32))) {
            pool.buckets.iter_mut().for_each(|bucket| bucket.reserve = 0);
        }
        let is_spare = |slab: &Slab| slab.is_empty() && is_chosen(slab.pool);
        let spare = self.slabs.iter().filter(|(_, slab)| is_spare(slab));
        let spare: Vec<_> = spare.map(|(index, slab)| (index, slab.pool, slab.size)).collect();
        let remove = |(index, pool, size)| {
            (self.accounts(pool).reserved.current - size >= bytes_to_keep)
                .then(|| self.remove(index))
        };
        spare.into_iter().filter_map(remove).collect()
    }

    /// Forgets a slab that is empty, or was never pooled.
    #[inline(never)]
    fn remove(&mut self, index: usize) -> Address {
        let slab = self.slabs.remove(index);
        self.index.remove(&slab);
        let pool = &mut self.pools[slab.pool.0 as usize];
        if let Some(bucket) = slab.bucket.map(|index| &mut pool.buckets[index as usize]) {
            bucket.bytes -= slab.size;
            bucket.open.swap_remove(slab.position);
            if let Some(moved) = bucket.open.get(slab.position) {
                self.slabs[*moved].position = slab.position;
            }
            bucket.empty -= 1;
            pool.idle_bytes -= slab.size;
        }
        pool.accounts.reserved.current -= slab.size;
        if pool.is_closed && pool.accounts.reserved.current == 0 {
            self.pools.remove(slab.pool.0 as usize);
        }
        slab.start
    }

    /// Each slab's start, size and kind.
    pub fn all(&self) -> impl Iterator<Item = (Address, usize, Kind)> {
        self.slabs.iter().map(|(_, slab)| (slab.start, slab.size, slab.kind))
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
            let start = slabs.take_chunk(request).unwrap_or_else(|| {
                // Side by side, so that slabs share granules.
                let plan = slabs.plan(request);
                let start = Address(usize::next_multiple_of(next_slab, plan.alignment.max(256)));
                slabs.add_slab(start, plan, request);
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
            slabs.all().map(|(_, size, _)| size).sum::<usize>() <= PoolSettings::default().max_idle
        );
        slabs.trim(None, 0);
        assert_eq!(slabs.all().count(), 0);
    }
}
