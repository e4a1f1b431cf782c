//! Which copies go to a copy engine.

use super::*;

#[test]
fn only_some_parts_heed_the_hint_to_offload_copies() {
    for part in PARTS {
        correct(&[("SOFT_GPU_PRESET", part)], |gpu| {
            let (host, device) = (gpu.ints(&[0; 2]).0, gpu.device_memory(8));
            let counted = |list: List, to, from| {
                let before = bytes("softGpuCopyEngineBytes");
                assert_eq!(list.try_copy(to, from, 8), Code::SUCCESS);
                list.finish();
                bytes("softGpuCopyEngineBytes") - before
            };
            let hinted = gpu.immediate(IN_ORDER | ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT);
            let offloads = ["pvc", "bmg", "ptl"].contains(&part);
            assert_eq!(counted(hinted, device, host), if offloads { 8 } else { 0 });
            assert_eq!(counted(gpu.immediate(IN_ORDER), device, host), 0);
            if ["dg2", "bmg"].contains(&part) {
                assert_eq!(counted(hinted, device, gpu.device_memory(8)), 0);
                assert_eq!(counted(gpu.immediate_on(1, IN_ORDER), device, host), 8);
            }
        });
    }
}
