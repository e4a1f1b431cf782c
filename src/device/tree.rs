//! Builds a driver's devices. Devices are never freed, so all the driver's queries come first, and
//! an error leaves nothing behind.

use std::cmp::Reverse;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

use dashmap::DashSet;
use ur_l0_sys::ze::ze_device_type_t;

use super::{Clock, Device, Properties, Slice};
use crate::abi::{Header, Opaque};
use crate::base::error::Result;
use crate::base::settings::settings;
use crate::ext::Driver;
use crate::ze;

#[derive(Default)]
pub struct Tree {
    /// The GPUs that the driver lists.
    pub roots: Vec<&'static Device>,
    /// The roots, their partitions, and the cards of the COMBINED hierarchy.
    pub all: Vec<&'static Device>,
}

/// What the driver said about a device.
struct ProbedDevice {
    native: ze::Device,
    properties: Properties,
    tiles: Vec<ProbedDevice>,
}

impl ProbedDevice {
    fn probe(native: ze::Device, with_tiles: bool) -> Result<Self> {
        let tiles = if with_tiles { native.tiles()? } else { Vec::new() };
        let tiles =
            tiles.into_iter().map(|tile| Self::probe(tile, false)).collect::<Result<_>>()?;
        Ok(Self { native, properties: Properties::probe(native)?, tiles })
    }

    /// A tile's compute slices. Except on Ponte Vecchio, a tile's engines share its execution
    /// units, so they count as slices only if the user asks.
    fn slices(&self) -> Vec<Slice> {
        let are_separate = self.properties.is_ponte_vecchio() || settings().expose_slices;
        let groups = self.properties.groups.iter();
        groups
            .filter(|group| are_separate && group.computes() && group.engines > 1)
            .flat_map(|group| {
                (0..group.engines).map(|index| Slice { ordinal: group.ordinal, index })
            })
            .collect()
    }
}

impl Tree {
    pub fn gpus_of(driver: ze::Driver) -> Result<Vec<ze::Device>> {
        let mut gpus = Vec::new();
        for device in driver.devices()? {
            if device.properties()?.0.type_ == ze_device_type_t::GPU {
                gpus.push(device);
            }
        }
        Ok(gpus)
    }

    pub fn build(platform: Opaque, driver: &'static Driver, gpus: &[ze::Device]) -> Result<Self> {
        let (mut roots, mut cards) = (Vec::new(), Vec::<ProbedDevice>::new());
        for gpu in gpus {
            let card = gpu.card()?;
            if let Some(card) = card.filter(|card| cards.iter().all(|known| known.native != *card))
            {
                cards.push(ProbedDevice::probe(card, false)?);
            }
            roots.push((ProbedDevice::probe(*gpu, true)?, card));
        }

        let mut builder = Builder { platform, driver, tree: Self::default() };
        let cards: Vec<_> = cards.iter().map(|card| builder.add(card, None, None, None)).collect();
        for (probed, card) in &roots {
            let card = cards.iter().copied().find(|known| Some(known.native) == *card);
            let root = builder.add(probed, None, card, None);
            builder.tree.roots.push(root);
            let tiles = probed.tiles.iter().map(|tile| builder.add_tile(tile, root)).collect();
            root.children.get_or_init(|| tiles);
        }
        for card in cards {
            let tiles = builder.tree.roots.iter().copied().filter(|root| root.card == Some(card));
            card.components.get_or_init(|| tiles.collect());
        }
        Ok(builder.tree)
    }

    /// For `UR_DEVICE_TYPE_DEFAULT`: a discrete GPU before an integrated one, then the most compute
    /// units, then the first.
    pub fn default_device(&self) -> Option<&'static Device> {
        let rank = |gpu: &&Device| (gpu.properties.is_integrated(), Reverse(gpu.compute_units()));
        self.roots.iter().copied().min_by_key(rank)
    }

    /// The device with this Level Zero handle. Never a slice, since a slice shares its tile's
    /// handle.
    pub fn with_native_handle(&self, handle: usize) -> Option<&'static Device> {
        let matches = |device: &&Device| device.native.native() == handle;
        self.all.iter().copied().filter(|device| device.slice.is_none()).find(matches)
    }
}

struct Builder {
    platform: Opaque,
    driver: &'static Driver,
    tree: Tree,
}

impl Builder {
    fn add_tile(&mut self, probed: &ProbedDevice, root: &'static Device) -> &'static Device {
        let tile = self.add(probed, Some(root), None, None);
        let add_slice = |slice| self.add(probed, Some(tile), None, Some(slice));
        tile.children.get_or_init(|| probed.slices().into_iter().map(add_slice).collect());
        tile
    }

    fn add(
        &mut self,
        probed: &ProbedDevice,
        parent: Option<&'static Device>,
        card: Option<&'static Device>,
        slice: Option<Slice>,
    ) -> &'static Device {
        let device = Box::leak(Box::new(Device {
            header: Header::new(&()),
            id: self.tree.all.len(),
            platform: self.platform,
            driver: self.driver,
            native: probed.native,
            properties: probed.properties.clone(),
            clock: Clock::new(probed.native, &probed.properties.core),
            parent,
            card,
            slice,
            children: OnceLock::new(),
            components: OnceLock::new(),
            sysman: OnceLock::new(),
            mutations: OnceLock::new(),
            enabled_peers: DashSet::new(),
            references: AtomicU32::new(1),
        }));
        self.tree.all.push(device);
        device
    }
}
