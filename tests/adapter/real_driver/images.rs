//! Images and samplers.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::{expecting_refusal, lacks, queues};
use crate::common::images::*;
use crate::common::last_error;
use crate::common::rig::Argument::*;
use crate::common::rig::{IN_ORDER, Rig};

on_real_driver! { shapes formats kernels_with_images_and_samplers pitched_layers_stay_within_their_memory }

pub const SHAPES: [(Kind, [usize; 3]); 5] = [
    (Kind::IMAGE1D, [8, 1, 1]),
    (Kind::IMAGE1D_ARRAY, [8, 3, 1]),
    (Kind::IMAGE2D, [8, 4, 1]),
    (Kind::IMAGE2D_ARRAY, [8, 4, 3]),
    (Kind::IMAGE3D, [8, 4, 3]),
];

fn lacks_images(rig: &Rig) -> bool {
    lacks(rig, ur_device_info_t::IMAGE_SUPPORT, "images")
}

fn shapes(rig: &Rig) {
    if lacks_images(rig) {
        return;
    }
    let (pixels, queues) = ([0; 1024], queues(rig));
    for (kind, extent) in SHAPES {
        let [from, to] = [(); 2].map(|()| rig.image(INTS, description(kind, extent), &pixels));
        let whole = Part::of(extent.map(|side| side as u64));
        for queue in &queues {
            for part in [whole, Part { pitches: [64, 512], ..whole }] {
                queue.write_image(from, part, &pixels);
                queue.read_image::<i32>(to, part, pixels.len());
            }
            let (at, size) = (origin([0; 3]), region(whole.extent));
            rig.keep(get!(urEnqueueMemImageCopy(queue.0, from, to, at, at, size, 0, null())));
        }
    }
}

/// The driver works out how much of the program's memory a copy touches, and binds that.
fn pitched_layers_stay_within_their_memory(rig: &Rig) {
    if lacks_images(rig) {
        return;
    }
    let (queue, layers, page) = (rig.queue(IN_ORDER), 64, 4096);
    let shape = description(Kind::IMAGE1D_ARRAY, [8, layers, 1]);
    let image = rig.image(INTS, shape, &vec![0; 8 * layers]);
    let (size, access) = (layers * page, libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping, of which the end is unmapped again.
    let pixels = unsafe {
        let start = libc::mmap(null_mut(), size + page, access, flags, -1, 0);
        libc::munmap(start.byte_add(size), page);
        std::slice::from_raw_parts_mut(start.cast::<u8>(), size)
    };
    let part = Part { pitches: [0, page], ..Part::of([8, layers as u64, 1]) };
    queue.write_image(image, part, pixels);
    assert_eq!(queue.try_read_image(image, part, pixels.as_mut_ptr().cast()), Code::SUCCESS);
}

/// Each format either works all the way, or is refused at creation with the code for that.
fn formats(rig: &Rig) {
    if lacks_images(rig) {
        return;
    }
    let (queue, load, data) =
        (rig.queue(IN_ORDER), rig.image_kernel(c"load"), rig.device_memory(16));
    let (shape, mut working) = (description(Kind::IMAGE2D, [4, 4, 1]), 0);
    for (order, channel) in
        (0..=Order::SRGBA.0).flat_map(|o| (0..=Channel::FLOAT.0).map(move |c| (o, c)))
    {
        let (format, mut image) = (format(Order(order), Channel(channel)), null_mut());
        let create =
            || ur!(urMemImageCreate(rig.context, 0, &format, &shape, null_mut(), &mut image));
        match expecting_refusal("zeImageCreate", create) {
            Code::ERROR_UNSUPPORTED_IMAGE_FORMAT => continue,
            code => assert_eq!(code, Code::SUCCESS, "{format:?}: {}", last_error()),
        }
        eprintln!("{format:?}");
        // Three channels are first offered to the copy engine.
        expecting_refusal("zeCommandListAppendImageCopyFromMemory", || {
            queue.write_image(image, Part::of([4, 4, 1]), &[0; 64])
        });
        expecting_refusal("zeCommandListAppendImageCopyToMemory", || {
            queue.read_image::<i32>(image, Part::of([4, 4, 1]), 64)
        });
        queue.run(load, 1, &[Image(image), Pointer(data)]);
        ok!(urMemRelease(image));
        working += 1;
    }
    assert!(working > 100, "only {working} formats work");
    eprintln!("counted: {working} image formats");
}

fn kernels_with_images_and_samplers(rig: &Rig) {
    if lacks_images(rig) {
        return;
    }
    let (kernel, from, to) = (rig.image_kernel(c"add"), rig.row(&[0; 8]), rig.row(&[0; 8]));
    let queues = queues(rig);
    for addressing in (0..=Addressing::MIRRORED_REPEAT.0).map(Addressing) {
        for (is_normalized, filter) in [(false, Filter::NEAREST), (true, Filter::LINEAR)] {
            let sampler = rig.sampler(modes(is_normalized, addressing, filter));
            for queue in &queues {
                queue.run(kernel, 8, &[Image(from), Image(to), Sampler(sampler), Int(1)]);
            }
        }
    }
}
