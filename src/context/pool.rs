//! USM pools. The memory of one shares no slab with that of another.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::Context;
use crate::abi::{Address, Counted, Header, Opaque, handle};
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{ALLOCATION, Mutex, MutexGuard};
use crate::base::settings::{PoolSettings, settings};
use crate::device::Device;
use crate::usm::{Accounts, Heap, Kind, PoolId, Request};

#[repr(C)]
pub struct UsmPool {
    header: Header<Weak<Self>>,
    id: PoolId,
    pub zeroes_memory: bool,
    /// Weak, since a context holds its devices' pools.
    context: Weak<Context>,
    limit: Mutex<(), ALLOCATION>,
    heap: Arc<Heap>,
}
handle!(counted UsmPool => ur_usm_pool_handle_t_);

/// Where a device's queues allocate when they are given no pool.
#[derive(Clone)]
pub struct DevicePools {
    pub default: Arc<UsmPool>,
    pub current: Arc<UsmPool>,
}

impl UsmPool {
    pub fn new(context: &Context, settings: PoolSettings, zeroes_memory: bool) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            id: context.heap.add_pool(Opaque(this.as_ptr() as usize), settings),
            zeroes_memory,
            context: context.this().clone(),
            limit: Mutex::default(),
            heap: context.heap.clone(),
        })
    }

    /// The handle of the pool's context, or null once that is gone.
    pub fn context(&self) -> Opaque {
        let is_alive = self.context.strong_count() > 0;
        if is_alive { Opaque(self.context.as_ptr() as usize) } else { Opaque::default() }
    }

    /// Hold this from a [request](Context::request) until its memory is counted, so that threads
    /// can't pass the pool's maximum size together.
    pub fn lock_limit(&self) -> Option<MutexGuard<'_, (), ALLOCATION>> {
        self.with_accounts(|accounts| accounts.max_used != 0).then(|| self.limit.lock())
    }

    /// Reads or changes the pool's limits and statistics.
    pub fn with_accounts<T>(&self, act: impl FnOnce(&mut Accounts) -> T) -> T {
        self.heap.with_accounts(self.id, act)
    }

    /// Gives back unused memory until the pool has no more than this.
    pub fn trim_to(&self, bytes: usize) -> Result {
        self.heap.trim(self.id, bytes)
    }
}

impl Drop for UsmPool {
    fn drop(&mut self) {
        self.heap.close_pool(self.id);
    }
}

impl Context {
    /// Allocates for the program, from its pool or else the context's own.
    #[inline(always)]
    pub fn allocate(
        &self,
        pool: Option<&UsmPool>,
        kind: Kind,
        size: usize,
        alignment: usize,
    ) -> Result<Address> {
        if let Some(device) = kind.device().filter(|device| self.devices.first() != Some(device)) {
            self.member_for(device)?;
        }
        match pool {
            None => self.heap.allocate(Request { pool: PoolId::DEFAULT, kind, size, alignment }),
            Some(pool) => self.allocate_from(pool, kind, size, alignment),
        }
    }

    #[inline(never)]
    fn allocate_from(
        &self,
        pool: &UsmPool,
        kind: Kind,
        size: usize,
        alignment: usize,
    ) -> Result<Address> {
        let limit = pool.lock_limit();
        let start = self.heap.allocate(self.request(pool, kind, size, alignment)?)?;
        drop(limit);
        if pool.zeroes_memory {
            let device = kind.device().unwrap_or(self.devices[0]);
            self.run_now(device, |list, events| list.fill(start, &[0], size, events))
                .inspect_err(|_| drop(self.heap.free(start)))?;
        }
        Ok(start)
    }

    /// A request to the pool, if it is this context's and its maximum size allows.
    pub fn request(
        &self,
        pool: &UsmPool,
        kind: Kind,
        size: usize,
        alignment: usize,
    ) -> Result<Request> {
        self.require_pool(pool)?;
        let Accounts { used, max_used, .. } = pool.with_accounts(|accounts| *accounts);
        if max_used != 0 && used.current.saturating_add(size) > max_used {
            let code = match kind {
                Kind::Host => Code::ERROR_OUT_OF_HOST_MEMORY,
                _ => Code::ERROR_OUT_OF_DEVICE_MEMORY,
            };
            let why = format!(
                "{size} bytes and the {} in use pass the pool's maximum size of {max_used}",
                used.current
            );
            return Err(Error::new(code, why));
        }
        Ok(Request { pool: pool.id, kind, size, alignment })
    }

    pub fn require_pool(&self, pool: &UsmPool) -> Result {
        let is_ours = Arc::ptr_eq(&pool.heap, &self.heap);
        require(is_ours, Code::ERROR_INVALID_CONTEXT, "the pool belongs to another context")
    }

    /// Whether `urUSMPoolSetDevicePoolExp` was ever called. Until then, each device uses its
    /// default pool.
    pub fn has_set_a_pool(&self) -> bool {
        self.has_set_a_pool.load(Relaxed)
    }

    pub fn device_pools(&self, device: &Device) -> Result<DevicePools> {
        self.member_for(device)?;
        let create = || {
            let default = UsmPool::new(self, settings().pools, false);
            DevicePools { current: default.clone(), default }
        };
        Ok(self.device_pools.entry(device.id).or_insert_with(create).clone())
    }

    pub fn set_device_pool(&self, device: &Device, pool: &UsmPool) -> Result {
        self.require_pool(pool)?;
        let pools = DevicePools { current: pool.share(), ..self.device_pools(device)? };
        self.device_pools.insert(device.id, pools);
        self.has_set_a_pool.store(true, Relaxed);
        Ok(())
    }

    /// Sends the devices that allocate from the pool back to their default. A default pool belongs
    /// to the context, and can't be given up.
    pub fn withdraw_pool(&self, pool: &UsmPool) -> Result {
        self.require_pool(pool)?;
        let is_default = self.device_pools.iter().any(|pools| pools.default.id == pool.id);
        require(
            !is_default,
            Code::ERROR_INVALID_VALUE,
            "a device's default pool can't be destroyed",
        )?;
        for mut pools in self.device_pools.iter_mut().filter(|pools| pools.current.id == pool.id) {
            pools.current = pools.default.clone();
        }
        Ok(())
    }
}
