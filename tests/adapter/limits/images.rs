//! Shapes, regions and pitches of images.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::{HUGE, WIDE, spoiled};
use crate::common::images::{INTS, Kind, description, origin};
use crate::common::rig::*;
use crate::common::tree;

pub fn images(rig: &Rig) {
    if !tree::ask(rig.gpu.device, ur_device_info_t::IMAGE_SUPPORT).is_true() {
        return;
    }
    let (context, device, Queue(queue)) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    let (sound, host) = (description(Kind::IMAGE3D, [4; 3]), rig.host(&[0; 64]).start());
    let (image, zero) = (rig.image(INTS, sound, &[0; 64]), origin([0; 3]));
    for large in HUGE.into_iter().chain([WIDE]) {
        for (kind, axis) in
            [(Kind::IMAGE3D, 0), (Kind::IMAGE3D, 1), (Kind::IMAGE3D, 2), (Kind::IMAGE2D_ARRAY, 2)]
        {
            let shape = description(
                kind,
                std::array::from_fn(|index| if index == axis { large } else { 4 }),
            );
            refused!(urMemImageCreate(context, 0, &INTS, &shape, null_mut(), &mut null_mut()));
            refused!(urBindlessImagesImageAllocateExp(context, device, &INTS, &shape, &mut 0));
            refused!(urBindlessImagesUnsampledImageCreateExp(
                context,
                device,
                host as usize,
                &INTS,
                &shape,
                &mut 0
            ));
        }
    }
    for (at, size, [row, slice]) in
        HUGE.into_iter().flat_map(|large| spoiled([1, 1, 1, 2, 2, 2, 16, 64], large))
    {
        not_enqueued!(urEnqueueMemImageRead(queue, image, false, at, size, row, slice, host));
        not_enqueued!(urEnqueueMemImageWrite(queue, image, false, at, size, row, slice, host));
        let pitched = ur_image_desc_t { rowPitch: row, slicePitch: slice, ..sound };
        if [row, slice] == [16, 64] {
            not_enqueued!(urEnqueueMemImageCopy(queue, image, image, at, zero, size));
            not_enqueued!(urEnqueueMemImageCopy(queue, image, image, zero, at, size));
        } else {
            let copied = UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER;
            refused!(urMemImageCreate(context, copied, &INTS, &pitched, host, &mut null_mut()));
            refused!(urBindlessImagesUnsampledImageCreateExp(
                context,
                device,
                host as usize,
                &INTS,
                &pitched,
                &mut 0
            ));
        }
        let part = &mut ur_exp_image_copy_region_t {
            srcOffset: at,
            copyExtent: size,
            ..Default::default()
        };
        let (flags, kinds) =
            (UR_EXP_IMAGE_COPY_FLAG_HOST_TO_HOST, ur_exp_image_copy_input_types_t::MEM_TO_MEM);
        not_enqueued!(urBindlessImagesImageCopyExp(
            queue, host, host, &pitched, &sound, &INTS, &INTS, part, flags, kinds
        ));
    }
}
