//! The vertices and edges from which oneCCL learns how devices are linked.

use std::ptr::null_mut;

use crate::support::*;

/// The model of the edge from the first device to each, or nothing where there is no edge.
fn links(gpu: Gpu) -> Vec<String> {
    let vertices: Vec<ze_fabric_vertex_handle_t> = all!(zeFabricVertexGetExp(gpu.driver));
    let model = |&other: &ze_fabric_vertex_handle_t| {
        let edges = all!(zeFabricEdgeGetExp(vertices[0], other));
        assert_eq!(edges, all!(zeFabricEdgeGetExp(other, vertices[0])));
        let models = edges.into_iter().map(|edge| {
            let (mut a, mut b) = (null_mut(), null_mut());
            ok!(zeFabricEdgeGetVerticesExp(edge, &mut a, &mut b));
            assert_eq!([a, b], [vertices[0], other]);
            let properties: ze_fabric_edge_exp_properties_t =
                get!(zeFabricEdgeGetPropertiesExp(edge));
            text(&properties.model)
        });
        models.collect()
    };
    vertices.iter().map(model).collect()
}

#[test]
fn each_device_is_a_vertex() {
    correct(&[("SOFT_GPU_PRESET", "pvc-2x2"), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")], |gpu| {
        let card = gpu.devices()[1].device;
        let tiles = all!(zeDeviceGetSubDevices(card));
        let vertex_of =
            |device| -> ze_fabric_vertex_handle_t { get!(zeDeviceGetFabricVertexExp(device)) };
        assert_eq!(
            all!(zeFabricVertexGetSubVerticesExp(vertex_of(card))),
            [vertex_of(tiles[0]), vertex_of(tiles[1])]
        );
        use ze_fabric_vertex_exp_type_t as Type;
        for (device, type_) in [(card, Type::DEVICE), (tiles[1], Type::SUBDEVICE)] {
            let vertex: ze_fabric_vertex_exp_properties_t =
                get!(zeFabricVertexGetPropertiesExp(vertex_of(device)));
            let uuid = Gpu { device, ..gpu }.properties().uuid.id;
            assert_eq!((vertex.uuid.id, vertex.type_, vertex.address.bus), (uuid, type_, 1));
            assert_eq!(device, get!(zeFabricVertexGetDeviceExp(vertex_of(device))));
        }
    });
}

#[test]
fn tiles_and_xe_link_have_edges_and_pcie_has_none() {
    let tiles = [("SOFT_GPU_PRESET", "pvc-2x2"), ("ZE_FLAT_DEVICE_HIERARCHY", "FLAT")];
    correct(&tiles, |gpu| assert_eq!(links(gpu), ["", "MDFI", "XeLink", "XeLink"]));
    correct(&[("SOFT_GPU_CARDS", "2")], |gpu| assert_eq!(links(gpu), ["", ""]));
}
