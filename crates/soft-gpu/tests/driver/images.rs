//! Images and samplers.

use std::ptr::{null, null_mut};

use ze_image_format_layout_t as Layout;
use ze_image_format_swizzle_t as Select;

use crate::support::*;

const DOUBLE: &str = "
    kernel void k(read_only image2d_t from, sampler_t how, write_only image2d_t to) {
        int2 at = (int2)(get_global_id(0), 0);
        write_imagei(to, at, 2 * read_imagei(from, how, at));
    }";

/// A 2D image whose one channel of integers is red.
fn plane(width: u64, height: u32) -> ze_image_desc_t {
    let [x, y, z, w] = [Select::R, Select::_0, Select::_0, Select::_1];
    let format =
        ze_image_format_t { layout: Layout::_32, type_: ze_image_format_type_t::SINT, x, y, z, w };
    ze_image_desc_t { type_: ze_image_type_t::_2D, format, width, height, ..Default::default() }
}

fn with_layout(layout: Layout) -> ze_image_desc_t {
    ze_image_desc_t { format: ze_image_format_t { layout, ..plane(1, 1).format }, ..plane(1, 1) }
}

fn image(gpu: Gpu, desc: ze_image_desc_t) -> ze_image_handle_t {
    get!(zeImageCreate(gpu.context, gpu.device, &desc))
}

fn sampler(gpu: Gpu) -> ze_sampler_handle_t {
    let desc =
        ze_sampler_desc_t { addressMode: ze_sampler_address_mode_t::CLAMP, ..Default::default() };
    get!(zeSamplerCreate(gpu.context, gpu.device, &desc))
}

fn region([x, y]: [u32; 2], [width, height]: [u32; 2]) -> ze_image_region_t {
    ze_image_region_t { originX: x, originY: y, originZ: 0, width, height, depth: 1 }
}

fn write(list: List, image: ze_image_handle_t, from: Ints) {
    ok!(zeCommandListAppendImageCopyFromMemory(
        list.0,
        image,
        from.0,
        null(),
        NO_EVENT,
        0,
        null_mut()
    ));
}

fn try_read(
    list: List,
    to: Ints,
    image: ze_image_handle_t,
    region: *const ze_image_region_t,
) -> Code {
    ze!(zeCommandListAppendImageCopyToMemory(list.0, to.0, image, region, NO_EVENT, 0, null_mut()))
}

#[test]
fn copies_run_later_and_in_order_with_their_regions_and_pitches() {
    in_both_modes(|gpu| {
        let (list, [first, second]) =
            (gpu.immediate(IN_ORDER), [(); 2].map(|()| image(gpu, plane(2, 2))));
        let (padded, out) = (gpu.ints(&[1, 2, 0, 3, 4]), gpu.ints(&[0; 6]));
        let (left, right) = (region([0, 0], [1, 2]), region([1, 0], [1, 2]));
        pause(true);
        ok!(zeCommandListAppendImageCopyFromMemoryExt(
            list.0,
            first,
            padded.0,
            null(),
            12,
            0,
            NO_EVENT,
            0,
            null_mut()
        ));
        ok!(zeCommandListAppendImageCopy(list.0, second, first, NO_EVENT, 0, null_mut()));
        ok!(zeCommandListAppendImageCopyRegion(
            list.0,
            second,
            first,
            &left,
            &right,
            NO_EVENT,
            0,
            null_mut()
        ));
        ok!(zeCommandListAppendImageCopyToMemoryExt(
            list.0,
            out.0,
            second,
            null(),
            16,
            0,
            NO_EVENT,
            0,
            null_mut()
        ));
        assert_eq!(out.read(), [0; 6]);
        pause(false);
        list.finish();
        assert_eq!(out.read(), [2, 2, 0, 0, 4, 4]);
    });
}

#[test]
fn kernels_sample_and_write_images_through_any_selects() {
    in_both_modes(|gpu| {
        let (list, kernel, out) = (gpu.immediate(IN_ORDER), gpu.kernel(DOUBLE), gpu.ints(&[0; 3]));
        // OpenCL has no order whose red is the second channel.
        let mut pairs = ze_image_desc_t { width: 2, ..with_layout(Layout::_32_32) };
        pairs.format.x = Select::G;
        let (from, to) = (image(gpu, pairs), image(gpu, plane(3, 1)));
        write(list, from, gpu.ints(&[1, 2, 3, 4]));
        list.launch(kernel.with(0, from).with(1, sampler(gpu)).with(2, to), 3);
        assert_eq!(try_read(list, out, to, null()), Code::SUCCESS);
        list.finish();
        assert_eq!(out.read(), [4, 8, 8]);
    });
}

const WRITE_BOTH: &str = "kernel void k(write_only image2d_t left, write_only image2d_t right) {
    write_imagei(left, (int2)(0, 0), 5);
    write_imagei(right, (int2)(1, 0), 6);
}";

#[test]
fn an_image_that_is_two_arguments_keeps_the_writes_to_both() {
    correct(&[], |gpu| {
        let (list, both, out) =
            (gpu.immediate(IN_ORDER), image(gpu, plane(2, 1)), gpu.ints(&[0; 2]));
        list.launch(gpu.kernel(WRITE_BOTH).with(0, both).with(1, both), 1);
        assert_eq!(try_read(list, out, both, null()), Code::SUCCESS);
        list.finish();
        assert_eq!(out.read(), [5, 6]);
    });
}

#[test]
fn writes_to_two_different_views_of_an_image_are_refused() {
    let output = correct(&[], |gpu| {
        let (whole, mut unsigned) = (image(gpu, plane(2, 1)), plane(2, 1));
        unsigned.format.type_ = ze_image_format_type_t::UINT;
        let view: ze_image_handle_t =
            get!(zeImageViewCreateExt(gpu.context, gpu.device, &unsigned, whole));
        let kernel = gpu.kernel(WRITE_BOTH).with(0, whole).with(1, view);
        assert_eq!(gpu.immediate(IN_ORDER).try_launch(kernel, 1), Code::ERROR_UNSUPPORTED_FEATURE);
    });
    assert!(output.stderr.contains("two different views"));
}

#[test]
fn images_take_the_devices_memory_and_are_missed_at_exit() {
    let output = correct(&[("SOFT_GPU_MEMORY", "512M")], |gpu| {
        let (large, mut second) = (plane(16384, 6000), null_mut());
        let first = image(gpu, large);
        let code = ze!(zeImageCreate(gpu.context, gpu.device, &large, &mut second));
        assert_eq!(code, Code::ERROR_OUT_OF_DEVICE_MEMORY);
        ok!(zeImageDestroy(first));
        image(gpu, large);
        sampler(gpu);
        assert_eq!(
            ["image", "sampler"].map(|kind| count("softGpuLiveObjects", Some(kind))),
            [1, 1]
        );
    });
    let leaks = reports(&output.stderr, "leak");
    assert!(
        ["image", "sampler"].iter().all(|kind| leaks.iter().any(|leak| leak.starts_with(kind)))
    );
}

#[test]
fn what_the_hardware_lacks_is_refused() {
    let create = |gpu: Gpu, layout| {
        ze!(zeImageCreate(gpu.context, gpu.device, &with_layout(layout), &mut null_mut()))
    };
    let filters = |gpu: Gpu| {
        let properties: ze_image_properties_t =
            get!(zeImageGetProperties(gpu.device, &plane(1, 1)));
        properties.samplerFilterFlags
    };
    correct(&[], |gpu| {
        assert_eq!(create(gpu, Layout::_32_32_32), Code::ERROR_UNSUPPORTED_FEATURE);
        assert_eq!(create(gpu, Layout::NV12), Code::ERROR_UNSUPPORTED_IMAGE_FORMAT);
        assert_eq!(filters(gpu), ZE_IMAGE_SAMPLER_FILTER_FLAG_LINEAR);
        let offloading = gpu.immediate(IN_ORDER | ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT);
        let code =
            try_read(offloading, gpu.ints(&[0]), image(gpu, with_layout(Layout::_8_8_8)), null());
        assert_eq!(code, Code::ERROR_UNSUPPORTED_FEATURE);
    });
    correct(&[("SOFT_GPU_PRESET", "pvc")], |gpu| {
        assert_eq!((create(gpu, Layout::_32), filters(gpu)), (Code::ERROR_UNSUPPORTED_FEATURE, 0));
    });
}

#[test]
fn misused_copies_are_reported() {
    let expected = [
        "is empty, or passes",
        "no region of",
        "past the end",
        "differ in",
        "three-channel",
        "has no access",
    ];
    breaching(&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")], &expected, |gpu| {
        let (list, out, square) =
            (gpu.immediate(IN_ORDER), gpu.ints(&[0]), image(gpu, plane(2, 2)));
        let rgb = image(gpu, with_layout(Layout::_8_8_8));
        let codes = [
            ze!(zeImageCreate(gpu.context, gpu.device, &plane(16385, 1), &mut null_mut())),
            try_read(list, out, square, &region([2, 0], [1, 1])),
            try_read(list, out, square, null()),
            ze!(zeCommandListAppendImageCopy(list.0, square, rgb, NO_EVENT, 0, null_mut())),
            try_read(gpu.immediate_on(1, 0), out, rgb, null()),
            try_read(gpu.devices()[1].immediate(0), out, rgb, null()),
        ];
        assert!(!codes.contains(&Code::SUCCESS));
    });
}

#[test]
fn misused_arguments_are_reported() {
    let expected = [
        "not of the type",
        "on another card",
        "is destroyed while",
        "is destroyed while",
        "not a live image",
    ];
    breaching(&[("SOFT_GPU_CARDS", "2")], &expected, |gpu| {
        let (list, kernel, how) = (gpu.immediate(IN_ORDER), gpu.kernel(DOUBLE), sampler(gpu));
        let line = image(gpu, ze_image_desc_t { type_: ze_image_type_t::_1D, ..plane(1, 1) });
        assert_ne!(ze!(zeKernelSetArgumentValue(kernel.0, 0, 8, link(&line))), Code::SUCCESS);
        let (near, far) = (image(gpu, plane(1, 1)), image(gpu.devices()[1], plane(1, 1)));
        assert_ne!(
            list.try_launch(kernel.with(0, near).with(1, how).with(2, far), 1),
            Code::SUCCESS
        );
        pause(true);
        list.launch(kernel.with(2, near), 1);
        ok!(zeImageDestroy(near));
        ok!(zeSamplerDestroy(how));
        assert_ne!(list.try_launch(kernel, 1), Code::SUCCESS);
        pause(false);
        list.finish();
    });
}
