//! What a peer across PCIe costs and lacks.

use super::*;

/// Two cards, and whether only PCIe joins them.
const LINKS: [(Vars, bool); 4] = [
    (&[("SOFT_GPU_CARDS", "2")], true),
    (&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_LINK", "fabric")], false),
    (&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PRESET", "pvc")], false),
    (&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PRESET", "pvc"), ("SOFT_GPU_LINK", "pcie")], true),
];

#[test]
fn memory_that_a_peer_imports_over_pcie_is_mirrored_until_it_is_freed() {
    for (vars, is_pcie) in LINKS {
        correct(vars, |gpu| {
            let (peer, mirrored) = (gpu.devices()[1], || bytes("softGpuMirroredBytes"));
            let (resident, used) = (gpu.device_memory(4096), gpu.device_memory(64));
            ok!(zeContextMakeMemoryResident(gpu.context, gpu.device, resident, 4096));
            assert_eq!(mirrored(), 0);
            ok!(zeContextMakeMemoryResident(gpu.context, peer.device, resident, 4096));
            let list = peer.immediate(IN_ORDER);
            assert_eq!(list.try_fill(used, &[0], 1, NO_EVENT), Code::SUCCESS);
            list.finish();
            assert_eq!(mirrored(), if is_pcie { 4096 + 64 } else { 0 });
            ok!(zeMemFree(gpu.context, resident));
            assert_eq!(mirrored(), if is_pcie { 64 } else { 0 });
        });
    }
}
