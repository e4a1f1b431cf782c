//! Which frees wait for a kernel that isn't given the memory.

use std::env;
use std::ffi::c_void;
use std::ptr::null_mut;

use testkit::xe::{Hold, Recording};
use ur_l0_sys::ze::{ze_structure_type_t as Tag, *};

use super::card::{Card, NO_EVENT, finish};
use super::events::BLOCKS;
use crate::real_driver::held::MUST_RETURN;

on_real_driver! { with super::super::card::run =>
    a_free_waits_for_kernels_with_indirect_access_unless_it_is_deferred
    a_free_of_used_memory_waits_for_its_engine_on_some_parts
}

const PLAIN: u32 = 0;
const BLOCKING: u32 = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE;
const DEFERRED: u32 = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE;
/// From Battlemage on, the driver may keep a smaller allocation for reuse, which can hide the wait.
const SIZE: usize = 320 << 20;

fn frees_drain_engines() -> bool {
    ["bmg", "pvc"].contains(&&*env::var("XE_DEVICE_PART").unwrap())
}

fn allocate(card: &Card) -> *mut c_void {
    let (stype, mut start) = (Tag::DEVICE_MEM_ALLOC_DESC, null_mut());
    let description = ze_device_mem_alloc_desc_t { stype, ..Default::default() };
    ze!(zeMemAllocDevice(card.context, &description, SIZE, 0, card.device, &mut start));
    ze!(zeContextMakeMemoryResident(card.context, card.device, start, SIZE));
    start
}

/// Holds a kernel, and frees `older`, or else an allocation that is made after the launch.
#[track_caller]
fn check_free(
    card: &Card,
    list: ze_command_list_handle_t,
    older: Option<*mut c_void>,
    policy: u32,
    waits: bool,
) {
    finish(list);
    let (recording, hold) = (Recording::start(), Hold::new(5));
    card.launch(list, 5, NO_EVENT);
    recording.kernel(5);
    let start = older.unwrap_or_else(|| allocate(card));
    let stype = Tag::MEMORY_FREE_EXT_DESC;
    let how = ze_memory_free_ext_desc_t { stype, freePolicy: policy, ..Default::default() };
    let limit = if waits { BLOCKS } else { MUST_RETURN };
    let ((), returned) = hold.during(limit, || ze!(zeMemFreeExt(card.context, &how, start)));
    assert_eq!(returned, !waits, "policy {policy}");
    finish(list);
}

fn a_free_waits_for_kernels_with_indirect_access_unless_it_is_deferred(card: &Card) {
    card.use_indirect_access();
    let list = card.list();
    for (policy, for_first, for_second) in
        [(PLAIN, true, frees_drain_engines()), (BLOCKING, true, true), (DEFERRED, false, false)]
    {
        check_free(card, list, None, policy, false);
        check_free(card, list, Some(allocate(card)), policy, for_first);
        let start = allocate(card);
        card.launch(list, 3, NO_EVENT);
        check_free(card, list, Some(start), policy, for_second);
    }
}

fn a_free_of_used_memory_waits_for_its_engine_on_some_parts(card: &Card) {
    let (list, zero) = (card.list(), [0_u8].as_ptr().cast());
    for policy in [PLAIN, BLOCKING, DEFERRED] {
        check_free(card, list, Some(allocate(card)), policy, false);
        let start = allocate(card);
        ze!(zeCommandListAppendMemoryFill(list, start, zero, 1, 64, NO_EVENT, 0, null_mut()));
        check_free(card, list, Some(start), policy, policy != DEFERRED && frees_drain_engines());
    }
}
