//! The fabric: a vertex for each device, and an edge for each link but PCIe.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::device::{Device, driver};
use crate::config::settings;
use crate::handle::{Id, Identity, Object, object};

pub struct Vertex {
    identity: Identity,
    pub device: Arc<Device>,
}
object!(Vertex, _ze_fabric_vertex_handle_t, "fabric vertex");

pub struct Edge {
    identity: Identity,
    pub ends: [Arc<Vertex>; 2],
    /// The name that Intel's driver gives this kind of link.
    pub model: &'static str,
}
object!(Edge, _ze_fabric_edge_handle_t, "fabric edge");

impl Vertex {
    pub fn of(device: &Arc<Device>) -> Arc<Self> {
        static VERTICES: LazyLock<BTreeMap<Id, Arc<Vertex>>> = LazyLock::new(|| {
            let devices =
                driver().cards.iter().flat_map(|card| card.sub_devices.iter().chain([card]));
            let vertex = |device: &Arc<Device>| {
                (
                    device.id(),
                    Vertex { identity: Identity::new(), device: device.clone() }.permanent(),
                )
            };
            devices.map(vertex).collect()
        });
        VERTICES[&device.id()].clone()
    }
}

impl Edge {
    /// The same edge in either order.
    pub fn between(mut ends: [Arc<Vertex>; 2]) -> Option<Arc<Self>> {
        static EDGES: Mutex<BTreeMap<[Id; 2], Arc<Edge>>> = Mutex::new(BTreeMap::new());
        ends.sort_by_key(|end| end.device.id());
        let [a, b] = [&ends[0].device, &ends[1].device];
        let model = match a.card == b.card {
            true if a.tile.zip(b.tile).is_some_and(|(a, b)| a != b) => "MDFI",
            false if settings().gpu.fabric && a.reaches(b) && b.reaches(a) => "XeLink",
            _ => return None,
        };
        let key = [a.id(), b.id()];
        let new = || Self { identity: Identity::new(), ends, model }.permanent();
        Some(EDGES.lock().entry(key).or_insert_with(new).clone())
    }
}
