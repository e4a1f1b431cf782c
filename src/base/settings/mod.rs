//! The environment variables, read once. docs/guide/settings.md describes them.

mod ignored;
#[allow(unsafe_code, reason = "cuts a path out of an `OsStr`")]
mod parse;
mod pools;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

pub use ignored::without_effect;
pub use parse::{LogOutput, LogSetting};
pub use pools::{PoolLimits, PoolSettings};

use crate::base::lock_order::Mutex;

/// Long enough for a burst to fill a batch, and short beside the time that a submission takes to start.
const BATCH_DELAY: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub struct Settings {
    pub log: Option<LogSetting>,
    pub explain: Explain,
    /// The end of a context prints how much of its USM the program never freed.
    pub tells_leaks: bool,
    pub trace_file: Option<PathBuf>,
    pub trace_host_calls: bool,
    pub statistics: bool,
    pub usage_file: Option<PathBuf>,
    pub trace_driver_calls: bool,
    pub validation_layer: bool,
    pub leak_checker: bool,
    pub serialize_driver_calls: bool,
    pub block_after_enqueue: bool,
    pub force_batched: bool,
    /// A queue that submits immediately gathers a dense burst of launches into batches.
    pub gathers: bool,
    pub sleeping_waits: bool,
    /// Overrides the device's default, but not a queue's own flag.
    pub immediate_lists: Option<bool>,
    /// Commands per batch; zero leaves it to the adapter.
    pub batch_size: usize,
    /// How long a batch may stay open.
    pub batch_delay: Duration,
    pub copy_offload: bool,
    pub launch_with_arguments: bool,
    /// Overrides what the driver's version says.
    pub in_order_lists: Option<bool>,
    pub counter_events: bool,
    pub expose_slices: bool,
    /// The driver's own variable, which makes core handles serve as sysman's.
    pub legacy_sysman: bool,
    pub relaxed_allocation_limits: bool,
    pub residency: Residencies,
    pub resident_on_enabled_peers_only: bool,
    pub pools: PoolSettings,
    /// The program keeps SYCL's rule, and never frees memory that a command still uses.
    pub frees_only_unused: bool,
}

/// Which errors' messages go to stderr, whatever the log does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Explain {
    Nothing,
    LostDevice,
    Failures,
}

/// Where new memory is made resident.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Residency {
    Nowhere,
    Device,
    DeviceAndPeers,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Residencies {
    pub host: Residency,
    pub shared: Residency,
    pub device: Residency,
}

/// Each variable that was looked up, with the complaint about its value if that was ignored.
static VARIABLES: Mutex<Vec<(String, Option<String>)>> = Mutex::new(Vec::new());

pub fn variables() -> Vec<(String, Option<String>)> {
    settings();
    VARIABLES.lock().clone()
}

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_environment);
    &SETTINGS
}

impl Settings {
    fn from_environment() -> Self {
        let switch = |name| read(name, parse::switch).unwrap_or(false);
        let debug = read("UR_L0_DEBUG", parse::bit_mask).unwrap_or(0);
        let serialize = read("UR_L0_SERIALIZE", parse::two_bits).unwrap_or(0);
        let pools = read("UR_L0_USM_ALLOCATOR", PoolSettings::parse).unwrap_or_default();
        Self {
            log: read_os_str("UR_LOG_LEVEL_ZERO", parse::log),
            explain: read("UR_L0_RS_EXPLAIN", parse::explain).unwrap_or(Explain::Nothing),
            trace_file: read_path("UR_L0_RS_TRACE"),
            trace_host_calls: read("UR_L0_RS_TRACE_HOST_CALLS", parse::switch).unwrap_or(true),
            statistics: switch("UR_L0_RS_STATS"),
            usage_file: read_path("UR_L0_RS_USAGE_FILE"),
            trace_driver_calls: debug & 1 != 0,
            validation_layer: debug & 2 != 0,
            tells_leaks: switch("UR_L0_RS_REPORT_LEAKS") || switch("UR_L0_LEAKS_DEBUG"),
            leak_checker: switch("UR_L0_LEAKS_DEBUG"),
            serialize_driver_calls: serialize & 1 != 0,
            block_after_enqueue: serialize & 2 != 0,
            force_batched: switch("UR_L0_V2_FORCE_BATCHED"),
            gathers: read("UR_L0_RS_GATHER", parse::switch).unwrap_or(true),
            sleeping_waits: switch("UR_L0_RS_SLEEPING_WAITS"),
            immediate_lists: read("UR_L0_USE_IMMEDIATE_COMMANDLISTS", parse::list_mode).flatten(),
            batch_size: read("UR_L0_BATCH_SIZE", parse::count).unwrap_or(0),
            batch_delay: read("UR_L0_RS_BATCH_DELAY", parse::microseconds).unwrap_or(BATCH_DELAY),
            copy_offload: read("UR_L0_USE_COPY_ENGINE", parse::copy_engines).unwrap_or(true)
                & !switch("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD"),
            launch_with_arguments: !switch("UR_L0_V2_DISABLE_ZE_LAUNCH_KERNEL_WITH_ARGS"),
            in_order_lists: read("UR_L0_USE_DRIVER_INORDER_LISTS", parse::switch),
            counter_events: read("UR_L0_USE_DRIVER_COUNTER_BASED_EVENTS", parse::switch)
                .unwrap_or(true),
            expose_slices: switch("UR_L0_EXPOSE_CSLICE_IN_AFFINITY_PARTITIONING"),
            legacy_sysman: switch("ZES_ENABLE_SYSMAN"),
            relaxed_allocation_limits: switch("UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS"),
            residency: read("UR_L0_USM_RESIDENT", parse::residencies).unwrap_or(Residencies {
                host: Residency::Nowhere,
                shared: Residency::Nowhere,
                device: Residency::DeviceAndPeers,
            }),
            resident_on_enabled_peers_only: switch("SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P"),
            pools: if switch("UR_L0_DISABLE_USM_ALLOCATOR") { pools.disabled() } else { pools },
            frees_only_unused: switch("UR_L0_RS_FREES_ONLY_UNUSED"),
        }
    }
}

fn read<T>(name: &str, parse: fn(&str) -> Result<T, &'static str>) -> Option<T> {
    read_os_str(name, |value| parse(value.to_string_lossy().trim()))
}

/// The variable's value, under its `UR_L0_` name or else its older `SYCL_PI_LEVEL_ZERO_` or `ZE_`
/// name. A parser's error says what the variable accepts.
fn read_os_str<T>(name: &str, parse: impl Fn(&OsStr) -> Result<T, &'static str>) -> Option<T> {
    let older = name.strip_prefix("UR_L0_").map(|rest| match rest {
        "DEBUG" | "SERIALIZE" => format!("ZE_{rest}"),
        _ => format!("SYCL_PI_LEVEL_ZERO_{rest}"),
    });
    let mut chosen = None;
    for name in [Some(name), older.as_deref()].into_iter().flatten() {
        let value = std::env::var_os(name).filter(|_| chosen.is_none()).unwrap_or_default();
        let text = value.to_string_lossy();
        let mut complaint = None;
        match (!text.trim().is_empty()).then(|| parse(&value)) {
            Some(Ok(parsed)) => chosen = Some(parsed),
            Some(Err(accepted)) => {
                let value = text.trim();
                tell_user(complaint.insert(format!("ignoring {name}={value:?}: use {accepted}")));
            }
            None => {}
        }
        VARIABLES.lock().push((name.into(), complaint));
    }
    chosen
}

fn read_path(name: &str) -> Option<PathBuf> {
    VARIABLES.lock().push((name.into(), None));
    std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Prints to stderr whatever the log level. Only for what the user has asked for or must know: that
/// the adapter refuses to load, ignores a setting, or can't complete a trace.
pub fn tell_user(message: &str) {
    // With stderr closed there is nobody to tell.
    let _ = crate::base::os::write_to_stderr(&format!("ur-l0-rs: {message}\n"));
}
