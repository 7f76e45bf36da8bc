//! CPUs, NUMA nodes and the PCI tree.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NumaNode {
    pub id: usize,
    pub model: String,
    pub cpus: Vec<usize>,
    pub bytes: u64,
    /// To each node, in order.
    pub distances: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PciDevice {
    pub bus_id: String,
    pub vendor: u16,
    pub class: u16,
    /// An index into the nodes.
    pub node: usize,
    /// A number for each bridge above it, from the host's down.
    pub bridges: Vec<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Locality {
    pub nodes: Vec<NumaNode>,
    /// Only network and display controllers and accelerators.
    pub devices: Vec<PciDevice>,
}
