//! What a card says of itself.

use std::slice;

use super::buffer::{PAGE, SYSTEM_REGION, bytes_used, region_size};
use super::{INVALID, Result, unknown};
use crate::clock;
use crate::config::CONFIG;
use crate::uapi::*;

const DEVICE_PAGE: u64 = 1 << 16;
const HIGHEST_PRIORITY: u64 = 2;
const L3_BANKS: u32 = 8;

/// # Safety
/// `version.name` has room for `version.name_len` bytes.
pub unsafe fn version(version: &mut drm_version) -> Result {
    let name = c"xe";
    if !version.name.is_null() {
        // SAFETY: the caller's promise.
        unsafe { version.name.copy_from(name.as_ptr(), version.name_len.min(2) as usize) };
    }
    (version.name_len, version.date_len, version.desc_len) = (2, 0, 0);
    (version.version_major, version.version_minor, version.version_patchlevel) = (1, 1, 0);
    Ok(())
}

/// A query comes twice: with no size to learn the size, and then for the data.
///
/// # Safety
/// `query.data` has room for `query.size` bytes.
pub unsafe fn answer(card: u16, query: &mut drm_xe_device_query) -> Result {
    let reply = match query.query {
        DRM_XE_DEVICE_QUERY_CONFIG => config(),
        DRM_XE_DEVICE_QUERY_ENGINES => engines(),
        DRM_XE_DEVICE_QUERY_MEM_REGIONS => memory_regions(card),
        DRM_XE_DEVICE_QUERY_GT_LIST => tiles(),
        DRM_XE_DEVICE_QUERY_HWCONFIG => hardware_table(),
        DRM_XE_DEVICE_QUERY_GT_TOPOLOGY => topology(),
        DRM_XE_DEVICE_QUERY_ENGINE_CYCLES => {
            let mut cycles = drm_xe_query_engine_cycles::default();
            if query.size as usize == size_of_val(&cycles) {
                // SAFETY: the caller's promise. The data names the CPU's clock.
                cycles =
                    unsafe { (query.data as *const drm_xe_query_engine_cycles).read_unaligned() };
            }
            cycles.width = if CONFIG.part.is_xe2_or_later() { 64 } else { 36 };
            cycles.cpu_timestamp = clock::nanoseconds(cycles.clockid);
            cycles.engine_cycles = clock::ticks() & (u64::MAX >> (64 - cycles.width));
            bytes(&[cycles])
        }
        other => return Err(unknown(format_args!("query {other}"))),
    };
    match query.size as usize {
        0 => query.size = reply.len() as u32,
        // SAFETY: the caller's promise.
        size if size == reply.len() => unsafe { reply.as_ptr().copy_to(query.data as _, size) },
        _ => return Err(INVALID),
    }
    Ok(())
}

fn bytes<T>(items: &[T]) -> Vec<u8> {
    // SAFETY: this file passes integers and structures of `xe_drm.h`, which have no hidden padding.
    unsafe { slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) }.to_vec()
}

/// Each list starts with its length and a dword of padding.
fn list<T>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    let items = Vec::from_iter(items);
    [bytes(&[items.len() as u32, 0]), bytes(&items)].concat()
}

fn config() -> Vec<u8> {
    let part = CONFIG.part;
    let id = u64::from(part.revision) << 16 | u64::from(part.pci_id);
    let (flags, alignment) = match part.memory_gib {
        0 => (0, PAGE),
        _ => (DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM, DEVICE_PAGE),
    };
    list([id, flags.into(), alignment, part.address_bits.into(), HIGHEST_PRIORITY])
}

fn engines() -> Vec<u8> {
    let part = CONFIG.part;
    let classes = [
        (DRM_XE_ENGINE_CLASS_RENDER, part.has_render_engine.into()),
        (DRM_XE_ENGINE_CLASS_COPY, part.copy_engines),
        (DRM_XE_ENGINE_CLASS_COMPUTE, part.has_compute_engine.into()),
    ];
    let mut engines = Vec::new();
    for gt_id in 0..CONFIG.tiles {
        for (class, count) in classes {
            engines.extend((0..count).map(|engine_instance| drm_xe_engine {
                instance: drm_xe_engine_class_instance {
                    engine_class: class as u16,
                    engine_instance,
                    gt_id,
                    pad: 0,
                },
                ..Default::default()
            }));
        }
    }
    list(engines)
}

fn memory_regions(card: u16) -> Vec<u8> {
    let regions = (0..=CONFIG.tiles).filter(|&region| region_size(region) > 0);
    list(regions.map(|instance| {
        let total_size = region_size(instance);
        let used = bytes_used(card, instance).min(total_size);
        let region = drm_xe_mem_region { instance, total_size, used, ..Default::default() };
        match instance {
            SYSTEM_REGION => drm_xe_mem_region { min_page_size: PAGE as u32, ..region },
            _ => drm_xe_mem_region {
                mem_class: drm_xe_memory_class::DRM_XE_MEM_REGION_CLASS_VRAM.0 as u16,
                min_page_size: DEVICE_PAGE as u32,
                cpu_visible_size: total_size,
                cpu_visible_used: used,
                ..region
            },
        }
    }))
}

fn tiles() -> Vec<u8> {
    let [ip_ver_major, ip_ver_minor, ip_ver_rev] = CONFIG.part.ip_version;
    let is_card = CONFIG.part.memory_gib > 0;
    let all_regions = if is_card { (2 << CONFIG.tiles) - 1 } else { 1 };
    list((0..CONFIG.tiles).map(|tile| {
        let near_mem_regions = if is_card { 2 << tile } else { 1 };
        drm_xe_gt {
            tile_id: tile,
            gt_id: tile,
            reference_clock: clock::FREQUENCY,
            near_mem_regions,
            far_mem_regions: all_regions & !near_mem_regions,
            ip_ver_major,
            ip_ver_minor,
            ip_ver_rev,
            ..Default::default()
        }
    }))
}

/// Each entry is a key, a length of one, and a value.
fn hardware_table() -> Vec<u8> {
    let part = CONFIG.part;
    let entries = [
        (1, part.slices),
        (2, part.slices * part.subslices_per_slice),
        (3, part.eus_per_subslice),
        (10, 8), // Memory channels
        (11, part.memory_type),
        (15, part.threads_per_eu),
        (62, 64),  // The area that preemption saves to, in MiB
        (64, 512), // An L3 bank, in KiB
        (65, 128), // A subslice's local memory, in KiB
    ];
    bytes(&entries.map(|(key, value)| [key, 1, value]))
}

fn topology() -> Vec<u8> {
    let part = CONFIG.part;
    let subslices = part.slices * part.subslices_per_slice;
    let counts = [
        (DRM_XE_TOPO_DSS_GEOMETRY, if part.has_render_engine { subslices } else { 0 }),
        (DRM_XE_TOPO_DSS_COMPUTE, if part.has_compute_engine { subslices } else { 0 }),
        (DRM_XE_TOPO_L3_BANK, L3_BANKS),
        (DRM_XE_TOPO_EU_PER_DSS, part.eus_per_subslice),
    ];
    let mut reply = Vec::new();
    for gt_id in 0..CONFIG.tiles {
        for (kind, count) in counts {
            let mask = ((1_u128 << count) - 1).to_le_bytes();
            let (type_, num_bytes) = (kind as u16, mask.len() as u32);
            reply.extend(bytes(&[drm_xe_query_topology_mask {
                gt_id,
                type_,
                num_bytes,
                ..Default::default()
            }]));
            reply.extend(mask);
        }
    }
    reply
}
