//! The adapter's account of this machine, from `ur_l0_rs_describe`.

use std::ffi::{CStr, c_char};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::libraries::ADAPTER;
use crate::os;

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub version: String,
    pub platforms: Vec<Platform>,
    /// Why there are no platforms.
    pub error: Option<String>,
    /// The name of each variable that the adapter reads.
    pub settings: Vec<String>,
    pub ignored_settings: Vec<String>,
    /// The variables of Intel's adapters that are set, and that the adapter doesn't read.
    pub settings_without_effect: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Platform {
    pub driver_version: String,
    pub api_version: String,
    pub extensions: Vec<String>,
    pub devices: Vec<Device>,
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub kind: String,
    pub device_id: String,
    pub architecture: String,
    pub pci_address: Option<String>,
    pub integrated: bool,
    pub compute_units: u32,
    pub memory_bytes: u64,
    pub extensions: Vec<String>,
    pub features: Vec<String>,
    pub strategy: Strategy,
    pub partitions: Vec<Device>,
}

#[derive(Serialize, Deserialize, PartialEq)]
pub struct Strategy {
    pub batched: bool,
    pub in_order_lists: bool,
    pub counter_based_events: bool,
    pub out_of_order_lanes: u32,
    pub copy_offload: bool,
    pub launch_with_arguments: bool,
}

impl Description {
    /// Starts Level Zero in this process.
    pub fn ask() -> Result<Self> {
        let adapter = os::open_library(ADAPTER.path()?).context("the adapter can't be loaded")?;
        // SAFETY: this is the function's type in our header.
        let text =
            unsafe { adapter.get::<extern "C" fn() -> *const c_char>("ur_l0_rs_describe") }?();
        ensure!(!text.is_null(), "the adapter failed; UR_LOG_LEVEL_ZERO=error tells why");
        // SAFETY: it is a static C string.
        serde_json::from_slice(unsafe { CStr::from_ptr(text) }.to_bytes())
            .context("the adapter is of another version than this command")
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Device> {
        self.platforms.iter().flat_map(|platform| &platform.devices)
    }
}
