//! The types of the settings that are more than a number or a switch.

pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// The value of `ZE_FLAT_DEVICE_HIERARCHY`.
#[derive(Clone, Copy, PartialEq)]
pub enum Hierarchy {
    Flat,
    Composite,
    Combined,
}

/// One entry of `ZE_AFFINITY_MASK`.
pub struct MaskEntry {
    pub device: u32,
    pub tile: Option<u32>,
}

pub struct DriverVersion {
    pub text: String,
    /// Major, minor and build. None for a developer's driver, which is newer than any release.
    pub release: Option<[u32; 3]>,
}

impl DriverVersion {
    pub fn is_before(&self, release: [u32; 3]) -> bool {
        self.release.is_some_and(|own| own < release)
    }

    /// The form of `ze_driver_properties_t::driverVersion`.
    pub fn packed(&self) -> u32 {
        self.release.map_or(u32::MAX, |[major, minor, build]| major << 24 | minor << 16 | build)
    }
}

/// The rate of the device's timer, and how many bits of each kind of timestamp are valid.
#[derive(Clone, Copy)]
pub struct Timer {
    pub hertz: u64,
    pub global_bits: u32,
    pub kernel_bits: u32,
    /// The count when the timer is first read.
    pub start: u64,
}

impl Timer {
    pub fn nanoseconds_per_tick(&self) -> u64 {
        NANOSECONDS_PER_SECOND / self.hertz
    }
}
