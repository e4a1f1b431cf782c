//! Answers `urDeviceGetInfo`.
//!
//! The topics form a chain, in the order of the modules below: each answers its own queries, and
//! hands the rest to the next. docs/guide/differences.md lists where the answers differ from Intel's.

mod identity;

mod execution;

mod arithmetic;

mod memory;

mod images;

mod sensors;

mod support;

use ur_l0_sys::ur::ur_device_info_t as Info;

use super::Device;
use crate::abi::{InfoOut, Written};
use crate::base::error::{Code, Error, Result};

const LAST_QUERY: Info = Info::ENQUEUE_HOST_TASK_SUPPORT_EXP;

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    if name.0 > LAST_QUERY.0 {
        return Err(Error::unknown_enumerator(name.0));
    }
    identity::answer(device, name, out).map_err(|error| match error.is_missing_function() {
        true => error.explained(Code::ERROR_UNSUPPORTED_ENUMERATION, "the driver can't tell"),
        false => error,
    })
}

/// Each row pairs Level Zero flags with UR flags. Returns the UR flags of every row whose Level
/// Zero flags are all in `flags`.
pub(super) fn translate_flags(flags: u32, rows: &[(u32, u32)]) -> u32 {
    rows.iter().filter(|(ze, _)| flags & ze == *ze).fold(0, |all, (_, ur)| all | ur)
}
