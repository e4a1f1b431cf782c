//! The Platform table.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_platform_info_t as Info, *};

use crate::common::*;

#[test]
fn a_platform_describes_itself() {
    on_gpu(&[("SOFT_GPU_API_VERSION", "1.13")], |gpu| {
        let ask = |name| info!(urPlatformGetInfo(gpu.platform, name));
        assert_eq!(ask(Info::NAME).text(), "Intel(R) oneAPI Unified Runtime over Level-Zero V2");
        assert_eq!(ask(Info::VENDOR_NAME).text(), "Intel(R) Corporation");
        assert_eq!(ask(Info::PROFILE).text(), "FULL_PROFILE");
        assert_eq!(ask(Info::VERSION).text(), "1.13");
        assert_eq!(ask(Info::BACKEND).value::<ur_backend_t>(), ur_backend_t::LEVEL_ZERO);
        assert_eq!(ask(Info::ADAPTER).value::<ur_adapter_handle_t>(), gpu.adapter);
        let mut version = ur_api_version_t(0);
        ok!(urPlatformGetApiVersion(gpu.platform, &mut version));
        assert_eq!(version, ur_api_version_t::CURRENT);
    });
}

#[test]
fn handles_are_listed_again_without_a_driver_call() {
    on_gpu(&[("SOFT_GPU_PRESET", "pvc-2x2")], |gpu| {
        let calls = soft_gpu::calls_during(|| {
            assert_eq!(list!(urPlatformGet(gpu.adapter)), [gpu.platform]);
            assert_eq!(list!(urDeviceGet(gpu.platform, ur_device_type_t::ALL)), gpu.devices);
        });
        assert_eq!(calls, 0);
    });
}

#[test]
fn the_native_handle_is_the_driver_and_leads_back() {
    on_gpu(&[], |gpu| {
        let mut driver = null_mut();
        ze!(zeDriverGet(&mut 1, &mut driver));
        let native: usize = get!(urPlatformGetNativeHandle(gpu.platform));
        assert_eq!(native, driver as usize);

        let mut found = null_mut();
        ok!(urPlatformCreateWithNativeHandle(native, gpu.adapter, null(), &mut found));
        assert_eq!(found, gpu.platform);
        for stranger in [0, get!(urDeviceGetNativeHandle(gpu.device))] {
            fails!(
                ERROR_INVALID_VALUE,
                urPlatformCreateWithNativeHandle(stranger, gpu.adapter, null(), &mut found)
            );
        }
    });
}

#[test]
fn front_end_options_are_translated() {
    on_gpu(&[], |gpu| {
        let precise = c"-ze-fp32-correctly-rounded-divide-sqrt";
        for (option, expected) in [
            (c"", c""),
            (c"-O0", c"-ze-opt-disable"),
            (c"-O1", c"-ze-opt-level=2"),
            (c"-O2", c"-ze-opt-level=2"),
            (c"-O3", c"-ze-opt-level=2"),
            (c"-ftarget-compile-fast", c"-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'"),
            (c"-foffload-fp32-prec-div", precise),
            (c"-foffload-fp32-prec-sqrt", precise),
        ] {
            let text: *const c_char =
                get!(urPlatformGetBackendOption(gpu.platform, option.as_ptr()));
            // SAFETY: the call gives a static C string.
            assert_eq!(unsafe { CStr::from_ptr(text) }, expected);
        }
        let platform = gpu.platform;
        fails!(
            ERROR_INVALID_VALUE,
            urPlatformGetBackendOption(platform, c"-O4".as_ptr(), &mut null())
        );
        assert!(last_error().contains("-O4"));
    });
}

#[test]
fn bad_input_gets_the_headers_codes() {
    on_gpu(&[], |&Gpu { adapter, platform, .. }| {
        let (mut handle, mut count, mut size) = (null_mut(), 0, 0);
        fails!(ERROR_INVALID_NULL_HANDLE, urPlatformGet(null_mut(), 0, null_mut(), &mut count));
        fails!(ERROR_INVALID_SIZE, urPlatformGet(adapter, 0, &mut handle, &mut count));
        fails!(ERROR_INVALID_VALUE, urPlatformGet(adapter, 0, null_mut(), null_mut()));

        let mut short = [7u8; 4];
        let (name, buffer) = (Info::NAME, short.as_mut_ptr().cast());
        fails!(
            ERROR_INVALID_NULL_HANDLE,
            urPlatformGetInfo(null_mut(), name, 4, buffer, &mut size)
        );
        fails!(
            ERROR_INVALID_ENUMERATION,
            urPlatformGetInfo(platform, Info(99), 4, buffer, &mut size)
        );
        fails!(ERROR_INVALID_SIZE, urPlatformGetInfo(platform, name, 0, buffer, &mut size));
        fails!(ERROR_INVALID_SIZE, urPlatformGetInfo(platform, name, 4, buffer, &mut size));
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urPlatformGetInfo(platform, name, 4, null_mut(), &mut size)
        );
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urPlatformGetInfo(platform, name, 0, null_mut(), null_mut())
        );
        assert_eq!(short, [7; 4]);

        let empty = c"".as_ptr();
        fails!(ERROR_INVALID_NULL_POINTER, urPlatformGetApiVersion(platform, null_mut()));
        fails!(ERROR_INVALID_NULL_POINTER, urPlatformGetNativeHandle(platform, null_mut()));
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urPlatformGetBackendOption(platform, null(), &mut null())
        );
        fails!(ERROR_INVALID_NULL_POINTER, urPlatformGetBackendOption(platform, empty, null_mut()));
        fails!(
            ERROR_INVALID_NULL_HANDLE,
            urPlatformCreateWithNativeHandle(0, null_mut(), null(), &mut handle)
        );
        assert_eq!(list!(urPlatformGet(adapter)), [platform]);
    });
}
