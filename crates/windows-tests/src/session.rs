//! UR, started, with a context, a queue and some memory on the first GPU.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

/// Of `Session::memory`, in bytes.
pub const SIZE: usize = 4096;

pub struct Session {
    pub adapter: ur_adapter_handle_t,
    pub platform: ur_platform_handle_t,
    pub device: ur_device_handle_t,
    pub context: ur_context_handle_t,
    pub queue: ur_queue_handle_t,
    pub memory: *mut c_void,
}

// SAFETY: UR's handles may be used from any thread.
unsafe impl Send for Session {}
// SAFETY: likewise.
unsafe impl Sync for Session {}

/// The loader also has an OpenCL adapter built in.
pub fn start_adapter() -> ur_adapter_handle_t {
    ok!(urLoaderInit(0, null_mut()));
    let is_level_zero = |adapter: &ur_adapter_handle_t| {
        info!(u32, urAdapterGetInfo(*adapter, ur_adapter_info_t::BACKEND))
            == ur_backend_t::LEVEL_ZERO.0
    };
    let (ours, others): (Vec<_>, Vec<_>) =
        list!(urAdapterGet()).into_iter().partition(is_level_zero);
    others.into_iter().for_each(|other| ok!(urAdapterRelease(other)));
    let [adapter] = ours[..] else { panic!("there are {} Level Zero adapters", ours.len()) };
    adapter
}

/// Up to oneAPI 2025.2, the last release with this launch, `urPlatformGet` takes an array.
fn first_platform(mut adapter: ur_adapter_handle_t) -> ur_platform_handle_t {
    let (loader, mut platform) = (crate::calls::Dll::unified_runtime(), null_mut());
    if !loader.exports("urEnqueueKernelLaunchCustomExp") {
        return list!(urPlatformGet(adapter))[0];
    }
    let code = call!(
        loader,
        "urPlatformGet" => ur_l0_sys::release::v2025_2_2::urPlatformGet,
        (&mut adapter, 1, 1, &mut platform, null_mut())
    );
    assert_eq!(code, ur_result_t::SUCCESS);
    platform
}

impl Session {
    pub fn start() -> Self {
        let adapter = start_adapter();
        let platform = first_platform(adapter);
        let device = list!(urDeviceGet(platform, ur_device_type_t::GPU))[0];
        let context = get!(urContextCreate(1, &device, null()));
        let queue = get!(urQueueCreate(context, device, null()));
        let memory = get!(urUSMDeviceAlloc(context, device, null(), null_mut(), SIZE));
        Self { adapter, platform, device, context, queue, memory }
    }

    /// It lies in the adapter's DLL.
    pub fn dispatch_table(&self) -> *const c_void {
        // SAFETY: it is word zero of every handle.
        unsafe { *self.adapter.cast() }
    }

    /// Fills `SIZE` bytes, and doesn't wait.
    pub fn fill(&self, start: usize, pattern: &[u8]) -> ur_event_handle_t {
        let (length, pattern) = (pattern.len(), pattern.as_ptr().cast());
        get!(urEnqueueUSMFill(self.queue, start as _, length, pattern, SIZE, 0, null()))
    }

    pub fn read(&self, start: usize) -> Vec<u8> {
        let mut bytes = vec![0u8; SIZE];
        let to = bytes.as_mut_ptr().cast();
        ok!(urEnqueueUSMMemcpy(self.queue, true, to, start as _, SIZE, 0, null(), null_mut()));
        bytes
    }

    /// Allocates, fills, copies, checks and frees.
    pub fn work(&self, seed: u8) {
        let memory = get!(urUSMDeviceAlloc(self.context, self.device, null(), null_mut(), SIZE));
        let pattern = [seed, !seed];
        ok!(urEventRelease(self.fill(memory as usize, &pattern)));
        assert_eq!(self.read(memory as usize), pattern.repeat(SIZE / 2));
        ok!(urUSMFree(self.context, memory));
    }

    pub fn end(&self) {
        ok!(urQueueRelease(self.queue));
        ok!(urUSMFree(self.context, self.memory));
        ok!(urContextRelease(self.context));
        ok!(urAdapterRelease(self.adapter));
        ok!(urLoaderTearDown());
    }
}
