//! Two cards that reach each other's memory over PCIe.

use super::*;

const TWO_CARDS: [(&str, &str); 1] = [("SOFT_GPU_CARDS", "2")];

#[test]
fn a_peer_that_runs_no_kernel_mirrors_only_what_it_copies() {
    const SIZE: usize = 32 << 20;
    with_rig(&TWO_CARDS, |rig| {
        let (queue, kernel) = (rig.queue(IN_ORDER), rig.kernel(c"add"));
        let memory = [4, SIZE, SIZE].map(|size| rig.device_memory(size));
        for start in memory {
            queue.run(kernel, 1, &[Argument::Pointer(start), Argument::Int(1)]);
        }
        assert_eq!(soft_gpu::mirrored_bytes(), 0);

        rig.queue_on(rig.gpu.devices[1], IN_ORDER).read::<i32>(memory[2], 1);
        assert_eq!(soft_gpu::mirrored_bytes(), SIZE as u64);
    });
}

#[test]
fn each_card_has_atomics_on_a_buffer() {
    with_rig(&TWO_CARDS, |rig| {
        let program = rig.built("kernel void count(global int *total) { atomic_inc(total); }");
        let (kernel, buffer) = (rig.kernel_of(program, c"count"), rig.buffer(&[0]));
        let queues = [0, 1, 0].map(|card| rig.queue_on(rig.gpu.devices[card], IN_ORDER));
        queues.iter().for_each(|queue| queue.run(kernel, 4, &[Argument::Buffer(buffer)]));
        assert_eq!((queues[1].read_buffer::<i32>(buffer, 1)[0], soft_gpu::breaches()), (12, 0));
    });
}
