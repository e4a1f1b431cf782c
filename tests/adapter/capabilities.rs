//! What is probed once per driver, as the log's line of capabilities shows it.

use std::collections::HashMap;

use ur_l0_sys::ur::ur_device_info_t as Info;
use ur_l0_sys::ur::ur_result_t;

use crate::common::libraries::{load_ze_loader_with, load_ze_loader_without};
use crate::common::tree::{ask, two_cards, whole_tree};
use crate::common::*;

pub const MUTABLE_LIST_FUNCTIONS: [&str; 6] = [
    "zeCommandListGetNextCommandIdExp",
    "zeCommandListGetNextCommandIdWithKernelsExp",
    "zeCommandListUpdateMutableCommandsExp",
    "zeCommandListUpdateMutableCommandSignalEventExp",
    "zeCommandListUpdateMutableCommandWaitEventsExp",
    "zeCommandListUpdateMutableCommandKernelsExp",
];

/// The line's fields, and the driver's `version`. `prepare` runs before Level Zero starts.
#[track_caller]
fn probe(vars: &[(&str, &str)], prepare: impl FnOnce()) -> HashMap<String, String> {
    let log = isolated(&[vars, &[("UR_LOG_LEVEL_ZERO", "level:info")]].concat(), || {
        prepare();
        Gpu::start();
    });
    let line = log.stderr.lines().find_map(|line| line.strip_prefix("<LEVEL_ZERO>[INFO]: driver "));
    let (version, fields) = line.and_then(|line| line.split_once(": Capabilities {")).unwrap();
    let fields = fields.trim_end_matches('}').split(',').filter_map(|field| field.split_once(':'));
    let owned = |(name, value): (&str, &str)| (name.trim().into(), value.trim().into());
    fields.chain([("version", version)]).map(owned).collect()
}

/// Where the table of `capability` comes from, with these extensions listed, and just these of its
/// functions to be had from the loader and from the driver. None of them is ever called.
#[track_caller]
fn source(capability: &str, extensions: &str, in_loader: &[&str], in_driver: &[&str]) -> String {
    let exports: String = in_loader.iter().map(|name| format!("void {name}(void) {{}}")).collect();
    let replacements = format!(
        r#"{exports}
        int zeDriverGetExtensionFunctionAddress(void *driver, const char *name, void **address) {{
            *address = (void *)zeDriverGetExtensionFunctionAddress;
            if (strstr("{}", name)) return 0;
            return REAL(zeDriverGetExtensionFunctionAddress)(driver, name, address);
        }}"#,
        in_driver.join(" ")
    );
    let prepare = || load_ze_loader_with(&replacements);
    probe(&[("SOFT_GPU_EXTENSIONS", extensions)], prepare)[capability].clone()
}

#[test]
fn the_drivers_version_opens_each_gate_at_its_build() {
    for (capability, last_without, first_with) in [
        ("in_order_lists", "1.6.32148", "1.6.32149"),
        ("sub_group_clock", "1.6.34665+9", "1.6.34666"),
        ("copy_offload_flag", "1.13.40000", "1.14.0"),
        ("launch_with_arguments", "1.14.36034", "1.14.36035+1"),
        ("launch_with_arguments", "1.9.60000", "dev-build"),
    ] {
        for (version, expected) in [(last_without, "false"), (first_with, "true")] {
            let found = probe(&[("SOFT_GPU_DRIVER_VERSION", version)], || ());
            assert_eq!(
                [&found["version"], &found[capability]],
                [version, expected],
                "{capability}"
            );
        }
    }
}

#[test]
fn the_user_may_ask_for_in_order_lists_before_their_gate() {
    let vars = [("SOFT_GPU_DRIVER_VERSION", "1.6.32148"), ("UR_L0_USE_DRIVER_INORDER_LISTS", "1")];
    assert_eq!(probe(&vars, || ())["in_order_lists"], "true");
}

#[test]
fn without_a_version_string_the_packed_version_counts() {
    let vars = [
        ("SOFT_GPU_DRIVER_VERSION", "1.6.32148+4"),
        ("SOFT_GPU_EXTENSIONS", "-ZE_intel_get_driver_version_string"),
    ];
    let found = probe(&vars, || ());
    assert_eq!([&found["version"], &found["in_order_lists"]], ["1.6.32148", "false"]);
}

#[test]
fn each_extension_switches_its_own_capability() {
    let all = probe(&[], || ());
    for (extension, capability) in [
        ("ZE_experimental_global_offset", "global_offset"),
        ("ZE_experimental_module_program", "module_program"),
        ("ZE_experimental_event_pool_counter_based", "counter_event_pools"),
        ("ZE_experimental_immediate_command_list_append", "immediate_append"),
        ("ZE_extension_eu_count", "eu_count"),
        ("ZEX_counter_based_event", "intel_counter_events"),
        ("ZEX_driver_import_host_pointer", "import"),
        ("ZEX_intel_experimental_queue_copy_operations_offload_hint", "copy_offload_extension"),
    ] {
        let found = probe(&[("SOFT_GPU_EXTENSIONS", &format!("-{extension}"))], || ());
        assert!(["false", "None"].contains(&&*found[capability]), "{capability}");
        assert_ne!(found[capability], all[capability], "{capability}");
    }
}

#[test]
fn a_newer_minor_version_satisfies_but_a_newer_major_does_not() {
    for (version, expected) in [("1.7", "true"), ("2.0", "false")] {
        let listed = format!("+ZE_extension_eu_count:{version}");
        assert_eq!(probe(&[("SOFT_GPU_EXTENSIONS", &listed)], || ())["eu_count"], expected);
    }
}

#[test]
fn immediate_append_comes_from_the_loader_or_not_at_all() {
    let function = "zeCommandListImmediateAppendCommandListsExp";
    assert_eq!(source("immediate_append", "", &[function], &[]), "Some(loader)");
    assert_eq!(probe(&[], || load_ze_loader_without(function))["immediate_append"], "None");
    assert_eq!(probe(&[("SOFT_GPU_MISSING", function)], || ())["immediate_append"], "None");
}

#[test]
fn mutable_lists_come_whole_from_the_driver_and_from_version_1_1_from_the_loader() {
    let (all, name) = (MUTABLE_LIST_FUNCTIONS, "+ZE_experimental_mutable_command_list");
    let newer = format!("{name}:1.1");
    assert_eq!(source("mutable_lists", &name.replace('+', "-"), &all, &all), "None");
    assert_eq!(source("mutable_lists", name, &all, &all), "Some(driver)");
    assert_eq!(source("mutable_lists", &newer, &all, &all), "Some(loader)");
    for missing in all {
        for listed in [name, &newer] {
            let vars = [("SOFT_GPU_EXTENSIONS", listed), ("SOFT_GPU_MISSING", missing)];
            assert_eq!(probe(&vars, || ())["mutable_lists"], "None", "{missing}");
        }
        let found = probe(&[("SOFT_GPU_EXTENSIONS", &newer)], || load_ze_loader_without(missing));
        assert_eq!(found["mutable_lists"], "None", "{missing}");
    }
}

#[test]
fn a_listed_extension_with_a_null_function_is_off() {
    let all = probe(&[], || ());
    for (function, capability) in [
        ("zexDriverImportExternalPointer", "import"),
        ("zexDriverReleaseImportedPointer", "import"),
        ("zexKernelGetArgumentSize", "argument_sizes"),
        ("zexCounterBasedEventCreate2", "intel_counter_events"),
        ("zeCommandListAppendHostFunction", "host_tasks"),
    ] {
        let found = probe(&[("SOFT_GPU_MISSING", function)], || ());
        assert_eq!([&all[capability], &found[capability]], ["Some(driver)", "None"], "{function}");
    }
    let graphs = [("SOFT_GPU_API_VERSION", "1.17")];
    assert_eq!(probe(&graphs, || ())["graphs"], "Some(loader)");
    let older_loader = || load_ze_loader_without("zeGraphCreateExt");
    assert_eq!(probe(&graphs, older_loader)["graphs"], "Some(driver)");

    let missing = "zeDeviceGetVectorWidthPropertiesExt,zeDevicePciGetPropertiesExt";
    on_gpu(&[("SOFT_GPU_MISSING", missing)], |gpu| {
        assert_eq!(ask(gpu.device, Info::NATIVE_VECTOR_WIDTH_CHAR).value::<u32>(), 16);
        let address = ask(gpu.device, Info::PCI_ADDRESS);
        assert_eq!(address.code(), ur_result_t::ERROR_UNSUPPORTED_ENUMERATION);
    });
}

#[test]
fn esimd_needs_intels_graphics_ip_or_a_driver_that_does_not_tell() {
    let untold = "-ZE_extension_device_ip_version";
    for (preset, extensions, expected) in
        [("bmg", "", 1), ("generic", "", 0), ("generic", untold, 1)]
    {
        on_gpu(&[("SOFT_GPU_PRESET", preset), ("SOFT_GPU_EXTENSIONS", extensions)], |gpu| {
            assert_eq!(ask(gpu.device, Info::ESIMD_SUPPORT).value::<u8>(), expected);
        });
    }
}

#[test]
fn without_a_way_to_find_cards_their_tiles_are_still_listed() {
    let tiles_only = |gpu: &Gpu| assert_eq!(whole_tree(&gpu.devices).len(), 4);
    isolated(&two_cards("COMBINED"), || {
        load_ze_loader_without("zeDeviceGetRootDevice");
        tiles_only(&Gpu::start());
    });
    let in_driver = [("SOFT_GPU_MISSING", "zeDeviceGetRootDevice")];
    on_gpu(&[&two_cards("COMBINED")[..], &in_driver].concat(), tiles_only);
}
