//! The other things that older releases declare or mean otherwise.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};

use testkit::releases::Release;
use ur_l0_sys::release::v2025_3_2 as old;
use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::arguments::{launch_with_array, set};
use super::{served_in, under, with_rig_under};
use crate::common::rig::{Argument::*, *};
use crate::common::*;

fn oneapi_2025_3() -> Release {
    served_in((2025, 3)..(2026, 0)).remove(0)
}

/// By the names in the header of `naming`.
pub fn device_answers(release: &Release, naming: &Release) -> BTreeMap<String, String> {
    let output = under(release, &[("SOFT_GPU_PRESET", "bmg")], || {
        let device = Gpu::start().device;
        for query in header::queries_in(&naming.header("ur_api.h"), "device") {
            let answer = info!(urDeviceGetInfo(device, ur_device_info_t(query.value)));
            match query.type_name.contains("handle_t") {
                true => println!("{} {:?}", query.name, answer.0.map(|handles| handles.len())),
                false => println!("{} {answer:?}", query.name),
            }
        }
    });
    let pairs = output.stdout.lines().filter_map(|line| line.split_once(' '));
    pairs.map(|(name, answer)| (name.into(), answer.into())).collect()
}

#[test]
fn each_device_query_has_the_same_answer_under_every_release() {
    let all: Vec<_> = served_in((2025, 3)..).iter().map(|it| device_answers(it, it)).collect();
    let newest = all.last().unwrap();
    assert_ne!(newest["XE_CORES_PER_CLUSTER"], newest["EUS_PER_XE_CORE"], "a shift wouldn't show");
    for answers in &all {
        assert!(answers.len() > 150);
        answers.iter().for_each(|(name, answer)| assert_eq!(*answer, newest[name], "{name}"));
    }
}

#[test]
fn a_release_gets_only_the_codes_that_it_has() {
    for release in served_in((2026, 0)..) {
        with_rig_under(&release, &[], |rig| {
            let expected = match release.header("ur_api.h").contains("LIST_NOT_CAPTURING") {
                true => Code::ERROR_COMMAND_LIST_NOT_CAPTURING,
                false => Code::ERROR_INVALID_OPERATION,
            };
            assert_eq!(
                ur!(urQueueEndGraphCaptureExp(rig.queue(IN_ORDER).0, &mut null_mut())),
                expected
            );
        });
    }
}

#[test]
fn physical_memory_takes_the_reserved_flag_but_not_the_later_one() {
    with_rig_under(&oneapi_2025_3(), &[], |rig| {
        let (context, device, size) = (rig.context, rig.gpu.device, 2 << 20);
        let with = |flags| ur_physical_mem_properties_t { flags, ..Default::default() };
        ok!(urPhysicalMemRelease(get!(urPhysicalMemCreate(context, device, size, &with(1)))));
        let later = with(UR_PHYSICAL_MEM_FLAG_ENABLE_IPC);
        fails!(
            ERROR_INVALID_ENUMERATION,
            urPhysicalMemCreate(context, device, size, &later, &mut null_mut())
        );
    });
}

#[test]
fn launch_properties_are_read_from_an_array() {
    use old::ur_kernel_launch_property_id_t as Id;
    with_rig_under(&oneapi_2025_3(), &[("SOFT_GPU_PRESET", "pvc")], |rig| {
        let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
        set(kernel, &[Pointer(data.start()), Int(1)]);
        for (id, cooperative, code, cooperative_launches) in [
            (Id::COOPERATIVE, 0, Code::SUCCESS, 0),
            (Id::OPPORTUNISTIC_QUEUE_SERIALIZE, 0, Code::SUCCESS, 0),
            (Id::COOPERATIVE, 1, Code::SUCCESS, 1),
            (Id::OPPORTUNISTIC_QUEUE_SERIALIZE, 1, Code::ERROR_UNSUPPORTED_FEATURE, 1),
            (Id::CLUSTER_DIMENSION, 1, Code::ERROR_UNSUPPORTED_FEATURE, 1),
            (Id::WORK_GROUP_MEMORY, 1, Code::ERROR_UNSUPPORTED_FEATURE, 1),
            (Id(5), 1, Code::ERROR_INVALID_ENUMERATION, 1),
        ] {
            let value = old::ur_kernel_launch_property_value_t { cooperative };
            let properties =
                [Id::IGNORE, id].map(|id| old::ur_kernel_launch_property_t { id, value });
            assert_eq!(launch_with_array(queue, kernel, 1, &properties), code, "{id:?}");
            assert_eq!(
                soft_gpu::calls("zeCommandListAppendLaunchCooperativeKernel"),
                cooperative_launches
            );
        }
        queue.finish();
        assert_eq!(data.read(), [3]);
    });
}

#[test]
fn programs_are_built_compiled_and_linked_without_flags() {
    with_rig_under(&oneapi_2025_3(), &[], |rig| {
        let (built, compiled, mut linked) =
            (rig.program(KERNELS), rig.program(KERNELS), null_mut());
        let (device, options) = (&mut { rig.gpu.device }, c"-ze-opt-disable");
        let text = options.as_ptr();
        let codes = [
            call!(UR_LOADER, urProgramBuildExp as old::urProgramBuildExp, (built, 1, device, text)),
            call!(
                UR_LOADER,
                urProgramCompileExp as old::urProgramCompileExp,
                (compiled, 1, device, text)
            ),
            call!(
                UR_LOADER,
                urProgramLinkExp as old::urProgramLinkExp,
                (rig.context, 1, device, 1, &compiled, text, &mut linked)
            ),
        ];
        assert_eq!(codes, [Code::SUCCESS; 3], "{}", last_error());
        let (queue, data) = (rig.queue(IN_ORDER), rig.host(&[0]));
        for program in [built, rig.keep_program(linked)] {
            let used =
                info!(urProgramGetBuildInfo(program, *device, ur_program_build_info_t::OPTIONS));
            assert!(used.text().contains(options.to_str().unwrap()));
            let kernel = rig.kernel_of(program, c"add");
            set(kernel, &[Pointer(data.start()), Int(2)]);
            assert_eq!(launch_with_array(queue, kernel, 1, &[]), Code::SUCCESS);
        }
        queue.finish();
        assert_eq!(data.read(), [4]);
    });
}

#[test]
fn a_barrier_does_not_read_its_event_argument() {
    with_rig_under(&oneapi_2025_3(), &[], |rig| {
        let (queue, mut event) = (rig.queue(OUT_OF_ORDER), 0xdead as _);
        ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut event));
        ok!(urEventWait(1, &rig.keep(event)));
    });
}
