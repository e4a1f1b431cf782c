//! Each preset of the software GPU answers as Intel's driver does for that part. Memory and
//! cache sizes aren't compared, as the emulated device makes those up.

use std::env;
use std::ptr::null_mut;

use ur_l0_sys::ze::{ze_structure_type_t as Tag, *};

use super::card::Card;
use crate::real_driver::again;

on_real_driver! { with super::super::card::run => the_preset_answers_as_the_driver_does }

const ANSWER: &str = "answer: ";

/// These presets are another model of their part than the emulated device is.
const OTHER_MODELS: [(&str, &str); 3] =
    [("bmg", "core.deviceId"), ("dg2", "core.deviceId"), ("pvc", "group 2 engines")];

/// Prints some fields of a structure.
macro_rules! answer {
    ($structure:ident: $($field:ident)*) => {
        $(println!("{ANSWER}{}.{} {:?}", stringify!($structure), stringify!($field), $structure.$field);)*
    };
}

/// A structure with its tag, and with an extension if one is given.
macro_rules! tagged {
    ($type:ident, $tag:expr $(, $next:ident)?) => {
        $type { stype: $tag, $(pNext: (&raw mut $next).cast(),)? ..Default::default() }
    };
}

fn print_identity(device: ze_device_handle_t) {
    let mut arrays = tagged!(
        ze_intel_device_block_array_exp_properties_t,
        ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_PROPERTIES
    );
    let mut graphs = tagged!(
        ze_record_replay_graph_exp_properties_t,
        ZE_STRUCTURE_TYPE_RECORD_REPLAY_GRAPH_EXP_PROPERTIES,
        arrays
    );
    let mut updates = tagged!(
        ze_mutable_command_list_exp_properties_t,
        Tag::MUTABLE_COMMAND_LIST_EXP_PROPERTIES,
        graphs
    );
    let mut ip = tagged!(ze_device_ip_version_ext_t, Tag::DEVICE_IP_VERSION_EXT, updates);
    let mut core = tagged!(ze_device_properties_t, Tag::DEVICE_PROPERTIES, ip);
    ze!(zeDeviceGetProperties(device, &mut core));
    answer!(core: vendorId deviceId flags numThreadsPerEU physicalEUSimdWidth numEUsPerSubslice);
    answer!(core: timestampValidBits kernelTimestampValidBits numSlices numSubslicesPerSlice);
    answer!(ip: ipVersion);
    println!("{ANSWER}allocates 4 GiB {}", core.maxMemAllocSize >= 4 << 30);
    answer!(updates: mutableCommandFlags);
    answer!(graphs: graphFlags);
    answer!(arrays: flags);
}

fn print_features(device: ze_device_handle_t) {
    let mut compute = tagged!(ze_device_compute_properties_t, Tag::DEVICE_COMPUTE_PROPERTIES);
    ze!(zeDeviceGetComputeProperties(device, &mut compute));
    answer!(compute: maxTotalGroupSize maxSharedLocalMemory subGroupSizes);

    let mut products = tagged!(
        ze_intel_device_module_dp_exp_properties_t,
        ZE_STRUCTURE_INTEL_DEVICE_MODULE_DP_EXP_PROPERTIES
    );
    let mut module =
        tagged!(ze_device_module_properties_t, Tag::DEVICE_MODULE_PROPERTIES, products);
    ze!(zeDeviceGetModuleProperties(device, &mut module));
    answer!(module: flags fp16flags fp32flags fp64flags);
    answer!(products: flags);

    let mut access =
        tagged!(ze_device_memory_access_properties_t, Tag::DEVICE_MEMORY_ACCESS_PROPERTIES);
    ze!(zeDeviceGetMemoryAccessProperties(device, &mut access));
    answer!(access: hostAllocCapabilities deviceAllocCapabilities sharedSingleDeviceAllocCapabilities);

    let mut image = tagged!(ze_device_image_properties_t, Tag::DEVICE_IMAGE_PROPERTIES);
    ze!(zeDeviceGetImageProperties(device, &mut image));
    answer!(image: maxImageDims2D);
}

fn print_queue_groups(device: ze_device_handle_t) {
    let mut count = 0;
    ze!(zeDeviceGetCommandQueueGroupProperties(device, &mut count, null_mut()));
    let blank = tagged!(ze_command_queue_group_properties_t, Tag::COMMAND_QUEUE_GROUP_PROPERTIES);
    let mut groups = vec![blank; count as usize];
    ze!(zeDeviceGetCommandQueueGroupProperties(device, &mut count, groups.as_mut_ptr()));
    for (index, group) in groups.iter().enumerate() {
        println!(
            "{ANSWER}group {index} flags {} pattern {}",
            group.flags, group.maxMemoryFillPatternSize
        );
        println!("{ANSWER}group {index} engines {}", group.numQueues);
    }
}

fn the_preset_answers_as_the_driver_does(card: &Card) {
    if env::var_os("SURVEY").is_some() {
        return [print_identity, print_features, print_queue_groups]
            .iter()
            .for_each(|print| print(card.device));
    }
    let [soft_gpu, part, tiles] = ["REAL_DRIVER_SOFT_GPU", "XE_DEVICE_PART", "XE_DEVICE_TILES"]
        .map(|name| env::var(name).unwrap());
    if tiles != "1" {
        return eprintln!("skipped: presets are compared on one tile");
    }
    let is_compared = |answer: &&str| {
        !OTHER_MODELS.iter().any(|(of, name)| *of == part && answer.starts_with(name))
    };
    let answers = |vars: &[(&str, &str)]| {
        let output = again(&[vars, &[("SURVEY", "1")]].concat());
        let answers = output.lines().filter_map(|line| Some(line.split_once(ANSWER)?.1));
        Vec::from_iter(answers.filter(is_compared).map(str::to_owned))
    };
    let drivers = answers(&[]);
    assert!(!drivers.is_empty(), "the survey is empty");
    assert_eq!(
        answers(&[("ZE_ENABLE_ALT_DRIVERS", &soft_gpu), ("SOFT_GPU_PRESET", &part)]),
        drivers
    );
}
