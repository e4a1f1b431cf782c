//! Bindless images: their memory, handles and copies.

use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};

use testkit::open_descriptors;
use ur_l0_sys::ur::{ur_exp_image_copy_input_types_t as Kinds, ur_result_t as Code, *};
use ur_l0_sys::ze::ze_result_t;

use crate::common::external::{OPAQUE_FD, contents, import_memory, memory_file, try_import_memory};
use crate::common::images::*;
use crate::common::rig::Argument::{Image, Int, Sampler};
use crate::common::rig::{IN_ORDER, OLD_DRIVER, Queue, Rig, on_each_queue, with_rig};
use crate::common::{Gpu, last_error, on_gpu, soft_gpu, tree};
use crate::start_up::with_two_drivers;

/// One end of a copy of [`INTS`].
#[derive(Clone, Copy)]
pub struct Side {
    start: usize,
    is_image: bool,
    description: ur_image_desc_t,
    /// In pixels.
    origin: [u64; 3],
}

impl Side {
    pub fn memory(start: *const i32, description: ur_image_desc_t, row_pitch: usize) -> Self {
        let description = ur_image_desc_t { rowPitch: row_pitch, ..description };
        Self { start: start as usize, is_image: false, description, origin: [0; 3] }
    }

    pub fn image(start: usize, description: ur_image_desc_t) -> Self {
        Self { start, is_image: true, description, origin: [0; 3] }
    }

    fn at(self, origin: [u64; 3]) -> Self {
        Self { origin, ..self }
    }
}

pub fn try_copy(queue: Queue, to: Side, from: Side, extent: [u64; 3]) -> Code {
    let bytes = |[x, y, z]: [u64; 3]| [4 * x, y, z];
    let mut region = ur_exp_image_copy_region_t {
        stype: ur_structure_type_t::EXP_IMAGE_COPY_REGION,
        pNext: null(),
        srcOffset: origin(bytes(from.origin)),
        dstOffset: origin(bytes(to.origin)),
        copyExtent: region(bytes(extent)),
    };
    let kinds = match (from.is_image, to.is_image) {
        (false, false) => Kinds::MEM_TO_MEM,
        (false, true) => Kinds::MEM_TO_IMAGE,
        (true, false) => Kinds::IMAGE_TO_MEM,
        (true, true) => Kinds::IMAGE_TO_IMAGE,
    };
    ur!(urBindlessImagesImageCopyExp(
        queue.0,
        from.start as _,
        to.start as _,
        &from.description,
        &to.description,
        &INTS,
        &INTS,
        &mut region,
        UR_EXP_IMAGE_COPY_FLAG_DEVICE_TO_DEVICE,
        kinds,
        0,
        null(),
        null_mut()
    ))
}

/// Blocks.
#[track_caller]
pub fn copy(queue: Queue, to: Side, from: Side, extent: [u64; 3]) {
    assert_eq!(try_copy(queue, to, from, extent), Code::SUCCESS, "{}", last_error());
    queue.finish();
}

pub fn allocate(rig: &Rig, description: ur_image_desc_t) -> Side {
    Side::image(
        get!(urBindlessImagesImageAllocateExp(rig.context, rig.gpu.device, &INTS, &description)),
        description,
    )
}

pub fn free(rig: &Rig, image: Side) {
    ok!(urBindlessImagesImageFreeExp(rig.context, rig.gpu.device, image.start));
}

pub fn try_handle(rig: &Rig, memory: Side) -> Result<usize, Code> {
    let (context, device, mut handle) = (rig.context, rig.gpu.device, 0);
    match ur!(urBindlessImagesUnsampledImageCreateExp(
        context,
        device,
        memory.start,
        &INTS,
        &memory.description,
        &mut handle
    )) {
        Code::SUCCESS => Ok(handle),
        code => Err(code),
    }
}

pub fn destroy(rig: &Rig, handle: usize) {
    ok!(urBindlessImagesUnsampledImageHandleDestroyExp(rig.context, rig.gpu.device, handle));
}

/// What a kernel would find through the handle, as an ordinary image for the caller to release.
fn behind(rig: &Rig, handle: usize, description: ur_image_desc_t) -> ur_mem_handle_t {
    let native = soft_gpu::bindless_image(handle);
    let description = ur_image_desc_t { rowPitch: 0, ..description };
    get!(urMemImageCreateWithNativeHandle(native, rig.context, &INTS, &description, null()))
}

pub fn pitched(rig: &Rig, [width, height]: [usize; 2]) -> Side {
    let mut start = null_mut();
    let pitch = get!(urUSMPitchedAllocExp(
        rig.context,
        rig.gpu.device,
        null(),
        null_mut(),
        4 * width,
        height,
        4,
        &mut start
    ));
    Side::memory(rig.owned(start).cast(), description(Kind::IMAGE2D, [width, height, 1]), pitch)
}

/// Host to image to image to USM to USM to host, and then a part.
fn copies_go_every_way(rig: &Rig, queue: Queue) {
    let numbers: Vec<i32> = (0..24).collect();
    // A copy counts layers along z, whatever the array.
    for (kind, sides, extent) in [
        (Kind::IMAGE1D, [24, 1, 1], [24, 1, 1]),
        (Kind::IMAGE2D, [6, 4, 1], [6, 4, 1]),
        (Kind::IMAGE3D, [4, 3, 2], [4, 3, 2]),
        (Kind::IMAGE2D_ARRAY, [4, 3, 2], [4, 3, 2]),
        (Kind::IMAGE1D_ARRAY, [6, 4, 1], [6, 1, 4]),
    ] {
        let shape = description(kind, sides);
        let rows = ur_image_desc_t { height: extent[1] as usize, ..shape };
        let (first, second, mut back) = (allocate(rig, shape), allocate(rig, shape), vec![0; 24]);
        let host = |start: *const i32| Side::memory(start, rows, 4 * sides[0]);
        let usm = |pitch| Side::memory(rig.device_memory(1024).cast(), rows, pitch);
        let route =
            [host(numbers.as_ptr()), first, second, usm(128), usm(100), host(back.as_mut_ptr())];
        route.windows(2).for_each(|step| copy(queue, step[1], step[0], extent));
        assert_eq!(back, numbers, "{kind:?}");

        back.fill(-1);
        let last = extent.map(|side| side - 1);
        copy(queue, host(back.as_mut_ptr()).at([1, 0, 0]), second.at(last), [1, 1, 1]);
        assert_eq!(back[..3], [-1, 23, -1], "{kind:?}");
        [first, second].into_iter().for_each(|image| free(rig, image));
    }
}

/// With rows at the pitch that was allocated, and packed ones in the middle of an allocation.
fn handles_over_usm_see_its_rows(rig: &Rig, queue: Queue, with_custom_pitch: bool) {
    let (numbers, usual): (Vec<i32>, _) = ((0..15).collect(), pitched(rig, [5, 3]));
    assert_eq!(usual.description.rowPitch, 64);
    let inside =
        Side::memory(rig.device_memory(256).wrapping_byte_add(64).cast(), usual.description, 20);
    for memory in [usual].into_iter().chain(with_custom_pitch.then_some(inside)) {
        copy(queue, memory, Side::memory(numbers.as_ptr(), memory.description, 20), [5, 3, 1]);
        let handle = try_handle(rig, memory).unwrap();
        let image = behind(rig, handle, memory.description);
        assert_eq!(queue.read_image::<i32>(image, Part::of([5, 3, 1]), 15), numbers);
        ok!(urMemRelease(image));
        destroy(rig, handle);
    }
}

fn an_external_array_shares_its_pixels(rig: &Rig, queue: Queue) {
    let (context, device, shape) =
        (rig.context, rig.gpu.device, description(Kind::IMAGE2D, [2, 2, 1]));
    let file = memory_file(&[1, 2, 3, 4].map(i32::to_ne_bytes).concat());
    let memory = import_memory(rig, &file.try_clone().unwrap());
    let image = Side::image(
        get!(urBindlessImagesMapExternalArrayExp(context, device, &INTS, &shape, memory)),
        shape,
    );
    ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
    copy(queue, image.at([0, 1, 0]), image, [2, 1, 1]);
    assert_eq!(contents(&file), [1, 2, 1, 2].map(i32::to_ne_bytes).concat());
    free(rig, image);
}

#[test]
fn pixels_pass_between_cards_without_peer_access() {
    with_rig(&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")], |rig| {
        let (card, queue) = (rig.gpu.devices[1], rig.queue(IN_ORDER));
        // The first is more than the staging buffer holds.
        for (kind, extent) in [(Kind::IMAGE2D, [1100, 1000, 1]), (Kind::IMAGE3D, [4, 3, 2])] {
            let (shape, count) = (description(kind, extent), extent.iter().product::<usize>());
            let (numbers, mut back) = (Vec::from_iter(0..count as i32), vec![0; count]);
            let theirs = get!(urBindlessImagesImageAllocateExp(rig.context, card, &INTS, &shape));
            let (ours, theirs) = (allocate(rig, shape), Side::image(theirs, shape));
            let [first, usm, last] =
                [numbers.as_ptr(), rig.device_memory(4 * count).cast(), back.as_mut_ptr()]
                    .map(|start| Side::memory(start, shape, 0));
            for pair in [first, ours, theirs, usm, last].windows(2) {
                copy(queue, pair[1], pair[0], extent.map(|side| side as u64));
            }
            assert!(back == numbers);
            [ours, theirs].into_iter().for_each(|image| free(rig, image));
        }
    });
}

#[test]
fn copies_go_every_way_on_every_queue() {
    on_each_queue(copies_go_every_way);
}

#[test]
fn images_lie_in_pitched_usm() {
    with_rig(&[], |rig| handles_over_usm_see_its_rows(rig, rig.queue(IN_ORDER), true));
    with_rig(&[OLD_DRIVER], |rig| {
        handles_over_usm_see_its_rows(rig, rig.queue(IN_ORDER), false);
        let line = description(Kind::IMAGE1D, [4, 1, 1]);
        let inside = Side::memory(rig.device_memory(256).wrapping_byte_add(64).cast(), line, 0);
        assert_eq!(try_handle(rig, inside), Err(Code::ERROR_UNSUPPORTED_FEATURE));
    });
}

#[test]
fn external_arrays_leak_no_descriptor_even_when_they_fail() {
    with_rig(&[], |rig| {
        let (context, device, descriptors) = (rig.context, rig.gpu.device, open_descriptors());
        an_external_array_shares_its_pixels(rig, rig.queue(IN_ORDER));
        let memory = import_memory(rig, &memory_file(&[0; 16]));
        let map = |width| {
            let shape = description(Kind::IMAGE1D, [width, 1, 1]);
            ur!(urBindlessImagesMapExternalArrayExp(context, device, &INTS, &shape, memory, &mut 0))
        };
        soft_gpu::inject("zeImageCreate", 1, ze_result_t::ERROR_UNKNOWN);
        assert_eq!([map(4), map(5)], [Code::ERROR_UNKNOWN, Code::ERROR_INVALID_IMAGE_SIZE]);
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
        assert_eq!(open_descriptors(), descriptors);
    });
}

#[test]
fn handles_view_their_memory_and_either_may_go_under_pending_work() {
    on_each_queue(|rig, queue| {
        let (context, device, shape) =
            (rig.context, rig.gpu.device, description(Kind::IMAGE2D, [3, 1, 1]));
        let (source, target, result) =
            (allocate(rig, shape), allocate(rig, shape), rig.host(&[1, 2, 3]));
        let host = Side::memory(result.0, shape, 0);
        copy(queue, source, host, [3, 0, 0]);
        let sampled = get!(urBindlessImagesSampledImageCreateExp(
            context,
            device,
            source.start,
            &INTS,
            &shape,
            &plain_modes()
        ));
        let unsampled = try_handle(rig, target).unwrap();
        free(rig, source);

        let [from, to] = [sampled, unsampled].map(|handle| behind(rig, handle, shape));
        let arguments = [Image(from), Image(to), Sampler(rig.sampler(plain_modes())), Int(10)];
        let gate = rig.gate();
        let added = rig.keep(queue.launch(rig.image_kernel(c"add"), 3, &arguments, &[gate.event]));
        ok!(urBindlessImagesSampledImageHandleDestroyExp(context, device, sampled));
        destroy(rig, unsampled);
        gate.open();
        ok!(urEventWait(1, &added));
        [from, to].into_iter().for_each(|image| ok!(urMemRelease(image)));

        assert_eq!(try_copy(queue, host, target, [3, 1, 1]), Code::SUCCESS);
        free(rig, target);
        queue.finish();
        assert_eq!((result.read(), soft_gpu::live("image")), (vec![11, 12, 13], 0));
    });
}

#[test]
fn intels_adapter_gets_the_same_from_the_software_gpu() {
    let intels = testkit::oneapi_prefix().join("lib/libur_adapter_level_zero_v2.so.0");
    with_rig(
        &[("UR_ADAPTERS_FORCE_LOAD", intels.to_str().unwrap()), ("SOFT_GPU_SEED", "1")],
        |rig| {
            let queue = rig.queue(IN_ORDER);
            copies_go_every_way(rig, queue);
            handles_over_usm_see_its_rows(rig, queue, false);
        },
    );
}

#[test]
fn the_support_queries_agree_with_allocation() {
    use ur_exp_image_mem_type_t as Memory;
    with_rig(&[], |rig| {
        let (context, device, plane) =
            (rig.context, rig.gpu.device, description(Kind::IMAGE2D, [4, 3, 1]));
        let (no_feature, no_format) =
            (Code::ERROR_UNSUPPORTED_FEATURE, Code::ERROR_UNSUPPORTED_IMAGE_FORMAT);
        for (format, shape, code, in_usm) in [
            (INTS, ur_image_desc_t { numMipLevel: 1, ..plane }, Code::SUCCESS, 1),
            (INTS, description(Kind::IMAGE2D_ARRAY, [4, 3, 2]), Code::SUCCESS, 0),
            (format(Order::RGB, Channel::UNSIGNED_INT8), plane, Code::SUCCESS, 0),
            (format(Order::RGB, Channel::FLOAT), plane, no_format, 0),
            (INTS, ur_image_desc_t { numMipLevel: 2, ..plane }, no_feature, 0),
            (INTS, ur_image_desc_t { type_: Kind::IMAGE_CUBEMAP_EXP, ..plane }, no_feature, 0),
            (INTS, ur_image_desc_t { width: 1 << 20, ..plane }, Code::ERROR_INVALID_IMAGE_SIZE, 0),
        ] {
            let mut memory = 0;
            assert_eq!(
                ur!(urBindlessImagesImageAllocateExp(
                    context,
                    device,
                    &format,
                    &shape,
                    &mut memory
                )),
                code
            );
            for (kind, expected) in [
                (Memory::OPAQUE_HANDLE, (code == Code::SUCCESS).into()),
                (Memory::USM_POINTER, in_usm),
            ] {
                let answers: [ur_bool_t; 3] = [
                    get!(urBindlessImagesGetImageMemoryHandleTypeSupportExp(
                        context, device, &shape, &format, kind
                    )),
                    get!(urBindlessImagesGetImageUnsampledHandleSupportExp(
                        context, device, &shape, &format, kind
                    )),
                    get!(urBindlessImagesGetImageSampledHandleSupportExp(
                        context, device, &shape, &format, kind
                    )),
                ];
                assert_eq!(answers, [expected; 3]);
            }
            if code == Code::SUCCESS {
                let (mut height, name) = (usize::MAX, ur_image_info_t::HEIGHT);
                let size: usize = get!(urBindlessImagesImageGetInfoExp(
                    context,
                    memory,
                    name,
                    (&raw mut height).cast()
                ));
                assert_eq!((height, size), (3, 8));
                ok!(urBindlessImagesMipmapFreeExp(context, device, memory));
            }
        }
    });
}

#[test]
fn bad_input_is_refused() {
    with_rig(&[], |rig| {
        let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
        let (shape, numbers) = (description(Kind::IMAGE2D, [4, 3, 1]), [0; 12]);
        let (image, host) = (allocate(rig, shape), Side::memory(numbers.as_ptr(), shape, 0));
        let taller = ur_image_desc_t { height: 9, ..shape };
        assert_eq!(
            try_copy(queue, image.at([1, 0, 0]), host, [4, 3, 1]),
            Code::ERROR_INVALID_IMAGE_SIZE
        );
        assert_eq!(try_handle(rig, host), Err(Code::ERROR_INVALID_VALUE));
        assert_eq!(try_handle(&Rig::new(rig.gpu), image), Err(Code::ERROR_INVALID_CONTEXT));
        for memory in [image, pitched(rig, [4, 3])] {
            assert_eq!(
                try_handle(rig, Side { description: taller, ..memory }),
                Err(Code::ERROR_INVALID_IMAGE_SIZE)
            );
        }

        let sample = |modes| {
            let stype = ur_structure_type_t::EXP_SAMPLER_ADDR_MODES;
            let each = ur_exp_sampler_addr_modes_t { stype, pNext: null_mut(), addrModes: modes };
            let sampler = ur_sampler_desc_t { pNext: (&raw const each).cast(), ..plain_modes() };
            let mut handle = 0;
            (
                ur!(urBindlessImagesSampledImageCreateExp(
                    context,
                    device,
                    image.start,
                    &INTS,
                    &shape,
                    &sampler,
                    &mut handle
                )),
                handle,
            )
        };
        assert_eq!(
            sample([Addressing::CLAMP, Addressing::NONE, Addressing::NONE]).0,
            Code::ERROR_UNSUPPORTED_FEATURE
        );
        let (_, handle) = sample([Addressing::CLAMP, Addressing::CLAMP, Addressing::NONE]);
        destroy(rig, handle);
        fails!(
            ERROR_INVALID_VALUE,
            urBindlessImagesSampledImageHandleDestroyExp(context, device, handle)
        );
        free(rig, image);
        fails!(ERROR_INVALID_VALUE, urBindlessImagesImageFreeExp(context, device, image.start));
        assert_eq!(try_copy(queue, image, host, [1, 1, 1]), Code::ERROR_INVALID_VALUE);
        for (width, element, code) in
            [(0, 4, Code::ERROR_INVALID_USM_SIZE), (4, 0, Code::ERROR_INVALID_VALUE)]
        {
            let outcome = ur!(urUSMPitchedAllocExp(
                context,
                device,
                null(),
                null_mut(),
                width,
                1,
                element,
                &mut null_mut(),
                &mut 0
            ));
            assert_eq!(outcome, code);
        }
    });
}

#[test]
fn with_any_one_function_missing_the_feature_is_off() {
    let functions = [
        "zeImageGetDeviceOffsetExp",
        "zeMemGetPitchFor2dImage",
        "zeImageViewCreateExt",
        "zeContextMakeImageResident",
    ];
    for setting in functions
        .map(|name| ("SOFT_GPU_MISSING", name))
        .into_iter()
        .chain([("SOFT_GPU_PRESET", "pvc")])
    {
        with_rig(&[setting], |rig| {
            assert!(
                !tree::ask(rig.gpu.device, ur_device_info_t::BINDLESS_IMAGES_SUPPORT_EXP).is_true()
            );
            let line = description(Kind::IMAGE1D, [4, 1, 1]);
            fails!(
                ERROR_UNSUPPORTED_FEATURE,
                urBindlessImagesImageAllocateExp(rig.context, rig.gpu.device, &INTS, &line, &mut 0)
            );
        });
    }
}

#[test]
fn the_drivers_own_functions_get_its_own_handles() {
    with_two_drivers(
        "bindless",
        &[("SOFT_GPU_EXTENSIONS", "-ZE_extension_driver_ddi_handles")],
        || {
            let gpu = Gpu::start();
            let rig = Rig::new(&gpu);
            let handles = [0, 1].map(|_| try_handle(&rig, pitched(&rig, [4, 4])).unwrap());
            assert_ne!(handles[0], handles[1]);
            handles.into_iter().for_each(|handle| destroy(&rig, handle));
        },
    );
}

#[test]
fn the_last_release_frees_what_the_program_left() {
    on_gpu(&[], |gpu| {
        let rig = Rig::new(gpu);
        let image = allocate(&rig, description(Kind::IMAGE1D, [4, 1, 1]));
        let handle = try_handle(&rig, image).unwrap();
        ok!(urAdapterRelease(gpu.adapter));
        assert_eq!(soft_gpu::all_live(), 0);
        destroy(&rig, handle);
        free(&rig, image);
    });
}

#[test]
fn an_import_needs_no_size_a_copy_no_width_and_a_missing_dimension_is_one() {
    with_rig(&[], |rig| {
        let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
        let (file, shape) = (memory_file(&[0; 4096]), description(Kind::IMAGE1D, [4, 0, 0]));
        let external = try_import_memory(rig, file.as_raw_fd(), OPAQUE_FD, 0).unwrap();
        let memory =
            get!(urBindlessImagesMapExternalArrayExp(context, device, &INTS, &shape, external));
        let range =
            [ur_image_info_t::WIDTH, ur_image_info_t::HEIGHT, ur_image_info_t::DEPTH].map(|name| {
                let mut side = usize::MAX;
                ok!(urBindlessImagesImageGetInfoExp(
                    context,
                    memory,
                    name,
                    (&raw mut side).cast(),
                    null_mut()
                ));
                side
            });
        assert_eq!(range, [4, 1, 1]);
        let host = rig.host(&[7; 4]);
        copy(queue, Side::memory(host.0, shape, 0), Side::image(memory, shape), [0, 1, 1]);
        assert_eq!(host.read(), [7; 4]);
        ok!(urBindlessImagesImageFreeExp(context, device, memory));
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, external));
    });
}

#[test]
fn pitched_memory_is_copied_between_cards_without_peer_access() {
    with_rig(&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")], |rig| {
        let (queue, shape) = (rig.queue(IN_ORDER), description(Kind::IMAGE2D, [2, 2, 0]));
        let [near, far] = [0, 1].map(|card| {
            let device = rig.gpu.devices[card];
            rig.owned(get!(urUSMDeviceAlloc(rig.context, device, null(), null_mut(), 32)))
        });
        let host = Side::memory(rig.host(&[1, 2, 3, 4]).0, shape, 8);
        let sides =
            [host, Side::memory(far.cast(), shape, 16), Side::memory(near.cast(), shape, 8)];
        sides.windows(2).for_each(|pair| copy(queue, pair[1], pair[0], [2, 2, 1]));
        assert_eq!(queue.read::<i32>(near, 4), [1, 2, 3, 4]);

        let shape = description(Kind::IMAGE3D, [1, 2, 2]);
        let host = Side::memory(rig.host(&[5, 6, 7, 8]).0, shape, 4);
        let sides = [host, Side::memory(far.cast(), shape, 8), Side::memory(near.cast(), shape, 4)];
        sides.windows(2).for_each(|pair| copy(queue, pair[1], pair[0], [1, 2, 2]));
        assert_eq!(queue.read::<i32>(near, 4), [5, 6, 7, 8]);
    });
}
