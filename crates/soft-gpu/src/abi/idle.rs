//! Idle mode: the driver describes its devices as usual, but does no work and checks nothing, so
//! that a benchmark sees only the cost of the layers above it.
//!
//! Lists, events and kernels are bare handles, with no object in the registry. Device memory is
//! addresses with no pages behind them.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ur_l0_sys::ze::*;

use crate::compiler::{Interface, Parameter, Signature};
use crate::config::settings;
use crate::function::entries;
use crate::handle;

const SUCCESS: ze_result_t = ze_result_t::SUCCESS;
/// Past what a process can map, as the addresses of device memory are on hardware.
const DEVICE_MEMORY: usize = 0xffff_8000_0000_0000;
const PAGE: usize = 1 << 16;

/// A function whose name starts with one of these just succeeds.
const DOING_NOTHING: &[&str] = &[
    "zeCommandListAppend",
    "zeCommandListClose",
    "zeCommandListHostSynchronize",
    "zeCommandListImmediateAppend",
    "zeCommandListReset",
    "zeCommandListUpdate",
    "zeCommandQueueExecute",
    "zeCommandQueueSynchronize",
    "zeContextMakeMemoryResident",
    "zeEventHost",
    "zeEventQueryStatus",
    "zeFenceHostSynchronize",
    "zeFenceQueryStatus",
    "zeFenceReset",
    "zeKernelSet",
    "zeModuleDynamicLink",
    "zeModuleGetProperties",
];

/// The address of the function that replaces `name` in idle mode. A function without a stand-in
/// works as usual, and so refuses bare handles.
pub fn stand_in(name: &str) -> Option<usize> {
    let function = match name {
        "zeEventCreate" | "zeFenceCreate" => create_third as *const (),
        "zeCommandListCreate"
        | "zeCommandListCreateImmediate"
        | "zeCommandQueueCreate"
        | "zeEventCounterBasedCreate"
        | "zexCounterBasedEventCreate2" => create_fourth as _,
        "zeEventPoolCreate" => create_fifth as _,
        "zeCommandListDestroy"
        | "zeCommandQueueDestroy"
        | "zeEventDestroy"
        | "zeEventPoolDestroy"
        | "zeFenceDestroy" => destroy::<()> as _,
        "zeCommandListGetNextCommandIdExp" => next_command as _,
        "zeCommandListGetNextCommandIdWithKernelsExp" => next_command_with_kernels as _,
        "zeCommandListIsGraphCaptureEnabledExt" => answer::<{ ze_result_t::QUERY_FALSE.0 }> as _,
        "zeCommandListIsGraphCaptureEnabledExp" => answer::<0x7fff_0001> as _,
        "zeMemAllocDevice" => allocate as _,
        "zeMemFree" => free as _,
        "zeMemFreeExt" => free_with_policy as _,
        "zeMemGetAllocProperties" => memory_properties as _,
        "zeModuleCreate" => create_module as _,
        "zeModuleDestroy" => destroy::<Interface> as _,
        "zeKernelCreate" => create_kernel as _,
        "zeKernelDestroy" => destroy::<Signature> as _,
        "zeKernelGetName" => kernel_name as _,
        "zeKernelGetProperties" => kernel_properties as _,
        "zeKernelSuggestGroupSize" => suggest_group_size as _,
        "zexKernelGetArgumentSize" => argument_size as _,
        _ if DOING_NOTHING.iter().any(|start| name.starts_with(start)) => answer::<0> as _,
        _ => return None,
    };
    Some(function as usize)
}

#[repr(C)]
struct Bare<T = ()>(ze_handle_t, T);

type Out<'a, T = ()> = &'a mut *mut Bare<T>;

fn create<T>(contents: T, out: Out<T>) -> ze_result_t {
    *out = Box::into_raw(Box::new(Bare(handle::new_header(), contents)));
    SUCCESS
}

// In C's calling convention a function may ignore its last arguments.
extern "C" fn answer<const CODE: u32>() -> ze_result_t {
    ze_result_t(CODE)
}

extern "C" fn create_third(_: usize, _: usize, out: Out) -> ze_result_t {
    create((), out)
}

extern "C" fn create_fourth(_: usize, _: usize, _: usize, out: Out) -> ze_result_t {
    create((), out)
}

extern "C" fn create_fifth(_: usize, _: usize, _: u32, _: usize, out: Out) -> ze_result_t {
    create((), out)
}

extern "C" fn destroy<T>(_: Box<Bare<T>>) -> ze_result_t {
    SUCCESS
}

extern "C" fn next_command(_: usize, _: usize, out: &mut u64) -> ze_result_t {
    static LAST: AtomicU64 = AtomicU64::new(0);
    *out = LAST.fetch_add(1, Relaxed) + 1;
    SUCCESS
}

extern "C" fn next_command_with_kernels(
    list: usize,
    description: usize,
    _: u32,
    _: usize,
    out: &mut u64,
) -> ze_result_t {
    next_command(list, description, out)
}

extern "C" fn allocate(
    _: usize,
    _: usize,
    size: usize,
    _: usize,
    _: usize,
    out: &mut usize,
) -> ze_result_t {
    static NEXT: AtomicUsize = AtomicUsize::new(DEVICE_MEMORY);
    *out = NEXT.fetch_add(size.div_ceil(PAGE).wrapping_mul(PAGE), Relaxed);
    SUCCESS
}

/// Calls a function's real implementation, which still serves host and shared memory.
macro_rules! working {
    ($name:ident($($argument:expr),*)) => {{
        let entry = entries().iter().find(|entry| entry.function.name == stringify!($name));
        // SAFETY: the bindings name each function's type after it, and the arguments are the caller's.
        entry.map_or(ze_result_t::ERROR_UNKNOWN, |entry| unsafe {
            std::mem::transmute::<usize, $name>(entry.address)($($argument),*)
        })
    }};
}

unsafe extern "C" fn free(context: ze_context_handle_t, start: *mut c_void) -> ze_result_t {
    if start as usize >= DEVICE_MEMORY { SUCCESS } else { working!(zeMemFree(context, start)) }
}

unsafe extern "C" fn free_with_policy(
    context: ze_context_handle_t,
    _: usize,
    start: *mut c_void,
) -> ze_result_t {
    // SAFETY: the caller's arguments. Nothing is ever in use, so the policies are alike.
    unsafe { free(context, start) }
}

unsafe extern "C" fn memory_properties(
    context: ze_context_handle_t,
    address: *const c_void,
    out: &mut ze_memory_allocation_properties_t,
    device: *mut ze_device_handle_t,
) -> ze_result_t {
    if (address as usize) < DEVICE_MEMORY {
        return working!(zeMemGetAllocProperties(context, address, out, device));
    }
    out.type_ = ze_memory_type_t::DEVICE;
    SUCCESS
}

unsafe extern "C" fn create_module(
    _: usize,
    _: usize,
    description: &ze_module_desc_t,
    out: Out<Interface>,
    log: Option<&mut usize>,
) -> ze_result_t {
    log.into_iter().for_each(|log| *log = 0);
    if description.pInputModule.is_null() {
        return ze_result_t::ERROR_UNSUPPORTED_FEATURE;
    }
    // SAFETY: the description holds this many bytes.
    let code =
        unsafe { std::slice::from_raw_parts(description.pInputModule, description.inputSize) };
    match std::panic::catch_unwind(|| Interface::read(code)) {
        Ok(Ok(interface)) => create(interface, out),
        _ => ze_result_t::ERROR_MODULE_BUILD_FAILURE,
    }
}

unsafe extern "C" fn create_kernel(
    module: &Bare<Interface>,
    description: &ze_kernel_desc_t,
    out: Out<Signature>,
) -> ze_result_t {
    // SAFETY: the description holds the name as a C string.
    let name = unsafe { CStr::from_ptr(description.pKernelName) };
    let kernel = module.1.kernels.iter().find(|kernel| kernel.name == name);
    kernel.map_or(ze_result_t::ERROR_INVALID_KERNEL_NAME, |kernel| create(kernel.clone(), out))
}

unsafe extern "C" fn kernel_name(
    kernel: &Bare<Signature>,
    size: &mut usize,
    out: *mut c_char,
) -> ze_result_t {
    let name = kernel.1.name.to_bytes_with_nul();
    if !out.is_null() {
        // SAFETY: the caller has room for `size` bytes.
        unsafe { out.copy_from(name.as_ptr().cast(), name.len().min(*size)) };
    }
    *size = name.len();
    SUCCESS
}

extern "C" fn kernel_properties(
    kernel: &Bare<Signature>,
    out: &mut ze_kernel_properties_t,
) -> ze_result_t {
    *out = ze_kernel_properties_t {
        stype: out.stype,
        pNext: out.pNext,
        numKernelArgs: kernel.1.parameters.len() as u32,
        maxSubgroupSize: 32,
        maxNumSubgroups: settings().gpu.max_group_size / 32,
        ..Default::default()
    };
    SUCCESS
}

extern "C" fn suggest_group_size(
    _: usize,
    global_x: u32,
    _: u32,
    _: u32,
    x: &mut u32,
    y: &mut u32,
    z: &mut u32,
) -> ze_result_t {
    (*x, *y, *z) = (1 << global_x.trailing_zeros().min(8), 1, 1);
    SUCCESS
}

extern "C" fn argument_size(kernel: &Bare<Signature>, index: u32, out: &mut u32) -> ze_result_t {
    *out = match kernel.1.parameters.get(index as usize) {
        Some(Parameter::Value { size, .. }) => *size as u32,
        _ => size_of::<usize>() as u32,
    };
    SUCCESS
}
