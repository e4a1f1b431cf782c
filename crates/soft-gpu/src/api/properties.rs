//! What a device says of itself.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use crate::abi::argument::{Array, fixed_text};
use crate::abi::chain::{Chain, Extensible};
use crate::config::{extensions, settings};
use crate::error::Result;
use crate::object::device::{Device, QueueGroup, VENDOR_ID};
use crate::object::image::{MAX_LAYERS, MAX_SIDES};
use crate::object::pixels::PITCH_ALIGNMENT;

pub const MEMORY_BUS_WIDTH: u32 = 64;
pub const MAX_ARGUMENTS_SIZE: u32 = 2048;
const SPIRV_1_5: u32 = 0x1_0005;
const CACHE_LINE_SIZE: usize = 64;
const IMAGE_PIXEL_SIZE: u64 = 16;

fn when<T: Default>(condition: bool, value: T) -> T {
    if condition { value } else { T::default() }
}

pub fn name() -> String {
    format!("Intel(R) Graphics [{:#06x}]", settings().gpu.device_id)
}

pub fn general(device: Arc<Device>, out: &mut ze_device_properties_t) -> Result {
    describe(&device, out);
    describe_extensions(&device, out.chain());
    Ok(())
}

pub fn describe(device: &Device, out: &mut ze_device_properties_t) {
    let (gpu, timer) = (&settings().gpu, settings().timer);
    let in_hertz = out.stype == ze_structure_type_t::DEVICE_PROPERTIES_1_2;
    *out = ze_device_properties_t {
        stype: out.stype,
        pNext: out.pNext,
        type_: ze_device_type_t::GPU,
        vendorId: VENDOR_ID.into(),
        deviceId: gpu.device_id.into(),
        flags: gpu.flags | when(device.is_sub_device, ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE),
        subdeviceId: device.tile.unwrap_or(0),
        coreClockRate: 0,
        maxMemAllocSize: device.max_allocation(),
        maxHardwareContexts: 65536,
        maxCommandQueuePriority: 0,
        numThreadsPerEU: gpu.threads_per_eu,
        physicalEUSimdWidth: gpu.simd_width,
        numEUsPerSubslice: gpu.eus_per_subslice,
        numSubslicesPerSlice: gpu.subslices_per_slice,
        numSlices: gpu.slices * device.tile_count(),
        timerResolution: if in_hertz { timer.hertz } else { timer.nanoseconds_per_tick() },
        timestampValidBits: timer.global_bits,
        kernelTimestampValidBits: timer.kernel_bits,
        uuid: ze_device_uuid_t { id: device.uuid() },
        name: fixed_text(&name()),
    };
}

fn describe_extensions(device: &Device, chain: Chain) {
    let gpu = &settings().gpu;
    chain.fill(|out: &mut ze_device_ip_version_ext_t| out.ipVersion = gpu.ip_version);
    if crate::os::USES_WIN32_HANDLES {
        chain.fill(|out: &mut ze_device_luid_ext_properties_t| {
            out.luid.id = (0x1_0000 + u64::from(device.card)).to_le_bytes();
            out.nodeMask = 1;
        });
    }
    chain.fill(|out: &mut ze_eu_count_ext_t| {
        out.numTotalEUs =
            device.tile_count() * gpu.slices * gpu.subslices_per_slice * gpu.eus_per_subslice;
    });
    if settings().extensions.has(extensions::MUTABLE_LISTS) {
        chain.fill(|out: &mut ze_mutable_command_list_exp_properties_t| {
            (out.mutableCommandListFlags, out.mutableCommandFlags) = (0, gpu.mutable_commands);
        });
    }
    if settings().extensions.has(extensions::USABLE_MEMORY) {
        chain.fill(|out: &mut ze_device_usablemem_size_ext_properties_t| {
            out.currUsableMemSize = device.usable_memory()
        });
    }
    let graphs = when(gpu.graphs, ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_IMMUTABLE_GRAPH);
    if settings().extensions.has(extensions::GRAPHS) {
        chain.fill(|out: &mut ze_record_replay_graph_ext_properties_t| out.graphFlags = graphs);
    }
    if settings().extensions.has(extensions::EXPERIMENTAL_GRAPHS) {
        chain.fill(|out: &mut ze_record_replay_graph_exp_properties_t| out.graphFlags = graphs);
    }
    chain.fill(|out: &mut ze_intel_device_block_array_exp_properties_t| {
        let both = ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_LOAD | ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_STORE;
        out.flags = when(gpu.block_arrays, both);
    });
    chain.fill(|out: &mut ze_intel_xe_device_exp_properties_t| {
        out.numXeStacks = device.tile_count();
        out.numXeRegionsPerStack = 1;
        out.numXeClustersPerRegion = gpu.slices;
        out.numXeCorePerCluster = gpu.subslices_per_slice;
        out.numExecutionEnginesPerXeCore = gpu.eus_per_subslice;
        out.maxNumHwThreadsPerExecutionEngine = gpu.threads_per_eu;
        out.maxNumLanesPerHwThread = gpu.subgroup_sizes.iter().copied().max().unwrap_or(0);
    });
}

pub fn compute(_: Arc<Device>, out: &mut ze_device_compute_properties_t) -> Result {
    let gpu = &settings().gpu;
    out.maxTotalGroupSize = gpu.max_group_size;
    [out.maxGroupSizeX, out.maxGroupSizeY, out.maxGroupSizeZ] = [gpu.max_group_size; 3];
    [out.maxGroupCountX, out.maxGroupCountY, out.maxGroupCountZ] = [u32::MAX; 3];
    out.maxSharedLocalMemory = gpu.local_memory;
    out.numSubGroupSizes = gpu.subgroup_sizes.len() as u32;
    out.subGroupSizes =
        std::array::from_fn(|index| gpu.subgroup_sizes.get(index).copied().unwrap_or(0));
    Ok(())
}

pub fn module(_: Arc<Device>, out: &mut ze_device_module_properties_t) -> Result {
    let gpu = &settings().gpu;
    let basic = ZE_DEVICE_FP_FLAG_DENORM
        | ZE_DEVICE_FP_FLAG_INF_NAN
        | ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST
        | ZE_DEVICE_FP_FLAG_ROUND_TO_ZERO
        | ZE_DEVICE_FP_FLAG_ROUND_TO_INF
        | ZE_DEVICE_FP_FLAG_FMA;
    out.spirvVersionSupported = SPIRV_1_5;
    out.flags = ZE_DEVICE_MODULE_FLAG_FP16
        | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS
        | ZE_DEVICE_MODULE_FLAG_DP4A
        | when(gpu.fp64, ZE_DEVICE_MODULE_FLAG_FP64);
    out.fp16flags = basic;
    out.fp64flags = when(gpu.fp64, basic | ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT);
    out.fp32flags = basic | out.fp64flags;
    out.maxArgumentsSize = MAX_ARGUMENTS_SIZE;
    out.printfBufferSize = 4 << 20;
    out.nativeKernelSupported.id = [0; 16];

    out.chain().fill(|out: &mut ze_float_atomic_ext_properties_t| {
        let without_add = ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_LOAD_STORE
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_MIN_MAX
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_LOAD_STORE
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_MIN_MAX;
        let all = without_add
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_ADD
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_ADD;
        (out.fp16Flags, out.fp32Flags, out.fp64Flags) = (without_add, all, when(gpu.fp64, all));
    });
    out.chain().fill(|out: &mut ze_intel_device_module_dp_exp_properties_t| {
        out.flags = ZE_INTEL_DEVICE_MODULE_EXP_FLAG_DP4A
            | when(gpu.matrix_engines, ZE_INTEL_DEVICE_MODULE_EXP_FLAG_DPAS);
    });
    Ok(())
}

pub fn queue_groups(
    _: Arc<Device>,
    count: &mut u32,
    out: Array<ze_command_queue_group_properties_t>,
) -> Result {
    out.enumerate(count, QueueGroup::all(), |out, group| {
        (out.flags, out.maxMemoryFillPatternSize, out.numQueues) =
            (group.flags, group.max_fill_pattern, group.engines);
    })
}

pub fn memory(
    device: Arc<Device>,
    count: &mut u32,
    out: Array<ze_device_memory_properties_t>,
) -> Result {
    out.enumerate(count, [device.memory_size()], |out, size| {
        (out.flags, out.maxClockRate, out.maxBusWidth) = (0, 0, MEMORY_BUS_WIDTH);
        (out.totalSize, out.name) = (size, fixed_text("DDR"));
        out.chain().fill(|out: &mut ze_device_memory_ext_properties_t| {
            (out.type_, out.physicalSize) = (ze_device_memory_ext_type_t::DDR, size);
            (out.readBandwidth, out.writeBandwidth) = (0, 0);
            out.bandwidthUnit = ze_bandwidth_unit_t::UNKNOWN;
        });
    })
}

pub fn memory_access(_: Arc<Device>, out: &mut ze_device_memory_access_properties_t) -> Result {
    let (plain, atomic) = (ZE_MEMORY_ACCESS_CAP_FLAG_RW, ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC);
    out.hostAllocCapabilities = plain | when(settings().gpu.host_atomics, atomic);
    out.deviceAllocCapabilities = plain | atomic;
    out.sharedSingleDeviceAllocCapabilities = plain | atomic;
    out.sharedCrossDeviceAllocCapabilities = 0;
    out.sharedSystemAllocCapabilities = 0;
    Ok(())
}

pub fn cache(
    device: Arc<Device>,
    count: &mut u32,
    out: Array<ze_device_cache_properties_t>,
) -> Result {
    out.enumerate(count, [settings().gpu.cache_size * device.tile_count() as usize], |out, size| {
        (out.flags, out.cacheSize) = (0, size);
        out.chain()
            .fill(|out: &mut ze_device_cache_line_size_ext_t| out.cacheLineSize = CACHE_LINE_SIZE);
    })
}

pub fn image(device: Arc<Device>, out: &mut ze_device_image_properties_t) -> Result {
    let images = settings().gpu.images;
    [out.maxImageDims1D, out.maxImageDims2D, out.maxImageDims3D] = when(images, MAX_SIDES);
    out.maxImageBufferSize = when(images, device.max_allocation() / IMAGE_PIXEL_SIZE);
    [out.maxImageArraySlices, out.maxSamplers] = when(images, [MAX_LAYERS, 16]);
    [out.maxReadImageArgs, out.maxWriteImageArgs] = when(images, [128; 2]);
    let side = when(images, MAX_SIDES[1] as usize);
    out.chain().fill(|linear: &mut ze_device_pitched_alloc_exp_properties_t| {
        [linear.maxImageLinearWidth, linear.maxImageLinearHeight] = [side; 2];
    });
    out.chain().fill(|rows: &mut ze_pitched_alloc_2dimage_linear_pitch_exp_info_t| {
        rows.pitchAlign = when(images, PITCH_ALIGNMENT);
        rows.maxSupportedPitch = side * IMAGE_PIXEL_SIZE as usize;
    });
    Ok(())
}

pub fn external_memory(_: Arc<Device>, out: &mut ze_device_external_memory_properties_t) -> Result {
    *out = ze_device_external_memory_properties_t {
        stype: out.stype,
        pNext: out.pNext,
        memoryAllocationImportTypes: super::sharing::EXTERNAL_MEMORY_TYPES,
        memoryAllocationExportTypes: super::sharing::EXTERNAL_MEMORY_TYPES,
        ..Default::default()
    };
    Ok(())
}

pub fn pci(device: Arc<Device>, out: &mut ze_pci_ext_properties_t) -> Result {
    const UNKNOWN: i32 = -1;
    // Not the host's own domain: oneCCL looks the address up, and hangs if it finds the host bridge.
    const DOMAIN: u32 = 0xfffe;
    out.address = ze_pci_address_ext_t { domain: DOMAIN, bus: device.card, device: 0, function: 0 };
    out.maxSpeed =
        ze_pci_speed_ext_t { genVersion: UNKNOWN, width: UNKNOWN, maxBandwidth: UNKNOWN.into() };
    Ok(())
}

pub fn vector_widths(
    _: Arc<Device>,
    count: &mut u32,
    out: Array<ze_device_vector_width_properties_ext_t>,
) -> Result {
    let gpu = &settings().gpu;
    out.enumerate(count, [gpu.simd_width], |out, width| {
        out.vector_width_size = width;
        [out.preferred_vector_width_char, out.native_vector_width_char] = [16; 2];
        [out.preferred_vector_width_short, out.native_vector_width_short] = [8; 2];
        [out.preferred_vector_width_int, out.native_vector_width_int] = [4; 2];
        [out.preferred_vector_width_long, out.native_vector_width_long] = [1; 2];
        [out.preferred_vector_width_half, out.native_vector_width_half] = [8; 2];
        [out.preferred_vector_width_float, out.native_vector_width_float] = [1; 2];
        [out.preferred_vector_width_double, out.native_vector_width_double] = [gpu.fp64.into(); 2];
    })
}
