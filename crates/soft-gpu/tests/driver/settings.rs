//! The settings for versions, extensions and failures, and what a bad value of any setting gets.

use std::ptr::null_mut;

use crate::support::*;

fn version_string(gpu: Gpu) -> String {
    let get: zeIntelGetDriverVersionString = gpu.function("zeIntelGetDriverVersionString").unwrap();
    let mut size = 0;
    assert_eq!(call!(get, gpu.driver, null_mut(), &mut size), Code::SUCCESS);
    let mut version = vec![0; size];
    assert_eq!(call!(get, gpu.driver, version.as_mut_ptr(), &mut size), Code::SUCCESS);
    text(&version)
}

#[test]
fn an_older_api_version_lacks_the_newer_functions() {
    correct(&[("SOFT_GPU_API_VERSION", "1.6")], |gpu| {
        let mut version = ze_api_version_t(0);
        ok!(zeDriverGetApiVersion(gpu.driver, &mut version));
        assert_eq!((version, version_string(gpu).as_str()), (ze_api_version_t::_1_6, "1.6.39122"));
        gpu.immediate(0).finish();
        assert_ne!(ze!(zeDeviceGetRootDevice(gpu.device, &mut null_mut())), Code::SUCCESS);
        assert!(gpu.function::<fn()>("zeDeviceGetRootDevice").is_none());
    });
}

#[test]
fn the_driver_version_is_given_as_text_and_packed() {
    for (setting, expected, packed) in [
        ("", "1.15.39122", 0x010f_98d2),
        ("1.3.258 + 4", "1.3.258+4", 0x0103_0102),
        ("dev-build", "dev-build", u32::MAX),
    ] {
        correct(&[("SOFT_GPU_DRIVER_VERSION", setting)], |gpu| {
            let properties: ze_driver_properties_t = get!(zeDriverGetProperties(gpu.driver));
            assert_eq!(
                (version_string(gpu).as_str(), properties.driverVersion),
                (expected, packed)
            );
        });
    }
}

#[test]
fn extensions_can_be_removed_added_and_given_a_version() {
    let changes = "-zex_counter_based_event, +ZE_made_up, +ZE_experimental_global_offset:1.2";
    correct(&[("SOFT_GPU_EXTENSIONS", changes)], |gpu| {
        let extensions: Vec<ze_driver_extension_properties_t> =
            all!(zeDriverGetExtensionProperties(gpu.driver));
        let version = |name| {
            extensions.iter().find(|found| text(&found.name) == name).map(|found| found.version)
        };
        let names = ["ZEX_counter_based_event", "ZE_made_up", "ZE_experimental_global_offset"];
        assert_eq!(names.map(version), [None, Some(0x1_0000), Some(0x1_0002)]);
        assert!(gpu.function::<fn()>("zexCounterBasedEventCreate2").is_none());
    });
}

#[test]
fn a_missing_function_is_null_everywhere() {
    correct(&[("SOFT_GPU_MISSING", "ZEDEVICEGETSTATUS, zeIntelGetDriverVersionString")], |gpu| {
        assert_ne!(ze!(zeDeviceGetStatus(gpu.device)), Code::SUCCESS);
        assert_eq!(count("softGpuCallCount", Some("zeDeviceGetStatus")), 0);
        assert!(gpu.function::<fn()>("zeIntelGetDriverVersionString").is_none());
    });
}

#[test]
fn failures_can_be_planned() {
    let plan = "zeMemAllocDevice:2:out_of_device_memory, zeMemAllocDevice : 3 : 0x70000001";
    correct(&[("SOFT_GPU_FAIL", plan)], |gpu| {
        let errors = [(); 4].map(|()| gpu.try_device_memory(1, false).err());
        assert_eq!(
            errors,
            [None, Some(Code::ERROR_OUT_OF_DEVICE_MEMORY), Some(Code::ERROR_DEVICE_LOST), None]
        );
    });
}

#[test]
fn a_bad_value_stops_the_driver_with_its_cause() {
    let cases = [
        ("SOFT_GPU_PRESET", "a770", "not one of bmg, dg2, pvc, pvc-2x2, tgllp, mtl, lnl, ptl"),
        ("SOFT_GPU_CARDS", "0", "from 1 to 64"),
        ("SOFT_GPU_TILES", "two", "from 1 to 4"),
        ("SOFT_GPU_ENGINES", "1,x", "`x` is not a whole number"),
        ("SOFT_GPU_MEMORY", "16 parsecs", "not a size"),
        ("SOFT_GPU_PEERS", "0>1", "from 0 to 0"),
        ("SOFT_GPU_TIMER", "1000:65", "from 1 to 64"),
        ("SOFT_GPU_SEED", "-1", "not a whole number"),
        ("SOFT_GPU_API_VERSION", "2.0", "not a version from 1.0"),
        ("SOFT_GPU_DRIVER_VERSION", "1.15", "major.minor.build"),
        ("SOFT_GPU_EXTENSIONS", "ZE_extension_eu_count", "neither + nor -"),
        ("SOFT_GPU_EXTENSIONS", "-ZE_misspelt", "not an extension"),
        ("SOFT_GPU_MISSING", "zeMisspelt", "not a function"),
        ("SOFT_GPU_FAIL", "zeInit:1", "function:nth:error"),
        ("SOFT_GPU_FAIL", "zeInit:1:oops", "DEVICE_LOST"),
        ("ZE_FLAT_DEVICE_HIERARCHY", "deep", "FLAT, COMPOSITE, COMBINED"),
        ("ZE_AFFINITY_MASK", "0.a", "`a` is not a whole number"),
    ];
    for (name, value, cause) in cases {
        let Output { stderr, .. } =
            process(&[(name, value)], || assert_ne!(ze!(zeInit(0)), Code::SUCCESS));
        assert!(
            stderr.starts_with(&format!("soft-gpu: {name}: ")) && stderr.contains(cause),
            "{stderr}"
        );
    }
}
