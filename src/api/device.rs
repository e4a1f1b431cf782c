//! The Device table.

use ur_l0_sys::ur::*;

use crate::abi::{Binary, InfoOut, ListOut, Out, PartitionRequest, Written};
use crate::adapter::Adapter;
use crate::base::error::{Code, Error, Result, require, retry_on_oom};
use crate::base::os;
use crate::base::settings::settings;
use crate::device::{Device, info};
use crate::platform::Platform;
use crate::usm::Heap;

pub fn device_get(
    platform: &'static Platform,
    kind: ur_device_type_t,
    out: ListOut<Device>,
) -> Result {
    let tree = platform.devices()?;
    match kind {
        ur_device_type_t::ALL | ur_device_type_t::GPU => out.put(&tree.roots),
        ur_device_type_t::DEFAULT => out.put(tree.default_device().as_slice()),
        _ if (1..=ur_device_type_t::CUSTOM.0).contains(&kind.0) => out.put(&[]),
        _ => return Err(Error::unknown_enumerator(kind.0)),
    };
    Ok(())
}

pub fn device_get_info(device: &Device, name: ur_device_info_t, out: InfoOut) -> Result<Written> {
    info::answer(device, name, out)
}

pub fn device_retain(device: &Device) {
    device.retain();
}

pub fn device_release(device: &Device) {
    device.release();
}

pub fn device_partition(
    device: &Device,
    request: PartitionRequest,
    out: ListOut<Device>,
) -> Result {
    let parts = device.partition(&request)?;
    let can_deliver = !parts.is_empty() || !out.asks_for_handles();
    require(can_deliver, Code::ERROR_DEVICE_PARTITION_FAILED, "the device has no such parts")?;
    out.put(parts).iter().for_each(|part| part.retain());
    Ok(())
}

/// Prefers code that was compiled ahead of time to SPIR-V.
pub fn device_select_binary(_: &Device, binaries: &[Binary]) -> Result<u32> {
    require(!binaries.is_empty(), Code::ERROR_INVALID_SIZE, "there are no binaries")?;
    let first = |target| binaries.iter().position(|binary| binary.target() == Some(target));
    first(UR_DEVICE_BINARY_TARGET_SPIRV64_GEN)
        .or_else(|| first(UR_DEVICE_BINARY_TARGET_SPIRV64))
        .map(|index| index as u32)
        .ok_or_else(|| Error::new(Code::ERROR_INVALID_BINARY, "none is for spir64_gen or spir64"))
}

pub fn device_get_native_handle(device: &Device) -> crate::ze::Device {
    device.native
}

/// A driver owns its devices, so there is no ownership to take.
pub fn device_create_with_native_handle(
    native: ur_native_handle_t,
    adapter: &Adapter,
    _: Option<&ur_device_native_properties_t>,
) -> Result<&'static Device> {
    for platform in adapter.platforms()? {
        if let Some(device) = platform.devices()?.with_native_handle(native) {
            return Ok(device);
        }
    }
    Err(Error::new(Code::ERROR_INVALID_VALUE, "the handle is no GPU of any platform"))
}

pub fn device_get_global_timestamps(
    device: &Device,
    device_out: Option<Out<u64>>,
    host_out: Option<Out<u64>>,
) -> Result {
    let host_time = match device_out {
        Some(out) => {
            let (device_time, host_time) = device.clock.now()?;
            out.put(device_time);
            host_time
        }
        // SYCL asks this on each profiled submission, so it must not cost a trip to the GPU.
        None => os::host_time(),
    };
    if let Some(out) = host_out {
        out.put(host_time);
    }
    Ok(())
}

pub fn device_wait_exp(device: &Device) -> Result {
    let heaps = Heap::all();
    let reclaim = |()| heaps.iter().try_for_each(|heap| heap.deferred.poll_all());
    // `zeDeviceSynchronize` doesn't wait for a card's tiles, and for a slice it waits for the
    // tile's other slices too.
    let is_whole = !device.spans_tiles() && device.slice.is_none();
    if is_whole && device.driver.can.synchronize_devices && !settings().sleeping_waits {
        heaps.iter().try_for_each(|heap| heap.tracker.flush())?;
        match retry_on_oom(|| device.native.synchronize()) {
            Err(error) if error.is_missing_function() => {}
            outcome => return outcome.and_then(reclaim),
        }
    }
    heaps.iter().try_for_each(|heap| heap.tracker.wait_for(device)).and_then(reclaim)
}
