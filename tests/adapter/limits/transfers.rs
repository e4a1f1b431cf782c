//! Sizes, offsets and pitches of copies and fills.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::{HUGE, WIDE, spoiled};
use crate::command_buffers::support::PLAIN;
use crate::common::images::origin;
use crate::common::rig::*;

/// For a call that ends in sync points, events and a handle.
macro_rules! not_appended {
    ($name:ident($($argument:expr),*)) => {
        refused!($name($($argument,)* 0, null(), 0, null(), null_mut(), null_mut(), null_mut()))
    };
}

pub fn usm_commands(rig: &Rig) {
    let (Queue(queue), commands) = (rig.queue(IN_ORDER), rig.commands(PLAIN).0);
    let [to, from] = [(); 2].map(|()| rig.host(&[1, 2, 3, 4]).start());
    for size in HUGE {
        not_enqueued!(urEnqueueUSMMemcpy(queue, false, to, from, size));
        not_enqueued!(urEnqueueUSMFill(queue, to, 1, from, size));
        not_enqueued!(urEnqueueUSMFill(queue, to, size, from, size));
        not_enqueued!(urEnqueueUSMPrefetch(queue, to, size, 0));
        refused!(urEnqueueUSMAdvise(queue, to, size, UR_USM_ADVICE_FLAG_DEFAULT, null_mut()));
        refused!(urUSMContextMemcpyExp(rig.context, to, from, size));
        not_appended!(urCommandBufferAppendUSMMemcpyExp(commands, to, from, size));
        not_appended!(urCommandBufferAppendUSMFillExp(commands, to, from, 1, size));
        not_appended!(urCommandBufferAppendUSMPrefetchExp(commands, to, size, 0));
        not_appended!(urCommandBufferAppendUSMAdviseExp(
            commands,
            to,
            size,
            UR_USM_ADVICE_FLAG_DEFAULT
        ));
        // Packed rows, which need no call with 32-bit sizes.
        not_enqueued!(urEnqueueUSMMemcpy2D(queue, false, to, size, from, size, size, 1));
        not_enqueued!(urEnqueueUSMMemcpy2D(queue, false, to, 1, from, 1, 1, size));
        not_enqueued!(urEnqueueUSMFill2D(queue, to, size, 1, from, size, 1));
        not_enqueued!(urEnqueueUSMFill2D(queue, to, 1, 1, from, 1, size));
    }
    for size in HUGE.into_iter().chain([WIDE]) {
        for (pitch, height) in [(size, 2), (8, size)] {
            not_enqueued!(urEnqueueUSMMemcpy2D(queue, false, to, pitch, from, 8, 4, height));
            not_enqueued!(urEnqueueUSMMemcpy2D(queue, false, to, 8, from, pitch, 4, height));
            not_enqueued!(urEnqueueUSMFill2D(queue, to, pitch, 1, from, 4, height));
        }
    }
}

pub fn buffer_commands(rig: &Rig) {
    let (Queue(queue), commands) = (rig.queue(IN_ORDER), rig.commands(PLAIN).0);
    let (buffer, host) = (rig.buffer(&[0_u8; 8192]), rig.host(&[0_u8; 8192]).start());
    for large in HUGE.into_iter().chain([WIDE]) {
        for (offset, size) in [(0, large), (large, 4096), (4096, large), (large, large)] {
            not_enqueued!(urEnqueueMemBufferRead(queue, buffer, false, offset, size, host));
            not_enqueued!(urEnqueueMemBufferWrite(queue, buffer, false, offset, size, host));
            not_enqueued!(urEnqueueMemBufferCopy(queue, buffer, buffer, offset, 0, size));
            not_enqueued!(urEnqueueMemBufferCopy(queue, buffer, buffer, 0, offset, size));
            not_enqueued!(urEnqueueMemBufferFill(queue, buffer, host, 1, offset, size));
            refused!(urEnqueueMemBufferMap(
                queue,
                buffer,
                true,
                UR_MAP_FLAG_READ,
                offset,
                size,
                0,
                null(),
                null_mut(),
                &mut null_mut()
            ));
            not_appended!(urCommandBufferAppendMemBufferReadExp(
                commands, buffer, offset, size, host
            ));
            not_appended!(urCommandBufferAppendMemBufferWriteExp(
                commands, buffer, offset, size, host
            ));
            not_appended!(urCommandBufferAppendMemBufferCopyExp(
                commands, buffer, buffer, offset, 0, size
            ));
            not_appended!(urCommandBufferAppendMemBufferCopyExp(
                commands, buffer, buffer, 0, offset, size
            ));
            not_appended!(urCommandBufferAppendMemBufferFillExp(
                commands, buffer, host, 1, offset, size
            ));
            let part = ur_buffer_region_t { origin: offset, size, ..Default::default() };
            refused!(urMemBufferPartition(
                buffer,
                0,
                ur_buffer_create_type_t::REGION,
                &part,
                &mut null_mut()
            ));
        }
    }
}

pub fn rectangles(rig: &Rig) {
    let (Queue(queue), commands) = (rig.queue(IN_ORDER), rig.commands(PLAIN).0);
    let (buffer, host) = (rig.buffer(&[0_u8; 8192]), rig.host(&[0_u8; 8192]).start());
    let zero = origin([0; 3]);
    for (at, size, [row, slice]) in
        HUGE.into_iter().flat_map(|large| spoiled([1, 1, 1, 4, 2, 2, 8, 64], large))
    {
        let (spoilt, sound) = ((at, row, slice), (zero, 8, 64));
        for ((a, a_row, a_slice), (b, b_row, b_slice)) in [(spoilt, sound), (sound, spoilt)] {
            not_enqueued!(urEnqueueMemBufferReadRect(
                queue, buffer, false, a, b, size, a_row, a_slice, b_row, b_slice, host
            ));
            not_enqueued!(urEnqueueMemBufferWriteRect(
                queue, buffer, false, a, b, size, a_row, a_slice, b_row, b_slice, host
            ));
            not_enqueued!(urEnqueueMemBufferCopyRect(
                queue, buffer, buffer, a, b, size, a_row, a_slice, b_row, b_slice
            ));
            not_appended!(urCommandBufferAppendMemBufferReadRectExp(
                commands, buffer, a, b, size, a_row, a_slice, b_row, b_slice, host
            ));
            not_appended!(urCommandBufferAppendMemBufferWriteRectExp(
                commands, buffer, a, b, size, a_row, a_slice, b_row, b_slice, host
            ));
            not_appended!(urCommandBufferAppendMemBufferCopyRectExp(
                commands, buffer, buffer, a, b, size, a_row, a_slice, b_row, b_slice
            ));
        }
    }
}
