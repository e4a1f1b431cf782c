//! Finds the kernels that the driver's library carries, each part's as ELF files of their own.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::{LazyLock, OnceLock};
use std::{io, slice};

use anyhow::{Context, Result, anyhow, ensure};
use object::LittleEndian;
use object::elf::{FileHeader64, Rel64};
use object::read::elf::{FileHeader, SectionHeader};
use parking_lot::Mutex;

use super::arguments::Field;
use crate::kernel::AddressSpace;

const ELF_MAGIC: &[u8] = b"\x7fELF\x02";
/// The driver patches this many bytes at each relocation of these kernels.
const PATCH_SIZE: usize = 4;
/// A launch skips the code that loads local ids, if the hardware makes those.
const PROLOGUE_SIZES: [usize; 5] = [0, 64, 128, 192, 256];
/// So much of a kernel's code shows whether the driver has put another at its address.
const COMPARED_BYTES: usize = 1024;

pub struct Kernel {
    pub name: String,
    /// The `.ze_info` section of the kernel's ELF file.
    pub metadata: &'static [u8],
    /// Read from `metadata` at the first launch.
    pub payload: OnceLock<Vec<Field>>,
}

#[derive(Default)]
struct Catalogue {
    /// By the offsets of the relocations, and then by the code with zeros at those offsets.
    kernels: HashMap<Vec<usize>, BTreeMap<Vec<u8>, Kernel>>,
    longest: usize,
}

static CATALOGUE: LazyLock<Result<Catalogue>> = LazyLock::new(Catalogue::read);

/// The start of each program's kernel that was launched, by its address. A search of the catalogue
/// takes longer than the driver takes for a launch.
static PROGRAMS: Mutex<BTreeMap<u64, Vec<u8>>> = Mutex::new(BTreeMap::new());

/// The driver's kernel that a launch enters at `entry`.
pub fn find(entry: u64, memory: &AddressSpace) -> Result<Option<&'static Kernel>> {
    let code = memory.fetch(entry, COMPARED_BYTES).context("reading a kernel's code")?;
    let mut programs = PROGRAMS.lock();
    if programs.get(&entry) == Some(&code) {
        return Ok(None);
    }
    let kernel = search(entry, memory)?;
    programs.extend(kernel.is_none().then_some((entry, code)));
    Ok(kernel)
}

fn search(entry: u64, memory: &AddressSpace) -> Result<Option<&'static Kernel>> {
    let catalogue = CATALOGUE.as_ref().map_err(|error| anyhow!("reading the driver: {error:#}"))?;
    Ok(PROLOGUE_SIZES.into_iter().find_map(|skipped| {
        let loaded =
            memory.read_up_to(entry.checked_sub(skipped as u64)?, catalogue.longest).ok()?;
        catalogue.kernels.iter().find_map(|(relocations, kernels)| {
            let loaded = unpatched(&loaded, relocations);
            // Other code follows the kernel's, so the kernel's is the nearest that sorts before it.
            let (code, kernel) = kernels.range::<Vec<u8>, _>(..=&loaded).next_back()?;
            (code.len() > skipped && loaded.starts_with(code)).then_some(kernel)
        })
    }))
}

fn unpatched(code: &[u8], relocations: &[usize]) -> Vec<u8> {
    let mut code = code.to_vec();
    for &offset in relocations {
        code.iter_mut().skip(offset).take(PATCH_SIZE).for_each(|byte| *byte = 0);
    }
    code
}

impl Catalogue {
    fn read() -> Result<Self> {
        let (driver, mut catalogue) = (map_driver()?, Self::default());
        for offset in (8..driver.len()).step_by(8) {
            if driver[offset] == ELF_MAGIC[0] && driver[offset..].starts_with(ELF_MAGIC) {
                // The magic also occurs where no file starts.
                let _ = catalogue.add(&driver[offset..]);
            }
        }
        ensure!(catalogue.longest > 0, "it holds no kernels");
        Ok(catalogue)
    }

    fn add(&mut self, elf: &'static [u8]) -> Option<()> {
        let table =
            FileHeader64::<LittleEndian>::parse(elf).ok()?.sections(LittleEndian, elf).ok()?;
        let named = |section| {
            Some((str::from_utf8(table.section_name(LittleEndian, section).ok()?).ok()?, section))
        };
        let sections: HashMap<_, _> = table.iter().filter_map(named).collect();
        let metadata = sections.get(".ze_info")?.data(LittleEndian, elf).ok()?;
        for (title, section) in &sections {
            let Some(name) = title.strip_prefix(".text.") else { continue };
            let relocations: &[Rel64<LittleEndian>] = match sections.get(&*format!(".rel{title}")) {
                Some(section) => section.data_as_array(LittleEndian, elf).ok()?,
                None => &[],
            };
            let offsets: Vec<_> =
                relocations.iter().map(|entry| entry.r_offset.get(LittleEndian) as usize).collect();
            let code = unpatched(section.data(LittleEndian, elf).ok()?, &offsets);
            if !code.is_empty() {
                self.longest = self.longest.max(code.len());
                let kernel = || Kernel { name: name.into(), metadata, payload: OnceLock::new() };
                self.kernels.entry(offsets).or_default().entry(code).or_insert_with(kernel);
            }
        }
        Some(())
    }
}

fn map_driver() -> Result<&'static [u8]> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let file = File::open(
        paths.find(|path| path.contains("/libze_intel_gpu.so")).context("it is not loaded")?,
    )?;
    let size = file.metadata()?.len() as usize;
    // SAFETY: a new mapping, at an address that Linux chooses.
    let start = unsafe {
        libc::mmap(null_mut(), size, libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd(), 0)
    };
    ensure!(start != libc::MAP_FAILED, io::Error::last_os_error());
    // SAFETY: the mapping is never removed, and nobody writes to a loaded library.
    Ok(unsafe { slice::from_raw_parts(start.cast(), size) })
}
