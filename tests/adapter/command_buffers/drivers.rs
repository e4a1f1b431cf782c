//! Command buffers on drivers that lack a function, and beside a second driver.

use std::fs;
use std::path::Path;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::support::*;
use super::{digits, updates};
use crate::capabilities::MUTABLE_LIST_FUNCTIONS;
use crate::common::libraries::load_ze_loader_without;
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::common::*;

pub const IMMEDIATE_APPEND: &str = "zeCommandListImmediateAppendCommandListsExp";
/// At 1.0 the functions come from the driver, and at 1.1 from the loader.
const VERSIONS: [&str; 2] =
    ["+ZE_experimental_mutable_command_list:1.0", "+ZE_experimental_mutable_command_list:1.1"];
/// Without it, a null function shows only when it is called.
const HIDDEN_SLOTS: &str = "-ZE_extension_driver_ddi_handles";

#[test]
fn immediate_append_is_used_if_it_is_there_and_a_command_queue_if_not() {
    let run_twice = |gpu: &Gpu, by_queue| {
        let rig = &Rig::new(gpu);
        for flags in [IN_ORDER, OUT_OF_ORDER] {
            let (number, queue, kernel) =
                (rig.host(&[0]), rig.queue(flags), rig.kernel(c"shift_in"));
            let commands = digits(rig, PLAIN, number);
            let before = rig.keep(queue.launch(kernel, 1, &[Pointer(number.start()), Int(7)], &[]));
            ok!(urEnqueueCommandBufferExp(queue.0, commands.0, 1, &before, null_mut()));
            commands.run(queue);
            assert_eq!(number.read(), [7_123_123]);
        }
        assert_eq!(soft_gpu::calls(IMMEDIATE_APPEND), if by_queue { 0 } else { 4 });
        assert_eq!(soft_gpu::calls("zeCommandQueueExecuteCommandLists") > 0, by_queue);
    };
    let seed = ("SOFT_GPU_SEED", "1");
    on_gpu(&[seed], |gpu| run_twice(gpu, false));
    let unlisted = ("SOFT_GPU_EXTENSIONS", "-ZE_experimental_immediate_command_list_append");
    let unordered = ("SOFT_GPU_DRIVER_VERSION", "1.6.33000");
    for lack in [unlisted, unordered, ("SOFT_GPU_MISSING", IMMEDIATE_APPEND)] {
        on_gpu(&[seed, lack], |gpu| run_twice(gpu, true));
    }
    let hidden =
        [seed, ("SOFT_GPU_EXTENSIONS", HIDDEN_SLOTS), ("SOFT_GPU_MISSING", IMMEDIATE_APPEND)];
    on_gpu(&hidden, |gpu| run_twice(gpu, true));
    isolated(&[seed], || {
        load_ze_loader_without(IMMEDIATE_APPEND);
        run_twice(&Gpu::start(), true);
    });
}

#[test]
fn with_any_function_of_mutable_lists_missing_launches_run_but_cannot_change() {
    let check = |gpu: &Gpu| {
        assert_eq!(capabilities(gpu.device), EVENT_UPDATES);
        let rig = &Rig::new(gpu);
        let (data, commands) = (rig.host(&[0]), rig.commands(UPDATABLE));
        let launch = commands.launch(
            rig.kernel(c"add"),
            1,
            &[Pointer(data.start()), Int(1)],
            Ties::default(),
        );
        let code = commands.finalize().try_update(&[Update::of(launch.command, &[(1, Int(2))])]);
        assert_eq!(code, ur_result_t::ERROR_UNSUPPORTED_FEATURE);
        commands.run(rig.queue(IN_ORDER));
        assert_eq!(data.read(), [1]);
    };
    for function in MUTABLE_LIST_FUNCTIONS {
        for extensions in [VERSIONS[0], VERSIONS[1], &format!("{},{HIDDEN_SLOTS}", VERSIONS[1])] {
            on_gpu(&[("SOFT_GPU_EXTENSIONS", extensions), ("SOFT_GPU_MISSING", function)], check);
        }
        isolated(&[], || {
            load_ze_loader_without(function);
            check(&Gpu::start());
        });
    }
}

#[test]
fn a_driver_that_shows_its_functions_is_not_tried() {
    for version in VERSIONS {
        on_gpu(&[("SOFT_GPU_EXTENSIONS", version)], |gpu| {
            assert_ne!(capabilities(gpu.device), EVENT_UPDATES);
            assert_eq!(MUTABLE_LIST_FUNCTIONS.map(soft_gpu::calls), [0; 6]);
        });
    }
}

#[test]
fn a_driver_that_can_update_nothing_refuses_updatable_buffers_and_events() {
    with_rig(&[OLD_DRIVER, ("SOFT_GPU_PRESET", "tgllp")], |rig| {
        let device = rig.gpu.device;
        assert_eq!(capabilities(device), 0);
        assert!(
            !info!(urDeviceGetInfo(device, ur_device_info_t::COMMAND_BUFFER_EVENT_SUPPORT_EXP))
                .is_true()
        );
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urCommandBufferCreateExp(rig.context, device, &description(UPDATABLE), &mut null_mut())
        );
        let (commands, data) = (rig.commands(PLAIN), rig.host(&[0]).start());
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urCommandBufferAppendUSMPrefetchExp(
                commands.0,
                data,
                4,
                1,
                0,
                null(),
                0,
                null(),
                null_mut(),
                &mut null_mut(),
                null_mut()
            )
        );
    });
}

/// The software GPU reports any handle that isn't its own, and the loader would follow one that is.
#[test]
fn with_two_drivers_each_function_gets_the_handles_that_it_expects() {
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libze_second_mutable_gpu.so");
    let drivers = format!("{},{}", soft_gpu::path().display(), copy.display());
    for version in VERSIONS {
        // The loader then wraps each handle.
        let extensions = format!("{version},{HIDDEN_SLOTS}");
        isolated(
            &[("ZE_ENABLE_ALT_DRIVERS", &drivers), ("SOFT_GPU_EXTENSIONS", &extensions)],
            || {
                fs::copy(soft_gpu::path(), &copy).unwrap();
                let adapter = start_adapter();
                let platforms = list!(urPlatformGet(adapter));
                fs::remove_file(&copy).unwrap();
                assert_eq!(platforms.len(), 2);
                for platform in platforms {
                    let devices = list!(urDeviceGet(platform, ur_device_type_t::ALL));
                    let gpu = Gpu { adapter, platform, device: devices[0], devices };
                    let rig = &Rig::new(&gpu);
                    let (outer, mut inner) = (rig.native_context().cast(), null_mut());
                    let kind = ur_l0_sys::ze::zel_handle_type_t::ZEL_HANDLE_CONTEXT;
                    ze!(zelLoaderTranslateHandle(kind, outer, &mut inner));
                    assert_ne!(outer, inner, "the loader should wrap handles");
                    updates::update_everything(rig);
                    // Without other kernels, a launch gets its id from another function.
                    let arguments = [Pointer(rig.host(&[0]).start()), Int(1)];
                    rig.commands(UPDATABLE).launch(
                        rig.kernel(c"add"),
                        1,
                        &arguments,
                        Ties::default(),
                    );
                }
                // Only the trial of the loader's functions calls those that update events.
                let is_used = |name: &&str| version == VERSIONS[1] || !name.contains("Event");
                let used = MUTABLE_LIST_FUNCTIONS.into_iter().filter(is_used);
                for function in used.chain([IMMEDIATE_APPEND]) {
                    assert!(soft_gpu::calls(function) > 0, "{function}");
                }
            },
        );
    }
}
