//! The `zes` functions behind a device's free memory, throttling, fan and power limits.
//!
//! Sysman shares the core's driver and device handles. Free memory is real; the sensors are those
//! of a card at rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use ur_l0_sys::ze::*;

use super::{answer, properties};
use crate::abi::argument::{Handles, fixed_text};
use crate::abi::chain::Extensible;
use crate::config::settings;
use crate::error::{Result, error};
use crate::handle::{Id, Identity, Object, object};
use crate::object::device::{Device, Driver, driver};

const UNKNOWN: i32 = -1;
const MEGAHERTZ: [f64; 2] = [300.0, 2000.0];
const MIN_MILLIWATTS: i32 = 50_000;
const MAX_MILLIWATTS: i32 = 200_000;

static INITIALIZED: AtomicBool = AtomicBool::new(false);

/// Declares a part of a device that has a handle of its own, made when first asked for.
macro_rules! part {
    ($type:ident, $raw:ident, $kind:literal) => {
        pub struct $type {
            identity: Identity,
            device: Arc<Device>,
        }
        object!($type, $raw, $kind);

        impl $type {
            fn of(device: &Arc<Device>) -> Arc<Self> {
                static PARTS: Mutex<BTreeMap<Id, Arc<$type>>> = Mutex::new(BTreeMap::new());
                let new = || Self { identity: Identity::new(), device: device.clone() }.permanent();
                PARTS.lock().entry(device.id()).or_insert_with(new).clone()
            }
        }
    };
}
part!(Memory, _zes_mem_handle_t, "memory module");
part!(Frequency, _zes_freq_handle_t, "frequency domain");
part!(Power, _zes_pwr_handle_t, "power domain");
part!(Fan, _zes_fan_handle_t, "fan");

pub fn init(_: zes_init_flags_t) -> Result {
    INITIALIZED.store(true, Relaxed);
    Ok(())
}

/// The older way in, through `zeInit`.
pub fn init_with_core() {
    if std::env::var("ZES_ENABLE_SYSMAN").is_ok_and(|value| value == "1") {
        INITIALIZED.store(true, Relaxed);
    }
}

fn check_initialized() -> Result {
    if !INITIALIZED.load(Relaxed) {
        return Err(error!(ERROR_UNINITIALIZED, "sysman needs zesInit, or ZES_ENABLE_SYSMAN=1"));
    }
    Ok(())
}

/// One part for each tile of `device`.
fn per_tile<T>(device: &Arc<Device>, part: fn(&Arc<Device>) -> Arc<T>) -> Result<Vec<Arc<T>>> {
    check_initialized()?;
    let tiles = if device.sub_devices.is_empty() {
        std::slice::from_ref(device)
    } else {
        &device.sub_devices
    };
    Ok(tiles.iter().map(part).collect())
}

/// One part for a discrete card, and none for an integrated GPU.
fn per_card<T>(device: &Device, part: fn(&Arc<Device>) -> Arc<T>) -> Result<Vec<Arc<T>>> {
    check_initialized()?;
    Ok(if settings().gpu.is_integrated() { Vec::new() } else { vec![part(device.whole_card())] })
}

/// Whether `device` is one of several tiles, and which.
fn place(device: &Device) -> (ze_bool_t, u32) {
    ((device.id() != device.whole_card().id()).into(), device.tile.unwrap_or(0))
}

pub fn drivers(count: &mut u32, out: Handles<Driver>) -> Result {
    check_initialized()?;
    out.list(count, std::slice::from_ref(driver()))
}

pub fn devices(driver: Arc<Driver>, count: &mut u32, out: Handles<Device>) -> Result {
    check_initialized()?;
    out.list(count, &driver.cards)
}

pub fn device_by_uuid(
    driver: Arc<Driver>,
    uuid: zes_uuid_t,
    out: &mut zes_device_handle_t,
    on_sub_device: &mut ze_bool_t,
    sub_device: &mut u32,
) -> Result {
    check_initialized()?;
    let mut all = driver.cards.iter().flat_map(|card| card.sub_devices.iter().chain([card]));
    let device = all.find(|device| device.uuid() == uuid.id);
    let device = device.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "no device has that UUID"))?;
    (*on_sub_device, *sub_device) = place(device);
    answer(out, device.whole_card().handle())
}

pub fn device_properties(device: Arc<Device>, out: &mut zes_device_properties_t) -> Result {
    check_initialized()?;
    properties::describe(&device, &mut out.core);
    out.numSubdevices = device.sub_devices.len() as u32;
    [out.serialNumber, out.boardNumber] = [fixed_text("unknown"); 2];
    [out.brandName, out.vendorName] = [fixed_text("Intel(R) Corporation"); 2];
    out.modelName = fixed_text(&properties::name());
    out.driverVersion = fixed_text(&settings().driver_version.text);
    let flags = out.core.flags;
    out.chain().fill(|out: &mut zes_device_ext_properties_t| {
        (out.uuid.id, out.type_, out.flags) = (device.uuid(), zes_device_type_t::GPU, flags);
    });
    Ok(())
}

pub fn memory_modules(device: Arc<Device>, count: &mut u32, out: Handles<Memory>) -> Result {
    let modules = per_tile(&device, Memory::of)?;
    out.list(count, if settings().gpu.is_integrated() { &[] } else { &modules })
}

pub fn memory_properties(memory: Arc<Memory>, out: &mut zes_mem_properties_t) -> Result {
    (out.type_, out.location) = (zes_mem_type_t::DDR, zes_mem_loc_t::DEVICE);
    (out.onSubdevice, out.subdeviceId) = place(&memory.device);
    out.physicalSize = memory.device.memory_size();
    (out.busWidth, out.numChannels) = (properties::MEMORY_BUS_WIDTH as i32, UNKNOWN);
    Ok(())
}

pub fn memory_state(memory: Arc<Memory>, out: &mut zes_mem_state_t) -> Result {
    out.health = zes_mem_health_t::OK;
    (out.free, out.size) = (memory.device.free_memory(), memory.device.memory_size());
    Ok(())
}

pub fn frequency_domains(device: Arc<Device>, count: &mut u32, out: Handles<Frequency>) -> Result {
    out.list(count, &per_tile(&device, Frequency::of)?)
}

pub fn frequency_properties(domain: Arc<Frequency>, out: &mut zes_freq_properties_t) -> Result {
    out.type_ = zes_freq_domain_t::GPU;
    (out.onSubdevice, out.subdeviceId) = place(&domain.device);
    (out.canControl, out.isThrottleEventSupported) = (0, 0);
    [out.min, out.max] = MEGAHERTZ;
    Ok(())
}

pub fn frequency_state(_: Arc<Frequency>, out: &mut zes_freq_state_t) -> Result {
    let [idle, fastest] = MEGAHERTZ;
    [out.request, out.efficient, out.actual] = [idle; 3];
    (out.tdp, out.currentVoltage, out.throttleReasons) = (fastest, UNKNOWN.into(), 0);
    Ok(())
}

pub fn power_domains(device: Arc<Device>, count: &mut u32, out: Handles<Power>) -> Result {
    out.list(count, &per_card(&device, Power::of)?)
}

pub fn card_power_domain(device: Arc<Device>, out: &mut zes_pwr_handle_t) -> Result {
    let domain = per_card(&device, Power::of)?.pop();
    answer(
        out,
        domain.ok_or_else(|| error!(ERROR_UNSUPPORTED_FEATURE, "the GPU is no card"))?.handle(),
    )
}

pub fn power_properties(domain: Arc<Power>, out: &mut zes_power_properties_t) -> Result {
    (out.onSubdevice, out.subdeviceId) = place(&domain.device);
    (out.canControl, out.isEnergyThresholdSupported) = (0, 0);
    (out.minLimit, out.defaultLimit, out.maxLimit) =
        (MIN_MILLIWATTS, MAX_MILLIWATTS, MAX_MILLIWATTS);
    Ok(())
}

pub fn fans(device: Arc<Device>, count: &mut u32, out: Handles<Fan>) -> Result {
    out.list(count, &per_card(&device, Fan::of)?)
}

pub fn fan_properties(fan: Arc<Fan>, out: &mut zes_fan_properties_t) -> Result {
    (out.onSubdevice, out.subdeviceId) = place(&fan.device);
    (out.canControl, out.supportedModes) = (0, 1 << zes_fan_speed_mode_t::DEFAULT.0);
    out.supportedUnits = 1 << zes_fan_speed_units_t::RPM.0 | 1 << zes_fan_speed_units_t::PERCENT.0;
    (out.maxRPM, out.maxPoints) = (UNKNOWN, UNKNOWN);
    Ok(())
}

pub fn fan_state(_: Arc<Fan>, _: zes_fan_speed_units_t, speed: &mut i32) -> Result {
    answer(speed, 0)
}
