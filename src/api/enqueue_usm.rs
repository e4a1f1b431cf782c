//! The Enqueue table: commands on USM.

use ur_l0_sys::ur::*;

use crate::abi::Address;
use crate::command::{Extent, Layout};
use crate::context::UsmPool;
use crate::error::{Code, Result, require, require_known_flags};
use crate::queue::{Order, Queue};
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
    order: Order,
) -> Result {
    let (to, from) = (Address::of_range(to, size)?, Address::of_range(from, size)?);
    if !blocking
        && size > 0
        && let Some(outcome) = queue.enqueue_routine(
            ur_command_t::USM_MEMCPY,
            order,
            #[inline(always)]
            |list, _, sync| Some(list.copy(to, from, size, sync)),
        )
    {
        return outcome;
    }
    std::hint::cold_path();
    copy(queue, to, from, size, order.blocking(blocking))
}

#[inline(never)]
fn copy(queue: &Queue, to: Address, from: Address, size: usize, order: Order) -> Result {
    if size == 0 || !queue.context().is_split() {
        return queue.enqueue(ur_command_t::USM_MEMCPY, order, |it| it.copy(to, from, size));
    }
    let extent = Extent::flat(size, 1)?;
    let sides = (rows(Some(to), size, extent)?, rows(Some(from), size, extent)?);
    queue.copy_usm(ur_command_t::USM_MEMCPY, order, sides, extent)
}

pub fn enqueue_usm_fill(
    queue: &Queue,
    to: Option<Address>,
    pattern: &[u8],
    size: usize,
    order: Order,
) -> Result {
    let to = Address::of_range(to, size)?;
    check_pattern(pattern, size)?;
    queue.enqueue_at(to, ur_command_t::USM_FILL, order, |recorder| recorder.fill(to, pattern, size))
}

fn rows(start: Option<Address>, pitch: usize, extent: Extent) -> Result<Layout> {
    require(pitch > 0 || extent.is_empty(), Code::ERROR_INVALID_SIZE, "the pitch is zero")?;
    Layout::new(ur_rect_offset_t::default(), extent, pitch, 0)?.at(start)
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
    order: Order,
) -> Result {
    let extent = Extent::flat(width, height)?;
    let (to, from) = (rows(to, to_pitch, extent)?, rows(from, from_pitch, extent)?);
    queue.copy_usm(ur_command_t::USM_MEMCPY_2D, order.blocking(blocking), (to, from), extent)
}

pub fn enqueue_usm_fill_2d(
    queue: &Queue,
    to: Option<Address>,
    pitch: usize,
    pattern: &[u8],
    width: usize,
    height: usize,
    order: Order,
) -> Result {
    let extent = Extent::flat(width, height)?;
    let to = rows(to, pitch, extent)?;
    check_pattern(pattern, width * height)?;
    queue.enqueue_at(to.start, ur_command_t::USM_FILL_2D, order, |recorder| {
        recorder.fill_rows(to, pattern, extent)
    })
}

pub fn enqueue_usm_prefetch(
    queue: &Queue,
    start: Option<Address>,
    size: usize,
    flags: ur_usm_migration_flags_t,
    order: Order,
) -> Result {
    require_known_flags(flags, UR_USM_MIGRATION_FLAGS_MASK)?;
    let start = Address::of_range(start, size)?;
    queue.enqueue(ur_command_t::USM_PREFETCH, order, |recorder| match flags {
        // A hint, which UR lets be ignored: Level Zero migrates to the host only on a fault.
        UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST => Ok(()),
        _ => recorder.prefetch(start, size),
    })
}

pub fn enqueue_usm_advise(
    queue: &Queue,
    start: Option<Address>,
    size: usize,
    advice: ur_usm_advice_flags_t,
    order: Order,
) -> Result {
    let start = Address::of_range(start, size)?;
    queue.enqueue(ur_command_t::USM_ADVISE, order, |recorder| recorder.advise(start, size, advice))
}

pub fn enqueue_usm_host_alloc_exp(
    queue: &Queue,
    pool: Option<&UsmPool>,
    size: usize,
    properties: Option<&ur_exp_async_usm_alloc_properties_t>,
    order: Order,
) -> Result<Address> {
    check_allocation(properties)?;
    queue.allocate(pool, Kind::Host, size, order)
}

pub fn enqueue_usm_device_alloc_exp(
    queue: &Queue,
    pool: Option<&UsmPool>,
    size: usize,
    properties: Option<&ur_exp_async_usm_alloc_properties_t>,
    order: Order,
) -> Result<Address> {
    check_allocation(properties)?;
    queue.allocate(pool, Kind::Device(queue.device()), size, order)
}

pub fn enqueue_usm_shared_alloc_exp(
    queue: &Queue,
    pool: Option<&UsmPool>,
    size: usize,
    properties: Option<&ur_exp_async_usm_alloc_properties_t>,
    order: Order,
) -> Result<Address> {
    check_allocation(properties)?;
    queue.allocate(pool, Kind::Shared(queue.device()), size, order)
}

fn check_allocation(properties: Option<&ur_exp_async_usm_alloc_properties_t>) -> Result {
    require_known_flags(properties.map_or(0, |p| p.flags), UR_EXP_ASYNC_USM_ALLOC_FLAGS_MASK)
}

pub fn enqueue_usm_free_exp(
    queue: &Queue,
    _: Option<&UsmPool>,
    start: Option<Address>,
    order: Order,
) -> Result {
    queue.free(start, order)
}
