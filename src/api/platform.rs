//! The Platform table.

use std::ffi::CStr;

use ur_l0_sys::ur::*;

use crate::abi::{InfoOut, ListOut, Written, boundary};
use crate::adapter::Adapter;
use crate::api::teardown;
use crate::base::error::{Code, Error, Result, require};
use crate::ext::OPENCL_EXTENSIONS;
use crate::platform::{self, Platform};
use crate::queue::lost_device;
use crate::ze;

/// Programs match on this name.
const NAME: &str = "Intel(R) oneAPI Unified Runtime over Level-Zero V2";

pub fn platform_get(adapter: &Adapter, out: ListOut<Platform>) -> Result {
    require(!out.asks_for_nothing(), Code::ERROR_INVALID_VALUE, "both outputs are null")?;
    out.put(adapter.platforms()?);
    teardown::prepare_for_exit();
    boundary::name_suspects_with(lost_device::describe);
    Ok(())
}

pub fn platform_get_info(
    platform: &Platform,
    name: ur_platform_info_t,
    out: InfoOut,
) -> Result<Written> {
    let (major, minor) = platform.driver.api_version;
    match name {
        ur_platform_info_t::NAME => out.text(NAME),
        ur_platform_info_t::VENDOR_NAME => out.text("Intel(R) Corporation"),
        ur_platform_info_t::VERSION => out.text(format!("{major}.{minor}")),
        ur_platform_info_t::EXTENSIONS => out.text(OPENCL_EXTENSIONS),
        ur_platform_info_t::PROFILE => out.text("FULL_PROFILE"),
        ur_platform_info_t::BACKEND => out.value(ur_backend_t::LEVEL_ZERO),
        ur_platform_info_t::ADAPTER => out.handle(Adapter::get()),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn platform_get_api_version(_: &Platform) -> ur_api_version_t {
    ur_api_version_t::CURRENT
}

pub fn platform_get_native_handle(platform: &Platform) -> ze::Driver {
    platform.driver.native
}

pub fn platform_create_with_native_handle(
    native: ur_native_handle_t,
    adapter: &Adapter,
    _: Option<&ur_platform_native_properties_t>,
) -> Result<&'static Platform> {
    let mut platforms = adapter.platforms()?.iter().copied();
    platforms
        .find(|platform| platform.driver.native.native() == native)
        .ok_or_else(|| Error::new(Code::ERROR_INVALID_VALUE, "the handle is no driver with a GPU"))
}

pub fn platform_get_backend_option(_: &Platform, frontend: &CStr) -> Result<&'static CStr> {
    platform::backend_option(frontend)
}
