//! Sysman, Level Zero's management interface: free memory, throttling, fans and power.
//!
//! A process gets one of two modes. With `ZES_ENABLE_SYSMAN` set at `zeInit`, core handles serve
//! as sysman's. A later `zesInit` then fails, or from Battlemage on switches the mode under the
//! program's feet. Without the variable `zesInit` works on every device, so we never set it.

use std::ptr::null_mut;
use std::sync::OnceLock;

use ur_l0_sys::ze::*;

use super::properties::describe;
use super::{Device, Driver, RawHandle, call, enumerate, enumerate_handles, produce};
use crate::base::error::{Error, Result};
use crate::base::settings::settings;

/// A card's sysman handle, which lives as long as its driver, perhaps narrowed to one tile.
#[derive(Clone, Copy)]
pub struct Sysman {
    /// Sysman takes the same type of handle as the core API.
    card: Device,
    tile: Option<u32>,
}

/// Started at the first query that needs it, since `zesInit` opens every GPU a second time.
fn drivers() -> Result<&'static [Driver]> {
    static DRIVERS: OnceLock<Vec<Driver>> = OnceLock::new();
    if let Some(drivers) = DRIVERS.get() {
        return Ok(drivers);
    }
    // SAFETY: `enumerate` passes a count and room for that many. Any thread may call `zesInit`.
    let drivers = unsafe {
        call!(zesInit(0))?;
        enumerate_handles(|count, drivers| call!(zesDriverGet(count, drivers)))?
    };
    Ok(DRIVERS.get_or_init(|| drivers))
}

impl Sysman {
    pub fn of(device: Device, core: &ze_device_properties_t) -> Result<Self> {
        let is_tile = core.flags & ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE != 0;
        let legacy = Self { card: device, tile: is_tile.then_some(core.subdeviceId) };
        // The driver may have ignored the variable, or have started before it was set.
        if settings().legacy_sysman && legacy.memory_modules().is_ok() {
            return Ok(legacy);
        }
        let uuid = zes_uuid_t { id: core.uuid.id };
        let found = drivers()?.iter().find_map(|driver| Self::with_uuid(driver.raw(), uuid).ok());
        found.ok_or_else(|| Error::unsupported("no sysman driver knows the device"))
    }

    fn with_uuid(driver: zes_driver_handle_t, uuid: zes_uuid_t) -> Result<Self> {
        let (mut is_tile, mut tile) = (0, 0);
        // SAFETY: a live handle, and room for the answers.
        let card = Device::produced_by(|card| unsafe {
            call!(zesDriverGetDeviceByUuidExp(driver, uuid, card, &mut is_tile, &mut tile))
        })?;
        Ok(Self { card, tile: (is_tile != 0).then_some(tile) })
    }

    /// The bytes that no process holds.
    pub fn free_memory(self) -> Result<u64> {
        let (mut free, mut is_known) = (0_u64, false);
        for module in self.memory_modules()? {
            // SAFETY: a live handle, and tagged structures.
            unsafe {
                let properties = describe(|to| call!(zesMemoryGetProperties(module, to)))?;
                if self.covers(properties.onSubdevice, properties.subdeviceId) {
                    let state = describe(|to| call!(zesMemoryGetState(module, to)))?;
                    free = free.saturating_add(state.free);
                    is_known |= state.size > 0 || state.free > 0;
                }
            }
        }
        is_known.then_some(free).ok_or_else(|| Error::unanswerable("sysman lists no memory"))
    }

    /// Why the GPU's clock is held down: `ZES_FREQ_THROTTLE_REASON_FLAG_*`.
    pub fn throttle_reasons(self) -> Result<zes_freq_throttle_reason_flags_t> {
        // SAFETY: `enumerate` passes a count and room for that many.
        let list =
            |count, to| unsafe { call!(zesDeviceEnumFrequencyDomains(self.card.raw(), count, to)) };
        let mut reasons = 0;
        for domain in enumerate(null_mut(), list)? {
            // SAFETY: a live handle, and tagged structures.
            unsafe {
                let clock = describe(|to| call!(zesFrequencyGetProperties(domain, to)))?;
                if clock.type_ == zes_freq_domain_t::GPU
                    && self.covers(clock.onSubdevice, clock.subdeviceId)
                {
                    let state = describe(|to| call!(zesFrequencyGetState(domain, to)))?;
                    reasons |= state.throttleReasons;
                }
            }
        }
        Ok(reasons)
    }

    /// Each fan's speed, in percent of its greatest.
    pub fn fan_speeds(self) -> Result<Vec<i32>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        let list = |count, fans| unsafe { call!(zesDeviceEnumFans(self.card.raw(), count, fans)) };
        let units = zes_fan_speed_units_t::PERCENT;
        // SAFETY: a live handle, and room for the answer.
        let speed = |fan| produce(|speed| unsafe { call!(zesFanGetState(fan, units, speed)) });
        enumerate(null_mut(), list)?.into_iter().map(speed).collect()
    }

    /// The power properties of the whole card, even for a tile.
    pub fn power(self) -> Result<zes_power_properties_t> {
        // SAFETY: live handles, and room for the answers.
        unsafe {
            let domain = produce(|to| call!(zesDeviceGetCardPowerDomain(self.card.raw(), to)))?;
            describe(|to| call!(zesPowerGetProperties(domain, to)))
        }
    }

    fn memory_modules(self) -> Result<Vec<zes_mem_handle_t>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        enumerate(null_mut(), |count, modules| unsafe {
            call!(zesDeviceEnumMemoryModules(self.card.raw(), count, modules))
        })
    }

    /// Whether a component counts for this device. A tile has the card's shared components, but not
    /// another tile's.
    fn covers(self, is_on_tile: ze_bool_t, tile: u32) -> bool {
        is_on_tile == 0 || self.tile.is_none_or(|own| own == tile)
    }
}
