//! Images and samplers.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use crate::common::images::*;
use crate::common::rig::{Argument::*, *};
use crate::common::*;

const NO_PITCHES: (&str, &str) = ("SOFT_GPU_EXTENSIONS", "-ZE_extension_image_copy");
const TWO_CARDS: [(&str, &str); 2] = [("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_SEED", "1")];

fn counting(count: i32) -> Vec<i32> {
    (1..=count).collect()
}

#[test]
fn each_type_holds_its_pixels_and_tells_its_shape() {
    use ur_image_info_t as Info;
    with_rig(&[], |rig| {
        let queue = rig.queue(IN_ORDER);
        for (kind, extent, answers) in [
            (Kind::IMAGE1D, [4, 1, 1], [0, 0, 0, 0]),
            (Kind::IMAGE1D_ARRAY, [4, 3, 1], [0, 3, 3, 16]),
            (Kind::IMAGE2D, [4, 3, 1], [3, 0, 0, 0]),
            (Kind::IMAGE2D_ARRAY, [4, 3, 2], [3, 2, 2, 48]),
            (Kind::IMAGE3D, [4, 3, 2], [3, 2, 0, 48]),
        ] {
            let count: usize = extent.iter().product();
            let image = rig.image(INTS, description(kind, extent), &counting(count as i32));
            let whole = Part::of(extent.map(|side| side as u64));
            assert_eq!(queue.read_image::<i32>(image, whole, count), counting(count as i32));

            let size = |name| info!(urMemImageGetInfo(image, name)).value::<usize>();
            assert_eq!([Info::WIDTH, Info::ELEMENT_SIZE, Info::ROW_PITCH].map(size), [4, 4, 16]);
            assert_eq!(
                [Info::HEIGHT, Info::DEPTH, Info::ARRAY_SIZE, Info::SLICE_PITCH].map(size),
                answers
            );
            let format = info!(urMemImageGetInfo(image, Info::FORMAT)).array::<u32>();
            assert_eq!(format, [Order::R.0, Channel::SIGNED_INT32.0]);
            assert_eq!(info!(urMemGetInfo(image, ur_mem_info_t::SIZE)).value::<usize>(), count * 4);
            let context = info!(urMemGetInfo(image, ur_mem_info_t::CONTEXT));
            assert_eq!(context.value::<ur_context_handle_t>(), rig.context);
            ok!(urMemRetain(image));
            assert_eq!(
                info!(urMemGetInfo(image, ur_mem_info_t::REFERENCE_COUNT)).value::<u32>(),
                2
            );
            ok!(urMemRelease(image));
        }
    });
}

#[test]
fn pitches_hold_with_the_drivers_extension_and_without() {
    let seed = ("SOFT_GPU_SEED", "1");
    for vars in [&[seed][..], &[seed, NO_PITCHES], &[seed, NO_PITCHES, OLD_DRIVER]] {
        with_rig(vars, |rig| {
            let queue = rig.queue(OUT_OF_ORDER);
            let padded = ur_image_desc_t {
                rowPitch: 16,
                slicePitch: 40,
                ..description(Kind::IMAGE3D, [3, 2, 2])
            };
            let image = rig.image(INTS, padded, &counting(17));
            let whole = Part::of([3, 2, 2]);
            assert_eq!(
                queue.read_image::<i32>(image, whole, 12),
                [1, 2, 3, 5, 6, 7, 11, 12, 13, 15, 16, 17]
            );

            let column = Part { origin: [1, 0, 0], extent: [1, 2, 2], pitches: [8, 20] };
            assert_eq!(queue.read_image::<i32>(image, column, 8), [2, 0, 6, 0, 0, 12, 0, 16]);
            queue.write_image(image, column, &[-1, 0, -2, 0, 0, -3, 0, -4]);
            assert_eq!(
                queue.read_image::<i32>(image, whole, 12),
                [1, -1, 3, 5, -2, 7, 11, -3, 13, 15, -4, 17]
            );
            let pitched_reads = soft_gpu::calls("zeCommandListAppendImageCopyToMemoryExt");
            assert_eq!(pitched_reads, u64::from(!vars.contains(&NO_PITCHES)));
        });
    }
}

#[test]
fn the_layers_of_a_1d_array_are_along_y_or_z_and_a_slice_pitch_apart() {
    with_rig(&[], |rig| {
        let image = rig.image(INTS, description(Kind::IMAGE1D_ARRAY, [2, 3, 1]), &counting(6));
        for (origin, extent) in [([0, 1, 0], [2, 2, 1]), ([0, 0, 1], [2, 1, 2])] {
            let layers = Part { origin, extent, pitches: [8, 12] };
            assert_eq!(rig.queue(IN_ORDER).read_image::<i32>(image, layers, 5), [3, 4, 0, 5, 6]);
        }
    });
}

#[test]
fn copies_wait_for_their_events_and_outlive_their_images() {
    on_each_queue(|rig, queue| {
        let gate = rig.gate();
        let (pixels, result) = (rig.host(&counting(4)), rig.host(&[0; 6]));
        let from = rig.new_image(INTS, description(Kind::IMAGE2D, [2, 2, 1]), &[0; 4]);
        let to = rig.new_image(INTS, description(Kind::IMAGE3D, [3, 2, 1]), &[9; 6]);
        let (start, square) = (origin([0; 3]), region([2, 2, 1]));
        let written = rig.keep(get!(urEnqueueMemImageWrite(
            queue.0,
            from,
            false,
            start,
            square,
            0,
            0,
            pixels.start(),
            1,
            &gate.event
        )));
        let copied = rig.keep(get!(urEnqueueMemImageCopy(
            queue.0,
            from,
            to,
            start,
            origin([1, 0, 0]),
            square,
            1,
            &written
        )));
        let read = rig.keep(get!(urEnqueueMemImageRead(
            queue.0,
            to,
            false,
            start,
            region([3, 2, 1]),
            0,
            0,
            result.start(),
            1,
            &copied
        )));
        ok!(urMemRelease(from));
        ok!(urMemRelease(to));
        let_work_run();
        assert_eq!((is_complete(read), soft_gpu::live("image")), (false, 2));
        gate.open();
        queue.finish();
        assert_eq!((result.read(), soft_gpu::live("image")), (vec![9, 1, 2, 9, 3, 4], 0));
        let command = |event| {
            info!(urEventGetInfo(event, ur_event_info_t::COMMAND_TYPE)).value::<ur_command_t>()
        };
        let expected = [
            ur_command_t::MEM_IMAGE_WRITE,
            ur_command_t::MEM_IMAGE_COPY,
            ur_command_t::MEM_IMAGE_READ,
        ];
        assert_eq!([written, copied, read].map(command), expected);
    });
}

#[test]
fn three_channel_copies_keep_their_order_away_from_the_copy_engine() {
    on_each_queue(|rig, queue| {
        let (gate, rgb) = (rig.gate(), format(Order::RGB, Channel::UNSIGNED_INT8));
        let image = rig.image(rgb, description(Kind::IMAGE2D, [2, 1, 1]), &[1u8, 2, 3, 4, 5, 6]);
        let (pixel, result) = (rig.host(&[7u8, 8, 9]), rig.host(&[0u8; 6]));
        let (second, one, both) = (origin([1, 0, 0]), region([1; 3]), region([2, 1, 1]));
        let written = rig.keep(get!(urEnqueueMemImageWrite(
            queue.0,
            image,
            false,
            second,
            one,
            0,
            0,
            pixel.start(),
            1,
            &gate.event
        )));
        let read = rig.keep(get!(urEnqueueMemImageRead(
            queue.0,
            image,
            false,
            origin([0; 3]),
            both,
            0,
            0,
            result.start(),
            1,
            &written
        )));
        let_work_run();
        assert_eq!((is_complete(written), result.read()), (false, vec![0; 6]));
        gate.open();
        ok!(urEventWait(1, &read));
        assert_eq!(result.read(), [1, 2, 3, 7, 8, 9]);
    });
}

#[test]
fn a_launch_keeps_its_images_and_samplers() {
    on_each_queue(|rig, queue| {
        let (gate, kernel, to) = (rig.gate(), rig.image_kernel(c"add"), rig.row(&[0; 3]));
        let from = rig.new_image(INTS, description(Kind::IMAGE2D, [2, 1, 1]), &[1, 2]);
        let sampler = get!(urSamplerCreate(rig.context, &plain_modes()));
        let arguments = [Image(from), Image(to), Sampler(sampler), Int(10)];
        // The second launch takes the one-call path, where the driver has it.
        let first = rig.keep(queue.launch(kernel, 1, &arguments, &[gate.event]));
        rig.keep(queue.launch(kernel, 3, &arguments, &[first]));
        ok!(urMemRelease(from));
        ok!(urSamplerRelease(sampler));
        assert_eq!(soft_gpu::live("sampler"), 1);
        gate.open();
        queue.finish();
        assert_eq!((queue.read_row(to, 3), soft_gpu::live("sampler")), (vec![11, 12, 10], 0));
    });
}

#[test]
fn kernels_get_the_drivers_handles_from_a_loader_that_wraps_them() {
    let wrapping = [
        ("ZE_ENABLE_LOADER_INTERCEPT", "1"),
        ("SOFT_GPU_EXTENSIONS", "-ZE_extension_driver_ddi_handles"),
    ];
    with_rig(&wrapping, |rig| {
        let (kernel, queue) = (rig.image_kernel(c"add"), rig.queue(IN_ORDER));
        let (from, to, sampler) = (rig.row(&[1]), rig.row(&[0]), rig.sampler(plain_modes()));
        for amount in [1, 2] {
            queue.run(kernel, 1, &[Image(from), Image(to), Sampler(sampler), Int(amount)]);
            assert_eq!(queue.read_row(to, 1), [1 + amount]);
        }
    });
}

#[test]
fn a_kernel_reads_a_read_only_image_into_a_write_only_one() {
    with_rig(&[], |rig| {
        let (row, queue) = (description(Kind::IMAGE2D, [2, 1, 1]), rig.queue(IN_ORDER));
        let create = |flags, host| get!(urMemImageCreate(rig.context, flags, &INTS, &row, host));
        let from =
            create(UR_MEM_FLAG_READ_ONLY | UR_MEM_FLAG_USE_HOST_POINTER, rig.host(&[1, 2]).start());
        let to = create(UR_MEM_FLAG_WRITE_ONLY | UR_MEM_FLAG_ALLOC_HOST_POINTER, null_mut());
        let arguments = [Image(from), Image(to), Sampler(rig.sampler(plain_modes())), Int(10)];
        queue.run(rig.image_kernel(c"add"), 2, &arguments);
        assert_eq!(queue.read_row(to, 2), [11, 12]);
        [from, to].into_iter().for_each(|image| ok!(urMemRelease(image)));
    });
}

#[test]
fn kernels_read_arrays_and_volumes() {
    with_rig(&[], |rig| {
        let image = |kind, extent| Image(rig.image(INTS, description(kind, extent), &counting(36)));
        let last = rig.host(&[0; 3]);
        let arguments = [
            image(Kind::IMAGE1D_ARRAY, [4, 3, 1]),
            image(Kind::IMAGE2D_ARRAY, [4, 3, 2]),
            image(Kind::IMAGE3D, [5, 3, 2]),
            Pointer(last.start()),
        ];
        rig.queue(IN_ORDER).run(rig.image_kernel(c"last_pixels"), 1, &arguments);
        assert_eq!(last.read(), [12, 24, 29]);
    });
}

#[test]
fn kernels_see_each_format_as_opencl_defines_it() {
    let unorm = |order| format(order, Channel::UNORM_INT8);
    let formats: [(_, &[u8], [f32; 4]); 22] = [
        (unorm(Order::R), &[51], [0.2, 0.0, 0.0, 1.0]),
        (unorm(Order::A), &[51], [0.0, 0.0, 0.0, 0.2]),
        (unorm(Order::INTENSITY), &[51], [0.2; 4]),
        (unorm(Order::LUMINANCE), &[51], [0.2, 0.2, 0.2, 1.0]),
        (unorm(Order::RG), &[51, 102], [0.2, 0.4, 0.0, 1.0]),
        (unorm(Order::RA), &[51, 102], [0.2, 0.0, 0.0, 0.4]),
        (unorm(Order::RX), &[51], [0.2, 0.0, 0.0, 1.0]),
        (unorm(Order::RGB), &[51, 102, 153], [0.2, 0.4, 0.6, 1.0]),
        (unorm(Order::RGX), &[51, 102], [0.2, 0.4, 0.0, 1.0]),
        (unorm(Order::RGBX), &[51, 102, 153, 0], [0.2, 0.4, 0.6, 1.0]),
        (unorm(Order::RGBA), &[51, 102, 153, 204], [0.2, 0.4, 0.6, 0.8]),
        (unorm(Order::BGRA), &[51, 102, 153, 204], [0.6, 0.4, 0.2, 0.8]),
        (unorm(Order::ARGB), &[51, 102, 153, 204], [0.4, 0.6, 0.8, 0.2]),
        (unorm(Order::ABGR), &[51, 102, 153, 204], [0.8, 0.6, 0.4, 0.2]),
        (unorm(Order::SRGBA), &[0, 188, 255, 51], [0.0, 0.5029, 1.0, 0.2]),
        (format(Order::R, Channel::UNORM_INT16), &[0x33, 0x33], [0.2, 0.0, 0.0, 1.0]),
        (format(Order::RX, Channel::SNORM_INT8), &[0x81], [-1.0, 0.0, 0.0, 1.0]),
        (format(Order::RX, Channel::HALF_FLOAT), &[0, 0xc0], [-2.0, 0.0, 0.0, 1.0]),
        (format(Order::R, Channel::FLOAT), &3_f32.to_le_bytes(), [3.0, 0.0, 0.0, 1.0]),
        (
            format(Order::RGB, Channel::UNORM_SHORT_565),
            &0xfaa0_u16.to_le_bytes(),
            [1.0, 0.3333, 0.0, 1.0],
        ),
        (
            format(Order::RGB, Channel::UNORM_SHORT_555),
            &0x7c01_u16.to_le_bytes(),
            [1.0, 0.0, 0.0323, 1.0],
        ),
        (
            format(Order::RGBX, Channel::INT_101010),
            &0x3ff0_0155_u32.to_le_bytes(),
            [1.0, 0.0, 0.3333, 1.0],
        ),
    ];
    with_rig(&[("SOFT_GPU_EXTENSIONS", "+ZE_extension_srgb")], |rig| {
        assert!(info!(urDeviceGetInfo(rig.gpu.device, ur_device_info_t::IMAGE_SRGB)).is_true());
        let (program, queue) = (rig.built(IMAGE_KERNELS), rig.queue(IN_ORDER));
        let (load, store) = (rig.kernel_of(program, c"load"), rig.kernel_of(program, c"store"));
        for (index, (format, bytes, colour)) in formats.into_iter().enumerate() {
            let pixel = |bytes: &[u8]| rig.image(format, description(Kind::IMAGE2D, [1; 3]), bytes);
            let (seen, blank) = (rig.host(&[9_f32; 4]), pixel(&[0; 4]));
            let size = info!(urMemImageGetInfo(blank, ur_image_info_t::ELEMENT_SIZE));
            assert_eq!(size.value::<usize>(), bytes.len(), "format {index}");
            queue.run(load, 1, &[Image(pixel(bytes)), Pointer(seen.start())]);
            let is_near = seen.read().iter().zip(colour).all(|(a, b)| (a - b).abs() < 1e-3);
            assert!(is_near, "format {index} reads as {:?}", seen.read());
            queue.run(store, 1, &[Image(blank), Pointer(seen.start())]);
            let stored = queue.read_image::<u8>(blank, Part::of([1; 3]), bytes.len());
            assert_eq!(stored, bytes, "format {index}");
        }
    });
}

#[test]
fn samplers_address_and_filter_as_asked_on_new_and_old_drivers() {
    for version in ["1.15", "1.2"] {
        with_rig(&[("SOFT_GPU_API_VERSION", version)], |rig| {
            let (kernel, queue) = (rig.image_kernel(c"sample"), rig.queue(IN_ORDER));
            let floats = format(Order::R, Channel::FLOAT);
            let image =
                rig.image(floats, description(Kind::IMAGE1D, [4, 1, 1]), &[1_f32, 2.0, 3.0, 4.0]);
            for (is_normalized, addressing, filter, at, expected) in [
                (false, Addressing::NONE, Filter::NEAREST, 2.5_f32, 3.0),
                (false, Addressing::CLAMP, Filter::NEAREST, 5.5, 0.0),
                (false, Addressing::CLAMP_TO_EDGE, Filter::NEAREST, 5.5, 4.0),
                (false, Addressing::CLAMP_TO_EDGE, Filter::LINEAR, 1.0, 1.5),
                (true, Addressing::REPEAT, Filter::NEAREST, 1.375, 2.0),
                (true, Addressing::MIRRORED_REPEAT, Filter::NEAREST, 1.375, 3.0),
            ] {
                let (sampler, value) =
                    (rig.sampler(modes(is_normalized, addressing, filter)), rig.host(&[at]));
                queue.run(kernel, 1, &[Image(image), Sampler(sampler), Pointer(value.start())]);
                assert_eq!(value.read(), [expected], "addressing mode {}", addressing.0);

                let answer = |name| info!(urSamplerGetInfo(sampler, name));
                assert_eq!(answer(ur_sampler_info_t::NORMALIZED_COORDS).is_true(), is_normalized);
                assert_eq!(
                    answer(ur_sampler_info_t::ADDRESSING_MODE).value::<Addressing>(),
                    addressing
                );
                assert_eq!(answer(ur_sampler_info_t::FILTER_MODE).value::<Filter>(), filter);
            }
        });
    }
}

#[test]
fn images_follow_their_users_between_cards_whether_peers_or_not() {
    for peers in ["all", "none"] {
        with_rig(&[&TWO_CARDS[..], &[("SOFT_GPU_PEERS", peers)]].concat(), |rig| {
            let (kernel, sampler) = (rig.image_kernel(c"add"), rig.sampler(plain_modes()));
            let queues = [1, 0].map(|card| rig.queue_on(rig.gpu.devices[card], IN_ORDER));
            let (mut from, mut to, mut waits) = (rig.row(&[1, 2]), rig.row(&[0, 0]), Vec::new());
            for queue in queues.repeat(2) {
                let arguments = [Image(from), Image(to), Sampler(sampler), Int(10)];
                waits = vec![rig.keep(queue.launch(kernel, 2, &arguments, &waits))];
                (from, to) = (to, from);
            }
            assert_eq!((queues[0].read_row(from, 2), soft_gpu::live("image")), (vec![41, 42], 4));
        });
    }
}

#[test]
fn a_native_image_gets_its_pixels_back_or_is_destroyed_if_owned() {
    with_rig(&TWO_CARDS, |rig| {
        let queues = [0, 1].map(|card| rig.queue_on(rig.gpu.devices[card], IN_ORDER));
        let format = ze_image_format_t {
            layout: ze_image_format_layout_t::_32,
            type_: ze_image_format_type_t::SINT,
            ..Default::default()
        };
        let (stype, mut native) = (ze_structure_type_t::IMAGE_DESC, null_mut());
        let line = ze_image_desc_t { stype, format, width: 2, ..Default::default() };
        ze!(zeImageCreate(rig.native_context(), rig.native_device(), &line, &mut native));
        let adopt = |is_owned| {
            let properties =
                ur_mem_native_properties_t { isNativeHandleOwned: is_owned, ..Default::default() };
            let line = description(Kind::IMAGE1D, [2, 1, 1]);
            get!(urMemImageCreateWithNativeHandle(
                native as usize,
                rig.context,
                &INTS,
                &line,
                &properties
            ))
        };

        let borrowed = adopt(false);
        queues[1].write_image(borrowed, Part::of([2, 1, 1]), &[5, 6]);
        ok!(urMemRelease(borrowed));
        assert_eq!(soft_gpu::live("image"), 1);

        let owned = adopt(true);
        assert_eq!(queues[0].read_row(owned, 2), [5, 6]);
        let on =
            |card: usize| -> usize { get!(urMemGetNativeHandle(owned, rig.gpu.devices[card])) };
        assert!(on(1) != native as usize && on(0) == native as usize);
        ok!(urMemRelease(owned));
        assert_eq!(soft_gpu::live("image"), 0);
    });
}

#[test]
fn a_native_sampler_works_and_is_destroyed_once() {
    with_rig(&[], |rig| {
        let adopt = |native: usize, is_owned| {
            let properties = ur_sampler_native_properties_t {
                isNativeHandleOwned: is_owned,
                ..Default::default()
            };
            get!(urSamplerCreateWithNativeHandle(native, rig.context, &properties))
        };
        let addressing =
            |sampler| info!(urSamplerGetInfo(sampler, ur_sampler_info_t::ADDRESSING_MODE));
        let (kernel, queue, from) = (rig.image_kernel(c"add"), rig.queue(IN_ORDER), rig.row(&[7]));
        let (stype, mut native) = (ze_structure_type_t::SAMPLER_DESC, null_mut());
        let to_edge = ze_sampler_desc_t {
            stype,
            addressMode: ze_sampler_address_mode_t::CLAMP,
            ..Default::default()
        };
        ze!(zeSamplerCreate(rig.native_context(), rig.native_device(), &to_edge, &mut native));
        for is_owned in [false, true] {
            let (sampler, to) = (adopt(native as usize, is_owned), rig.row(&[0, 0]));
            queue.run(kernel, 2, &[Image(from), Image(to), Sampler(sampler), Int(0)]);
            assert_eq!(queue.read_row(to, 2), [7, 7]);
            assert_eq!(addressing(sampler).code(), ur_result_t::ERROR_UNSUPPORTED_ENUMERATION);
            ok!(urSamplerRelease(sampler));
            assert_eq!(soft_gpu::live("sampler"), u64::from(!is_owned));
        }

        let ours = get!(urSamplerCreate(rig.context, &plain_modes()));
        let twin = adopt(get!(urSamplerGetNativeHandle(ours)), true);
        ok!(urSamplerRelease(ours));
        assert_eq!((addressing(twin).value(), soft_gpu::live("sampler")), (Addressing::CLAMP, 1));
        ok!(urSamplerRelease(twin));
        assert_eq!(soft_gpu::live("sampler"), 0);
    });
}

#[test]
fn bad_descriptions_are_refused() {
    use ur_result_t as Code;
    with_rig(&[], |rig| {
        let create = |flags, format, description, host| {
            ur!(urMemImageCreate(rig.context, flags, &format, &description, host, &mut null_mut()))
        };
        let (good, host) = (description(Kind::IMAGE3D, [2; 3]), rig.host(&[0; 8]).start());
        let (copy, invalid) =
            (UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER, Code::ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR);
        for (description, code) in [
            (ur_image_desc_t { type_: Kind::IMAGE_CUBEMAP_EXP, ..good }, invalid),
            (ur_image_desc_t { numMipLevel: 1, ..good }, invalid),
            (ur_image_desc_t { numSamples: 1, ..good }, invalid),
            (ur_image_desc_t { height: 0, ..good }, Code::ERROR_INVALID_IMAGE_SIZE),
            (ur_image_desc_t { depth: 2049, ..good }, Code::ERROR_INVALID_IMAGE_SIZE),
            (ur_image_desc_t { width: (1 << 32) + 1, ..good }, Code::ERROR_INVALID_IMAGE_SIZE),
            (description(Kind::IMAGE1D_ARRAY, [1, 2049, 1]), Code::ERROR_INVALID_IMAGE_SIZE),
        ] {
            assert_eq!(create(0, INTS, description, null_mut()), code, "{}", last_error());
        }
        for (order, channel, code) in [
            (Order(99), Channel::FLOAT, invalid),
            (Order::RGBA, Channel::UNORM_SHORT_565, Code::ERROR_UNSUPPORTED_IMAGE_FORMAT),
            (Order::RGB, Channel::FLOAT, Code::ERROR_UNSUPPORTED_IMAGE_FORMAT),
            (Order::SRGBA, Channel::UNORM_INT8, Code::ERROR_UNSUPPORTED_IMAGE_FORMAT),
        ] {
            assert_eq!(create(0, format(order, channel), good, null_mut()), code);
        }
        assert_eq!(create(copy, INTS, ur_image_desc_t { rowPitch: 7, ..good }, host), invalid);
        assert_eq!(create(copy, INTS, good, null_mut()), Code::ERROR_INVALID_HOST_PTR);
        assert_eq!(create(0, INTS, good, host), Code::ERROR_INVALID_HOST_PTR);
        assert_eq!(create(1 << 20, INTS, good, null_mut()), Code::ERROR_INVALID_ENUMERATION);
        soft_gpu::inject(
            "zeCommandListAppendImageCopyFromMemory",
            1,
            ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY,
        );
        assert_eq!(create(copy, INTS, good, host), Code::ERROR_OUT_OF_DEVICE_MEMORY);
        assert_eq!(soft_gpu::live("image"), 0);

        let unknown = modes(true, Addressing(5), Filter::LINEAR);
        fails!(ERROR_INVALID_ENUMERATION, urSamplerCreate(rig.context, &unknown, &mut null_mut()));
    });
}

#[test]
fn bad_regions_and_objects_are_refused() {
    with_rig(&[], |rig| {
        let (queue, host, buffer) =
            (rig.queue(IN_ORDER), rig.host(&[0; 8]).start(), rig.buffer(&[0]));
        let (image, whole) =
            (rig.image(INTS, description(Kind::IMAGE3D, [2; 3]), &[0; 8]), Part::of([2; 3]));
        for part in [
            Part::of([2, 2, 3]),
            Part { origin: [1, 0, 0], ..whole },
            Part { origin: [0, u64::MAX, 0], ..whole },
            Part { pitches: [7, 0], ..whole },
            Part { pitches: [8, 15], ..whole },
            Part { pitches: [usize::MAX, 0], ..whole },
        ] {
            assert_eq!(queue.try_read_image(image, part, host), ur_result_t::ERROR_INVALID_SIZE);
        }
        let (start, one) = (origin([0; 3]), region([1; 3]));
        let copy = |to, at| {
            ur!(urEnqueueMemImageCopy(queue.0, image, to, start, at, one, 0, null(), null_mut()))
        };
        assert_eq!(copy(rig.row(&[0]), origin([1, 0, 0])), ur_result_t::ERROR_INVALID_SIZE);

        let other = Rig::new(rig.gpu);
        let bytes = rig.image(
            format(Order::R, Channel::UNORM_INT8),
            description(Kind::IMAGE1D, [1; 3]),
            &[0u8],
        );
        for wrong in [buffer, bytes, other.row(&[0])] {
            assert_eq!(copy(wrong, start), ur_result_t::ERROR_INVALID_MEM_OBJECT);
        }
        fails!(
            ERROR_INVALID_MEM_OBJECT,
            urEnqueueMemBufferRead(queue.0, image, true, 0, 4, host, 0, null(), null_mut())
        );
        let width = info!(urMemImageGetInfo(buffer, ur_image_info_t::WIDTH));
        assert_eq!(width.code(), ur_result_t::ERROR_INVALID_MEM_OBJECT);

        let (kernel, row) = (rig.image_kernel(c"add"), rig.row(&[0]));
        for (sampler, code) in [
            (null_mut(), ur_result_t::ERROR_INVALID_NULL_HANDLE),
            (other.sampler(plain_modes()), ur_result_t::ERROR_INVALID_SAMPLER),
        ] {
            let values = [Image(row), Image(row), Sampler(sampler), Int(0)];
            let launch =
                Launch { kernel, arguments: &c_arguments(&values), global: 1, ..Launch::default() };
            assert_eq!(queue.try_launch(launch, null_mut()), code);
        }
    });
}

#[test]
fn a_device_without_images_says_so() {
    with_rig(&[("SOFT_GPU_PRESET", "pvc")], |rig| {
        assert!(!info!(urDeviceGetInfo(rig.gpu.device, ur_device_info_t::IMAGE_SUPPORT)).is_true());
        let line = description(Kind::IMAGE1D, [1; 3]);
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urMemImageCreate(rig.context, 0, &INTS, &line, null_mut(), &mut null_mut())
        );
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urSamplerCreate(rig.context, &plain_modes(), &mut null_mut())
        );
    });
}
