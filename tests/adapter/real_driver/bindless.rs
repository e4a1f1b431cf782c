//! Bindless images, and the external memory that they may lie in.

use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::sharing::open_dma_bufs;
use super::{expecting_refusal, lacks};
use crate::bindless::{Side, allocate, copy, destroy, free, pitched, try_handle};
use crate::common::external::{OPAQUE_FD, memory_file, try_import_memory};
use crate::common::images::*;
use crate::common::rig::{IN_ORDER, Rig};
use crate::common::tree::ask;
use crate::virtual_memory::fill;

on_real_driver! {
    handles_and_copies
    exported_memory_is_mapped_again_and_again
    an_image_in_a_file_that_is_no_memory_is_refused
    an_image_in_another_cards_usm_is_refused
    another_card_copies_an_image_again_and_again
}

const BYTES: usize = 1 << 16;

fn lacks_bindless_images(rig: &Rig) -> bool {
    lacks(rig, ur_device_info_t::BINDLESS_IMAGES_SUPPORT_EXP, "bindless images")
}

fn plane() -> ur_image_desc_t {
    description(Kind::IMAGE2D, [8, 4, 1])
}

fn handles_and_copies(rig: &Rig) {
    if lacks_bindless_images(rig) {
        return;
    }
    let (queue, host) = (rig.queue(IN_ORDER), rig.host(&[0; 256]));
    for (kind, extent) in super::images::SHAPES {
        let shape = description(kind, extent);
        let ([from, to], extent) =
            ([shape; 2].map(|it| allocate(rig, it)), extent.map(|it| it as u64));
        let handles = [from, from, to].map(|image| try_handle(rig, image).unwrap());
        assert!(handles[0] != handles[1] && handles[1] != handles[2]);
        let memory = Side::memory(host.0, shape, 0);
        for (to, from) in [(from, memory), (to, from), (memory, to)] {
            copy(queue, to, from, extent);
        }
        [from, to].into_iter().for_each(|image| free(rig, image));
        handles.into_iter().for_each(|handle| destroy(rig, handle));
    }
    destroy(rig, try_handle(rig, pitched(rig, [8, 4])).unwrap());
}

fn exported_memory_is_mapped_again_and_again(rig: &Rig) {
    let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    let start = get!(urMemoryExportAllocExportableMemoryExp(context, device, 0, BYTES, OPAQUE_FD));
    fill(queue, start, BYTES, 7);
    let far = rig.queue_on(*rig.gpu.devices.last().unwrap(), IN_ORDER);
    let mut descriptor = -1;
    let out = (&raw mut descriptor).cast();
    ok!(urMemoryExportExportMemoryHandleExp(context, device, OPAQUE_FD, start, out));
    assert_eq!([queue, far].map(|queue| queue.read::<i32>(start, 1)), [[7]; 2]);

    let memory = try_import_memory(rig, descriptor, OPAQUE_FD, BYTES).unwrap();
    for _ in 0..2 {
        let part = get!(urBindlessImagesMapExternalLinearMemoryExp(context, device, 64, 4, memory));
        assert_eq!([queue, far].map(|queue| queue.read::<i32>(part, 1)), [[7]; 2]);
        ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, part));
        if ask(device, ur_device_info_t::BINDLESS_IMAGES_SUPPORT_EXP).is_true() {
            let image =
                get!(urBindlessImagesMapExternalArrayExp(context, device, &INTS, &plane(), memory));
            free(rig, Side::image(image, plane()));
        }
    }
    ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
    assert_eq!(open_dma_bufs(), 1);
    ok!(urMemoryExportFreeExportableMemoryExp(context, device, start));
    assert_eq!(open_dma_bufs(), 0);
}

fn an_image_in_a_file_that_is_no_memory_is_refused(rig: &Rig) {
    if lacks_bindless_images(rig) {
        return;
    }
    let (context, device, file) = (rig.context, rig.gpu.device, memory_file(&[0; BYTES]));
    let memory = try_import_memory(rig, file.as_raw_fd(), OPAQUE_FD, BYTES).unwrap();
    let map = || {
        ur!(urBindlessImagesMapExternalArrayExp(context, device, &INTS, &plane(), memory, &mut 0))
    };
    assert_eq!(expecting_refusal("zeMemAllocDevice", map), Code::ERROR_INVALID_ARGUMENT);
    ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
}

fn an_image_in_another_cards_usm_is_refused(rig: &Rig) {
    let [owner, .., other] = rig.gpu.devices[..] else {
        return eprintln!("skipped: the device has no peer");
    };
    if lacks_bindless_images(rig) {
        return;
    }
    for (owner, user) in [(other, owner), (owner, other)] {
        let start = get!(urUSMDeviceAlloc(rig.context, owner, null(), null_mut(), BYTES));
        let (start, shape) = (rig.owned(start) as usize, &plane());
        fails!(
            ERROR_INVALID_DEVICE,
            urBindlessImagesUnsampledImageCreateExp(rig.context, user, start, &INTS, shape, &mut 0)
        );
    }
}

fn another_card_copies_an_image_again_and_again(rig: &Rig) {
    if lacks_bindless_images(rig) {
        return;
    }
    let card = *rig.gpu.devices.last().unwrap();
    let (far, memory) =
        (rig.queue_on(card, IN_ORDER), Side::memory(rig.host(&[0; 32]).0, plane(), 0));
    let theirs = get!(urBindlessImagesImageAllocateExp(rig.context, card, &INTS, &plane()));
    let (ours, theirs) = (allocate(rig, plane()), Side::image(theirs, plane()));
    for (to, from) in [(memory, ours), (ours, memory), (theirs, ours), (ours, theirs)] {
        copy(far, to, from, [8, 4, 1]);
        // The end of a handle makes the driver drop a peer's import of the image.
        destroy(rig, try_handle(rig, ours).unwrap());
    }
    [ours, theirs].into_iter().for_each(|image| free(rig, image));
    assert_eq!(open_dma_bufs(), 0);
}
