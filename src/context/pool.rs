//! A USM pool that the program created: its memory shares no slab with any other.

use std::sync::Arc;

use super::Context;
use crate::abi::{Address, Counted, Header, Opaque, handle};
use crate::error::{Code, Result, require};
use crate::settings::PoolSettings;
use crate::usm::{Kind, PoolId, Request};

#[repr(C)]
pub struct UsmPool {
    header: Header,
    id: PoolId,
    zeroes_memory: bool,
    pub context: Arc<Context>,
}
handle!(counted UsmPool => ur_usm_pool_handle_t_);

impl UsmPool {
    pub fn new(context: &Context, settings: PoolSettings, zeroes_memory: bool) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            header: Header::default(),
            id: context.heap.add_pool(Opaque(this.as_ptr() as usize), settings),
            zeroes_memory,
            context: context.share(),
        })
    }
}

impl Drop for UsmPool {
    fn drop(&mut self) {
        self.context.heap.close_pool(self.id);
    }
}

impl Context {
    /// Allocates for the program, from its pool or else the context's own.
    #[inline]
    pub fn allocate(
        &self,
        pool: Option<&UsmPool>,
        kind: Kind,
        size: usize,
        alignment: usize,
    ) -> Result<Address> {
        kind.device().map(|device| self.member_for(device)).transpose()?;
        let request = Request { pool: PoolId::DEFAULT, kind, size, alignment };
        let Some(pool) = pool else { return self.heap.allocate(request) };

        let is_ours = std::ptr::eq(&*pool.context, self);
        require(is_ours, Code::ERROR_INVALID_CONTEXT, "the pool belongs to another context")?;
        let start = self.heap.allocate(Request { pool: pool.id, ..request })?;
        if pool.zeroes_memory {
            let device = kind.device().unwrap_or(self.devices[0]);
            self.run_now(device, |list, sync| list.fill(start, &[0], size, sync))
                .inspect_err(|_| drop(self.heap.free(start)))?;
        }
        Ok(start)
    }
}
