//! Reference counts, and who owns a native context.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ze_context_desc_t, ze_structure_type_t};

use crate::command_buffers::support::PLAIN;
use crate::common::images::plain_modes;
use crate::common::rig::*;
use crate::common::*;

#[test]
fn a_retain_counts_and_takes_a_release_of_its_own() {
    macro_rules! check {
        ($handle:expr, $retain:ident, $release:ident, $query:ident, $names:ident) => {{
            let handle = $handle;
            let count = || info!($query(handle, $names::REFERENCE_COUNT)).value::<u32>();
            let before = count();
            ok!($retain(handle));
            let retained = count();
            ok!($release(handle));
            assert_eq!([retained, count()], [before + 1, before], stringify!($retain));
        }};
    }
    with_rig(&[], |rig| {
        let (context, program) = (rig.context, rig.built(KERNELS));
        let (queue, kernel) = (rig.queue(IN_ORDER).0, rig.kernel_of(program, c"add"));
        let (sampler, commands) = (rig.sampler(plain_modes()), rig.commands(PLAIN).0);
        let memory = get!(urPhysicalMemCreate(context, rig.gpu.device, 2 << 20, null()));
        let stype = ur_structure_type_t::USM_POOL_DESC;
        let pool =
            get!(urUSMPoolCreate(context, &mut ur_usm_pool_desc_t { stype, ..Default::default() }));

        check!(
            rig.gpu.adapter,
            urAdapterRetain,
            urAdapterRelease,
            urAdapterGetInfo,
            ur_adapter_info_t
        );
        check!(context, urContextRetain, urContextRelease, urContextGetInfo, ur_context_info_t);
        check!(queue, urQueueRetain, urQueueRelease, urQueueGetInfo, ur_queue_info_t);
        check!(program, urProgramRetain, urProgramRelease, urProgramGetInfo, ur_program_info_t);
        check!(kernel, urKernelRetain, urKernelRelease, urKernelGetInfo, ur_kernel_info_t);
        check!(sampler, urSamplerRetain, urSamplerRelease, urSamplerGetInfo, ur_sampler_info_t);
        check!(pool, urUSMPoolRetain, urUSMPoolRelease, urUSMPoolGetInfo, ur_usm_pool_info_t);
        check!(
            memory,
            urPhysicalMemRetain,
            urPhysicalMemRelease,
            urPhysicalMemGetInfo,
            ur_physical_mem_info_t
        );
        check!(
            commands,
            urCommandBufferRetainExp,
            urCommandBufferReleaseExp,
            urCommandBufferGetInfoExp,
            ur_exp_command_buffer_info_t
        );

        ok!(urUSMPoolRelease(pool));
        ok!(urPhysicalMemRelease(memory));
    });
}

#[test]
fn a_native_context_is_destroyed_with_its_wrapper_only_if_owned() {
    on_gpu(&[], |gpu| {
        let (driver, mut native): (usize, _) =
            (get!(urPlatformGetNativeHandle(gpu.platform)), null_mut());
        let plain =
            ze_context_desc_t { stype: ze_structure_type_t::CONTEXT_DESC, ..Default::default() };
        ze!(zeContextCreate(driver as _, &plain, &mut native));
        for is_owned in [false, true] {
            let properties = ur_context_native_properties_t {
                stype: ur_structure_type_t::CONTEXT_NATIVE_PROPERTIES,
                pNext: null_mut(),
                isNativeHandleOwned: is_owned,
            };
            let context = get!(urContextCreateWithNativeHandle(
                native as usize,
                gpu.adapter,
                1,
                &gpu.device,
                &properties
            ));
            let same: usize = get!(urContextGetNativeHandle(context));
            assert_eq!(same, native as usize);
            ok!(urUSMFree(context, get!(urUSMHostAlloc(context, null(), null_mut(), 64))));
            ok!(urContextRelease(context));
            assert_eq!(soft_gpu::calls("zeContextDestroy"), u64::from(is_owned));
        }
    });
}
