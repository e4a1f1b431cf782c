//! What the adapter has found and chosen, as JSON. `ur-l0-rs devices` prints it.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use serde_json::{Value, json};
use ur_l0_sys::ur::{UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE, ur_device_info_t as Info};

use crate::abi::boundary::{self, Call};
use crate::abi::{FromC, InfoOut};
use crate::adapter::Adapter;
use crate::api::teardown;
use crate::base::error::Result;
use crate::base::settings;
use crate::device::{Device, info};
use crate::platform::Platform;
use crate::queue::{QueueConfig, SubmitMode};

/// The features that differ between devices and drivers.
const FEATURES: [(&str, Info); 12] = [
    ("images", Info::IMAGE_SUPPORT),
    ("bindless images", Info::BINDLESS_IMAGES_SUPPORT_EXP),
    ("command buffers", Info::COMMAND_BUFFER_SUPPORT_EXP),
    ("command buffer updates", Info::COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP),
    ("graph capture", Info::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP),
    ("host tasks", Info::ENQUEUE_HOST_TASK_SUPPORT_EXP),
    ("reusable events", Info::REUSABLE_EVENTS_SUPPORT_EXP),
    ("IPC of events", Info::IPC_EVENT_SUPPORT_EXP),
    ("IPC of physical memory", Info::IPC_PHYSICAL_MEMORY_SUPPORT_EXP),
    ("host memory registration", Info::USM_HOST_ALLOC_REGISTER_SUPPORT_EXP),
    ("external memory", Info::EXTERNAL_MEMORY_IMPORT_SUPPORT_EXP),
    ("external semaphores", Info::EXTERNAL_SEMAPHORE_IMPORT_SUPPORT_EXP),
];

pub fn json() -> Option<&'static CStr> {
    static TEXT: OnceLock<CString> = OnceLock::new();
    boundary::enter("ur_l0_rs_describe", Call::Ordinary, || {
        // `CString::new` can't fail, since JSON escapes every zero byte.
        TEXT.get_or_init(|| CString::new(adapter().to_string()).unwrap_or_default());
        Ok(())
    });
    TEXT.get().map(CString::as_c_str)
}

fn adapter() -> Value {
    let describe_all = |all: &[&'static Platform]| all.iter().copied().map(platform).collect();
    let platforms: Result<Vec<Value>> = Adapter::get().platforms().and_then(describe_all);
    teardown::prepare_for_exit();
    let error = match &platforms {
        Ok(all) if all.is_empty() => {
            // SAFETY: the message is a C string, which stays until this thread's next failure.
            Some(lossy(unsafe { CStr::from_ptr(boundary::last_error().0) }))
        }
        Ok(_) => None,
        Err(error) => Some(error.to_string()),
    };
    let (names, complaints): (Vec<_>, Vec<_>) = settings::variables().into_iter().unzip();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "settings": names,
        "ignored_settings": complaints.into_iter().flatten().collect::<Vec<_>>(),
        "settings_without_effect": settings::without_effect(),
        "platforms": platforms.unwrap_or_default(),
        "error": error,
    })
}

fn platform(platform: &'static Platform) -> Result<Value> {
    let driver = &platform.driver;
    let (major, minor) = driver.api_version;
    let extension = |(name, version): (Vec<u8>, u32)| {
        format!("{} {}.{}", String::from_utf8_lossy(&name), version >> 16, version & 0xffff)
    };
    let devices = platform.devices()?.roots.iter().copied().map(device);
    Ok(json!({
        "driver_version": driver.version_text,
        "api_version": format!("{major}.{minor}"),
        "extensions": driver.native.extensions()?.into_iter().map(extension).collect::<Vec<_>>(),
        "devices": devices.collect::<Result<Vec<_>>>()?,
    }))
}

fn device(device: &'static Device) -> Result<Value> {
    let text = |name| {
        let answer = query(device, name)?;
        Result::Ok(CStr::from_bytes_until_nul(&answer).map(lossy).unwrap_or_default())
    };
    let has = |name| query(device, name).is_ok_and(|answer| answer.iter().any(|byte| *byte != 0));
    let features = FEATURES.iter().filter(|(_, name)| has(*name)).map(|(name, _)| name);
    let partitions = device.children().iter().copied().map(self::device);
    let kind = match device {
        Device { slice: Some(_), .. } => "slice",
        Device { parent: Some(_), .. } | Device { card: Some(_), .. } => "tile",
        _ => "gpu",
    };
    Ok(json!({
        "name": text(Info::NAME)?,
        "kind": kind,
        "device_id": format!("{:#06x}", device.properties.core.deviceId),
        "architecture": text(Info::VERSION)?,
        "pci_address": text(Info::PCI_ADDRESS).ok(),
        "integrated": device.properties.is_integrated(),
        "compute_units": device.compute_units(),
        "memory_bytes": device.properties.memory_size(),
        "extensions": text(Info::EXTENSIONS)?.split_whitespace().collect::<Vec<_>>(),
        "features": features.collect::<Vec<_>>(),
        "strategy": queue_config(device)?,
        "partitions": partitions.collect::<Result<Vec<_>>>()?,
    }))
}

/// How an out-of-order queue with no other flags submits, in a context of this device alone.
fn queue_config(device: &'static Device) -> Result<Value> {
    let QueueConfig { engine, mode, max_streams, events, .. } =
        QueueConfig::choose(None, device, UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE, None)?;
    let is_batched = mode != SubmitMode::Immediate;
    Ok(json!({
        "batched": is_batched,
        "in_order_lists": engine.in_order,
        "counter_based_events": events.is_counter_based,
        "out_of_order_lanes": max_streams,
        "copy_offload": !is_batched && (engine.offload_flag || engine.offload_extension),
        "launch_with_arguments": device.driver.can.launch_with_arguments,
    }))
}

fn query(device: &Device, name: Info) -> Result<Vec<u8>> {
    let mut size = 0;
    // SAFETY: only the size is written.
    info::answer(device, name, unsafe {
        InfoOut::from_c((0, std::ptr::null_mut(), &raw mut size))
    }?)?;
    let mut answer = vec![0u8; size];
    // SAFETY: the buffer has this size.
    let out = unsafe { InfoOut::from_c((size, answer.as_mut_ptr().cast(), &raw mut size)) }?;
    info::answer(device, name, out).map(|_| answer)
}

fn lossy(text: &CStr) -> String {
    text.to_string_lossy().into()
}
