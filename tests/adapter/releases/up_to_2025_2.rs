//! What oneAPI 2025.1 and 2025.2 declare otherwise than 2025.3.

use std::ptr::{null, null_mut};

use ur_l0_sys::release::{v2025_1_1 as oldest, v2025_2_2 as old};
use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::arguments::set;
use super::changes::device_answers;
use super::{served_in, with_rig_under};
use crate::common::rig::{Argument::*, *};
use crate::common::*;

/// The result of a function as a release declares it.
macro_rules! of {
    ($release:ident::$name:ident $arguments:tt) => {
        call!(UR_LOADER, $name as $release::$name, $arguments)
    };
}

fn under_both(vars: &[(&str, &str)], body: impl Fn(&Rig, bool)) {
    for release in served_in(..(2025, 3)) {
        with_rig_under(&release, vars, |rig| body(rig, release.version[1] == 1));
    }
}

#[test]
fn device_queries_have_the_answers_of_2025_3_and_those_that_it_dropped_are_answered() {
    let releases = served_in(..(2026, 0));
    let [.., naming, later] = &releases[..] else { panic!("too few releases") };
    let expected = device_answers(later, naming);
    let mut own = ["BFLOAT16", "CLUSTER_LAUNCH_EXP", "COOPERATIVE_KERNEL_SUPPORT_EXP"].to_vec();
    own.push("LAUNCH_PROPERTIES_SUPPORT_EXP");
    for release in served_in(..(2025, 3)) {
        let answers = device_answers(&release, naming);
        let differing = answers.iter().filter(|(name, answer)| expected[*name] != **answer);
        let (names, answers): (Vec<_>, Vec<_>) = differing.unzip();
        assert_eq!(names, own);
        for (answer, is_supported) in answers.iter().zip(["[0]", "[0]", "[1]", "[1]"]) {
            assert!(answer.contains(is_supported), "{answers:?}");
        }
    }
}

#[test]
fn a_launch_is_cooperative_by_its_own_function_or_by_a_property() {
    use old::ur_exp_launch_property_id_t as Id;
    under_both(&[("SOFT_GPU_PRESET", "pvc")], |rig, is_oldest| {
        let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
        let launches = || soft_gpu::calls("zeCommandListAppendLaunchCooperativeKernel");
        set(kernel, &[Pointer(data.start()), Int(1)]);
        let mut groups = 0;
        let code = match is_oldest {
            true => of!(oldest::urKernelSuggestMaxCooperativeGroupCountExp(
                kernel,
                1,
                &1,
                0,
                &mut groups
            )),
            false => of!(old::urKernelSuggestMaxCooperativeGroupCountExp(
                kernel,
                rig.gpu.device,
                1,
                &1,
                0,
                &mut groups
            )),
        };
        assert!(code == Code::SUCCESS && (1..u32::MAX).contains(&groups), "{}", last_error());

        let code = of!(old::urEnqueueCooperativeKernelLaunchExp(
            queue.0,
            kernel,
            1,
            &0,
            &1,
            &1,
            0,
            null(),
            null_mut()
        ));
        assert_eq!((code, launches()), (Code::SUCCESS, 1));
        for (id, cooperative, expected) in [
            (Id::IGNORE, 1, (Code::SUCCESS, 1)),
            (Id::COOPERATIVE, 0, (Code::SUCCESS, 1)),
            (Id::COOPERATIVE, 1, (Code::SUCCESS, 2)),
            (Id::CLUSTER_DIMENSION, 1, (Code::ERROR_UNSUPPORTED_FEATURE, 2)),
            (Id::WORK_GROUP_MEMORY, 1, (Code::ERROR_UNSUPPORTED_FEATURE, 2)),
            (Id(4), 1, (Code::ERROR_INVALID_ENUMERATION, 2)),
        ] {
            let value = old::ur_exp_launch_property_value_t { cooperative };
            let property = &old::ur_exp_launch_property_t { id, value };
            let code = of!(old::urEnqueueKernelLaunchCustomExp(
                queue.0,
                kernel,
                1,
                &0,
                &1,
                &1,
                1,
                property,
                0,
                null(),
                null_mut()
            ));
            assert_eq!((code, launches()), expected, "{id:?}");
        }
        queue.finish();
        assert_eq!(data.read(), [4]);
    });
}

#[test]
fn a_sampled_image_takes_a_sampler_whose_dimensions_agree() {
    use ur_sampler_addressing_mode_t as Mode;
    under_both(&[("SOFT_GPU_PRESET", "bmg")], |rig, _| {
        let (context, device) = (rig.context, rig.gpu.device);
        let create = |modes, out| {
            let stype = ur_structure_type_t::EXP_SAMPLER_ADDR_MODES;
            let each = ur_exp_sampler_addr_modes_t { stype, pNext: null_mut(), addrModes: modes };
            let description =
                ur_sampler_desc_t { pNext: (&raw const each).cast(), ..images::plain_modes() };
            ur!(urSamplerCreate(context, &description, out))
        };
        let mut sampler = null_mut();
        let mixed = [Mode::CLAMP, Mode::CLAMP_TO_EDGE, Mode::NONE];
        assert_eq!(create(mixed, &raw mut sampler), Code::ERROR_UNSUPPORTED_FEATURE);
        assert_eq!(create([Mode::NONE, Mode::CLAMP, Mode::NONE], &raw mut sampler), Code::SUCCESS);
        let mode = info!(urSamplerGetInfo(sampler, ur_sampler_info_t::ADDRESSING_MODE));
        assert_eq!(mode.value::<u32>(), Mode::CLAMP.0);

        let format = &ur_image_format_t {
            channelOrder: ur_image_channel_order_t::R,
            channelType: ur_image_channel_type_t::FLOAT,
        };
        let type_ = ur_mem_type_t::IMAGE2D;
        let shape = &ur_image_desc_t { type_, width: 4, height: 4, ..Default::default() };
        let (memory, mut image) =
            (get!(urBindlessImagesImageAllocateExp(context, device, format, shape)), 0);
        let code = of!(old::urBindlessImagesSampledImageCreateExp(
            context, device, memory, format, shape, sampler, &mut image
        ));
        assert_eq!(code, Code::SUCCESS, "{}", last_error());
        ok!(urSamplerRelease(sampler));
        ok!(urBindlessImagesSampledImageHandleDestroyExp(context, device, image));
        ok!(urBindlessImagesImageFreeExp(context, device, memory));
    });
}

#[test]
fn the_granularity_is_asked_without_a_size() {
    under_both(&[], |rig, _| {
        let (name, mut page) = (ur_virtual_mem_granularity_info_t::MINIMUM, 0usize);
        let (context, device, out) = (rig.context, rig.gpu.device, (&raw mut page).cast());
        let code =
            of!(old::urVirtualMemGranularityGetInfo(context, device, name, 8, out, null_mut()));
        assert_eq!(code, Code::SUCCESS);
        ok!(urPhysicalMemRelease(get!(urPhysicalMemCreate(context, device, page, null()))));
    });
}

#[test]
fn a_pool_of_2025_2_takes_a_threshold() {
    with_rig_under(&served_in((2025, 2)..)[0], &[], |rig| {
        let (context, device) = (rig.context, rig.gpu.device);
        let pool = get!(urUSMPoolGetDefaultDevicePoolExp(context, device));
        assert_eq!(of!(old::urUSMPoolSetThresholdExp(context, device, pool, 12345)), Code::SUCCESS);
        let kept = info!(urUSMPoolGetInfo(pool, ur_usm_pool_info_t::RELEASE_THRESHOLD_EXP));
        assert_eq!(kept.value::<usize>(), 12345);
    });
}

#[test]
fn oneapi_2025_1_has_its_api_version_its_context_queries_and_no_need_of_a_descriptor() {
    with_rig_under(&served_in(..)[0], &[], |rig| {
        let (context, device) = (rig.context, rig.gpu.device);
        let mut version = ur_api_version_t::CURRENT;
        ok!(urPlatformGetApiVersion(rig.gpu.platform, &mut version));
        assert_eq!(version, ur_api_version_t::_0_11);
        let scopes =
            info!(urDeviceGetInfo(device, ur_device_info_t::ATOMIC_MEMORY_SCOPE_CAPABILITIES));
        let of_context = info!(urContextGetInfo(context, ur_context_info_t(6)));
        assert_eq!(of_context.value::<u32>(), scopes.value::<u32>());
        ok!(urCommandBufferReleaseExp(get!(urCommandBufferCreateExp(context, device, null()))));
    });
}
