//! A process with our adapter over the software GPU.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Duration;

use testkit::Output;
use ur_l0_sys::ur::*;

use super::{libraries, soft_gpu};

/// Kept for `last_error`, since a forked or exiting process can't ask for the adapter again.
static ADAPTER: AtomicPtr<ur_adapter_handle_t_> = AtomicPtr::new(null_mut());

/// The first platform and its devices.
pub struct Gpu {
    pub adapter: ur_adapter_handle_t,
    pub platform: ur_platform_handle_t,
    pub devices: Vec<ur_device_handle_t>,
    /// The first of them.
    pub device: ur_device_handle_t,
}

// SAFETY: UR's handles may be used from any thread.
unsafe impl Sync for Gpu {}

impl Gpu {
    pub fn start() -> Self {
        let adapter = start_adapter();
        let platform = platforms(adapter).first().copied();
        let platform = platform.unwrap_or_else(|| panic!("{}", super::last_error()));
        let devices = list!(urDeviceGet(platform, ur_device_type_t::ALL));
        Self { adapter, platform, device: devices[0], devices }
    }
}

/// Up to oneAPI 2025.2, the last release with this launch, `urPlatformGet` takes an array.
fn platforms(mut adapter: ur_adapter_handle_t) -> Vec<ur_platform_handle_t> {
    // SAFETY: the symbol is not used.
    if unsafe { super::UR_LOADER.get::<*const ()>("urEnqueueKernelLaunchCustomExp") }.is_err() {
        return list!(urPlatformGet(adapter));
    }
    let (mut all, mut count) = (vec![null_mut(); 8], 0);
    let code = call!(
        super::UR_LOADER,
        urPlatformGet as ur_l0_sys::release::v2025_2_2::urPlatformGet,
        (&mut adapter, 1, 8, all.as_mut_ptr(), &mut count)
    );
    assert_eq!(code, ur_result_t::SUCCESS);
    all.truncate(count as usize);
    all
}

/// Runs `body` in a process of its own, once the devices are listed.
#[track_caller]
pub fn on_gpu(vars: &[(&str, &str)], body: impl FnOnce(&Gpu)) -> Output {
    isolated(vars, || body(&Gpu::start()))
}

/// Runs `body` in a process of its own, where nothing has started. `vars` win over the harness's.
#[track_caller]
pub fn isolated(vars: &[(&str, &str)], body: impl FnOnce()) -> Output {
    isolated_within(testkit::DEFAULT_TIMEOUT, vars, body)
}

#[track_caller]
pub fn isolated_within(timeout: Duration, vars: &[(&str, &str)], body: impl FnOnce()) -> Output {
    let (adapter, driver) = (libraries::adapter(), soft_gpu::path());
    let defaults = [
        ("UR_ADAPTERS_FORCE_LOAD", &*adapter.to_string_lossy()),
        ("ZE_ENABLE_ALT_DRIVERS", &*driver.to_string_lossy()),
        // Its reports must come to stderr, to be seen below.
        ("SOFT_GPU_REPORT", ""),
    ];
    let output = testkit::isolated_within(timeout, &[&defaults, vars].concat(), body);
    let stderr = &output.stderr;
    assert!(!stderr.contains("soft-gpu: "), "the software GPU objects, with {vars:?}:\n{stderr}");
    output
}

/// Starts Intel's loader, but not yet Level Zero.
pub fn start_adapter() -> ur_adapter_handle_t {
    ok!(urLoaderInit(0, null_mut()));
    let [adapter] = list!(urAdapterGet())[..] else { panic!("the loader has no single adapter") };
    ADAPTER.store(adapter, Ordering::Relaxed);
    adapter
}

pub(super) fn started_adapter() -> Option<ur_adapter_handle_t> {
    Some(ADAPTER.load(Ordering::Relaxed)).filter(|adapter| !adapter.is_null())
}

#[test]
#[should_panic(expected = "soft-gpu: leak: ")]
fn a_leak_fails_the_test() {
    on_gpu(&[], |gpu| {
        let driver: usize = get!(urPlatformGetNativeHandle(gpu.platform));
        let stype = ur_l0_sys::ze::ze_structure_type_t::CONTEXT_DESC;
        let plain = ur_l0_sys::ze::ze_context_desc_t { stype, ..Default::default() };
        ze!(zeContextCreate(driver as _, &plain, &mut null_mut()));
    });
}
