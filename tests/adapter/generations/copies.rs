//! A transfer can overlap kernels only on a copy engine.

use std::ptr::{null, null_mut};

use super::*;

#[test]
fn a_large_transfer_goes_to_a_copy_engine_whether_or_not_the_driver_offloads() {
    const SIZE: usize = 8 << 20;
    for preset in ["dg2", "mtl", "bmg"] {
        with_rig(&[("SOFT_GPU_PRESET", preset), ("SOFT_GPU_SEED", "1")], |rig| {
            let (from, to) = (rig.host(&vec![1_u8; SIZE]), rig.device_memory(SIZE));
            let (queue, before) = (rig.queue(IN_ORDER), soft_gpu::copy_engine_bytes());
            ok!(urEnqueueUSMMemcpy(queue.0, true, to, from.start(), SIZE, 0, null(), null_mut()));
            assert_eq!(soft_gpu::copy_engine_bytes() - before, SIZE as u64);
            assert!(queue.read::<u8>(to, SIZE) == from.read());
        });
    }
}
