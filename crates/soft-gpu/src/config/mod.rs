//! The settings, read from the environment once, when the loader first asks for a table.

pub mod extensions;
mod parse;
mod preset;
mod values;

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use ur_l0_sys::ze::ze_api_version_t;

use self::extensions::Extensions;
use self::preset::PRESETS;
pub use self::preset::Preset;
pub use self::values::{DriverVersion, Hierarchy, MaskEntry, NANOSECONDS_PER_SECOND, Timer};
use crate::function::{Fault, Function};
use crate::report;

/// The release of Intel's driver that the presets were read from.
const API_MINOR: u32 = 15;
const DRIVER_BUILD: u32 = 39122;

pub struct Settings {
    /// The preset, changed by the variables for cards, tiles, copy engines, memory and the link.
    pub gpu: Preset,
    pub max_allocation: Option<u64>,
    pub compute_engines: u32,
    /// The bytes that other processes hold on each card.
    pub memory_of_others: u64,
    pub hierarchy: Hierarchy,
    pub affinity_mask: Option<Vec<MaskEntry>>,
    /// In each pair, the first card can access the memory of the second. None if all cards can.
    pub peers: Option<Vec<(u32, u32)>>,
    pub timer: Timer,
    pub api_minor: u32,
    pub driver_version: DriverVersion,
    pub extensions: Extensions,
    /// The functions that `SOFT_GPU_MISSING` takes out of the driver.
    missing: Vec<&'static str>,
    /// The seed of adversarial mode, which delays and reorders commands. None if the mode is off.
    pub seed: Option<u64>,
    pub is_idle: bool,
    /// Whether the host's waits keep a core busy, as those of Intel's driver do.
    pub spins: bool,
    pub reports_leaks: bool,
    pub cache: Option<PathBuf>,
    pub opencl: Option<PathBuf>,
}

/// None if a setting is bad, which is reported once on stderr. The loader then gets no table.
pub fn load() -> Option<&'static Settings> {
    static SETTINGS: LazyLock<Option<Settings>> =
        LazyLock::new(|| Settings::read().inspect_err(|cause| report::complain(cause)).ok());
    SETTINGS.as_ref()
}

pub fn settings() -> &'static Settings {
    load().expect("no entry point is handed out under bad settings")
}

impl Settings {
    pub fn api_version(&self) -> ze_api_version_t {
        ze_api_version_t(1 << 16 | self.api_minor)
    }

    pub fn offers(&self, function: &str) -> bool {
        !self.missing.contains(&function) && !self.extensions.withholds(function)
    }

    fn read() -> Result<Self, String> {
        let presets = PRESETS.map(|preset| (preset.name, preset));
        let mut gpu = variable("SOFT_GPU_PRESET", |text| parse::choice(text, &presets))?
            .unwrap_or(PRESETS[0]);
        gpu.cards =
            variable("SOFT_GPU_CARDS", |text| parse::count(text, 1..=64))?.unwrap_or(gpu.cards);
        gpu.tiles =
            variable("SOFT_GPU_TILES", |text| parse::count(text, 1..=4))?.unwrap_or(gpu.tiles);
        gpu.memory = variable("SOFT_GPU_MEMORY", parse::size)?.unwrap_or(gpu.memory);
        let (compute_engines, copy_engines) =
            variable("SOFT_GPU_ENGINES", parse::engines)?.unwrap_or((1, None));
        gpu.copy_engines = copy_engines.unwrap_or(gpu.copy_engines);

        let links = [("pcie", false), ("fabric", true)];
        gpu.fabric =
            variable("SOFT_GPU_LINK", |text| parse::choice(text, &links))?.unwrap_or(gpu.fabric);

        let hierarchies = [
            ("FLAT", Hierarchy::Flat),
            ("COMPOSITE", Hierarchy::Composite),
            ("COMBINED", Hierarchy::Combined),
        ];
        let hierarchy =
            variable("ZE_FLAT_DEVICE_HIERARCHY", |text| parse::choice(text, &hierarchies))?;
        let timer = Timer {
            hertz: 12_000_000,
            global_bits: gpu.global_timestamp_bits,
            kernel_bits: gpu.kernel_timestamp_bits,
            // Not zero, which some callers take for "no timestamp".
            start: 12_000_000,
        };

        let api_minor = variable("SOFT_GPU_API_VERSION", api_minor)?.unwrap_or(API_MINOR);
        let driver_version = variable("SOFT_GPU_DRIVER_VERSION", parse::driver_version)?;
        let driver_version = driver_version.unwrap_or_else(|| DriverVersion {
            text: format!("1.{api_minor}.{DRIVER_BUILD}"),
            release: Some([1, api_minor, DRIVER_BUILD]),
        });
        let mut extensions = Extensions::of(&gpu, api_minor);
        variable("SOFT_GPU_EXTENSIONS", |text| parse::list(text, |item| extensions.change(item)))?;
        let missing = variable("SOFT_GPU_MISSING", |text| parse::list(text, Function::named))?;
        let failures = variable("SOFT_GPU_FAIL", |text| parse::list(text, parse::failure))?;
        for (function, nth, error) in failures.unwrap_or_default() {
            function.inject(nth, Fault::Error(error));
        }

        Ok(Self {
            gpu,
            max_allocation: variable("SOFT_GPU_MAX_ALLOCATION", parse::size)?
                .or(gpu.allocation_limit),
            compute_engines,
            memory_of_others: variable("SOFT_GPU_MEMORY_OF_OTHERS", parse::size)?.unwrap_or(0),
            hierarchy: hierarchy.unwrap_or(Hierarchy::Flat),
            affinity_mask: variable("ZE_AFFINITY_MASK", |text| {
                parse::list(text, parse::mask_entry)
            })?,
            peers: variable("SOFT_GPU_PEERS", |text| parse::peers(text, gpu.cards))?.flatten(),
            timer: variable("SOFT_GPU_TIMER", |text| parse::timer(text, timer))?.unwrap_or(timer),
            api_minor,
            driver_version,
            extensions,
            missing: missing.iter().flatten().map(|function| function.name).collect(),
            seed: variable("SOFT_GPU_SEED", |text| parse::number(text, 0..=u64::MAX))?,
            is_idle: variable("SOFT_GPU_IDLE", parse::switch)?.unwrap_or(false),
            spins: variable("SOFT_GPU_SPIN", parse::switch)?.unwrap_or(false),
            reports_leaks: variable("SOFT_GPU_LEAKS", parse::switch)?.unwrap_or(true),
            cache: path("SOFT_GPU_CACHE"),
            opencl: path("SOFT_GPU_OPENCL"),
        })
    }
}

fn api_minor(text: &str) -> Result<u32, String> {
    let newest = ze_api_version_t::CURRENT.0 & 0xffff;
    match parse::major_minor(text)? {
        (1, minor) if minor <= newest => Ok(minor),
        _ => Err(format!("`{text}` is not a version from 1.0 to 1.{newest}")),
    }
}

/// None if the variable is unset or blank.
fn variable<T>(
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let value = env::var_os(name).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(text).map(Some).map_err(|cause| format!("{name}: {cause}")),
    }
}

fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}
