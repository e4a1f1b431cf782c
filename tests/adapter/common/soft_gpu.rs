//! The software GPU's hooks for tests. docs/guide/software-gpu.md describes them.

#![allow(dead_code, reason = "each hook is offered, whether or not a test needs it")]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::null;
use std::sync::LazyLock;

use libloading::Library;
use ur_l0_sys::ze::ze_result_t;

type Count = unsafe extern "C" fn(*const c_char) -> u64;
type Inject = unsafe extern "C" fn(*const c_char, u64, ze_result_t);

/// The very library that the Level Zero loader opens.
static DRIVER: LazyLock<Library> = LazyLock::new(|| super::libraries::open(path()));

pub fn path() -> PathBuf {
    testkit::built_library("ze_soft_gpu")
}

/// How often the driver's function of this name was called.
#[track_caller]
pub fn calls(function: &str) -> u64 {
    known(call!(DRIVER, softGpuCallCount as Count, (c_string(function).as_ptr())))
}

pub fn all_calls() -> u64 {
    call!(DRIVER, softGpuCallCount as Count, (null()))
}

/// How many driver calls `body` makes.
pub fn calls_during(body: impl FnOnce()) -> u64 {
    let before = all_calls();
    body();
    all_calls() - before
}

pub fn breaches() -> u64 {
    call!(DRIVER, softGpuBreachCount as unsafe extern "C" fn() -> u64, ())
}

/// How many objects of a kind, such as "event" or "allocation", exist.
#[track_caller]
pub fn live(kind: &str) -> u64 {
    known(call!(DRIVER, softGpuLiveObjects as Count, (c_string(kind).as_ptr())))
}

pub fn all_live() -> u64 {
    call!(DRIVER, softGpuLiveObjects as Count, (null()))
}

/// The bytes of all live allocations, images and physical memory.
pub fn held_bytes() -> usize {
    call!(DRIVER, softGpuHeldBytes as unsafe extern "C" fn() -> u64, ()) as usize
}

/// How many of this thread's waits have blocked while no command could run.
pub fn stalled_waits() -> u64 {
    call!(DRIVER, softGpuStalledWaits as unsafe extern "C" fn() -> u64, ())
}

/// The bytes of device memory that take host memory too, since a card imported them over PCIe.
pub fn mirrored_bytes() -> u64 {
    call!(DRIVER, softGpuMirroredBytes as unsafe extern "C" fn() -> u64, ())
}

/// The bytes of the copies so far that were appended for a copy engine.
pub fn copy_engine_bytes() -> u64 {
    call!(DRIVER, softGpuCopyEngineBytes as unsafe extern "C" fn() -> u64, ())
}

/// Makes a later call of `function`, or of any for "*", fail. The next call is the first, and
/// zero withdraws the pending errors.
pub fn inject(function: &str, nth: u64, error: ze_result_t) {
    call!(DRIVER, softGpuInjectError as Inject, (c_string(function).as_ptr(), nth, error))
}

/// Loses the devices for good at a later call. Zero withdraws that, and brings them back.
pub fn lose_device(function: &str, nth: u64) {
    type Lose = unsafe extern "C" fn(*const c_char, u64);
    call!(DRIVER, softGpuLoseDevice as Lose, (c_string(function).as_ptr(), nth))
}

/// Every function that the driver has.
pub fn functions() -> BTreeSet<&'static str> {
    type Name = unsafe extern "C" fn(u64) -> *const c_char;
    let names = (0..).map(|index| call!(DRIVER, softGpuFunctionName as Name, (index)));
    // SAFETY: a name is a C string that lasts.
    let text = |name| unsafe { CStr::from_ptr(name) }.to_str().expect("a name is ASCII");
    names.take_while(|name| !name.is_null()).map(text).collect()
}

/// The native image behind a bindless handle, or zero.
pub fn bindless_image(handle: usize) -> usize {
    call!(DRIVER, softGpuBindlessImage as unsafe extern "C" fn(u64) -> usize, (handle as u64))
}

/// While paused, no command starts.
pub fn pause(paused: bool) {
    call!(DRIVER, softGpuPause as unsafe extern "C" fn(c_int), (paused.into()))
}

/// Whether this thread is in a driver call. After its first call, it allocates nothing.
pub fn is_inside_driver() -> bool {
    call!(DRIVER, softGpuInsideDriver as unsafe extern "C" fn() -> c_int, ()) != 0
}

fn c_string(name: &str) -> CString {
    CString::new(name).expect("a name has no zero byte")
}

#[track_caller]
fn known(count: u64) -> u64 {
    assert_ne!(count, u64::MAX, "the software GPU doesn't know that name");
    count
}
