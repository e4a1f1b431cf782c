//! Optional features. A device claims one only if its driver and this adapter both have it.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::{Info, translate_flags};
use crate::abi::{InfoOut, Written};
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::device::Device;
use crate::ext::OPENCL_EXTENSIONS;

const BLOCK_ARRAYS: &[(u32, u32)] = &[
    (ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_LOAD, UR_EXP_DEVICE_2D_BLOCK_ARRAY_CAPABILITY_FLAG_LOAD),
    (ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_STORE, UR_EXP_DEVICE_2D_BLOCK_ARRAY_CAPABILITY_FLAG_STORE),
];

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    match name {
        Info::EXTENSIONS => out.text(extensions(device)?),
        Info::COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP => out.value(device.update_capabilities()?),
        Info::KERNEL_LAUNCH_CAPABILITIES => out.value(UR_KERNEL_LAUNCH_PROPERTIES_FLAG_COOPERATIVE),
        Info::_2D_BLOCK_ARRAY_CAPABILITIES_EXP => {
            let blocks: ze_intel_device_block_array_exp_properties_t = device.native.extension()?;
            out.value(translate_flags(blocks.flags, BLOCK_ARRAYS))
        }
        _ => out.value(supports(device, name)?),
    }
}

fn supports(device: &Device, name: Info) -> Result<bool> {
    let (driver, can) = (device.driver, &device.driver.can);
    Ok(match name {
        Info::DYNAMIC_LINK_SUPPORT_EXP => true,
        Info::GLOBAL_VARIABLE_SUPPORT => true,
        Info::KERNEL_SET_SPECIALIZATION_CONSTANTS => false,
        Info::MULTI_DEVICE_COMPILE_SUPPORT_EXP => true,
        Info::PROGRAM_SET_SPECIALIZATION_CONSTANTS => true,

        Info::ASYNC_USM_ALLOCATIONS_SUPPORT_EXP => true,
        Info::EXTERNAL_MEMORY_IMPORT_SUPPORT_EXP => device.native.importable_memory()? != 0,
        Info::IPC_MEMORY_SUPPORT_EXP => os::CAN_SHARE_WITH_PROCESSES,
        Info::IPC_PHYSICAL_MEMORY_SUPPORT_EXP => can.export_physical_memory,
        Info::MEMORY_EXPORT_EXPORTABLE_DEVICE_MEM_EXP => true,
        Info::USM_CONTEXT_MEMCPY_SUPPORT_EXP => true,
        Info::USM_HOST_ALLOC_REGISTER_SUPPORT_EXP => {
            driver.has_extension(ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME)
        }
        Info::USM_P2P_SUPPORT_EXP => true,
        Info::USM_POOL_SUPPORT => true,
        Info::VIRTUAL_MEMORY_SUPPORT => true,

        Info::COMMAND_BUFFER_SUPPORT_EXP => true,
        Info::COMMAND_BUFFER_EVENT_SUPPORT_EXP => device.has_command_events(),
        Info::COMMAND_BUFFER_SUBGRAPH_SUPPORT_EXP => false,
        Info::DEVICE_WAIT_SUPPORT_EXP => true,
        // If this is true, SYCL gives `experimental::host_task` to the driver, where the task may
        // not throw or call SYCL. Programs for earlier GPUs may do both, since Intel's v1 says
        // false.
        Info::ENQUEUE_HOST_TASK_SUPPORT_EXP => {
            can.host_tasks.is_some() && device.properties.is_battlemage_or_newer()
        }
        // `urEnqueueNativeCommandExp` works. But if this is true, SYCL runs each host task that
        // takes an `interop_handle` inside that call, where the task's exception would end the
        // process.
        Info::ENQUEUE_NATIVE_COMMAND_SUPPORT_EXP => false,
        Info::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP => device.records_graphs()?,
        Info::HOST_PIPE_READ_WRITE_SUPPORT => false,

        Info::EXTERNAL_SEMAPHORE_IMPORT_SUPPORT_EXP => can.external_semaphores.is_some(),
        Info::IPC_EVENT_SUPPORT_EXP => device.shares_events(),
        Info::LOW_POWER_EVENTS_SUPPORT_EXP => true,
        // Per-event profiling is a flag of `urEventCreateExp`, which makes reusable events.
        Info::REUSABLE_EVENTS_SUPPORT_EXP | Info::PER_EVENT_PROFILING_SUPPORT_EXP => {
            can.counter_events()
        }
        Info::TIMESTAMP_RECORDING_SUPPORT_EXP => true,

        // The features below are up to the kernel compiler, and need nothing of the adapter.
        Info::CLOCK_SUB_GROUP_SUPPORT_EXP => can.sub_group_clock,
        Info::CLOCK_WORK_GROUP_SUPPORT_EXP | Info::CLOCK_DEVICE_SUPPORT_EXP => false,
        Info::ASYNC_BARRIER | Info::MEM_CHANNEL_SUPPORT => false,
        // ESIMD is code for Intel's graphics IP. Old drivers just don't tell its version.
        Info::ESIMD_SUPPORT => {
            let lacks_ip = device.driver.has_extension(c"ZE_extension_device_ip_version")
                && device.properties.ip_version == 0;
            device.properties.is_intel() && !lacks_ip
        }
        Info::USE_NATIVE_ASSERT => true,
        _ => return Err(Error::unanswerable("Level Zero has no answer to this query")),
    })
}

/// The device's extensions by their OpenCL names, from which SYCL derives aspects. A space follows
/// each name.
fn extensions(device: &Device) -> Result<String> {
    let flags = device.native.module_properties()?.flags;
    let writes_3d_images = device.native.image_limits()?.maxImageDims3D > 0;
    let rows = [
        (true, OPENCL_EXTENSIONS),
        (flags & ZE_DEVICE_MODULE_FLAG_FP16 != 0, "cl_khr_fp16 "),
        (flags & ZE_DEVICE_MODULE_FLAG_FP64 != 0, "cl_khr_fp64 "),
        (flags & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS != 0, "cl_khr_int64_base_atomics "),
        (flags & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS != 0, "cl_khr_int64_extended_atomics "),
        (writes_3d_images, "cl_khr_3d_image_writes "),
        (device.converts_bfloat16(), "cl_intel_bfloat16_conversions "),
    ];
    Ok(rows.into_iter().filter_map(|(has, names)| has.then_some(names)).collect())
}
