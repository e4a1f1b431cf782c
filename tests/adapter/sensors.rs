//! Free memory and the sensors, and the start of sysman behind them.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_device_info_t as Info, *};
use ur_l0_sys::ze::*;

use crate::common::tree::*;
use crate::common::*;

const NO_USABLE_MEMORY: (&str, &str) =
    ("SOFT_GPU_EXTENSIONS", "-ZE_extension_device_usablemem_size_properties");
const INTEGRATED: (&str, &str) = ("SOFT_GPU_PRESET", "tgllp");
const SENSORS: [Info; 4] = [
    Info::CURRENT_CLOCK_THROTTLE_REASONS,
    Info::FAN_SPEED,
    Info::MIN_POWER_LIMIT,
    Info::MAX_POWER_LIMIT,
];
const UNANSWERED: ur_result_t = ur_result_t::ERROR_UNSUPPORTED_ENUMERATION;
const MIB: u64 = 1 << 20;

/// How much less is free on each of `watched` while a mebibyte is allocated on `device`.
fn drop_in_free_memory<const N: usize>(
    gpu: &Gpu,
    device: ur_device_handle_t,
    watched: [ur_device_handle_t; N],
) -> [u64; N] {
    let free = |device| ask(device, Info::GLOBAL_MEM_FREE).value::<u64>();
    let before = watched.map(free);

    let driver: usize = get!(urPlatformGetNativeHandle(gpu.platform));
    let device: usize = get!(urDeviceGetNativeHandle(device));
    let (mut context, mut block) = (null_mut(), null_mut());
    let plain =
        ze_context_desc_t { stype: ze_structure_type_t::CONTEXT_DESC, pNext: null(), flags: 0 };
    let stype = ze_structure_type_t::DEVICE_MEM_ALLOC_DESC;
    let local = ze_device_mem_alloc_desc_t { stype, ..Default::default() };
    ze!(zeContextCreate(driver as _, &plain, &mut context));
    ze!(zeMemAllocDevice(context, &local, MIB as usize, 0, device as _, &mut block));
    let after = watched.map(free);
    ze!(zeMemFree(context, block));
    ze!(zeContextDestroy(context));
    std::array::from_fn(|index| before[index] - after[index])
}

#[test]
fn an_integrated_gpus_free_memory_comes_from_the_extension() {
    on_gpu(&[INTEGRATED], |gpu| {
        assert_eq!(drop_in_free_memory(gpu, gpu.device, [gpu.device]), [MIB]);
    });
}

/// Another process holds 48 of the card's 64 MiB.
pub const SHARED_CARD: [(&str, &str); 2] =
    [("SOFT_GPU_MEMORY", "64M"), ("SOFT_GPU_MEMORY_OF_OTHERS", "48M")];

pub fn free_mebibytes(gpu: &Gpu) -> u64 {
    let (mut free, name) = (0_u64, Info::GLOBAL_MEM_FREE);
    ok!(urDeviceGetInfo(gpu.device, name, 8, (&raw mut free).cast(), null_mut()));
    free / MIB
}

#[test]
fn free_memory_leaves_out_what_another_process_holds() {
    on_gpu(&SHARED_CARD, |gpu| {
        assert_eq!(free_mebibytes(gpu), 16);
        assert_eq!(drop_in_free_memory(gpu, gpu.device, [gpu.device]), [MIB]);
    });
}

#[test]
fn where_one_source_of_free_memory_fails_the_other_answers_for_that_once() {
    for (function, from_the_other) in [
        ("zeDeviceGetProperties", 16),
        ("zesDriverGetDeviceByUuidExp", 64),
        ("zesDeviceEnumMemoryModules", 64),
        ("zesMemoryGetState", 64),
    ] {
        for error in [ze_result_t::ERROR_INSUFFICIENT_PERMISSIONS, ze_result_t::ERROR_UNKNOWN] {
            on_gpu(&SHARED_CARD, |gpu| {
                soft_gpu::inject(function, 1, error);
                assert_eq!(
                    [(); 2].map(|()| free_mebibytes(gpu)),
                    [from_the_other, 16],
                    "{function}"
                );
            });
        }
    }
}

#[test]
fn sysman_that_knows_nothing_of_the_memory_does_not_make_it_full() {
    isolated(&SHARED_CARD, || {
        libraries::load_ze_loader_with("int zesMemoryGetState(void *a, void *b) { return 0; }");
        assert_eq!(free_mebibytes(&Gpu::start()), 64);
    });
}

#[test]
fn free_memory_comes_from_the_sysman_modules_of_the_tile_or_the_card() {
    for legacy in ["0", "1"] {
        let mode = [NO_USABLE_MEMORY, ("ZES_ENABLE_SYSMAN", legacy)];
        on_gpu(&[&two_cards("COMPOSITE")[..], &mode].concat(), |gpu| {
            let tiles = parts(gpu.device, BY_NUMA);
            let watched = [gpu.device, tiles[0], tiles[1], gpu.devices[1]];
            assert_eq!(drop_in_free_memory(gpu, tiles[1], watched), [MIB, 0, MIB, 0]);
            // The mode that the user chose is the only one started.
            assert_eq!(soft_gpu::calls("zesInit") == 0, legacy == "1");
        });
    }
}

#[test]
fn an_integrated_gpu_has_no_answer_from_sysman() {
    on_gpu(&[INTEGRATED, NO_USABLE_MEMORY], |gpu| {
        for name in [Info::GLOBAL_MEM_FREE, Info::FAN_SPEED, Info::MAX_POWER_LIMIT] {
            assert_eq!(ask(gpu.device, name).code(), UNANSWERED, "{name:?}");
        }
    });
}

#[test]
fn sysman_starts_once_at_the_first_sensor_and_sets_no_variable() {
    isolated(&[("SOFT_GPU_CARDS", "2")], || {
        let environment: Vec<_> = std::env::vars_os().collect();
        let gpu = Gpu::start();
        let names = header::queries("device").into_iter().map(|query| Info(query.value));
        for name in names.filter(|name| !SENSORS.contains(name) && *name != Info::GLOBAL_MEM_FREE) {
            ask(gpu.device, name);
        }
        assert_eq!(soft_gpu::calls("zesInit"), 0);

        let limits = |device| [2, 3].map(|at| ask(device, SENSORS[at]).value::<i32>());
        let [least, most] = limits(gpu.device);
        assert!(0 < least && least < most);
        let starts = soft_gpu::calls("zesInit");
        assert_eq!(limits(gpu.devices[1]), [least, most]);
        assert!(starts > 0 && soft_gpu::calls("zesInit") == starts);
        assert_eq!(std::env::vars_os().collect::<Vec<_>>(), environment);
    });
}

#[test]
fn without_sysman_only_its_queries_go_unanswered() {
    const FAILING: &str = "int zesInit(int flags) { return 0x78000001; }";
    let breakages: [fn(); 2] = [
        || libraries::load_ze_loader_with(FAILING),
        || libraries::load_ze_loader_without("zesInit"),
    ];
    for break_sysman in breakages {
        isolated(&[NO_USABLE_MEMORY], || {
            break_sysman();
            let gpu = Gpu::start();
            for name in SENSORS.into_iter().chain([Info::GLOBAL_MEM_FREE]) {
                assert_eq!(ask(gpu.device, name).code(), UNANSWERED, "{name:?}");
                assert!(last_error().contains("zesInit"), "{}", last_error());
            }
            assert!(ask(gpu.device, Info::GLOBAL_MEM_SIZE).value::<u64>() > 0);
        });
    }
}

#[test]
fn a_lost_device_is_not_taken_for_a_missing_sensor() {
    on_gpu(&[], |gpu| {
        let name = Info::FAN_SPEED;
        soft_gpu::inject("zesFanGetState", 1, ze_result_t::ERROR_DEVICE_LOST);
        fails!(ERROR_DEVICE_LOST, urDeviceGetInfo(gpu.device, name, 0, null_mut(), &mut 0));
        assert!((0..=100).contains(&ask(gpu.device, name).value::<i32>()));
    });
}
