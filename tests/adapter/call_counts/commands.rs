//! Each command that a queue takes, with an event and without.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::guards::*;
use super::{Meter, TO_DEVICE, compare};
use crate::common::images::{self, origin, region};
use crate::common::rig::{Argument::*, *};

type Out = *mut ur_event_handle_t;

fn command(meter: &Meter, case: &str, enqueue: impl Fn(Queue, Out)) {
    meter.ahead_of_device(case, |queue| enqueue(queue, null_mut()));
    meter.ahead_of_device(&format!("{case} with an event"), |queue| {
        let mut event = null_mut();
        enqueue(queue, &mut event);
        ok!(urEventRelease(event));
    });
}

#[test]
fn launches() {
    compare(&[], |meter| {
        let (rig, data) = (meter.rig, meter.rig.device_memory(64));
        let (add, reverse) = (rig.kernel(c"add"), rig.kernel(c"reverse"));
        let [from, to] = [rig.row(&[0]), rig.row(&[0])].map(Image);
        let with_images = [from, to, Sampler(rig.sampler(images::plain_modes())), Int(1)];
        let plain = [Pointer(data), Int(1)];
        let cases: [(_, _, &[_], _, _); 6] = [
            ("launch", add, &plain, Some(1), None),
            ("launch with no local size", add, &plain, None, None),
            ("launch with an offset", add, &plain, Some(1), Some(1)),
            ("launch on a buffer", add, &[Buffer(rig.buffer(&[0])), Int(1)], Some(1), None),
            ("launch with local memory", reverse, &[Pointer(data), Local(4)], Some(1), None),
            ("launch on images", rig.image_kernel(c"add"), &with_images, Some(1), None),
        ];
        for (case, kernel, arguments, local, offset) in cases {
            let arguments = &c_arguments(arguments);
            let launch = Launch { kernel, arguments, global: 1, local, offset, waits: &[] };
            command(meter, case, |queue, event| {
                assert_eq!(queue.try_launch(launch, event), ur_result_t::SUCCESS);
            });
        }
    });
}

#[test]
fn transfers_of_usm() {
    let guards =
        [LONE_PATTERN_OF_TWO_BITS, LONE_PATTERN_OF_SEVEN_BITS, FOREIGN_RECTANGLE, HELD_EVENTS];
    compare(&guards, |meter| {
        let rig = meter.rig;
        let (to, from) = (rig.device_memory(1024), rig.device_memory(96));
        let shared = get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), 96));
        let (shared, mut plain) = (rig.owned(shared), [0u8; 96]);
        let plain = plain.as_mut_ptr().cast();
        for (case, to, from) in
            [("copy", to, from), ("copy in", to, plain), ("copy out", plain, to)]
        {
            command(meter, case, |queue, event| {
                ok!(urEnqueueUSMMemcpy(queue.0, false, to, from, 96, 0, null(), event));
            });
        }
        for (case, from) in [("2D copy", from), ("2D copy in", plain)] {
            command(meter, case, |queue, event| {
                ok!(urEnqueueUSMMemcpy2D(queue.0, false, to, 12, from, 12, 8, 4, 0, null(), event));
            });
        }
        let short = [(1, 96), (4, 96), (32, 96), (3, 3), (3, 6), (3, 9), (12, 96)];
        for (length, size) in short.into_iter().chain([(96, 96), (96, 960), (127, 127)]) {
            command(meter, &format!("fill of {size} by {length}"), |queue, event| {
                let pattern: [u8; 127] = std::array::from_fn(|index| index as u8);
                let pattern = pattern.as_ptr().cast();
                ok!(urEnqueueUSMFill(queue.0, to, length, pattern, size, 0, null(), event));
            });
        }
        command(meter, "prefetch", |queue, event| {
            ok!(urEnqueueUSMPrefetch(queue.0, shared, 96, TO_DEVICE, 0, null(), event));
        });
        command(meter, "advice", |queue, event| {
            ok!(urEnqueueUSMAdvise(queue.0, shared, 96, UR_USM_ADVICE_FLAG_SET_READ_MOSTLY, event));
        });
    });
}

#[test]
fn transfers_of_buffers_and_images() {
    compare(&[FOREIGN_RECTANGLE, MAP_FOR_WRITING, HELD_EVENTS], |meter| {
        let (rig, mut host) = (meter.rig, [0i32; 16]);
        let (to, from) = (rig.buffer(&host), rig.buffer(&host));
        let (image, other) = (rig.row(&host), rig.row(&host));
        let (host, at, part) = (host.as_mut_ptr().cast(), origin([0; 3]), region([8, 1, 1]));
        command(meter, "buffer read", |Queue(queue), event| {
            ok!(urEnqueueMemBufferRead(queue, from, false, 0, 64, host, 0, null(), event));
        });
        command(meter, "buffer write", |Queue(queue), event| {
            ok!(urEnqueueMemBufferWrite(queue, to, false, 0, 64, host, 0, null(), event));
        });
        command(meter, "buffer copy", |Queue(queue), event| {
            ok!(urEnqueueMemBufferCopy(queue, from, to, 0, 0, 64, 0, null(), event));
        });
        command(meter, "buffer fill", |Queue(queue), event| {
            ok!(urEnqueueMemBufferFill(queue, to, [7].as_ptr().cast(), 4, 0, 64, 0, null(), event));
        });
        let (rows, none) = (region([8, 2, 1]), null());
        command(meter, "rectangle read", |Queue(queue), event| {
            ok!(urEnqueueMemBufferReadRect(
                queue, from, false, at, at, rows, 16, 32, 16, 32, host, 0, none, event
            ));
        });
        command(meter, "rectangle write", |Queue(queue), event| {
            ok!(urEnqueueMemBufferWriteRect(
                queue, to, false, at, at, rows, 16, 32, 16, 32, host, 0, none, event
            ));
        });
        command(meter, "rectangle copy", |Queue(queue), event| {
            ok!(urEnqueueMemBufferCopyRect(
                queue, from, to, at, at, rows, 16, 32, 16, 32, 0, none, event
            ));
        });
        command(meter, "image read", |Queue(queue), event| {
            ok!(urEnqueueMemImageRead(queue, image, false, at, part, 0, 0, host, 0, none, event));
        });
        command(meter, "image write", |Queue(queue), event| {
            ok!(urEnqueueMemImageWrite(queue, image, false, at, part, 0, 0, host, 0, none, event));
        });
        command(meter, "image copy", |Queue(queue), event| {
            ok!(urEnqueueMemImageCopy(queue, other, image, at, at, part, 0, none, event));
        });
        let uses = [
            ("reading", UR_MAP_FLAG_READ),
            ("writing", UR_MAP_FLAG_WRITE),
            ("overwriting", UR_MAP_FLAG_WRITE_INVALIDATE_REGION),
        ];
        for (purpose, flags) in uses {
            meter.on_each_queue(&format!("map for {purpose}"), |queue| {
                let no_event = null_mut();
                let mapped: *mut c_void =
                    get!(urEnqueueMemBufferMap(queue.0, to, true, flags, 0, 64, 0, none, no_event));
                ok!(urEnqueueMemUnmap(queue.0, to, mapped, 0, none, no_event));
                queue.finish();
            });
        }
    });
}

#[test]
fn markers_and_host_work() {
    unsafe extern "C" fn task(_: *mut c_void) {}
    compare(&[MARKER_BEFORE_A_GATE, HELD_EVENTS], |meter| {
        let memory = meter.rig.device_memory(8);
        let copy = |Queue(queue)| {
            let from = memory.wrapping_byte_add(4);
            ok!(urEnqueueUSMMemcpy(queue, false, memory, from, 4, 0, null(), null_mut()));
        };
        for (behind, copies) in [("nothing", 0), ("a copy", 1), ("four copies", 4)] {
            command(meter, &format!("marker behind {behind}"), |queue, event| {
                (0..copies).for_each(|_| copy(queue));
                ok!(urEnqueueEventsWait(queue.0, 0, null(), event));
            });
            command(meter, &format!("barrier behind {behind}"), |queue, event| {
                (0..copies).for_each(|_| copy(queue));
                ok!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null(), event));
            });
        }
        meter.ahead_of_device("timestamp", |queue| {
            ok!(urEventRelease(get!(urEnqueueTimestampRecordingExp(queue.0, false, 0, null()))));
        });
        command(meter, "host task", |queue, event| {
            ok!(urEnqueueHostTaskExp(queue.0, Some(task), null_mut(), null(), 0, null(), event));
        });
    });
}
