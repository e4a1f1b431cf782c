//! Chains of `pNext` that loop.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::common::images::{INTS, Kind, description, plain_modes};
use crate::common::last_error;
use crate::common::rig::*;

/// Every entry point that follows a chain. The others never look at `pNext`.
pub fn chains(rig: &Rig) {
    let (context, device, Queue(queue)) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    let mut links = [ur_base_desc_t::default(); 2];
    let links = links.as_mut_ptr();
    // SAFETY: the array has these two.
    unsafe { ((*links).pNext, (*links.add(1)).pNext) = (links.add(1).cast(), links.cast()) };
    macro_rules! looping {
        ($type:ident) => {
            &mut $type { pNext: links.cast(), ..Default::default() }
        };
    }
    macro_rules! ends {
        ($($call:tt)*) => {
            refused!($($call)*);
            assert!(last_error().contains("loops"), "{}", last_error());
        };
    }
    let (out, kernel, shape) =
        (&mut null_mut(), rig.kernel(c"add"), description(Kind::IMAGE1D, [4, 1, 1]));
    ends!(urQueueCreate(context, device, looping!(ur_queue_properties_t), &mut null_mut()));
    ends!(urQueueGetNativeHandle(queue, looping!(ur_queue_native_desc_t), &mut 0));
    ends!(urQueueCreateWithNativeHandle(
        1,
        context,
        device,
        looping!(ur_queue_native_properties_t),
        &mut null_mut()
    ));
    ends!(urUSMHostAlloc(context, looping!(ur_usm_desc_t), null_mut(), 64, out));
    ends!(urUSMDeviceAlloc(context, device, looping!(ur_usm_desc_t), null_mut(), 64, out));
    ends!(urUSMSharedAlloc(context, device, looping!(ur_usm_desc_t), null_mut(), 64, out));
    ends!(urUSMPitchedAllocExp(
        context,
        device,
        looping!(ur_usm_desc_t),
        null_mut(),
        4,
        4,
        4,
        out,
        &mut 0
    ));
    ends!(urUSMPoolCreate(context, looping!(ur_usm_pool_desc_t), &mut null_mut()));
    ends!(urUSMPoolCreateExp(context, device, looping!(ur_usm_pool_desc_t), &mut null_mut()));
    ends!(urEnqueueKernelLaunchWithArgsExp(
        queue,
        kernel,
        1,
        null(),
        &1,
        null(),
        0,
        null(),
        looping!(ur_kernel_launch_ext_properties_t),
        0,
        null(),
        null_mut()
    ));
    let sampler = &ur_sampler_desc_t { pNext: links.cast(), ..plain_modes() };
    ends!(urBindlessImagesSampledImageCreateExp(
        context, device, 1, &INTS, &shape, sampler, &mut 0
    ));
    let kinds = ur_exp_image_copy_input_types_t::MEM_TO_MEM;
    ends!(urBindlessImagesImageCopyExp(
        queue,
        1 as _,
        1 as _,
        &shape,
        &shape,
        &INTS,
        &INTS,
        looping!(ur_exp_image_copy_region_t),
        1,
        kinds,
        0,
        null(),
        null_mut()
    ));
    let (memory, semaphore) =
        (ur_exp_external_mem_type_t::OPAQUE_FD, ur_exp_external_semaphore_type_t::OPAQUE_FD);
    ends!(urBindlessImagesImportExternalMemoryExp(
        context,
        device,
        64,
        memory,
        looping!(ur_exp_external_mem_desc_t),
        &mut null_mut()
    ));
    ends!(urBindlessImagesImportExternalSemaphoreExp(
        context,
        device,
        semaphore,
        looping!(ur_exp_external_semaphore_desc_t),
        &mut null_mut()
    ));
}
