//! What follows from the choice of target: capabilities, and how each rank's worker is started.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::net::IpAddr;

use anyhow::{Result, anyhow, ensure};
use gin_api::{Backend, Fault, Feature, Placement, Site};
use gin_device::Vendor;
use gin_doctor::Kit;
use gin_nccl::Install;
use gin_runner::crew::Recipe;
use gin_runner::events::{MachineSummary, Run};
use gin_runner::gates::{self, Gates};
use gin_runner::keeper::CPUS_WANTED;
use gin_runner::layout::Topology;
use gin_runner::plan::{Capabilities, WorkerSpec};
use gin_runner::words::group_ranks;
use gin_softnic::{Behaviour, Token};
use gin_tests::gpu_worker::Assignment;
use gin_worker::protocol::Config;

use crate::args::Args;
use crate::choose::{Choice, choose};
use crate::environment::{self, HOST_ID, Situation};
use crate::network::soft_nic_addresses;
use crate::probe::Probe;
use crate::subcommands::Task;

const MAX_RANKS: usize = 1 << 16;
/// It connects every rank to every other.
const MAX_SOFT_NIC_RANKS: usize = 1024;

pub struct Setup<'a> {
    pub run: Run,
    pub capabilities: Capabilities,
    pub probes: &'a [Probe],
    /// Whether some ranks take turns on one GPU.
    pub shares_gpus: bool,
    /// Empty on the CPU.
    kits: Vec<Kit>,
    /// Which of its visible GPUs each rank takes.
    gpus: Vec<usize>,
    /// For each host, how many ranks it has.
    crowds: Vec<usize>,
    soft_nic: Option<Vec<IpAddr>>,
    token: Token,
    behaviour: Behaviour,
    with_kernel: bool,
    host_stride: usize,
}

fn summarise(probe: &Probe) -> MachineSummary {
    let nodes = &probe.machine.locality.nodes;
    MachineSummary {
        host: probe.host.clone(),
        cpus: nodes.iter().flat_map(|node| &node.cpus).collect::<HashSet<_>>().len(),
        numa_nodes: nodes.len(),
        memory_bytes: nodes.iter().map(|node| node.bytes).sum(),
        gpus: probe.gpus().iter().map(|gpu| gpu.model.clone()).collect(),
        nics: probe.machine.rdma.iter().map(|nic| nic.name.clone()).collect(),
    }
}

/// A number for each value, the same for equal ones.
fn number<T: Hash + Eq>(values: impl Iterator<Item = T>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let assign = |value| {
        let next = numbers.len();
        *numbers.entry(value).or_insert(next)
    };
    values.map(assign).collect()
}

impl<'a> Setup<'a> {
    pub fn new(args: &Args, probes: &'a [Probe]) -> Result<Self> {
        let Choice { kits, soft_nic: soft } = choose(args, probes)?;
        let (most, what) =
            if soft { (MAX_SOFT_NIC_RANKS, "the soft NIC") } else { (MAX_RANKS, "gin-tests") };
        ensure!(
            probes.len() <= most,
            "{what} takes at most {most} ranks, and the job has {}",
            probes.len()
        );
        let by_host = group_ranks(probes.iter().map(|probe| &probe.host).enumerate());
        let values = gates::parse(&probes[0].variables).map_err(|error| anyhow!(error))?;
        let hosts = number(probes.iter().map(|probe| &probe.host));
        let own_ids = probes.iter().any(|probe| probe.variables.contains_key(HOST_ID));
        let topology = Topology {
            natural_nodes: number(
                probes.iter().map(|probe| (&probe.host, probe.variables.get(HOST_ID))),
            ),
            virtual_nodes: (soft || args.virtual_nodes) && !own_ids,
            cannot_share_node: None,
            hosts,
        };
        let suite_version = env!("CARGO_PKG_VERSION").to_owned();
        let run = Run {
            target: "reference".into(),
            target_version: suite_version.clone(),
            device: "host".into(),
            nic: if soft { "soft" } else { "system" }.into(),
            ranks: probes.len(),
            hosts: topology.host_count(),
            seed: args.seed,
            fault: args.fault,
            chaos: args.chaos,
            suite_version,
            rank_hosts: probes.iter().map(|probe| probe.host.clone()).collect(),
            virtual_nodes: topology.virtual_nodes,
            gates: values.iter().map(|(name, value)| (name.to_string(), *value)).collect(),
            variables: probes[0].variables.clone(),
            machines: by_host.iter().map(|(_, ranks)| summarise(&probes[ranks[0]])).collect(),
            ..Run::default()
        };
        let behaviour = Behaviour {
            chaos: args.chaos,
            inert: matches!(&args.task, Some(Task::Bench(bench)) if bench.inert),
            sockets_only: environment::forbids_shared_memory(&probes[0].variables),
            ..Behaviour::default()
        };
        let gates = Gates {
            values,
            backends: vec![Backend::PROXY.0.into()],
            nccl_numbers: true,
            needs_intranet: false,
        };
        let mut setup = Self {
            run,
            host_stride: topology.host_stride(),
            capabilities: Capabilities { topology, gates, lacks: BTreeMap::new() },
            soft_nic: soft.then(|| soft_nic_addresses(probes)).transpose()?,
            probes,
            kits,
            gpus: Vec::new(),
            shares_gpus: false,
            crowds: by_host.iter().map(|(_, ranks)| ranks.len()).collect(),
            token: gin_softnic::new_token()?,
            behaviour,
            with_kernel: !matches!(args.task, Some(Task::Doctor(_))),
        };
        setup.assign_gpus();
        if let Some(install) = setup.install().cloned() {
            setup.adapt_to(&install);
        }
        if let Some(fault) = args.fault {
            ensure!(
                setup.can_plant(fault),
                "--fault {fault} is planted in {}, which this run does not use",
                fault.site()
            );
        }
        ensure!(
            soft || !args.chaos && args.trace.is_none() && !behaviour.inert,
            "--chaos, --trace and --inert need the soft NIC; pass --nic soft"
        );
        Ok(setup)
    }

    pub fn can_plant(&self, fault: Fault) -> bool {
        match fault.site() {
            Site::SoftNic => self.soft_nic.is_some(),
            Site::Reference => self.install().is_none(),
            Site::Worker => true,
        }
    }

    fn install(&self) -> Option<&Install> {
        self.kits.first()?.install.as_ref()
    }

    /// How many crews may wait beside the one that runs. On a GPU each takes a second to start.
    pub fn spare_crews(&self) -> usize {
        if self.kits.is_empty() { 1 } else { 4 }
    }

    fn assign_gpus(&mut self) {
        let Some(first) = self.kits.first() else { return };
        let (mut ranks_seen, mut in_use) = (vec![0; self.run.hosts], HashSet::new());
        for (kit, &host) in self.kits.iter().zip(&self.capabilities.topology.hosts) {
            let gpu = ranks_seen[host] % kit.gpus.len();
            ranks_seen[host] += 1;
            self.gpus.push(gpu);
            self.shares_gpus |= !in_use.insert((host, &kit.gpus[gpu].bus_id));
        }
        self.run.gpu = Some(first.gpus[0].model.clone());
        self.run.device = first.compiler.vendor.device().into();
    }

    fn adapt_to(&mut self, install: &Install) {
        let situation = Situation {
            soft_nic: self.soft_nic.is_some(),
            virtual_nodes: self.run.virtual_nodes,
            shares_gpus: self.shares_gpus,
            one_host: self.run.hosts == 1,
        };
        let Capabilities { topology, gates, lacks } = &mut self.capabilities;
        topology.cannot_share_node =
            install.release.objection_to_sharing().filter(|_| self.shares_gpus);
        gates.nccl_numbers = install.vendor == Vendor::Nvidia;
        gates.needs_intranet = install.vendor == Vendor::Amd && situation.one_host;
        lacks.extend(install.release.lacks());
        lacks.insert(Feature::Channel, format!("needs {}", Feature::Channel));
        if !situation.soft_nic {
            gates.backends = install.backends().into_keys().collect();
            lacks.insert(Feature::SoftNic, "needs the soft NIC, to control the network".into());
        }
        let unset =
            |name: &str| !self.probes.iter().any(|probe| probe.variables.contains_key(name));
        let applied = environment::defaults(install, situation).filter(|(name, _)| unset(name));
        self.run.environment = applied.map(|(name, value)| (name.into(), value.into())).collect();
        self.run.target = install.name().to_lowercase();
        self.run.target_version = install.release.to_string();
    }

    /// Takes in the backend that the library gave a first devComm.
    pub fn learn_backend(&mut self, backend: Backend) {
        let listed =
            self.install().and_then(|install| install.backends().remove(&backend.0.into()));
        let name = self.run.backend.insert(listed.unwrap_or_else(|| backend.to_string()));
        if backend != Backend::PROXY {
            let reason = format!("needs {}; this is {name}", Feature::ProxyBackend);
            self.capabilities.lacks.insert(Feature::ProxyBackend, reason);
        }
    }

    pub fn recipe(&self, spec: &WorkerSpec, fault: Option<Fault>, rank: usize) -> Recipe {
        let (probe, mut environment) = (&self.probes[rank], self.run.environment.clone());
        environment.extend(spec.environment());
        if self.run.virtual_nodes && self.install().is_some() {
            environment.insert(HOST_ID.into(), environment::node_name(rank / spec.node_size));
        }
        let (executable, target) = match self.kits.get(rank).cloned() {
            Some(Kit { worker, gpus, compiler, install }) => {
                let (gpu, with_kernel) = (self.gpus[rank], self.with_kernel);
                let architecture = gpus[gpu].architecture.clone();
                (
                    worker,
                    serde_json::json!(Assignment {
                        gpu,
                        architecture,
                        compiler,
                        install,
                        with_kernel
                    }),
                )
            }
            None => (probe.executable.clone(), serde_json::Value::Null),
        };
        let (ranks, node_size, host_stride) = (self.run.ranks, spec.node_size, self.host_stride);
        let spin = probe.cpus >= CPUS_WANTED * self.crowds[self.capabilities.topology.hosts[rank]];
        let config = Config {
            placement: Placement { rank, ranks, node_size, host_stride },
            soft_nic: self.soft_nic.as_ref().map(|addresses| addresses[rank]),
            token: self.token,
            behaviour: Behaviour { fault, spin, ..self.behaviour },
            target,
        };
        Recipe { executable, environment, config }
    }
}
