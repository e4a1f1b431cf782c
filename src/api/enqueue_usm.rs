//! The Enqueue table: commands on USM.

use ur_l0_sys::ur::*;

use crate::abi::Address;
use crate::base::error::{Code, Result, require, require_known_flags};
use crate::command::{Extent, PitchedPtr};
use crate::context::UsmPool;
use crate::queue::{Dependencies, Queue, allocation, fast_path, peer_copy};
use crate::usm::Kind;

pub(super) fn check_pattern(pattern: &[u8], size: usize) -> Result {
    let fits = size.is_multiple_of(pattern.len());
    require(fits, Code::ERROR_INVALID_SIZE, "the size is no multiple of the pattern's")
}

#[inline(always)]
pub fn enqueue_usm_memcpy(
    queue: &Queue,
    blocking: bool,
    to: Option<Address>,
    from: Option<Address>,
    size: usize,
    deps: Dependencies,
) -> Result {
    let (to, from) = (Address::of_range(to, size)?, Address::of_range(from, size)?);
    if !blocking
        && size > 0
        && is_direct(queue, to, from)
        && let Some(outcome) = fast_path::try_enqueue(
            queue,
            fast_path::Plain::Copy([to, from]),
            deps,
            #[inline(always)]
            |list, events| Some(list.copy(to, from, size, events)),
        )
    {
        return outcome;
    }
    std::hint::cold_path();
    copy(queue, to, from, size, deps.blocking(blocking))
}

#[inline(always)]
fn is_direct(queue: &Queue, to: Address, from: Address) -> bool {
    !(queue.context().may_be_out_of_reach(to) || queue.context().may_be_out_of_reach(from))
}

#[inline(never)]
fn copy(queue: &Queue, to: Address, from: Address, size: usize, deps: Dependencies) -> Result {
    if size == 0 || is_direct(queue, to, from) {
        return queue.copy(ur_command_t::USM_MEMCPY, deps, (to, from, size), |_| ());
    }
    let extent = Extent::flat(size, 1)?;
    let sides = (rows(Some(to), size, extent)?, rows(Some(from), size, extent)?);
    peer_copy::copy(queue, ur_command_t::USM_MEMCPY, deps, sides, extent)
}

pub fn enqueue_usm_fill(
    queue: &Queue,
    to: Option<Address>,
    pattern: &[u8],
    size: usize,
    deps: Dependencies,
) -> Result {
    let to = Address::of_range(to, size)?;
    check_pattern(pattern, size)?;
    peer_copy::fill(queue, to, ur_command_t::USM_FILL, deps, |recorder| {
        recorder.fill(to, pattern, size)
    })
}

fn rows(start: Option<Address>, pitch: usize, extent: Extent) -> Result<PitchedPtr> {
    require(pitch > 0 || extent.is_empty(), Code::ERROR_INVALID_SIZE, "the pitch is zero")?;
    PitchedPtr::new(ur_rect_offset_t::default(), extent, pitch, 0)?.at(start)
}

pub fn enqueue_usm_memcpy_2d(
    queue: &Queue,
    blocking: bool,
    to: Option<Address>,
    to_pitch: usize,
    from: Option<Address>,
    from_pitch: usize,
    width: usize,
    height: usize,
    deps: Dependencies,
) -> Result {
    let extent = Extent::flat(width, height)?;
    let (to, from) = (rows(to, to_pitch, extent)?, rows(from, from_pitch, extent)?);
    peer_copy::copy(queue, ur_command_t::USM_MEMCPY_2D, deps.blocking(blocking), (to, from), extent)
}

pub fn enqueue_usm_fill_2d(
    queue: &Queue,
    to: Option<Address>,
    pitch: usize,
    pattern: &[u8],
    width: usize,
    height: usize,
    deps: Dependencies,
) -> Result {
    let extent = Extent::flat(width, height)?;
    let to = rows(to, pitch, extent)?;
    check_pattern(pattern, width * height)?;
    peer_copy::fill(queue, to.start, ur_command_t::USM_FILL_2D, deps, |recorder| {
        recorder.fill_rows(to, pattern, extent)
    })
}

pub fn enqueue_usm_prefetch(
    queue: &Queue,
    start: Option<Address>,
    size: usize,
    flags: ur_usm_migration_flags_t,
    deps: Dependencies,
) -> Result {
    require_known_flags(flags, UR_USM_MIGRATION_FLAGS_MASK)?;
    let start = Address::of_range(start, size)?;
    queue.enqueue(ur_command_t::USM_PREFETCH, deps, |recorder| match flags {
        // UR allows ignoring this hint, and Level Zero migrates to the host only on a fault.
        UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST => Ok(()),
        _ => recorder.prefetch(start, size),
    })
}

pub fn enqueue_usm_advise(
    queue: &Queue,
    start: Option<Address>,
    size: usize,
    advice: ur_usm_advice_flags_t,
    deps: Dependencies,
) -> Result {
    let start = Address::of_range(start, size)?;
    queue.enqueue(ur_command_t::USM_ADVISE, deps, |recorder| recorder.advise(start, size, advice))
}

pub fn enqueue_usm_host_alloc_exp(
    queue: &Queue,
    pool: Option<&UsmPool>,
    size: usize,
    properties: Option<&ur_exp_async_usm_alloc_properties_t>,
    deps: Dependencies,
) -> Result<Address> {
    check_allocation(properties)?;
    allocation::allocate(queue, pool, Kind::Host, size, deps)
}

pub fn enqueue_usm_device_alloc_exp(
    queue: &Queue,
    pool: Option<&UsmPool>,
    size: usize,
    properties: Option<&ur_exp_async_usm_alloc_properties_t>,
    deps: Dependencies,
) -> Result<Address> {
    check_allocation(properties)?;
    allocation::allocate(queue, pool, Kind::Device(queue.device()), size, deps)
}

pub fn enqueue_usm_shared_alloc_exp(
    queue: &Queue,
    pool: Option<&UsmPool>,
    size: usize,
    properties: Option<&ur_exp_async_usm_alloc_properties_t>,
    deps: Dependencies,
) -> Result<Address> {
    check_allocation(properties)?;
    allocation::allocate(queue, pool, Kind::Shared(queue.device()), size, deps)
}

fn check_allocation(properties: Option<&ur_exp_async_usm_alloc_properties_t>) -> Result {
    require_known_flags(properties.map_or(0, |p| p.flags), UR_EXP_ASYNC_USM_ALLOC_FLAGS_MASK)
}

pub fn enqueue_usm_free_exp(
    queue: &Queue,
    _: Option<&UsmPool>,
    start: Option<Address>,
    deps: Dependencies,
) -> Result {
    allocation::free(queue, start, deps)
}
