//! A host's CPUs, GPUs and NICs, their memory, and the path from each to each.

use gin_device::GpuInfo;
use gin_provider::facts::{Machine, PciDevice};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    Cpu,
    Gpu,
    Nic,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pool {
    pub name: &'static str,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Agent {
    pub name: String,
    pub kind: AgentKind,
    pub description: String,
    pub bus_id: Option<String>,
    pub numa_node: Option<usize>,
    pub pools: Vec<Pool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    No,
    /// `from` reaches the memory of `to`.
    OneWay,
    /// Only `to` reaches the memory of `from`.
    OtherWay,
    BothWays,
}

#[derive(Clone, Debug, Serialize)]
pub struct Path {
    pub from: String,
    pub to: String,
    pub access: Access,
    /// `CPU`, `PCIe`, `NVLink`, `xGMI` or `network`.
    pub link: String,
    /// Links crossed. `None` where hwloc does not place an end.
    pub hops: Option<usize>,
    /// Between the ends' NUMA nodes; 10 is the same node.
    pub distance: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Map {
    pub agents: Vec<Agent>,
    /// From each agent to each other that has memory, and from each NIC to `network`.
    pub paths: Vec<Path>,
}

/// An agent, with what decides its paths.
struct Placed<'a> {
    agent: Agent,
    position: Option<Position<'a>>,
    gpu: Option<VisibleGpu<'a>>,
}

#[derive(Clone, Copy)]
struct Position<'a> {
    /// An index into the NUMA nodes.
    node: usize,
    /// Those between that node and the agent.
    bridges: &'a [u64],
}

#[derive(Clone, Copy)]
struct VisibleGpu<'a> {
    index: usize,
    info: &'a GpuInfo,
}

impl Map {
    pub fn new(machine: &Machine, gpus: &[GpuInfo]) -> Self {
        let placed = place_all(machine, gpus);
        let owners = || placed.iter().filter(|to| to.agent.kind != AgentKind::Nic);
        let pairs = placed.iter().flat_map(|from| owners().map(move |to| (from, to)));
        let mut paths: Vec<_> = pairs
            .filter(|(from, to)| from.agent.name != to.agent.name)
            .map(|(from, to)| path(machine, from, to))
            .collect();
        for nic in &machine.rdma {
            let is_up = nic.ports.iter().any(|port| port.state == "ACTIVE");
            let (from, to, link) = (nic.name.clone(), "network".into(), "network".into());
            let access = if is_up { Access::BothWays } else { Access::No };
            paths.push(Path { from, to, access, link, hops: None, distance: None });
        }
        Self { agents: placed.into_iter().map(|placed| placed.agent).collect(), paths }
    }
}

fn place_all<'a>(machine: &'a Machine, gpus: &'a [GpuInfo]) -> Vec<Placed<'a>> {
    let (nodes, devices) = (&machine.locality.nodes, &machine.locality.devices);
    let on_bus = |name: String, kind, description: String, bus_id: Option<&String>, pools| {
        let device = devices.iter().find(|device| Some(&device.bus_id) == bus_id);
        let numa_node = device.map(|device| nodes[device.node].id);
        let agent = Agent { name, kind, description, bus_id: bus_id.cloned(), numa_node, pools };
        Placed {
            agent,
            position: device.map(|device| Position { node: device.node, bridges: &device.bridges }),
            gpu: None,
        }
    };
    let mut placed = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let (description, pool) = (
            format!("{} x {}", node.cpus.len(), node.model),
            Pool { name: "system", bytes: node.bytes },
        );
        let agent =
            on_bus(format!("cpu{}", node.id), AgentKind::Cpu, description, None, vec![pool]).agent;
        let agent = Agent { numa_node: Some(node.id), ..agent };
        placed.push(Placed {
            agent,
            position: Some(Position { node: index, bridges: &[] }),
            gpu: None,
        });
    }
    for (index, gpu) in gpus.iter().enumerate() {
        let pools = [("device", Some(gpu.bytes)), ("BAR", gpu.bar_bytes)];
        let pools = pools
            .into_iter()
            .filter_map(|(name, bytes)| Some(Pool { name, bytes: bytes? }))
            .collect();
        let found = on_bus(
            format!("gpu{index}"),
            AgentKind::Gpu,
            gpu.model.clone(),
            Some(&gpu.bus_id),
            pools,
        );
        placed.push(Placed { gpu: Some(VisibleGpu { index, info: gpu }), ..found });
    }
    let is_hidden_gpu = |device: &&PciDevice| {
        matches!(
            (device.vendor, device.class),
            (0x10de, 0x0300 | 0x0302) | (0x1002, 0x0380 | 0x1200)
        ) && !gpus.iter().any(|gpu| gpu.bus_id == device.bus_id)
    };
    for (index, device) in (gpus.len()..).zip(devices.iter().filter(is_hidden_gpu)) {
        let description = "a GPU that the driver does not show".into();
        placed.push(on_bus(
            format!("gpu{index}"),
            AgentKind::Gpu,
            description,
            Some(&device.bus_id),
            Vec::new(),
        ));
    }
    for nic in &machine.rdma {
        let ports = nic
            .ports
            .iter()
            .map(|port| format!("{} {}, {}", port.link_layer, port.rate, port.state));
        let description = ports.collect::<Vec<_>>().join("; ");
        placed.push(on_bus(
            nic.name.clone(),
            AgentKind::Nic,
            description,
            nic.bus_id.as_ref(),
            Vec::new(),
        ));
    }
    placed
}

fn reaches(machine: &Machine, from: &Placed, to: &Placed) -> bool {
    match (from.agent.kind, to.agent.kind, from.gpu, to.gpu) {
        (AgentKind::Gpu, AgentKind::Cpu, gpu, _) => gpu.is_some(),
        (_, AgentKind::Cpu, ..) => true,
        (AgentKind::Cpu, _, _, Some(_)) => machine.gdrcopy,
        (AgentKind::Gpu, _, Some(gpu), Some(other)) => gpu.info.reaches.contains(&other.index),
        (AgentKind::Nic, _, _, Some(VisibleGpu { info: gpu, .. })) => {
            gpu.gpu_direct != Some(false)
                && (machine.peer_memory.is_some() || gpu.dma_buf == Some(true))
        }
        _ => false,
    }
}

fn path(machine: &Machine, from: &Placed, to: &Placed) -> Path {
    let access = match (reaches(machine, from, to), reaches(machine, to, from)) {
        (false, false) => Access::No,
        (true, false) => Access::OneWay,
        (false, true) => Access::OtherWay,
        (true, true) => Access::BothWays,
    };
    let ends = from.position.zip(to.position);
    let through_tree = ends.map(|(one, other)| {
        let shared = one.bridges.iter().zip(other.bridges).take_while(|(a, b)| a == b).count();
        let on_bus = [from, to].iter().filter(|end| end.agent.kind != AgentKind::Cpu).count();
        one.bridges.len() + other.bridges.len() - 2 * shared
            + on_bus
            + usize::from(one.node != other.node)
    });
    let direct = from
        .gpu
        .zip(to.gpu)
        .and_then(|(gpu, other)| gpu.info.links.iter().find(|link| link.to == other.index));
    let plain = if (from.agent.kind, to.agent.kind) == (AgentKind::Cpu, AgentKind::Cpu) {
        "CPU"
    } else {
        "PCIe"
    };
    Path {
        from: from.agent.name.clone(),
        to: to.agent.name.clone(),
        access,
        link: direct.map_or(plain.into(), |link| link.kind.clone()),
        hops: direct.map(|link| link.hops as usize).or(through_tree),
        distance: ends.map(|(one, other)| machine.locality.nodes[one.node].distances[other.node]),
    }
}
