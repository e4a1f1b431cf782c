//! A device's execution units, and the limits of its kernels and queues.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::{Info, arithmetic};
use crate::abi::{InfoOut, Written};
use crate::base::error::Result;
use crate::device::Device;

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    let properties = &device.properties;
    let (core, compute) = (&properties.core, &properties.compute);
    let module = || device.native.module_properties();
    let xe = || device.native.extension::<ze_intel_xe_device_exp_properties_t>();
    match name {
        Info::MAX_COMPUTE_UNITS => out.value(device.compute_units()),
        Info::NUM_COMPUTE_UNITS => out.value(core.numSlices * core.numSubslicesPerSlice),
        Info::MAX_CLOCK_FREQUENCY => out.value(core.coreClockRate),
        Info::GPU_EU_COUNT => out.value(working_execution_units(device)?),
        Info::GPU_EU_SLICES => out.value(core.numSlices),
        Info::GPU_SUBSLICES_PER_SLICE => out.value(core.numSubslicesPerSlice),
        Info::GPU_EU_COUNT_PER_SUBSLICE => out.value(core.numEUsPerSubslice),
        Info::GPU_HW_THREADS_PER_EU => out.value(core.numThreadsPerEU),
        Info::GPU_EU_SIMD_WIDTH => out.value(core.physicalEUSimdWidth),
        Info::XE_STACK_COUNT => out.value(xe()?.numXeStacks),
        Info::XE_REGIONS_PER_STACK => out.value(xe()?.numXeRegionsPerStack),
        Info::XE_CLUSTERS_PER_REGION => out.value(xe()?.numXeClustersPerRegion),
        Info::XE_CORES_PER_CLUSTER => out.value(xe()?.numXeCorePerCluster),
        Info::EUS_PER_XE_CORE => out.value(xe()?.numExecutionEnginesPerXeCore),
        Info::MAX_LANES_PER_HW_THREAD => out.value(xe()?.maxNumLanesPerHwThread),

        Info::MAX_WORK_ITEM_DIMENSIONS => out.value(3u32),
        Info::MAX_WORK_ITEM_SIZES => out.value(properties.max_group_size().map(widen)),
        Info::MAX_WORK_GROUP_SIZE => out.value(widen(compute.maxTotalGroupSize)),
        Info::MAX_WORK_GROUPS_3D => out.value(properties.max_group_count().map(widen)),
        Info::MAX_WORK_GROUPS => {
            let counts = properties.max_group_count().map(widen);
            out.value(counts.into_iter().fold(1, usize::saturating_mul))
        }
        Info::SUB_GROUP_SIZES_INTEL => out.array(sub_group_sizes(compute)),
        Info::MAX_NUM_SUB_GROUPS => {
            let smallest = sub_group_sizes(compute).iter().min().copied().unwrap_or(0);
            out.value(compute.maxTotalGroupSize.checked_div(smallest).unwrap_or(0))
        }
        Info::SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS => out.value(false),

        Info::COMPILER_AVAILABLE | Info::LINKER_AVAILABLE => out.value(true),
        // A module that was built for a device runs on its partitions too.
        Info::BUILD_ON_SUBDEVICE => out.value(false),
        Info::IL_VERSION => {
            let version = module()?.spirvVersionSupported;
            out.text(format!("SPIR-V_{}.{} ", version >> 16, version & 0xffff))
        }
        Info::EXECUTION_CAPABILITIES => out.value(UR_DEVICE_EXEC_CAPABILITY_FLAG_KERNEL),
        Info::BUILT_IN_KERNELS => out.text(""),
        Info::MAX_PARAMETER_SIZE => out.value(widen(module()?.maxArgumentsSize)),
        Info::PRINTF_BUFFER_SIZE => out.value(widen(module()?.printfBufferSize)),

        Info::QUEUE_PROPERTIES => {
            out.value(UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE | UR_QUEUE_FLAG_PROFILING_ENABLE)
        }
        Info::QUEUE_ON_HOST_PROPERTIES => out.value(
            UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE
                | UR_QUEUE_FLAG_PROFILING_ENABLE
                | UR_QUEUE_FLAG_DISCARD_EVENTS
                | UR_QUEUE_FLAG_PRIORITY_LOW
                | UR_QUEUE_FLAG_PRIORITY_HIGH
                | UR_QUEUE_FLAG_SUBMISSION_BATCHED
                | UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE,
        ),
        Info::QUEUE_ON_DEVICE_PROPERTIES => out.value(0u32),
        Info::MAX_COMPUTE_QUEUE_INDICES => {
            out.value(if device.slice.is_some() { 1 } else { properties.compute_group.engines })
        }
        Info::PROFILING_TIMER_RESOLUTION => {
            out.value((NANOSECONDS_PER_SECOND / core.timerResolution.max(1)) as usize)
        }
        Info::PREFERRED_INTEROP_USER_SYNC => out.value(true),
        _ => arithmetic::answer(device, name, out),
    }
}

fn widen(limit: u32) -> usize {
    limit as usize
}

fn sub_group_sizes(compute: &ze_device_compute_properties_t) -> &[u32] {
    let sizes = &compute.subGroupSizes;
    &sizes[..sizes.len().min(compute.numSubGroupSizes as usize)]
}

/// Leaves out the execution units that are fused off, if the driver counts them.
fn working_execution_units(device: &Device) -> Result<u32> {
    let counted = match device.driver.can.eu_count {
        true => device.native.extension::<ze_eu_count_ext_t>()?.numTotalEUs,
        false => 0,
    };
    Ok(if counted > 0 { counted } else { device.properties.execution_units() })
}
