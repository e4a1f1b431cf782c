//! Buffers, as SYCL's accessors use them.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ze_host_mem_alloc_desc_t, ze_structure_type_t};

use crate::common::rig::{Argument::*, *};
use crate::common::*;

fn part(
    buffer: ur_mem_handle_t,
    flags: u32,
    origin: usize,
    size: usize,
) -> Result<ur_mem_handle_t, ur_result_t> {
    let (region, mut part) =
        (ur_buffer_region_t { origin, size, ..Default::default() }, null_mut());
    match ur!(urMemBufferPartition(
        buffer,
        flags,
        ur_buffer_create_type_t::REGION,
        &region,
        &mut part
    )) {
        ur_result_t::SUCCESS => Ok(part),
        code => Err(code),
    }
}

fn map(
    queue: Queue,
    buffer: ur_mem_handle_t,
    flags: u32,
    offset: usize,
    count: usize,
) -> Shared<i32> {
    let start: *mut c_void = get!(urEnqueueMemBufferMap(
        queue.0,
        buffer,
        true,
        flags,
        offset,
        count * 4,
        0,
        null(),
        null_mut()
    ));
    Shared(start.cast(), count)
}

#[test]
fn a_buffer_is_written_filled_copied_and_computed_on() {
    on_each_queue(|rig, queue| {
        let (first, second) = (rig.buffer(&[1, 2, 3, 4]), rig.buffer(&[0; 4]));
        let written = get!(urEnqueueMemBufferWrite(
            queue.0,
            first,
            false,
            4,
            4,
            rig.host(&[20]).start(),
            0,
            null()
        ));
        let filled =
            get!(urEnqueueMemBufferFill(queue.0, second, [7].as_ptr().cast(), 4, 0, 16, 0, null()));
        let waits = [rig.keep(written), rig.keep(filled)];
        let copied =
            get!(urEnqueueMemBufferCopy(queue.0, first, second, 4, 8, 8, 2, waits.as_ptr()));
        rig.keep(queue.launch(
            rig.kernel(c"add"),
            4,
            &[Buffer(second), Int(100)],
            &[rig.keep(copied)],
        ));
        assert_eq!(queue.read_buffer::<i32>(second, 4), [107, 107, 120, 103]);
    });
}

#[test]
fn a_part_shares_its_buffers_memory_and_outlives_it() {
    on_each_queue(|rig, queue| {
        let properties = buffer_properties(rig.host(&[1, 2, 3, 4]).start());
        let whole = get!(urMemBufferCreate(
            rig.context,
            UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER,
            16,
            &properties
        ));
        let tail = part(whole, 0, 8, 8).unwrap();
        queue.run(rig.kernel(c"add"), 2, &[Buffer(tail), Int(10)]);
        assert_eq!(queue.read_buffer::<i32>(whole, 4), [1, 2, 13, 14]);
        ok!(urMemRelease(whole));
        assert_eq!(queue.read_buffer::<i32>(tail, 2), [13, 14]);
        ok!(urMemRelease(tail));
    });
}

#[test]
fn a_map_waits_for_its_wait_list_and_an_unmap_writes_back() {
    on_each_queue(|rig, queue| {
        let (buffer, gate, source) = (rig.buffer(&[0; 4]), rig.gate(), rig.host(&[1, 2, 3, 4]));
        let written = rig.keep(get!(urEnqueueMemBufferWrite(
            queue.0,
            buffer,
            false,
            0,
            16,
            source.start(),
            1,
            &gate.event
        )));
        let (flags, mut mapped) = (UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE, null_mut());
        let start: *mut c_void = get!(urEnqueueMemBufferMap(
            queue.0,
            buffer,
            false,
            flags,
            4,
            8,
            1,
            &written,
            &mut mapped
        ));
        let_work_run();
        gate.open();
        ok!(urEventWait(1, &rig.keep(mapped)));
        assert_eq!(Shared(start.cast::<i32>(), 2).read(), [2, 3]);
        // SAFETY: these bytes are mapped.
        unsafe { start.cast::<i32>().write(9) };
        ok!(urEnqueueMemUnmap(queue.0, buffer, start, 0, null(), null_mut()));
        assert_eq!(queue.read_buffer::<i32>(buffer, 4), [1, 9, 3, 4]);
        fails!(
            ERROR_INVALID_VALUE,
            urEnqueueMemUnmap(queue.0, buffer, start, 0, null(), null_mut())
        );
    });
}

#[test]
fn a_buffer_over_a_host_pointer_is_mapped_there() {
    on_each_queue(|rig, queue| {
        let mut memory = [1, 2, 3, 4];
        let start = memory.as_mut_ptr();
        let buffer = get!(urMemBufferCreate(
            rig.context,
            UR_MEM_FLAG_USE_HOST_POINTER,
            16,
            &buffer_properties(start.cast())
        ));
        queue.run(rig.kernel(c"add"), 4, &[Buffer(buffer), Int(10)]);
        let mapped = map(queue, buffer, UR_MAP_FLAG_READ, 8, 2);
        assert_eq!((mapped.0, mapped.read()), (start.wrapping_add(2), vec![13, 14]));
        ok!(urEnqueueMemUnmap(queue.0, buffer, mapped.start(), 0, null(), null_mut()));
        ok!(urMemRelease(buffer));
    });
}

#[test]
fn an_integrated_gpu_maps_without_a_copy() {
    with_rig(&[("SOFT_GPU_PRESET", "tgllp")], |rig| {
        let (buffer, queue) = (rig.buffer(&[5; 4]), rig.queue(IN_ORDER));
        let copies = soft_gpu::calls("zeCommandListAppendMemoryCopy");
        let mapped = map(queue, buffer, UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE, 0, 4);
        assert_eq!(mapped.read(), [5; 4]);
        ok!(urEnqueueMemUnmap(queue.0, buffer, mapped.start(), 0, null(), null_mut()));
        assert_eq!(
            (soft_gpu::calls("zeCommandListAppendMemoryCopy"), soft_gpu::calls("zeMemAllocDevice")),
            (copies, 0)
        );
    });
}

#[test]
fn rectangles_land_where_their_origins_and_pitches_say() {
    on_each_queue(|rig, queue| {
        let cube: Vec<u8> = (0..64).collect();
        let (source, target) = (rig.buffer(&cube), rig.buffer(&[0u8; 27]));
        let at = |x, y, z| ur_rect_offset_t { x, y, z };
        let region = ur_rect_region_t { width: 2, height: 2, depth: 2 };
        let copied = get!(urEnqueueMemBufferCopyRect(
            queue.0,
            source,
            target,
            at(1, 2, 1),
            at(1, 0, 1),
            region,
            4,
            16,
            3,
            9,
            0,
            null()
        ));
        let mut packed = [0u8; 8];
        let to = packed.as_mut_ptr().cast();
        ok!(urEnqueueMemBufferReadRect(
            queue.0,
            target,
            true,
            at(1, 0, 1),
            at(0, 0, 0),
            region,
            3,
            9,
            0,
            0,
            to,
            1,
            &rig.keep(copied),
            null_mut()
        ));
        assert_eq!(packed, [25, 26, 29, 30, 41, 42, 45, 46]);

        let flat = ur_rect_region_t { width: 1, height: 2, depth: 1 };
        ok!(urEnqueueMemBufferWriteRect(
            queue.0,
            target,
            true,
            at(0, 0, 0),
            at(1, 0, 0),
            flat,
            3,
            0,
            2,
            0,
            to,
            0,
            null(),
            null_mut()
        ));
        assert_eq!(queue.read_buffer::<u8>(target, 6), [26, 0, 0, 30, 0, 0]);
        fails!(
            ERROR_INVALID_SIZE,
            urEnqueueMemBufferReadRect(
                queue.0,
                target,
                true,
                at(2, 1, 1),
                at(0, 0, 0),
                region,
                3,
                9,
                0,
                0,
                to,
                0,
                null(),
                null_mut()
            )
        );
    });
}

#[test]
fn a_buffer_follows_its_work_between_devices_whatever_they_can_reach() {
    for peers in ["all", "0>1", "none"] {
        with_rig(
            &[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", peers), ("SOFT_GPU_SEED", "1")],
            |rig| {
                let (kernel, buffer) = (rig.kernel(c"shift_in"), rig.buffer(&[0]));
                let queues = [0, 1].map(|index| rig.queue_on(rig.gpu.devices[index], IN_ORDER));
                let mut waits = vec![];
                for digit in 1..=6 {
                    waits = vec![rig.keep(queues[digit as usize % 2].launch(
                        kernel,
                        1,
                        &[Buffer(buffer), Int(digit)],
                        &waits,
                    ))];
                }
                assert_eq!(queues[0].read_buffer::<i32>(buffer, 1), [123456]);
            },
        );
    }
}

#[test]
fn a_buffer_released_under_a_pending_launch_lasts_until_that_is_done() {
    on_each_queue(|rig, queue| {
        let (gate, result, properties) =
            (rig.gate(), rig.host(&[0]), buffer_properties(rig.host(&[41]).start()));
        let buffer = get!(urMemBufferCreate(
            rig.context,
            UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER,
            4,
            &properties
        ));
        let added =
            rig.keep(queue.launch(rig.kernel(c"add"), 1, &[Buffer(buffer), Int(1)], &[gate.event]));
        ok!(urEnqueueMemBufferRead(
            queue.0,
            buffer,
            false,
            0,
            4,
            result.start(),
            1,
            &added,
            null_mut()
        ));
        ok!(urMemRelease(buffer));
        rig.buffer(&[-1]);
        gate.open();
        queue.finish();
        assert_eq!(result.read(), [42]);
    });
}

#[test]
fn native_memory_keeps_its_contents_and_is_freed_only_if_owned() {
    with_rig(&[], |rig| {
        let (kernel, queue) = (rig.kernel(c"add"), rig.queue(IN_ORDER));
        let description = ze_host_mem_alloc_desc_t {
            stype: ze_structure_type_t::HOST_MEM_ALLOC_DESC,
            ..Default::default()
        };
        let mut start = null_mut();
        ze!(zeMemAllocHost(rig.native_context(), &description, 4, 4, &mut start));
        // SAFETY: these bytes were just allocated.
        unsafe { start.cast::<i32>().write(1) };
        for (is_owned, expected) in [(false, 11), (true, 21)] {
            let properties =
                ur_mem_native_properties_t { isNativeHandleOwned: is_owned, ..Default::default() };
            let buffer =
                get!(urMemBufferCreateWithNativeHandle(start as usize, rig.context, &properties));
            queue.run(kernel, 1, &[Buffer(buffer), Int(10)]);
            assert_eq!(Shared(start.cast::<i32>(), 1).read(), [expected]);
            ok!(urMemRelease(buffer));
            assert_eq!(soft_gpu::live("allocation"), u64::from(!is_owned));
        }
    });
}

#[test]
fn parts_are_taken_as_sycl_makes_them() {
    static CONSTANT: [i32; 4] = [1, 2, 3, 4];
    for preset in ["bmg", "tgllp"] {
        with_rig(&[("SOFT_GPU_PRESET", preset)], |rig| {
            let host = buffer_properties(CONSTANT.as_ptr().cast_mut().cast());
            let flags = UR_MEM_FLAG_READ_ONLY | UR_MEM_FLAG_USE_HOST_POINTER;
            let whole = get!(urMemBufferCreate(rig.context, flags, 16, &host));
            let [short, empty] = [(4, 4), (16, 0)]
                .map(|(origin, size)| part(whole, UR_MEM_FLAG_READ_WRITE, origin, size).unwrap());
            let queue = rig.queue(IN_ORDER);
            queue.run(rig.kernel(c"add"), 1, &[Buffer(short), Int(10)]);
            // A part has the size of one accessor's range, and is read at that accessor's offset.
            assert_eq!(queue.read_buffer::<i32>(short, 3), [12, 3, 4]);
            let to = rig.host(&[0]).start();
            fails!(
                ERROR_INVALID_SIZE,
                urEnqueueMemBufferRead(queue.0, empty, true, 0, 4, to, 0, null(), null_mut())
            );
            [short, empty, whole].into_iter().for_each(|buffer| ok!(urMemRelease(buffer)));
        });
    }
}

#[test]
fn bad_buffers_and_ranges_are_refused() {
    with_rig(&[], |rig| {
        let (buffer, queue, host) =
            (rig.buffer(&[1, 2]), rig.queue(IN_ORDER), rig.host(&[0; 2]).start());
        let out = &mut null_mut();
        fails!(ERROR_INVALID_BUFFER_SIZE, urMemBufferCreate(rig.context, 0, 0, null(), out));
        fails!(
            ERROR_INVALID_BUFFER_SIZE,
            urMemBufferCreate(rig.context, 0, usize::MAX, null(), out)
        );
        fails!(
            ERROR_INVALID_HOST_PTR,
            urMemBufferCreate(rig.context, UR_MEM_FLAG_USE_HOST_POINTER, 8, null(), out)
        );
        fails!(
            ERROR_INVALID_HOST_PTR,
            urMemBufferCreate(rig.context, 0, 8, &buffer_properties(host), out)
        );
        assert_eq!(part(buffer, 0, 4, 8), Err(ur_result_t::ERROR_INVALID_BUFFER_SIZE));
        fails!(
            ERROR_INVALID_SIZE,
            urEnqueueMemBufferRead(
                queue.0,
                buffer,
                true,
                usize::MAX,
                2,
                host,
                0,
                null(),
                null_mut()
            )
        );
        fails!(
            ERROR_INVALID_SIZE,
            urEnqueueMemBufferWrite(queue.0, buffer, true, 4, 8, host, 0, null(), null_mut())
        );
        assert_eq!(queue.read_buffer::<i32>(buffer, 2), [1, 2]);
    });
}

#[test]
fn a_host_pointer_is_read_at_the_buffers_first_use() {
    on_each_queue(|rig, queue| {
        let mut value = Box::new(1);
        let properties = buffer_properties((&raw mut *value).cast());
        let buffer =
            get!(urMemBufferCreate(rig.context, UR_MEM_FLAG_USE_HOST_POINTER, 4, &properties));
        *value = 2;
        assert_eq!(queue.read_buffer::<i32>(buffer, 1), [*value]);
        ok!(urMemRelease(buffer));
    });
}

#[test]
fn another_contexts_buffer_outlives_its_command() {
    on_each_queue(|rig, queue| {
        let (other, result) = (Rig::new(rig.gpu), rig.host(&[0]));
        ok!(urEnqueueMemBufferRead(
            queue.0,
            other.buffer(&[6]),
            false,
            0,
            4,
            result.start(),
            0,
            null(),
            null_mut()
        ));
        drop(other);
        // This would take the buffer's place, had that been freed.
        rig.buffer(&[-1]);
        queue.finish();
        assert_eq!(result.read(), [6]);
    });
}

#[test]
fn a_blocking_read_of_memory_that_can_move_lets_other_threads_use_theirs() {
    with_rig(
        &[("SOFT_GPU_CARDS", "2"), ("SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P", "1")],
        |rig| {
            let (held, free) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER));
            let (buffers, images) =
                ([1, 2].map(|n| rig.buffer(&[n])), [1, 2].map(|n| rig.row(&[n])));
            let [queue, buffer, image] = [held.0 as usize, buffers[0] as usize, images[0] as usize];
            let reads: [&(dyn Fn() -> bool + Sync); 2] =
                [&|| Queue(queue as _).read_buffer::<i32>(buffer as _, 1) == [1], &|| {
                    Queue(queue as _).read_row(image as _, 1) == [1]
                }];
            let others_work = || {
                assert_eq!(free.read_buffer::<i32>(buffers[1], 1), [2]);
                assert_eq!(free.read_row(images[1], 1), [2]);
            };
            // The first use of each brings it to the device.
            others_work();
            assert!(reads.iter().all(|read| read()));
            for read in reads {
                let gate = rig.gate();
                ok!(urEnqueueEventsWait(held.0, 1, &gate.event, null_mut()));
                std::thread::scope(|scope| {
                    let reader = scope.spawn(read);
                    let_work_run();
                    others_work();
                    gate.open();
                    assert!(reader.join().unwrap());
                });
            }
        },
    );
}

/// As SYCL copies to an accessor of more dimensions.
#[test]
fn a_lone_row_or_slice_may_be_longer_than_its_pitch() {
    with_rig(&[], |rig| {
        let (queue, source) = (rig.queue(IN_ORDER), rig.buffer(&[1u8, 2, 3, 4, 5, 6]));
        let (zero, second_row) = (images::origin([0; 3]), images::origin([0, 1, 0]));
        let copy = |size, [row, slice]: [usize; 2]| {
            let (target, size) = (rig.buffer(&[0u8; 12]), images::region(size));
            let code = ur!(urEnqueueMemBufferCopyRect(
                queue.0,
                source,
                target,
                zero,
                second_row,
                size,
                0,
                0,
                row,
                slice,
                0,
                null(),
                null_mut()
            ));
            (code, queue.read_buffer::<u8>(target, 11))
        };
        let (done, refused) =
            (ur_result_t::SUCCESS, (ur_result_t::ERROR_INVALID_SIZE, vec![0; 11]));
        assert_eq!(copy([6, 1, 1], [2, 0]), (done, vec![0, 0, 1, 2, 3, 4, 5, 6, 0, 0, 0]));
        assert_eq!(copy([2, 3, 1], [3, 6]), (done, vec![0, 0, 0, 1, 2, 0, 3, 4, 0, 5, 6]));
        assert_eq!(copy([3, 2, 1], [2, 0]), refused);
        assert_eq!(copy([3, 1, 2], [2, 0]), refused);
        assert_eq!(copy([1, 3, 2], [1, 2]), refused);
    });
}
