//! A device's memories and caches, and its access to each kind of USM.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::{Info, images, translate_flags};
use crate::abi::{InfoOut, Written};
use crate::base::error::Result;
use crate::device::Device;
use crate::ze;

const USM_ACCESS: &[(u32, u32)] = &[
    (ZE_MEMORY_ACCESS_CAP_FLAG_RW, UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_ACCESS),
    (ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC, UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_ATOMIC_ACCESS),
    (ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT, UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_CONCURRENT_ACCESS),
    (
        ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC,
        UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_ATOMIC_CONCURRENT_ACCESS,
    ),
];

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    let (properties, memories) = (&device.properties, device.properties.memories.iter());
    let access = || device.native.memory_access();
    let usm = |flags| translate_flags(flags, USM_ACCESS);
    match name {
        Info::ADDRESS_BITS => out.value(64u32),
        Info::ENDIAN_LITTLE => out.value(true),
        // In bits: a sub-buffer may start at any byte.
        Info::MEM_BASE_ADDR_ALIGN => out.value(8u32),
        Info::HOST_UNIFIED_MEMORY => out.value(properties.is_integrated()),
        Info::ERROR_CORRECTION_SUPPORT => {
            out.value(properties.core.flags & ZE_DEVICE_PROPERTY_FLAG_ECC != 0)
        }

        Info::GLOBAL_MEM_SIZE => out.value(size(device)?),
        Info::GLOBAL_MEM_FREE => out.value(free(device)?.min(size(device)?)),
        Info::MAX_MEM_ALLOC_SIZE => out.value(properties.max_allocation()),
        Info::MAX_MEMORY_BANDWIDTH => out.value(bytes_per_second(device)?),
        // Of several memories, the slowest counts.
        Info::MEMORY_CLOCK_RATE => out.value(memories.map(|m| m.maxClockRate).min().unwrap_or(0)),
        Info::MEMORY_BUS_WIDTH => out.value(memories.map(|m| m.maxBusWidth).min().unwrap_or(0)),

        Info::GLOBAL_MEM_CACHE_TYPE => out.value(ur_device_mem_cache_type_t::READ_WRITE_CACHE),
        Info::GLOBAL_MEM_CACHE_SIZE => out.value(device.native.cache()?.0 as u64),
        // Programs divide by it, so an unknown size is 1.
        Info::GLOBAL_MEM_CACHELINE_SIZE => out.value(device.native.cache()?.1.max(1) as u32),

        Info::LOCAL_MEM_TYPE => out.value(ur_device_local_mem_type_t::LOCAL),
        Info::LOCAL_MEM_SIZE => out.value(u64::from(properties.compute.maxSharedLocalMemory)),
        // Level Zero has no constant memory, and so no limits. Programs are used to these values.
        Info::MAX_CONSTANT_ARGS => out.value(64u32),
        Info::MAX_CONSTANT_BUFFER_SIZE => {
            out.value(device.native.image_limits()?.maxImageBufferSize)
        }

        Info::USM_HOST_SUPPORT => out.value(usm(access()?.hostAllocCapabilities)),
        Info::USM_DEVICE_SUPPORT => out.value(usm(access()?.deviceAllocCapabilities)),
        Info::USM_SINGLE_SHARED_SUPPORT => {
            out.value(usm(access()?.sharedSingleDeviceAllocCapabilities))
        }
        Info::USM_CROSS_SHARED_SUPPORT => {
            out.value(usm(access()?.sharedCrossDeviceAllocCapabilities))
        }
        Info::USM_SYSTEM_SHARED_SUPPORT => out.value(usm(access()?.sharedSystemAllocCapabilities)),
        _ => images::answer(device, name, out),
    }
}

fn hardware(device: &Device) -> Result<Vec<ze_device_memory_ext_properties_t>> {
    device.native.memory_hardware(device.properties.memories.len())
}

/// The physical size of the memory, which only some kernel drivers report; else the allocatable
/// size.
fn size(device: &Device) -> Result<u64> {
    let physical: u64 = hardware(device)?.iter().map(|memory| memory.physicalSize).sum();
    Ok(if physical > 0 { physical } else { device.properties.memory_size() })
}

/// The free memory, as the smaller of two answers. The usable-memory extension counts only this
/// process. Sysman counts all processes, but may be missing or forbidden, and may list no memory
/// for an integrated GPU.
fn free(device: &Device) -> Result<u64> {
    let is_listed = device.driver.has_extension(ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME);
    let usable = is_listed.then(|| {
        let usable: ze_device_usablemem_size_ext_properties_t =
            device.native.changing_extension()?;
        Ok(usable.currUsableMemSize)
    });
    match (usable, device.sysman().and_then(ze::Sysman::free_memory)) {
        (Some(Ok(usable)), Ok(free)) => Ok(usable.min(free)),
        (None | Some(Err(_)), Ok(free)) => Ok(free),
        (Some(usable), Err(_)) => usable,
        (None, Err(error)) => Err(error),
    }
}

fn bytes_per_second(device: &Device) -> Result<u64> {
    let per_nanosecond = hardware(device)?
        .into_iter()
        .filter(|memory| memory.bandwidthUnit == ze_bandwidth_unit_t::BYTES_PER_NANOSEC)
        .map(|memory| memory.readBandwidth.max(memory.writeBandwidth));
    Ok(u64::from(per_nanosecond.max().unwrap_or(0)) * 1_000_000_000)
}
