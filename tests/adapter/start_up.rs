//! Machines with no driver or several, and settings that make no sense.

use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{
    ZE_INIT_DRIVER_TYPE_FLAG_GPU, ze_init_driver_type_desc_t, ze_result_t, ze_structure_type_t,
};

use crate::common::*;

/// A folder whose path the parent and its children agree on.
fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[track_caller]
fn assert_no_platforms(vars: &[(&str, &str)], reason: &str) {
    let output = isolated(vars, || {
        let adapter = start_adapter();
        for _ in 0..2 {
            assert_eq!(list!(urPlatformGet(adapter)), []);
            assert!(last_error().contains(reason), "{}", last_error());
        }
        ok!(urAdapterRelease(adapter));
        ok!(urLoaderTearDown());
    });
    assert_eq!(output.stderr, "", "a machine without a GPU is no reason to print");
}

#[test]
fn without_a_level_zero_loader_there_are_no_platforms() {
    // An unusable file hides any loader that the system has.
    let broken = folder("broken-loader");
    fs::write(broken.join(libraries::ZE_LOADER_FILE), "").unwrap();
    let path = format!("{}:{}", broken.display(), testkit::oneapi_prefix().join("lib").display());
    assert_no_platforms(&[("LD_LIBRARY_PATH", &path)], "the Level Zero loader can't be opened");
}

#[test]
fn without_a_working_driver_there_are_no_platforms() {
    let reason = "no Level Zero driver started";
    assert_no_platforms(&[("ZE_ENABLE_ALT_DRIVERS", "libze_absent.so")], reason);
    // The mask leaves no device, so that `zeInit` fails, in a driver with nothing newer to try.
    let failing = [("ZE_AFFINITY_MASK", "9"), ("SOFT_GPU_MISSING", "zeInitDrivers")];
    assert_no_platforms(&failing, reason);
}

#[test]
fn either_way_of_starting_level_zero_is_enough() {
    for failing in ["zeInit", "zeInitDrivers"] {
        isolated(&[], || {
            // However often the loader tries.
            (1..10)
                .for_each(|nth| soft_gpu::inject(failing, nth, ze_result_t::ERROR_UNINITIALIZED));
            assert_eq!(list!(urPlatformGet(start_adapter())).len(), 1, "{}", last_error());
            assert!(soft_gpu::calls(failing) > 0);
        });
    }
}

#[test]
fn a_shortage_while_probing_passes() {
    isolated(&[], || {
        let adapter = start_adapter();
        soft_gpu::inject("zeDeviceGetProperties", 1, ze_result_t::ERROR_OUT_OF_HOST_MEMORY);
        fails!(ERROR_OUT_OF_HOST_MEMORY, urPlatformGet(adapter, 0, null_mut(), &mut 0));
        assert_eq!(list!(urPlatformGet(adapter)).len(), 1);
    });
}

/// Runs `body` with two copies of the software GPU as drivers.
#[track_caller]
pub fn with_two_drivers(test: &str, vars: &[(&str, &str)], body: impl FnOnce()) {
    let copy = folder(test).join("libze_second_gpu.so");
    let drivers = format!("{},{}", soft_gpu::path().display(), copy.display());
    isolated(&[&[("ZE_ENABLE_ALT_DRIVERS", &*drivers)], vars].concat(), || {
        fs::copy(soft_gpu::path(), &copy).unwrap();
        body();
        fs::remove_file(&copy).unwrap();
    });
}

#[test]
fn drivers_listed_in_opposite_orders_give_a_platform_each() {
    const REVERSED: &str = "
        int zeDriverGet(int *count, void **drivers) {
            int result = REAL(zeDriverGet)(count, drivers);
            if (drivers) { void *first = drivers[0]; drivers[0] = drivers[1]; drivers[1] = first; }
            return result;
        }";
    with_two_drivers("opposite-orders", &[], || {
        libraries::load_ze_loader_with(REVERSED);
        let platforms = list!(urPlatformGet(start_adapter()));
        let device_of = |platform: &_| list!(urDeviceGet(*platform, ur_device_type_t::ALL))[0];
        let [a, b] = platforms.iter().map(device_of).collect::<Vec<_>>()[..] else {
            panic!("{} platforms", platforms.len());
        };
        let owner = |device| tree::ask(device, ur_device_info_t::PLATFORM).value();
        assert_eq!(platforms, [a, b].map::<_, ur_platform_handle_t>(owner));

        let mut kinds = ze_init_driver_type_desc_t {
            stype: ze_structure_type_t::INIT_DRIVER_TYPE_DESC,
            flags: ZE_INIT_DRIVER_TYPE_FLAG_GPU,
            ..Default::default()
        };
        let (mut newer, mut older) = ([null_mut(); 2], [null_mut(); 2]);
        ze!(zeInitDrivers(&mut 2, newer.as_mut_ptr(), &mut kinds));
        ze!(zeDriverGet(&mut 2, older.as_mut_ptr()));
        assert_eq!(older, [newer[1], newer[0]]);
        let native = |index: usize| get!(urPlatformGetNativeHandle(platforms[index]));
        assert_eq!([0, 1].map(native), newer.map(|driver| driver as usize));
    });
}

#[test]
fn a_broken_driver_does_not_hide_another() {
    const FIRST_DRIVER_FAILS: &str = "
        int zeDeviceGet(void *driver, int *count, void **devices) {
            static void *broken;
            if (!broken) broken = driver;
            return driver == broken ? 0x7ffffffe : REAL(zeDeviceGet)(driver, count, devices);
        }";
    with_two_drivers("broken-driver", &[], || {
        libraries::load_ze_loader_with(FIRST_DRIVER_FAILS);
        assert_eq!(list!(urPlatformGet(start_adapter())).len(), 1);
    });
}

#[test]
fn a_driver_without_a_gpu_is_asked_nothing_more() {
    const ONE_DEVICE_IS_AN_NPU: &str = "
        struct properties { char head[16]; int type; };
        int zeDeviceGetProperties(void *device, struct properties *out) {
            static void *first;
            int result = REAL(zeDeviceGetProperties)(device, out);
            if (!first) first = device;
            if ((device == first) == IS_FIRST) out->type = 5;
            return result;
        }";
    for is_first in [1, 0] {
        with_two_drivers("npu", &[], || {
            libraries::load_ze_loader_with(&format!(
                "#define IS_FIRST {is_first}{ONE_DEVICE_IS_AN_NPU}"
            ));
            let gpu = Gpu::start();
            assert_eq!(list!(urPlatformGet(gpu.adapter)), [gpu.platform]);
            // The counts are those of the first driver.
            let by_the_adapter = ["zeDriverGet", "zeDeviceGet", "zeDeviceGetProperties"];
            let by_the_loader = ["zeDriverGetProperties", "zeDriverGetExtensionProperties"];
            let is_needed = |name: &str| {
                name.starts_with("zeInit")
                    || by_the_adapter.contains(&name)
                    || by_the_loader.contains(&name)
            };
            let mut others = soft_gpu::functions();
            others.retain(|name| soft_gpu::calls(name) > 0 && !is_needed(name));
            assert_eq!(others.is_empty(), is_first == 1, "{others:?}");
        });
    }
}

#[test]
fn a_bad_setting_is_ignored_with_one_warning_that_says_what_to_use() {
    for (name, accepted) in [
        ("UR_L0_EXPOSE_CSLICE_IN_AFFINITY_PARTITIONING", "1, 0, on, off"),
        ("SYCL_PI_LEVEL_ZERO_BATCH_SIZE", "a whole number"),
        ("UR_L0_USM_RESIDENT", "0xHSD"),
        ("UR_LOG_LEVEL_ZERO", "level:debug|info"),
    ] {
        let output = on_gpu(&[(name, "plenty")], |gpu| assert_eq!(gpu.devices.len(), 1));
        let warning = format!("ur-l0-rs: ignoring {name}=\"plenty\": use {accepted}");
        assert_eq!(output.stderr.matches(&warning).count(), 1, "{}", output.stderr);
    }
}
