//! The `softGpu*` exports, through which tests observe the driver and inject faults. A test opens
//! this library itself to find them, since the loader knows nothing of them.

use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{UnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use ur_l0_sys::ze::{ze_image_handle_t, ze_result_t};

use crate::api::transfer::COPY_ENGINE_BYTES;
use crate::function::{Fault, Function, entries};
use crate::object::{bindless, footprint, memory};
use crate::{engine, process, report};

const OBJECT_KINDS: &[&str] = &[
    "context",
    "command queue",
    "command list",
    "fence",
    "graph",
    "executable graph",
    "event pool",
    "event",
    "module",
    "build log",
    "kernel",
    "image",
    "sampler",
    "semaphore",
    "allocation",
    "imported pointer",
    "reservation",
    "physical memory",
    "ipc handle",
];

/// The answer to a misspelt name: a zero would let a test pass that checks nothing.
const NO_ANSWER: u64 = u64::MAX;

fn answer(hook: impl FnOnce() -> Result<u64, String> + UnwindSafe) -> u64 {
    let outcome = catch_unwind(hook).unwrap_or(Ok(NO_ANSWER));
    outcome.inspect_err(|problem| report::complain(problem)).unwrap_or(NO_ANSWER)
}

/// # Safety
/// `text` is null or a C string.
unsafe fn optional<'a>(text: *const c_char) -> Option<&'a str> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str().unwrap_or("?"))
}

/// How often `function` was called, or any function if it is null.
///
/// # Safety
/// `function` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn softGpuCallCount(function: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    let name = unsafe { optional(function) };
    answer(|| Ok(Function::named(name.unwrap_or("*"))?.call_count()))
}

#[unsafe(no_mangle)]
pub extern "C" fn softGpuBreachCount() -> u64 {
    report::breach_count()
}

/// How many objects of `kind` exist, or of any kind if it is null.
///
/// # Safety
/// `kind` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn softGpuLiveObjects(kind: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    let kind = unsafe { optional(kind) };
    answer(|| {
        let kind = kind.map(|kind| kind.trim().to_lowercase().replace(['_', '-'], " "));
        if let Some(kind) = kind.as_deref().filter(|kind| !OBJECT_KINDS.contains(kind)) {
            return Err(format!("`{kind}` is no kind of object: {}", OBJECT_KINDS.join(", ")));
        }
        let wanted = |live: &&report::LiveObject| kind.as_ref().is_none_or(|k| k == live.kind);
        Ok(process::live_objects().iter().filter(wanted).count() as u64)
    })
}

/// The bytes of all live allocations, images and physical memory.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuHeldBytes() -> u64 {
    footprint::held()
}

/// The most that [`softGpuHeldBytes`] has been.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuPeakBytes() -> u64 {
    footprint::peak()
}

/// How many of the calling thread's waits have blocked while no command could run. Such a wait
/// depends on the host, however fast the machine is.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuStalledWaits() -> u64 {
    engine::STALLED_WAITS.get()
}

/// The bytes of live device memory that a card has imported over PCIe.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuMirroredBytes() -> u64 {
    answer(|| Ok(memory::mirrored_bytes()))
}

/// The bytes of the copies so far that were appended for a copy engine.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuCopyEngineBytes() -> u64 {
    COPY_ENGINE_BYTES.load(Relaxed)
}

/// Makes the `nth_from_now` call of `function`, or of any function if it is null, return `error`.
/// The next call is the first; zero withdraws the function's pending errors.
///
/// # Safety
/// `function` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn softGpuInjectError(
    function: *const c_char,
    nth_from_now: u64,
    error: ze_result_t,
) {
    // SAFETY: the caller's promise.
    let name = unsafe { optional(function) };
    answer(|| {
        Function::named(name.unwrap_or("*"))?.inject(nth_from_now, Fault::Error(error));
        Ok(0)
    });
}

/// Loses the devices at the `nth_from_now` call of `function`, or of any function if it is null.
/// Zero withdraws the function's pending faults, and brings the devices back.
///
/// # Safety
/// `function` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn softGpuLoseDevice(function: *const c_char, nth_from_now: u64) {
    // SAFETY: the caller's promise.
    let name = unsafe { optional(function) };
    answer(|| {
        Function::named(name.unwrap_or("*"))?.inject(nth_from_now, Fault::Loss);
        if nth_from_now == 0 {
            engine::recover();
        }
        Ok(0)
    });
}

/// The name of one of the driver's functions, or null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuFunctionName(index: u64) -> *const c_char {
    static NAMES: LazyLock<Vec<CString>> = LazyLock::new(|| {
        entries().iter().filter_map(|entry| CString::new(entry.function.name).ok()).collect()
    });
    NAMES.get(index as usize).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// The image that a kernel would find through a bindless handle, or null if none is resident.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuBindlessImage(offset: u64) -> ze_image_handle_t {
    bindless::image_at(offset as usize).unwrap_or(0) as _
}

/// While paused, no command starts.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuPause(paused: c_int) {
    let _ = catch_unwind(|| engine::pause(paused != 0));
}

/// Whether the calling thread is inside a driver call. It allocates nothing.
#[unsafe(no_mangle)]
pub extern "C" fn softGpuInsideDriver() -> c_int {
    Function::current().is_some().into()
}
