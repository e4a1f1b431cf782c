//! The lives of contexts, queues, buffers, images and samplers, and what can be asked of a device.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::compare;
use super::guards::MEMORY_OF_OTHERS;
use crate::common::header;
use crate::common::images::{self, INTS, Kind};
use crate::common::rig::*;

#[test]
fn lives_of_objects() {
    compare(&[], |meter| {
        let (rig, context, device) = (meter.rig, meter.rig.context, meter.rig.gpu.device);
        meter.warm("context", || ok!(urContextRelease(get!(urContextCreate(1, &device, null())))));
        let fill = |queue: Queue, to| {
            let (pattern, none) = ([7].as_ptr().cast(), null());
            ok!(urEventRelease(get!(urEnqueueUSMFill(queue.0, to, 4, pattern, 4, 0, none))));
        };
        let memory = rig.device_memory(4);
        for (kind, flags) in super::meter::QUEUE_KINDS {
            for commands in [0, 1, 8] {
                meter.warm(&format!("queue of {commands} commands, {kind}"), || {
                    let queue = get!(urQueueCreate(context, device, &queue_properties(flags)));
                    (0..commands).for_each(|_| fill(Queue(queue), memory));
                    // A busy queue would end in the background, at no fixed count.
                    Queue(queue).finish();
                    ok!(urQueueRelease(queue));
                });
            }
            meter.warm(&format!("context with a command, {kind}"), || {
                let rig = Rig::new(rig.gpu);
                let queue = rig.queue(flags);
                fill(queue, rig.device_memory(4));
                queue.finish();
            });
        }

        let mut contents = [0i32; 16];
        let host = contents.as_mut_ptr().cast();
        let sources = [
            ("nothing", 0, null_mut()),
            ("a copy", UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER, host),
            ("a host pointer", UR_MEM_FLAG_USE_HOST_POINTER, host),
            ("host memory", UR_MEM_FLAG_ALLOC_HOST_POINTER, null_mut()),
        ];
        for (source, flags, host) in sources {
            let create = || get!(urMemBufferCreate(context, flags, 64, &buffer_properties(host)));
            meter.warm(&format!("unused buffer over {source}"), || ok!(urMemRelease(create())));
            meter.on_each_queue(&format!("buffer over {source}"), |queue| {
                let buffer = create();
                queue.read_buffer::<i32>(buffer, 16);
                ok!(urMemRelease(buffer));
            });
        }
        for (source, flags, host) in &sources[..2] {
            let shape = images::description(Kind::IMAGE2D, [16, 1, 1]);
            meter.on_each_queue(&format!("image over {source}"), |queue| {
                let flags = flags | UR_MEM_FLAG_READ_WRITE;
                let image = get!(urMemImageCreate(context, flags, &INTS, &shape, *host));
                queue.read_row(image, 16);
                ok!(urMemRelease(image));
            });
        }
        meter.warm("sampler", || {
            ok!(urSamplerRelease(get!(urSamplerCreate(context, &images::plain_modes()))));
        });
    });
}

#[test]
fn queries_of_the_device() {
    compare(&[MEMORY_OF_OTHERS], |meter| {
        let gpu = meter.rig.gpu;
        for query in header::queries("platform") {
            let name = ur_platform_info_t(query.value);
            meter.warm(&query.name, || _ = info!(urPlatformGetInfo(gpu.platform, name)));
        }
        for query in header::queries("device") {
            let (name, mut answer) = (ur_device_info_t(query.value), [0u8; 4096]);
            let (room, to) = (answer.len(), answer.as_mut_ptr().cast());
            meter
                .warm(&query.name, || _ = ur!(urDeviceGetInfo(gpu.device, name, room, to, &mut 0)));
        }
        meter.warm("devices", || _ = list!(urDeviceGet(gpu.platform, ur_device_type_t::GPU)));
        meter.warm("clocks", || ok!(urDeviceGetGlobalTimestamps(gpu.device, &mut 0, &mut 0)));
    });
}
