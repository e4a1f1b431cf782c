//! The USM and USMExp tables: pools.

use std::ffi::c_void;
use std::sync::Arc;

use ur_l0_sys::ur::{ur_usm_pool_info_t as Info, *};

use crate::abi::{Chain, Counted, FromC, Handle, InfoOut, SizelessInfoOut, Written};
use crate::base::error::{Code, Error, Result, require_known_flags};
use crate::base::settings::settings;
use crate::context::{Context, UsmPool};
use crate::device::Device;

pub fn usm_pool_create(
    context: &Context,
    description: Chain<ur_usm_pool_desc_t>,
) -> Result<Arc<UsmPool>> {
    require_known_flags(description.flags, UR_USM_POOL_FLAGS_MASK)?;
    if description.find::<ur_usm_pool_buffer_desc_t>().is_some() {
        return Err(Error::unsupported("a pool can't be made from the program's memory"));
    }
    let mut pools = settings().pools;
    let mut max_used = 0;
    match description.find::<ur_usm_pool_limits_desc_t>() {
        // SYCL's `memory_pool` gives its maximum size and its release threshold in these fields.
        Some(wanted) if description.flags & UR_USM_POOL_FLAG_USE_NATIVE_MEMORY_POOL_EXP != 0 => {
            max_used = wanted.maxPoolableSize;
            pools.keep_up_to(wanted.minDriverAllocSize);
        }
        Some(wanted) => {
            for limits in pools.all_limits() {
                (limits.max_poolable, limits.min_slab) =
                    (wanted.maxPoolableSize, wanted.minDriverAllocSize);
            }
        }
        None => {}
    }
    let zeroes_memory = description.flags & UR_USM_POOL_FLAG_ZERO_INITIALIZE_BLOCK != 0;
    let pool = UsmPool::new(context, pools, zeroes_memory);
    pool.with_accounts(|accounts| accounts.max_used = max_used);
    Ok(pool)
}

pub fn usm_pool_create_exp(
    context: &Context,
    device: &Device,
    description: Chain<ur_usm_pool_desc_t>,
) -> Result<Arc<UsmPool>> {
    context.member_for(device)?;
    usm_pool_create(context, description)
}

pub fn usm_pool_retain(pool: &UsmPool) {
    pool.retain();
}

pub fn usm_pool_release(_: Arc<UsmPool>) {}

pub fn usm_pool_destroy_exp(context: &Context, _: &Device, pool: Arc<UsmPool>) -> Result {
    // If the context refuses, the program keeps its reference.
    context.withdraw_pool(&pool).inspect_err(|_| pool.retain())
}

pub fn usm_pool_get_info(pool: &UsmPool, name: Info, out: InfoOut) -> Result<Written> {
    let accounts = pool.with_accounts(|accounts| *accounts);
    match name {
        Info::REFERENCE_COUNT => out.value(pool.reference_count()),
        Info::CONTEXT => out.value(pool.context()),
        Info::RELEASE_THRESHOLD_EXP => out.value(accounts.settings.max_idle),
        Info::MAXIMUM_SIZE_EXP => out.value(accounts.max_used),
        Info::RESERVED_CURRENT_EXP => out.value(accounts.reserved.current),
        Info::RESERVED_HIGH_EXP => out.value(accounts.reserved.highest),
        Info::USED_CURRENT_EXP => out.value(accounts.used.current),
        Info::USED_HIGH_EXP => out.value(accounts.used.highest),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn usm_pool_get_info_exp(pool: &UsmPool, name: Info, out: SizelessInfoOut) -> Result<Written> {
    usm_pool_get_info(pool, name, out.0)
}

pub fn usm_pool_set_info_exp(
    pool: &UsmPool,
    name: Info,
    value: *mut c_void,
    size: usize,
) -> Result {
    // SAFETY: the value has this size.
    let bytes = unsafe { <&[u8]>::from_c((value.cast_const(), size)) }?;
    let too_short = || Error::new(Code::ERROR_INVALID_SIZE, "the value is a size_t");
    let value = usize::from_ne_bytes(*bytes.first_chunk().ok_or_else(too_short)?);
    pool.with_accounts(|accounts| {
        match name {
            Info::RELEASE_THRESHOLD_EXP => accounts.settings.keep_up_to(value),
            Info::MAXIMUM_SIZE_EXP => accounts.max_used = value,
            Info::RESERVED_HIGH_EXP => accounts.reserved.restart_at(value),
            Info::USED_HIGH_EXP => accounts.used.restart_at(value),
            _ if name.0 <= Info::USED_HIGH_EXP.0 => {
                return Err(Error::unanswerable("that can't be set"));
            }
            _ => return Err(Error::unknown_enumerator(name.0)),
        }
        Ok(())
    })
}

/// The program gets no reference to the pool; the context keeps it alive.
pub fn usm_pool_get_default_device_pool_exp(
    context: &Context,
    device: &Device,
) -> Result<ur_usm_pool_handle_t> {
    Ok(context.device_pools(device)?.default.handle())
}

/// The program gets no reference to the pool; the context keeps it alive.
pub fn usm_pool_get_device_pool_exp(
    context: &Context,
    device: &Device,
) -> Result<ur_usm_pool_handle_t> {
    Ok(context.device_pools(device)?.current.handle())
}

pub fn usm_pool_set_device_pool_exp(context: &Context, device: &Device, pool: &UsmPool) -> Result {
    context.set_device_pool(device, pool)
}

pub fn usm_pool_trim_to_exp(
    context: &Context,
    _: &Device,
    pool: &UsmPool,
    bytes_to_keep: usize,
) -> Result {
    context.require_pool(pool)?;
    pool.trim_to(bytes_to_keep)
}
