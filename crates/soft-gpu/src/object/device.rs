//! The driver and its tree of devices.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use ur_l0_sys::ze::*;

use super::footprint;
use crate::config::{Hierarchy, settings};
use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::os;

pub const VENDOR_ID: u16 = 0x8086;

pub struct Driver {
    identity: Identity,
    /// What `zeDeviceGet` lists.
    pub devices: Vec<Arc<Device>>,
    pub cards: Vec<Arc<Device>>,
}
object!(Driver, _ze_driver_handle_t, "driver");

/// A card, or one tile of a card that has several.
pub struct Device {
    identity: Identity,
    pub card: u32,
    pub tile: Option<u32>,
    pub is_sub_device: bool,
    pub sub_devices: Vec<Arc<Device>>,
    /// The bytes allocated on each of its tiles.
    allocated: Vec<Arc<AtomicU64>>,
}
object!(Device, _ze_device_handle_t, "device");

#[derive(Clone, Copy)]
pub struct QueueGroup {
    pub flags: ze_command_queue_group_property_flags_t,
    pub max_fill_pattern: usize,
    pub engines: u32,
}

impl QueueGroup {
    pub fn computes(&self) -> bool {
        self.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0
    }

    /// Every device has the same: compute engines, the render engine, the main copy engine, and
    /// link copy engines.
    pub fn all() -> Vec<Self> {
        let (gpu, engines) = (&settings().gpu, settings().compute_engines);
        let compute =
            Self { flags: gpu.compute_group_flags, max_fill_pattern: usize::MAX, engines };
        let flags = compute.flags | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_METRICS;
        let render = Self { flags, engines: gpu.render_group.into(), ..compute };
        let copy = |engines| Self {
            flags: ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY,
            max_fill_pattern: gpu.copy_fill_pattern,
            engines,
        };
        let groups = [
            compute,
            render,
            copy(gpu.copy_engines.min(1)),
            copy(gpu.copy_engines.saturating_sub(1)),
        ];
        groups.into_iter().filter(|group| group.engines > 0).collect()
    }
}

pub fn driver() -> &'static Arc<Driver> {
    static DRIVER: LazyLock<Arc<Driver>> = LazyLock::new(|| {
        os::watch_for_fork();
        let cards: Vec<_> = (0..settings().gpu.cards).filter_map(visible_card).collect();
        let listed = |card: &Arc<Device>| {
            let whole = settings().hierarchy == Hierarchy::Composite || card.sub_devices.is_empty();
            if whole { vec![card.clone()] } else { card.sub_devices.clone() }
        };
        let devices = cards.iter().flat_map(listed).collect();
        Driver { identity: Identity::new(), devices, cards }.permanent()
    });
    &DRIVER
}

/// As much of a card as the affinity mask leaves. A lone tile stands in for its card.
fn visible_card(card: u32) -> Option<Arc<Device>> {
    let settings = settings();
    let tiles: Vec<u32> = (0..settings.gpu.tiles).filter(|&tile| is_visible(card, tile)).collect();
    let is_sub_device = tiles.len() > 1 && settings.hierarchy != Hierarchy::Flat;
    let tile_device = |&tile: &u32| {
        let tile = (settings.gpu.tiles > 1).then_some(tile);
        let (identity, allocated) = (Identity::new(), vec![Arc::default()]);
        Device { identity, card, tile, is_sub_device, sub_devices: Vec::new(), allocated }
            .permanent()
    };
    let mut sub_devices: Vec<_> = tiles.iter().map(tile_device).collect();
    if sub_devices.len() < 2 {
        return sub_devices.pop();
    }
    let allocated = sub_devices.iter().flat_map(|tile| tile.allocated.clone()).collect();
    let identity = Identity::new();
    Some(
        Device { identity, card, tile: None, is_sub_device: false, sub_devices, allocated }
            .permanent(),
    )
}

fn is_visible(card: u32, tile: u32) -> bool {
    let settings = settings();
    let Some(mask) = &settings.affinity_mask else { return true };
    mask.iter().any(|entry| match settings.hierarchy {
        Hierarchy::Composite => {
            entry.device == card && entry.tile.is_none_or(|named| named == tile)
        }
        _ => entry.device == card * settings.gpu.tiles + tile && entry.tile.is_none(),
    })
}

impl Device {
    pub fn tile_count(&self) -> u32 {
        self.allocated.len() as u32
    }

    pub fn whole_card(&self) -> &'static Arc<Self> {
        driver().cards.iter().find(|card| card.card == self.card).expect("a device is on a card")
    }

    pub fn uuid(&self) -> [u8; 16] {
        let gpu = &settings().gpu;
        let fields = [VENDOR_ID, gpu.device_id, gpu.revision, self.card as u16];
        let mut uuid = [0; 16];
        uuid[..8].copy_from_slice(fields.map(u16::to_le_bytes).as_flattened());
        uuid[15] = self.tile.map_or(0, |tile| tile as u8 + 1);
        uuid
    }

    /// Whether this device can use the memory of `owner`.
    pub fn reaches(&self, owner: &Self) -> bool {
        let peers = settings().peers.as_ref();
        self.card == owner.card
            || peers.is_none_or(|pairs| pairs.contains(&(self.card, owner.card)))
    }

    /// Whether only PCIe lies between this device and the memory of `owner`.
    pub fn is_across_pcie_from(&self, owner: &Self) -> bool {
        self.card != owner.card && !settings().gpu.fabric
    }

    pub fn memory_size(&self) -> u64 {
        tile_memory() * u64::from(self.tile_count())
    }

    pub fn max_allocation(&self) -> u64 {
        self.memory_size().min(settings().max_allocation.unwrap_or(u64::MAX))
    }

    /// As Intel's driver counts for its usable-memory extension: without other processes.
    pub fn usable_memory(&self) -> u64 {
        self.memory_size() - self.allocated_bytes()
    }

    pub fn free_memory(&self) -> u64 {
        room_on_tile() * u64::from(self.tile_count()) - self.allocated_bytes()
    }

    fn allocated_bytes(&self) -> u64 {
        self.allocated.iter().map(|bytes| bytes.load(Relaxed)).sum()
    }

    /// Takes `size` bytes, in equal shares from the device's tiles.
    pub fn reserve(&self, size: usize) -> Result {
        let share = self.share(size);
        let take = |used: u64| used.checked_add(share).filter(|&total| total <= room_on_tile());
        for (index, tile) in self.allocated.iter().enumerate() {
            if tile.fetch_update(Relaxed, Relaxed, take).is_err() {
                give_back(&self.allocated[..index], share);
                let free = self.free_memory();
                return Err(error!(ERROR_OUT_OF_DEVICE_MEMORY, "{size} bytes asked, {free} free"));
            }
        }
        footprint::add(size);
        Ok(())
    }

    pub fn release(&self, size: usize) {
        footprint::remove(size);
        give_back(&self.allocated, self.share(size));
    }

    fn share(&self, size: usize) -> u64 {
        size.div_ceil(self.allocated.len()) as u64
    }
}

fn give_back(tiles: &[Arc<AtomicU64>], share: u64) {
    for tile in tiles {
        tile.fetch_sub(share, Relaxed);
    }
}

fn tile_memory() -> u64 {
    settings().gpu.memory / u64::from(settings().gpu.tiles)
}

/// What other processes leave to this one.
fn room_on_tile() -> u64 {
    tile_memory().saturating_sub(settings().memory_of_others / u64::from(settings().gpu.tiles))
}
