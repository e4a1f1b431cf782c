//! Throttling, fans and power, from sysman.
//!
//! A query for the size alone reads the sensor too, since programs probe for support in that way.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::{Info, support, translate_flags};
use crate::abi::{InfoOut, Written};
use crate::base::error::{Error, Result};
use crate::device::Device;

const THROTTLE_REASONS: &[(u32, u32)] = &[
    (ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP, UR_DEVICE_THROTTLE_REASONS_FLAG_POWER_CAP),
    (ZES_FREQ_THROTTLE_REASON_FLAG_CURRENT_LIMIT, UR_DEVICE_THROTTLE_REASONS_FLAG_CURRENT_LIMIT),
    (ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT, UR_DEVICE_THROTTLE_REASONS_FLAG_THERMAL_LIMIT),
    (ZES_FREQ_THROTTLE_REASON_FLAG_PSU_ALERT, UR_DEVICE_THROTTLE_REASONS_FLAG_PSU_ALERT),
    (ZES_FREQ_THROTTLE_REASON_FLAG_SW_RANGE, UR_DEVICE_THROTTLE_REASONS_FLAG_SW_RANGE),
    (ZES_FREQ_THROTTLE_REASON_FLAG_HW_RANGE, UR_DEVICE_THROTTLE_REASONS_FLAG_HW_RANGE),
];

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    match name {
        Info::CURRENT_CLOCK_THROTTLE_REASONS => {
            out.value(translate_reasons(device.sysman()?.throttle_reasons()?))
        }
        Info::FAN_SPEED => {
            let fastest = device.sysman()?.fan_speeds()?.into_iter().max();
            out.value(fastest.ok_or_else(|| Error::unanswerable("the device has no fan"))?)
        }
        Info::MIN_POWER_LIMIT => out.value(device.sysman()?.power()?.minLimit),
        Info::MAX_POWER_LIMIT => out.value(device.sysman()?.power()?.maxLimit),
        _ => support::answer(device, name, out),
    }
}

fn translate_reasons(reasons: u32) -> ur_device_throttle_reasons_flags_t {
    let unnamed = THROTTLE_REASONS.iter().fold(reasons, |left, (named, _)| left & !named);
    let other = if unnamed != 0 { UR_DEVICE_THROTTLE_REASONS_FLAG_OTHER } else { 0 };
    translate_flags(reasons, THROTTLE_REASONS) | other
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_that_ur_has_no_name_for_is_other() {
        let (hot, burst) = (
            ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT,
            ZES_FREQ_THROTTLE_REASON_FLAG_BURST_PWR_CAP,
        );
        let thermal = UR_DEVICE_THROTTLE_REASONS_FLAG_THERMAL_LIMIT;
        let expected = [0, thermal, thermal | UR_DEVICE_THROTTLE_REASONS_FLAG_OTHER];
        assert_eq!([0, hot, hot | burst].map(translate_reasons), expected);
    }
}
