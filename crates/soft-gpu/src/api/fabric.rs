//! The `zeFabricVertex` and `zeFabricEdge` functions.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::{Handles, fixed_text};
use crate::config::{Hierarchy, settings};
use crate::error::Result;
use crate::handle::Object;
use crate::object::device::{Device, Driver};
use crate::object::fabric::{Edge, Vertex};

fn list(devices: &[Arc<Device>], count: &mut u32, out: Handles<Vertex>) -> Result {
    out.enumerate(count, devices, |place, device| *place = Vertex::of(device).handle())
}

pub fn vertices(driver: Arc<Driver>, count: &mut u32, out: Handles<Vertex>) -> Result {
    list(&driver.devices, count, out)
}

pub fn sub_vertices(vertex: Arc<Vertex>, count: &mut u32, out: Handles<Vertex>) -> Result {
    let is_flat = settings().hierarchy == Hierarchy::Flat;
    list(if is_flat { &[] } else { &vertex.device.sub_devices }, count, out)
}

pub fn vertex_of(device: Arc<Device>, out: &mut ze_fabric_vertex_handle_t) -> Result {
    answer(out, Vertex::of(&device).handle())
}

pub fn device_of(vertex: Arc<Vertex>, out: &mut ze_device_handle_t) -> Result {
    answer(out, vertex.device.handle())
}

pub fn vertex_properties(
    vertex: Arc<Vertex>,
    out: &mut ze_fabric_vertex_exp_properties_t,
) -> Result {
    let device = &vertex.device;
    (out.uuid.id, out.remote) = (device.uuid(), 0);
    out.type_ = match device.is_sub_device {
        true => ze_fabric_vertex_exp_type_t::SUBDEVICE,
        false => ze_fabric_vertex_exp_type_t::DEVICE,
    };
    out.address =
        ze_fabric_vertex_pci_exp_address_t { domain: 0, bus: device.card, device: 0, function: 0 };
    Ok(())
}

pub fn edges(a: Arc<Vertex>, b: Arc<Vertex>, count: &mut u32, out: Handles<Edge>) -> Result {
    out.list(count, Edge::between([a, b]).as_slice())
}

pub fn edge_vertices(
    edge: Arc<Edge>,
    a: &mut ze_fabric_vertex_handle_t,
    b: &mut ze_fabric_vertex_handle_t,
) -> Result {
    [*a, *b] = edge.ends.each_ref().map(|end| end.handle());
    Ok(())
}

pub fn edge_properties(edge: Arc<Edge>, out: &mut ze_fabric_edge_exp_properties_t) -> Result {
    let ends = edge
        .ends
        .each_ref()
        .map(|end| [end.device.card, end.device.tile.map_or(0, |tile| tile + 1)]);
    out.uuid
        .id
        .copy_from_slice(ends.map(|end| end.map(u32::to_le_bytes)).as_flattened().as_flattened());
    out.model = fixed_text(edge.model);
    (out.bandwidth, out.bandwidthUnit) = (0, ze_bandwidth_unit_t::UNKNOWN);
    (out.latency, out.latencyUnit) = (0, ze_latency_unit_t::UNKNOWN);
    out.duplexity = ze_fabric_edge_exp_duplexity_t::FULL_DUPLEX;
    Ok(())
}
