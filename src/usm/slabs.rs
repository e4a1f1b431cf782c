//! The heap's books: which slab holds an address, and which chunks are free. No driver is called.
//!
//! A slab is one allocation of the driver, cut into equal chunks. Memory that isn't pooled is a
//! slab of one chunk that goes back when it is freed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Accounts, Kind, Request};
use crate::abi::{Address, Opaque};
use crate::settings::{PoolLimits, PoolSettings};

/// The alignment of slabs. Requests for more are not pooled.
const SLAB_ALIGNMENT: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolId(u32);

impl PoolId {
    pub const DEFAULT: Self = Self(0);
    pub const UNPOOLED: Self = Self(1);
}

/// What the program was given.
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
    /// `None` if the request isn't pooled.
    chunk_size: Option<usize>,
}

#[derive(Default)]
pub struct Slabs {
    slabs: slab::Slab<Slab>,
    by_start: BTreeMap<Address, usize>,
    pools: slab::Slab<Pool>,
}

struct Pool {
    handle: Opaque,
    accounts: Accounts,
    is_closed: bool,
    /// The size of its empty slabs.
    idle_bytes: usize,
    buckets: FxHashMap<BucketKey, Bucket>,
}

/// The kind of memory, its device's id, and the size of its chunks.
type BucketKey = (u8, u32, usize);

/// Memory of one class can stand in for other memory of that class, size allowing.
pub type Class = (PoolId, BucketKey);

pub fn class_of(pool: PoolId, kind: Kind) -> Class {
    (pool, bucket_key(kind, 0))
}

#[derive(Default)]
struct Bucket {
    /// The slabs that have a free chunk.
    open: Vec<usize>,
    empty: usize,
}

struct Slab {
    start: Address,
    size: usize,
    kind: Kind,
    pool: PoolId,
    is_pooled: bool,
    chunk_size: usize,
    /// Per chunk, the size that the program asked for, or zero if it doesn't hold the chunk.
    requested: Vec<usize>,
    free: Vec<u32>,
    /// Its position in its bucket's `open`, while it has a free chunk.
    position: usize,
}

impl Slab {
    fn is_empty(&self) -> bool {
        self.free.len() == self.requested.len()
    }
}

fn bucket_key(kind: Kind, chunk_size: usize) -> BucketKey {
    match kind {
        Kind::Host => (0, 0, chunk_size),
        Kind::Device(device) => (1, device.id as u32, chunk_size),
        Kind::Shared(device) => (2, device.id as u32, chunk_size),
        Kind::ReadOnlyShared(device) => (3, device.id as u32, chunk_size),
    }
}

/// The next size of the form 2^n or 1.5 * 2^n. It keeps any alignment that divides `size`.
fn size_class(size: usize) -> usize {
    let whole = size.next_power_of_two();
    let three_quarters = whole / 4 * 3;
    if size <= three_quarters { three_quarters } else { whole }
}

impl Pool {
    fn limits(&self, kind: Kind) -> PoolLimits {
        match kind {
            Kind::Host => self.accounts.settings.host,
            Kind::Device(_) => self.accounts.settings.device,
            Kind::Shared(_) => self.accounts.settings.shared,
            Kind::ReadOnlyShared(_) => self.accounts.settings.read_only_shared,
        }
    }

    #[inline]
    fn chunk_size(&self, request: Request) -> Option<usize> {
        // Neighbours that shared a cache line could undo each other's writes.
        let granule = if request.kind == Kind::Host { 256 } else { 512 };
        let limit = self.limits(request.kind).max_poolable.min(u32::MAX as usize);
        (request.size <= limit && request.alignment <= SLAB_ALIGNMENT)
            .then(|| size_class(request.size.next_multiple_of(request.alignment.max(granule))))
    }
}

impl Slabs {
    pub fn new(settings: PoolSettings) -> Self {
        let mut slabs = Self::default();
        slabs.add_pool(Opaque::default(), settings);
        slabs.add_pool(Opaque::default(), settings.disabled());
        slabs
    }

    pub fn add_pool(&mut self, handle: Opaque, settings: PoolSettings) -> PoolId {
        let buckets = FxHashMap::default();
        let pool = Pool {
            handle,
            accounts: Accounts::new(settings),
            is_closed: false,
            idle_bytes: 0,
            buckets,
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

    #[inline]
    pub fn take_chunk(&mut self, request: Request) -> Option<Address> {
        let pool = &mut self.pools[request.pool.0 as usize];
        let chunk_size = pool.chunk_size(request)?;
        let bucket = pool.buckets.get_mut(&bucket_key(request.kind, chunk_size))?;
        let slab = &mut self.slabs[*bucket.open.last()?];
        if slab.is_empty() {
            bucket.empty -= 1;
            pool.idle_bytes -= slab.size;
        }
        let chunk = slab.free.pop()? as usize;
        if slab.free.is_empty() {
            bucket.open.pop();
        }
        slab.requested[chunk] = request.size;
        pool.accounts.used.add(request.size);
        Some(slab.start + chunk * chunk_size)
    }

    pub fn plan(&self, request: Request) -> Plan {
        let pool = &self.pools[request.pool.0 as usize];
        let chunk_size = pool.chunk_size(request);
        let (size, alignment) = match chunk_size {
            Some(chunk) => (pool.limits(request.kind).min_slab.max(chunk), SLAB_ALIGNMENT),
            None => (request.size, request.alignment),
        };
        Plan { size, alignment, chunk_size }
    }

    /// The request gets the new slab's first chunk.
    pub fn add_slab(&mut self, start: Address, plan: Plan, request: Request) {
        let chunk_size = plan.chunk_size.unwrap_or(plan.size);
        let chunks = plan.size / chunk_size;
        let mut slab = Slab {
            start,
            size: plan.size,
            kind: request.kind,
            pool: request.pool,
            is_pooled: plan.chunk_size.is_some(),
            chunk_size,
            requested: vec![0; chunks],
            free: (1..chunks as u32).rev().collect(),
            position: 0,
        };
        slab.requested[0] = request.size;
        let (index, pool) = (self.slabs.vacant_key(), &mut self.pools[request.pool.0 as usize]);
        pool.accounts.reserved.add(plan.size);
        pool.accounts.used.add(request.size);
        if chunks > 1 {
            let bucket = pool.buckets.entry(bucket_key(request.kind, chunk_size)).or_default();
            slab.position = bucket.open.len();
            bucket.open.push(index);
        }
        self.slabs.insert(slab);
        self.by_start.insert(start, index);
    }

    /// The slab and the chunk that hold an address, and its offset within the chunk.
    #[inline]
    fn locate(&self, address: Address) -> Option<(usize, usize, usize)> {
        let (start, index) = self.by_start.range(..=address).next_back()?;
        let (slab, offset) = (&self.slabs[*index], address.0 - start.0);
        let (chunk, within) = (offset / slab.chunk_size, offset % slab.chunk_size);
        (within < *slab.requested.get(chunk)?).then_some((*index, chunk, within))
    }

    pub fn allocation_at(&self, address: Address) -> Option<Allocation> {
        let (index, chunk, within) = self.locate(address)?;
        let Slab { kind, pool, requested, .. } = &self.slabs[index];
        let pool = self.pools[pool.0 as usize].handle;
        Some(Allocation {
            start: Address(address.0 - within),
            size: requested[chunk],
            kind: *kind,
            pool,
        })
    }

    /// `None` unless a live allocation starts here.
    #[inline]
    pub fn end_use(&mut self, start: Address) -> Option<Freed> {
        let (index, chunk, 0) = self.locate(start)? else { return None };
        let slab = &mut self.slabs[index];
        let requested = std::mem::take(&mut slab.requested[chunk]);
        self.pools[slab.pool.0 as usize].accounts.used.current -= requested;
        Some(Freed {
            slab: index,
            chunk: chunk as u32,
            size: slab.chunk_size,
            is_pooled: slab.is_pooled,
        })
    }

    pub fn class_of(&self, freed: &Freed) -> Class {
        let slab = &self.slabs[freed.slab];
        class_of(slab.pool, slab.kind)
    }

    /// Hands a freed chunk straight back to the program.
    pub fn resume_use(&mut self, freed: Freed, size: usize) -> Address {
        let slab = &mut self.slabs[freed.slab];
        slab.requested[freed.chunk as usize] = size;
        self.pools[slab.pool.0 as usize].accounts.used.add(size);
        slab.start + freed.chunk as usize * slab.chunk_size
    }

    pub fn accounts(&mut self, pool: PoolId) -> &mut Accounts {
        &mut self.pools[pool.0 as usize].accounts
    }

    /// Makes the chunk free. Returns its slab, if that should go back to the driver.
    #[inline]
    pub fn recycle(&mut self, freed: Freed) -> Option<Address> {
        if !freed.is_pooled {
            return Some(self.remove(freed.slab));
        }
        let slab = &mut self.slabs[freed.slab];
        let pool = &mut self.pools[slab.pool.0 as usize];
        let capacity = pool.limits(slab.kind).capacity;
        let bucket = pool.buckets.entry(bucket_key(slab.kind, slab.chunk_size)).or_default();
        if slab.free.is_empty() {
            slab.position = bucket.open.len();
            bucket.open.push(freed.slab);
        }
        slab.free.push(freed.chunk);
        if !slab.is_empty() {
            return None;
        }
        bucket.empty += 1;
        pool.idle_bytes += slab.size;
        let is_spare = bucket.empty > capacity
            || pool.idle_bytes > pool.accounts.settings.max_idle
            || pool.is_closed;
        is_spare.then(|| self.remove(freed.slab))
    }

    /// Forgets empty slabs, of one pool or of all, as long as their pool keeps this many bytes.
    pub fn trim(&mut self, chosen: Option<PoolId>, bytes_to_keep: usize) -> Vec<Address> {
        let is_spare = |slab: &Slab| slab.is_empty() && chosen.is_none_or(|pool| pool == slab.pool);
        let spare = self.slabs.iter().filter(|(_, slab)| is_spare(slab));
        let spare: Vec<_> = spare.map(|(index, slab)| (index, slab.pool, slab.size)).collect();
        let remove = |(index, pool, size)| {
            (self.accounts(pool).reserved.current - size >= bytes_to_keep)
                .then(|| self.remove(index))
        };
        spare.into_iter().filter_map(remove).collect()
    }

    /// The slab is empty, or was never pooled.
    fn remove(&mut self, index: usize) -> Address {
        let slab = self.slabs.remove(index);
        self.by_start.remove(&slab.start);
        let pool = &mut self.pools[slab.pool.0 as usize];
        if slab.is_pooled {
            let bucket = pool.buckets.entry(bucket_key(slab.kind, slab.chunk_size)).or_default();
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
    use super::*;

    /// Seeded churn, checked against a plain map of what is live.
    #[test]
    fn live_chunks_are_aligned_and_apart_and_every_slab_comes_back() {
        let mut slabs = Slabs::new(PoolSettings::default());
        let (mut live, mut next_slab, mut seed) =
            (BTreeMap::<Address, usize>::new(), 1 << 30, 1u64);
        let mut random = |below: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % below
        };
        for _ in 0..20_000 {
            if random(100) < 48 && !live.is_empty() {
                let start = *live.keys().nth(random(live.len())).unwrap();
                assert_eq!(slabs.allocation_at(start).unwrap().size, live.remove(&start).unwrap());
                let freed = slabs.end_use(start).unwrap();
                assert!(slabs.end_use(start).is_none());
                slabs.recycle(freed);
                continue;
            }
            let bits = random(23);
            let (size, alignment) = (1 + random(1 << bits), 1 << random(14));
            let request = Request { pool: PoolId::DEFAULT, kind: Kind::Host, size, alignment };
            let start = slabs.take_chunk(request).unwrap_or_else(|| {
                next_slab += 1 << 23;
                slabs.add_slab(Address(next_slab), slabs.plan(request), request);
                Address(next_slab)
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
