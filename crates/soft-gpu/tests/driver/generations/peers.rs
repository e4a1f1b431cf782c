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

#[test]
fn pcie_carries_no_atomics() {
    const KERNELS: &str = "
        __attribute__((noinline)) void add(global int *to) { atomic_add(to, 1); }
        kernel void k(global int *to) { add(to); }
        kernel void counts_locally(global int *to) { local int count; *to = atomic_inc(&count); }";
    for (vars, is_pcie) in LINKS {
        breaching(vars, &breach_if(is_pcie, "PCIe doesn't carry"), |gpu| {
            let peer = gpu.devices()[1];
            let link: ze_device_p2p_properties_t =
                get!(zeDeviceGetP2PProperties(gpu.device, peer.device));
            let atomics = if is_pcie { 0 } else { ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS };
            assert_eq!(link.flags, ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS | atomics);

            let (list, module) = (gpu.immediate(IN_ORDER), gpu.module(KERNELS));
            for (name, owner) in [("k", gpu), ("counts_locally", peer), ("k", peer)] {
                list.launch(Kernel::of(module, name).with(0, owner.device_memory(4)), 1);
            }
            list.finish();
        });
    }
}
