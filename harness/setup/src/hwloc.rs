//! Asking hwloc for a host's [`Locality`]. This is not with the other facts in `gin_provider`, because
//! that crate goes into users' programs, which may bring an hwloc of their own.

use std::path::Path;

use anyhow::Result;
use gin_provider::facts::{Locality, NumaNode, PciDevice};
use hwlocality::Topology;
use hwlocality::object::TopologyObject;
use hwlocality::object::attributes::ObjectAttributes;
use hwlocality::object::distance::DistancesKind;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::TypeFilter;

/// What ACPI gives a node to itself, and to another where nothing more is known.
const NEAR: u64 = 10;
const FAR: u64 = 20;

/// Of this host, or of the one that `description` holds in hwloc's XML if that file exists.
pub(crate) fn discover(description: &Path) -> Result<Locality> {
    let mut builder = Topology::builder().with_io_type_filter(TypeFilter::KeepAll)?;
    builder = builder.with_type_filter(ObjectType::OSDevice, TypeFilter::KeepNone)?;
    if description.is_file() {
        builder = builder.from_xml_file(description)?;
    }
    let topology = builder.build()?;
    let numa: Vec<_> = topology.objects_with_type(ObjectType::NUMANode).collect();
    let mut nodes: Vec<_> =
        (0..numa.len()).map(|index| describe_node(&topology, &numa, index)).collect();
    let place = |node: Option<&TopologyObject>| {
        numa.iter().position(|known| Some(known.os_index()) == node.map(TopologyObject::os_index))
    };
    let latencies =
        topology.distances_with_type(Some(DistancesKind::MEANS_LATENCY), ObjectType::NUMANode)?;
    for ((from, to), distance) in latencies.iter().take(1).flat_map(|it| it.object_distances()) {
        if let Some((from, to)) = place(from).zip(place(to)) {
            nodes[from].distances[to] = distance;
        }
    }
    let devices = topology.pci_devices().filter_map(|device| describe_device(device, &nodes));
    Ok(Locality { devices: devices.collect(), nodes })
}

fn describe_node(topology: &Topology, numa: &[&TopologyObject], index: usize) -> NumaNode {
    let node = numa[index];
    let cpus = node.cpuset().map(|set| set.iter_set().map(usize::from).collect());
    let model = topology.objects_with_type(ObjectType::Package).find_map(|it| it.info("CPUModel"));
    NumaNode {
        id: node.os_index().unwrap_or(index),
        model: model.map_or("CPU".into(), |model| model.to_string_lossy().trim().into()),
        cpus: cpus.unwrap_or_default(),
        bytes: node.total_memory(),
        distances: (0..numa.len()).map(|other| if other == index { NEAR } else { FAR }).collect(),
    }
}

fn describe_device(device: &TopologyObject, nodes: &[NumaNode]) -> Option<PciDevice> {
    let Some(ObjectAttributes::PCIDevice(pci)) = device.attributes() else { return None };
    let first_node = device.first_non_io_ancestor()?.nodeset()?.iter_set().next().map(usize::from);
    let above = device.ancestors().filter(|above| above.object_type() == ObjectType::Bridge);
    let mut bridges: Vec<_> = above.map(TopologyObject::global_persistent_index).collect();
    bridges.reverse();
    matches!(pci.class_id() >> 8, 0x02 | 0x03 | 0x12).then(|| PciDevice {
        bus_id: format!(
            "{:04x}:{:02x}:{:02x}.{}",
            pci.domain(),
            pci.bus_id(),
            pci.bus_device(),
            pci.function()
        ),
        vendor: pci.vendor_id(),
        class: pci.class_id(),
        node: nodes.iter().position(|node| Some(node.id) == first_node).unwrap_or(0),
        bridges,
    })
}
