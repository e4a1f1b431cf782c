//! The parts that can be emulated, and the variables that choose one.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, process};

use anyhow::{Context, Result, ensure};

pub struct Part {
    name: &'static str,
    pub pci_id: u16,
    pub revision: u8,
    pub ip_version: [u16; 3],
    pub address_bits: u32,
    /// Of each tile. An integrated part has none.
    pub memory_gib: u64,
    /// As the hardware's configuration table numbers it.
    pub memory_type: u32,
    pub slices: u32,
    pub subslices_per_slice: u32,
    pub eus_per_subslice: u32,
    pub threads_per_eu: u32,
    pub has_render_engine: bool,
    pub has_compute_engine: bool,
    pub copy_engines: u16,
    pub recovers_from_page_faults: bool,
}

const LPDDR5: u32 = 1;
const HBM2E: u32 = 3;
const GDDR6: u32 = 4;

const BATTLEMAGE: Part = Part {
    name: "bmg",
    pci_id: 0xe20b,
    revision: 0,
    ip_version: [20, 1, 0],
    address_bits: 48,
    memory_gib: 12,
    memory_type: GDDR6,
    slices: 5,
    subslices_per_slice: 4,
    eus_per_subslice: 8,
    threads_per_eu: 8,
    has_render_engine: true,
    has_compute_engine: true,
    copy_engines: 1,
    recovers_from_page_faults: true,
};
const LUNAR_LAKE: Part = Part {
    name: "lnl",
    pci_id: 0x64a0,
    revision: 4,
    ip_version: [20, 4, 4],
    memory_gib: 0,
    memory_type: LPDDR5,
    slices: 2,
    ..BATTLEMAGE
};
const PANTHER_LAKE: Part = Part {
    name: "ptl",
    pci_id: 0xb080,
    ip_version: [30, 0, 4],
    subslices_per_slice: 6,
    threads_per_eu: 10,
    ..LUNAR_LAKE
};
const DG2: Part = Part {
    name: "dg2",
    pci_id: 0x56a0,
    revision: 8,
    ip_version: [12, 55, 8],
    memory_gib: 16,
    slices: 8,
    eus_per_subslice: 16,
    recovers_from_page_faults: false,
    ..BATTLEMAGE
};
const PONTE_VECCHIO: Part = Part {
    name: "pvc",
    pci_id: 0x0bd5,
    revision: 0x2f,
    ip_version: [12, 60, 7],
    address_bits: 57,
    memory_gib: 64,
    memory_type: HBM2E,
    slices: 8,
    subslices_per_slice: 8,
    has_render_engine: false,
    copy_engines: 8,
    ..BATTLEMAGE
};
const METEOR_LAKE: Part = Part {
    name: "mtl",
    pci_id: 0x7d55,
    ip_version: [12, 71, 4],
    memory_gib: 0,
    memory_type: LPDDR5,
    slices: 2,
    ..DG2
};
const TIGER_LAKE: Part = Part {
    name: "tgllp",
    pci_id: 0x9a49,
    revision: 1,
    ip_version: [12, 0, 0],
    slices: 1,
    subslices_per_slice: 6,
    threads_per_eu: 7,
    has_compute_engine: false,
    ..METEOR_LAKE
};
static PARTS: [Part; 7] =
    [BATTLEMAGE, LUNAR_LAKE, PANTHER_LAKE, DG2, PONTE_VECCHIO, METEOR_LAKE, TIGER_LAKE];

impl Part {
    pub fn is_xe2_or_later(&self) -> bool {
        self.ip_version[0] >= 20
    }
}

pub struct Config {
    pub part: &'static Part,
    pub cards: u16,
    pub tiles: u16,
    /// Whether a card can import another card's memory.
    pub has_peer_access: bool,
    /// Whether each command is printed.
    pub traces: bool,
    /// Whether a faulty command ends the process, and not only its exec queue.
    pub aborts: bool,
    /// Whether the device and the driver poll without sleeping, as on hardware. That takes two cores.
    pub spins: bool,
    /// Where the stand-ins for files under `/dev` and `/sys` are made.
    pub folder: PathBuf,
}

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    Config::read().unwrap_or_else(|error| {
        crate::report(&error);
        process::exit(2)
    })
});

impl Config {
    fn read() -> Result<Self> {
        let name = env::var("XE_DEVICE_PART").unwrap_or_default();
        let part = PARTS.iter().find(|part| part.name == name).with_context(|| {
            let names = PARTS.each_ref().map(|part| part.name).join(", ");
            format!("XE_DEVICE_PART is {name:?}, and must be one of {names}")
        })?;
        let number = |variable, least: u16, most: u16| {
            let number = env::var(variable).map_or(Some(least), |text| text.parse().ok());
            let number = number.filter(|number| (least..=most).contains(number));
            number.with_context(|| format!("{variable} must be from {least} to {most}"))
        };
        let (cards, tiles) = (number("XE_DEVICE_CARDS", 1, 8)?, number("XE_DEVICE_TILES", 1, 2)?);
        ensure!(tiles == 1 || name == PONTE_VECCHIO.name, "{name} has one tile");
        ensure!(cards == 1 || part.memory_gib > 0, "{name} is integrated, and not a card");
        let folder = env::var_os("XE_DEVICE_FOLDER").context("XE_DEVICE_FOLDER is not set")?;
        let has_peer_access = number("XE_DEVICE_PEER_ACCESS", 0, 1)? == 1;
        let traces = number("XE_DEVICE_TRACE", 0, 1)? == 1;
        let aborts = number("XE_DEVICE_ABORT", 0, 1)? == 1;
        let (spins, folder) = (number("XE_DEVICE_SPIN", 0, 1)? == 1, folder.into());
        Ok(Self { part, cards, tiles, has_peer_access, traces, aborts, spins, folder })
    }
}
