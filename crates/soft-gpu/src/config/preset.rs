//! The products that the driver can pose as, with the answers of Intel's driver for each.

use ur_l0_sys::ze::*;

const KIB: u32 = 1024;
const JUST_UNDER_4_GIB: u64 = 4_294_959_104;

#[derive(Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    pub cards: u32,
    pub tiles: u32,
    pub device_id: u16,
    pub revision: u16,
    pub ip_version: u32,
    pub flags: ze_device_property_flags_t,
    /// In each tile.
    pub slices: u32,
    pub subslices_per_slice: u32,
    pub eus_per_subslice: u32,
    pub threads_per_eu: u32,
    pub simd_width: u32,
    pub global_timestamp_bits: u32,
    pub kernel_timestamp_bits: u32,
    pub max_group_size: u32,
    pub local_memory: u32,
    pub subgroup_sizes: &'static [u32],
    pub fp64: bool,
    pub matrix_engines: bool,
    /// Whether the device claims record and replay.
    pub graphs: bool,
    pub block_arrays: bool,
    /// Whether a device with images claims bindless ones, which kernels can't use here.
    pub bindless: bool,
    pub bfloat16: bool,
    pub images: bool,
    pub host_atomics: bool,
    /// Of a whole card.
    pub memory: u64,
    /// Set where kernels address a buffer with 32 bits unless they are built otherwise.
    pub allocation_limit: Option<u64>,
    pub cache_size: usize,
    pub compute_group_flags: ze_command_queue_group_property_flags_t,
    /// Whether the render engine is a second group that runs kernels.
    pub render_group: bool,
    /// The main one, and the link engines after it.
    pub copy_engines: u32,
    pub copy_fill_pattern: usize,
    pub copy_engines_reach_shared_memory: bool,
    /// Whether a list with the hint gives its copies to a copy engine.
    pub offloads_copies: bool,
    /// Whether the host sees a kernel's writes only after a flush of the L3 cache.
    pub needs_l3_flush: bool,
    /// Whether a kernel's walker signals its event. Otherwise a `PIPE_CONTROL` does, and flushes.
    pub walker_post_sync: bool,
    /// Whether the driver cuts small device allocations from pools.
    pub pools_device_memory: bool,
    /// Whether a free waits for all work on the engines that have ever used the memory.
    pub frees_drain_engines: bool,
    /// Whether cards are joined by Xe Link, and not only by PCIe.
    pub fabric: bool,
    pub mutable_commands: ze_mutable_command_exp_flags_t,
}

const DG2_MUTABLE_COMMANDS: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET
    | ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT
    | ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS;

const BMG: Preset = Preset {
    name: "bmg",
    cards: 1,
    tiles: 1,
    device_id: 0xe202,
    revision: 0,
    ip_version: 0x0500_4000,
    flags: ZE_DEVICE_PROPERTY_FLAG_ONDEMANDPAGING,
    slices: 5,
    subslices_per_slice: 4,
    eus_per_subslice: 8,
    threads_per_eu: 8,
    simd_width: 16,
    global_timestamp_bits: 64,
    kernel_timestamp_bits: 64,
    max_group_size: 1024,
    local_memory: 128 * KIB,
    subgroup_sizes: &[16, 32],
    fp64: true,
    matrix_engines: true,
    graphs: true,
    block_arrays: true,
    bindless: true,
    bfloat16: true,
    images: true,
    host_atomics: true,
    memory: 27_487_789_056,
    allocation_limit: None,
    cache_size: 1024,
    compute_group_flags: ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE
        | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY
        | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS,
    render_group: false,
    copy_engines: 1,
    copy_fill_pattern: 1,
    copy_engines_reach_shared_memory: true,
    offloads_copies: true,
    needs_l3_flush: false,
    walker_post_sync: true,
    pools_device_memory: true,
    frees_drain_engines: true,
    fabric: false,
    mutable_commands: DG2_MUTABLE_COMMANDS
        | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS
        | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION,
};

const DG2: Preset = Preset {
    name: "dg2",
    device_id: 0x4f80,
    revision: 8,
    ip_version: 0x030d_c008,
    flags: 0,
    slices: 8,
    eus_per_subslice: 16,
    simd_width: 8,
    global_timestamp_bits: 36,
    kernel_timestamp_bits: 32,
    local_memory: 64 * KIB,
    subgroup_sizes: &[8, 16, 32],
    fp64: false,
    block_arrays: false,
    host_atomics: false,
    allocation_limit: Some(JUST_UNDER_4_GIB),
    copy_fill_pattern: 16,
    copy_engines_reach_shared_memory: false,
    offloads_copies: false,
    needs_l3_flush: true,
    pools_device_memory: false,
    frees_drain_engines: false,
    graphs: false,
    mutable_commands: DG2_MUTABLE_COMMANDS,
    ..BMG
};

const PVC: Preset = Preset {
    name: "pvc",
    device_id: 0x0bd5,
    revision: 7,
    ip_version: 0x030f_0007,
    flags: 0,
    slices: 8,
    subslices_per_slice: 8,
    global_timestamp_bits: 36,
    kernel_timestamp_bits: 32,
    images: false,
    host_atomics: false,
    copy_engines: 9,
    pools_device_memory: false,
    fabric: true,
    graphs: false,
    ..BMG
};

const TGLLP: Preset = Preset {
    name: "tgllp",
    device_id: 0x9a49,
    revision: 0,
    ip_version: 0x0300_0000,
    flags: ZE_DEVICE_PROPERTY_FLAG_INTEGRATED,
    slices: 1,
    subslices_per_slice: 6,
    threads_per_eu: 7,
    max_group_size: 512,
    matrix_engines: false,
    bfloat16: false,
    host_atomics: true,
    memory: 13_272_035_328,
    cache_size: 3_932_160,
    compute_group_flags: BMG.compute_group_flags | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_METRICS,
    copy_engines: 0,
    copy_engines_reach_shared_memory: true,
    walker_post_sync: false,
    mutable_commands: 0,
    ..DG2
};

const MTL: Preset = Preset {
    name: "mtl",
    device_id: 0x7d55,
    ip_version: 0x0311_c004,
    flags: ZE_DEVICE_PROPERTY_FLAG_INTEGRATED,
    slices: 2,
    fp64: true,
    matrix_engines: false,
    host_atomics: true,
    memory: LNL.memory,
    cache_size: LNL.cache_size,
    render_group: true,
    copy_engines_reach_shared_memory: true,
    ..DG2
};

const LNL: Preset = Preset {
    name: "lnl",
    device_id: 0x64a0,
    revision: 4,
    ip_version: 0x0501_0004,
    flags: BMG.flags | ZE_DEVICE_PROPERTY_FLAG_INTEGRATED,
    slices: 2,
    memory: 23_285_264_384,
    cache_size: 4 << 20,
    offloads_copies: false,
    needs_l3_flush: true,
    frees_drain_engines: false,
    ..BMG
};

const PTL: Preset = Preset {
    name: "ptl",
    device_id: 0xb080,
    ip_version: 0x0780_0004,
    subslices_per_slice: 6,
    threads_per_eu: 10,
    offloads_copies: true,
    ..LNL
};

/// No product: libraries have no machine code for it, and fall back on their portable kernels. It
/// claims only what the CPU can execute.
const GENERIC: Preset = Preset {
    name: "generic",
    device_id: 0xffff,
    // oneDNN needs one that it doesn't know, and JAX refuses any that it doesn't know but this.
    ip_version: 0,
    matrix_engines: false,
    block_arrays: false,
    bindless: false,
    // Adapters take so low an IP version for a part from before Battlemage, so it acts as one.
    allocation_limit: DG2.allocation_limit,
    offloads_copies: DG2.offloads_copies,
    needs_l3_flush: DG2.needs_l3_flush,
    pools_device_memory: DG2.pools_device_memory,
    frees_drain_engines: DG2.frees_drain_engines,
    ..BMG
};

const PVC_2X2: Preset = Preset { name: "pvc-2x2", cards: 2, tiles: 2, ..PVC };

/// The first is the default.
pub const PRESETS: [Preset; 9] = [BMG, DG2, PVC, PVC_2X2, TGLLP, MTL, LNL, PTL, GENERIC];

impl Preset {
    pub fn is_integrated(&self) -> bool {
        self.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0
    }
}
