//! The device tree: cards or tiles at the top, tiles below cards, compute slices below tiles.

mod clock;
pub mod info;
mod link;
mod partition;
#[allow(unsafe_code, reason = "the driver's structures hold a null pointer")]
mod properties;
mod tree;
mod updates;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

pub use clock::{Clock, Span};
use dashmap::DashSet;
pub use link::Link;
pub use properties::Properties;
pub use tree::Tree;
use ur_l0_sys::ze::*;

use crate::abi::{Header, Opaque, handle};
use crate::base::error::{Code, Result};
use crate::base::settings::settings;
use crate::ext::Driver;
use crate::ze;

#[repr(C)]
pub struct Device {
    header: Header,
    /// The index in its platform's [`Tree::all`], which never changes.
    pub id: usize,
    pub platform: Opaque,
    pub driver: &'static Driver,
    /// A compute slice has the native handle of its tile.
    pub native: ze::Device,
    pub properties: Properties,
    pub clock: Clock,
    /// The device that this one is a partition of.
    pub parent: Option<&'static Device>,
    /// In the COMBINED hierarchy, the card that holds this top-level tile.
    pub card: Option<&'static Device>,
    /// The one engine that a compute slice stands for.
    pub slice: Option<Slice>,
    children: OnceLock<Vec<&'static Device>>,
    /// In the COMBINED hierarchy, the top-level tiles of this card.
    components: OnceLock<Vec<&'static Device>>,
    sysman: OnceLock<ze::Sysman>,
    mutations: OnceLock<ze_mutable_command_exp_flags_t>,
    /// The ids of the devices whose memory the program has asked this one to reach.
    enabled_peers: DashSet<usize>,
    references: AtomicU32,
}
handle!(static Device => ur_device_handle_t_);

#[derive(Clone, Copy)]
pub struct Slice {
    pub ordinal: u32,
    pub index: u32,
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Device {
    pub fn children(&self) -> &[&'static Device] {
        self.children.get().map_or(&[], Vec::as_slice)
    }

    fn components(&self) -> &[&'static Device] {
        self.components.get().map_or(&[], Vec::as_slice)
    }

    /// Whether the driver spreads its commands over several tiles.
    pub fn spans_tiles(&self) -> bool {
        !self.components().is_empty() || self.children().iter().any(|child| child.slice.is_none())
    }

    /// This device, then each that it is a partition of.
    pub fn lineage(&self) -> impl Iterator<Item = &Device> {
        std::iter::successors(Some(self), |device| device.parent)
    }

    /// Devices are never freed, but UR counts references to partitions.
    pub fn retain(&self) {
        self.references.fetch_add(self.parent.is_some().into(), Ordering::Relaxed);
    }

    pub fn release(&self) {
        let lower = |count: u32| (count > 1).then(|| count - 1);
        let _ = self.references.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lower);
    }

    pub fn reference_count(&self) -> u32 {
        self.references.load(Ordering::Relaxed)
    }

    /// Whether one device is the other or a partition of it, so that they see the same memory.
    pub fn overlaps(&self, other: &Self) -> bool {
        let contains =
            |outer: &Self, inner: &Self| inner.lineage().any(|d| d.native == outer.native);
        contains(self, other) || contains(other, self)
    }

    pub fn shares_events(&self) -> bool {
        let can = &self.driver.can;
        can.ipc_events && can.counter_events() && self.properties.is_battlemage_or_newer()
    }

    /// Whether the program has enabled access to the memory of `owner`, or needn't.
    pub fn has_enabled_access_to(&self, owner: &Self) -> bool {
        self.overlaps(owner) || self.enabled_peers.contains(&owner.id)
    }

    /// Notes whether the program has enabled access to `owner`. Returns whether the state changed.
    pub fn set_peer_access(&self, owner: &Self, enabled: bool) -> bool {
        match enabled {
            true => self.enabled_peers.insert(owner.id),
            false => self.enabled_peers.remove(&owner.id).is_some(),
        }
    }

    /// A slice has an equal share of its tile's execution units.
    pub fn compute_units(&self) -> u32 {
        let sharers = self.slice.and(self.parent).map_or(1, |tile| tile.children().len());
        self.properties.execution_units() / sharers as u32
    }

    /// Ponte Vecchio and the XeHP SDV converted bfloat16 before an extension reported it.
    fn converts_bfloat16(&self) -> bool {
        self.driver.has_extension(ZE_BFLOAT16_CONVERSIONS_EXT_NAME)
            || matches!(self.properties.core.deviceId, 0x0201 | 0x0bd0..=0x0bdf)
    }

    /// Only queries use sysman, so a failure becomes `ERROR_UNSUPPORTED_ENUMERATION`. The next call
    /// tries again.
    fn sysman(&self) -> Result<ze::Sysman> {
        if let Some(known) = self.sysman.get() {
            return Ok(*known);
        }
        let found = ze::Sysman::of(self.native, &self.properties.core).map_err(|error| {
            error.explained(Code::ERROR_UNSUPPORTED_ENUMERATION, "sysman is not available")
        })?;
        Ok(*self.sysman.get_or_init(|| found))
    }

    /// Whether queues can capture graphs. That needs counter-based events, which a graph uses
    /// inside.
    pub fn records_graphs(&self) -> Result<bool> {
        let can = &self.driver.can;
        let functions = can.graphs.as_ref().filter(|_| can.counter_events());
        functions.map_or(Ok(false), |functions| functions.work_on(self.native))
    }

    /// Whether the events that the host waits for may be counter-based.
    pub fn suits_counter_events(&self) -> bool {
        self.driver.can.counter_events() && !self.properties.needs_l3_flush()
    }

    /// Whether the driver may move copies to a copy engine.
    fn offloads_copies(&self) -> bool {
        let can = &self.driver.can;
        settings().copy_offload && can.in_order_lists && !self.properties.ignores_copy_offload()
    }

    pub fn may_use_copy_engine(&self) -> bool {
        self.offloads_copies()
            || self.copy_engine(ze_command_queue_priority_t::NORMAL, false).is_some()
    }

    /// The engine for copies to and from the host, if the driver doesn't move them there itself.
    /// Nor does its offload help across tiles with ordinary events, where the compute engine has to
    /// signal each copy's event.
    pub fn copy_engine(
        &self,
        priority: ze_command_queue_priority_t,
        has_ordinary_events: bool,
    ) -> Option<ze::Engine> {
        let lacks_offload =
            self.properties.ignores_copy_offload() || has_ordinary_events && self.spans_tiles();
        let is_wanted = settings().copy_offload && lacks_offload;
        let group = self.properties.groups.iter().find(|group| is_wanted && group.only_copies())?;
        let engine = self.engine(priority, None).without_offload();
        Some(ze::Engine { ordinal: group.ordinal, index: None, ..engine })
    }

    /// The compute engine for a queue. `index` counts only on a device that isn't a slice.
    pub fn engine(&self, priority: ze_command_queue_priority_t, index: Option<u32>) -> ze::Engine {
        let can = &self.driver.can;
        let offload = self.offloads_copies();
        let first_group = self.properties.compute_group.ordinal;
        ze::Engine {
            device: self.native,
            ordinal: self.slice.map_or(first_group, |slice| slice.ordinal),
            index: self.slice.map(|slice| slice.index).or(index),
            priority,
            in_order: can.in_order_lists,
            offload_flag: offload && can.copy_offload_flag,
            offload_extension: offload && can.copy_offload_extension,
        }
    }

    /// The compute engine without copy offload, for copies that a copy engine may be unable to do.
    pub fn engine_without_offload(&self) -> ze::Engine {
        self.engine(ze_command_queue_priority_t::NORMAL, None).without_offload()
    }
}
