//! Everything about a job that is settled before the library starts, and from that, how each
//! rank's worker is started.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use gin_api::{Api, Backend, Fault, Placement, Site};
use gin_device::Builder;
use gin_nic::core::{Behaviour, Token};
use gin_provider::facts::RankFacts;
use gin_provider::{NicKind, Offer, Provider, Situation, node_name};
use gin_report::events::{MachineSummary, Run};
use gin_report::words::group_ranks;
use gin_runner::plan::gates::{self, Gates};
use gin_runner::plan::topology::Topology;
use gin_runner::pool::WorkerSource;
use gin_runner::pool::demand::GroupKey;
use gin_runner::pool::dispatcher::WorkerLaunch;
use gin_runner::process::cpus::CPUS_WANTED;
use gin_runner::process::orders::WorkerCommandLine;
use gin_worker::protocol::Config;

use crate::assignment::{Assignment, GpuAssignment};
use crate::choices::Choices;
use crate::gpus::{GpuChoice, assign_gpus, part_hidden_peers};
use crate::network::soft_nic_addresses;
use crate::rank_devices::rank_devices;
use crate::settle::{Gpus, Settled, Software, settle};

const MAX_RANKS: usize = 1 << 16;
/// It connects every rank to every other.
const MAX_SOFT_NIC_RANKS: usize = 1024;

/// How many CPUs each rank needs for the soft NIC's threads to spin. The InfiniBand adapter has one
/// more, which watches the doorbells.
pub fn cpus_to_spin(nic: NicKind) -> usize {
    CPUS_WANTED + usize::from(nic == NicKind::SoftIb)
}

pub struct Deployment<'a> {
    pub target: &'static dyn Provider,
    pub nic: NicKind,
    /// What the user should know of how `auto` chose.
    pub note: Option<String>,
    /// Whether some ranks take turns on one GPU.
    pub shares_gpus: bool,
    pub(crate) offer: Offer,
    pub(crate) topology: Topology,
    pub(crate) gates: Gates,
    pub(crate) choices: &'a Choices,
    pub(crate) facts: &'a [RankFacts],
    software: Vec<Software>,
    /// Which of its visible GPUs each rank takes.
    gpus: Vec<usize>,
    /// For each host, how many ranks it has.
    host_sizes: Vec<usize>,
    host_stride: usize,
    /// Where each rank's soft NIC listens. Empty on the system NIC.
    addresses: Vec<IpAddr>,
    token: Token,
}

impl<'a> Deployment<'a> {
    pub fn new(choices: &'a Choices, facts: &'a [RankFacts]) -> Result<Self> {
        let Settled { target, nic, note, mut software } = settle(choices, facts)?;
        if let Some(system) = &choices.emulate {
            for Software { library, .. } in &mut software {
                *library = target.emulate(library, system)?;
            }
        }
        let (soft, ranks) = (nic.is_soft(), facts.len());
        let (most, what) =
            if soft { (MAX_SOFT_NIC_RANKS, "the soft NIC") } else { (MAX_RANKS, "gin-tests") };
        ensure!(ranks <= most, "{what} takes at most {most} ranks, and the job has {ranks}");
        let known = target.variables();
        let mut values =
            gates::parse(known.gates, &facts[0].variables).map_err(|error| anyhow!(error))?;
        let is_set = |name: &str| facts.iter().any(|rank| rank.variables.contains_key(name));
        let hosts = number(facts.iter().map(|rank| &rank.host));
        let by_host = group_ranks(hosts.iter().enumerate());
        let host_sizes: Vec<_> = by_host.iter().map(|(_, ranks)| ranks.len()).collect();
        let GpuChoice { taken: gpus, is_shared: shares_gpus } = assign_gpus(&software, &hosts);
        let virtual_nodes =
            (soft || choices.virtual_nodes) && known.host_id.is_some_and(|name| !is_set(name));
        let situation = Situation {
            nic,
            nic_library: None,
            virtual_nodes,
            shares_gpus,
            one_host: host_sizes.len() == 1,
            is_set: &is_set,
        };
        let mut offer = target.offer(&software[0].library, &situation)?;
        if let Some(name) = &choices.backend {
            let is_for_want_of_gpu = choices.leaves_target_open() && target.vendor().is_none();
            let number = offer.choose_backend(name, nic, &facts[0].variables).map_err(|error| {
                match is_for_want_of_gpu {
                    true => {
                        anyhow!("{error}; no GPU was found, so the target is {}", target.name())
                    }
                    false => error,
                }
            })?;
            values.extend(known.backend_gate().map(|gate| (gate, number)));
        }
        let shown = |(name, file): (&String, &PathBuf)| (name.clone(), file.display().to_string());
        let gates = Gates {
            known: known.gates,
            values,
            files: facts[0].sources.iter().map(shown).collect(),
            backends: offer.backends.clone(),
            backend_names: offer.backend_names.clone(),
            off_switch: offer.off_switch,
        };
        let host_ids = facts.iter().map(|it| known.host_id.and_then(|name| it.variables.get(name)));
        let topology = Topology {
            natural_nodes: number(hosts.iter().zip(host_ids)),
            virtual_nodes,
            cannot_share_node: offer.cannot_share_node.clone(),
            team_limit: gates.team_limit(),
            fixed_node_size: None,
            hosts,
        };
        let topology = part_hidden_peers(topology, facts, &gpus)?;
        let deployment = Self {
            target,
            nic,
            note,
            shares_gpus,
            offer,
            host_stride: topology.host_stride(),
            topology,
            gates,
            choices,
            facts,
            software,
            gpus,
            host_sizes,
            addresses: if soft { soft_nic_addresses(facts, known.interfaces)? } else { Vec::new() },
            token: gin_nic::core::new_token()?,
        };
        if let Some(fault) = choices.fault {
            ensure!(
                !soft || nic.can_plant(fault),
                "--fault {fault} cannot be planted in --nic {nic}"
            );
            ensure!(
                deployment.can_plant(fault),
                "--fault {fault} is planted in {}, which this run does not use",
                fault.site()
            );
        }
        ensure!(
            soft || !(choices.chaos || choices.traced || choices.inert),
            "--chaos, --trace and --inert need the soft NIC; pass --nic soft"
        );
        ensure!(nic != NicKind::SoftIb || !choices.inert, "--inert needs --nic soft");
        Ok(deployment)
    }

    pub fn apis(&self) -> &'static [Api] {
        self.target.apis(&self.software[0].library)
    }

    pub fn can_plant(&self, fault: Fault) -> bool {
        match fault.site() {
            Site::SoftNic => self.nic.can_plant(fault),
            Site::Worker => true,
            site => self.offer.fault_site == Some(site),
        }
    }

    /// The names of the backends that run on its NIC, less those that the user's settings rule out.
    pub fn backends(&self) -> Vec<String> {
        let Offer { backends, backend_names, .. } = &self.offer;
        let set = self.gates.backend_setting();
        let allowed = backends.iter().filter(|number| set.is_none_or(|set| set == **number));
        allowed.filter_map(|number| backend_names.get(number).cloned()).collect()
    }

    pub(crate) fn backend_name(&self, backend: Backend) -> String {
        match self.offer.backend_names.get(&backend.0.into()) {
            Some(name) => name.clone(),
            None if backend == Backend::NONE => backend.to_string(),
            // NCCL's name for the number could be wrong for this target.
            None => format!("type {}", backend.0),
        }
    }

    /// What compiles device code for rank 0, if that has a GPU.
    pub fn builder(&self) -> Result<Option<Builder>> {
        let Software { library, gpus, .. } = &self.software[0];
        let builder = |Gpus { visible, compiler }: &Gpus| {
            self.target.builder(library, compiler, &visible[self.gpus[0]].architecture, self.nic)
        };
        gpus.as_ref().map(builder).transpose()
    }

    pub(crate) fn is_on_gpus(&self) -> bool {
        self.software[0].gpus.is_some()
    }

    /// The report's account of the job, less the backend, which only the library can tell.
    pub fn describe(&self) -> Run {
        let (&Choices { seed, fault, chaos, .. }, first) = (self.choices, &self.software[0]);
        let by_host = group_ranks(self.facts.iter().map(|rank| &rank.host).enumerate());
        let port = self.choices.port_on(self.nic);
        Run {
            target: self.target.name().into(),
            target_version: first.library.version.clone(),
            device: first.gpus.as_ref().map_or("host", |it| it.compiler.vendor.device()).into(),
            gpu: first.gpus.as_ref().map(|it| it.visible[0].model.clone()),
            nic: self.nic.to_string(),
            link: port.map(|port| port.link.to_string()),
            mtu: port.map(|port| port.mtu.bytes()),
            emulate: self.choices.emulate.clone(),
            ranks: self.facts.len(),
            hosts: by_host.len(),
            seed,
            fault,
            chaos,
            suite_version: env!("CARGO_PKG_VERSION").into(),
            rank_hosts: self.facts.iter().map(|rank| rank.host.clone()).collect(),
            rank_devices: rank_devices(self.facts, &self.software, &self.gpus, &self.addresses),
            virtual_nodes: self.topology.virtual_nodes,
            gates: self.gates.values.iter().map(|(name, it)| (name.to_string(), *it)).collect(),
            variables: self.facts[0].variables.clone(),
            variable_files: self.gates.files.clone(),
            machines: by_host.iter().map(|(_, ranks)| summarise(&self.facts[ranks[0]])).collect(),
            environment: self.offer.variables.clone(),
            ..Run::default()
        }
    }
}

impl WorkerSource for Deployment<'_> {
    fn launch(&self, GroupKey { spec, fault, edit }: &GroupKey, rank: usize) -> WorkerLaunch {
        let mut environment = self.offer.variables.clone();
        environment.extend(spec.environment());
        let known = self.target.variables();
        if let Some(host_id) = known.host_id.filter(|_| self.topology.virtual_nodes) {
            let node = self.topology.virtual_node(rank, spec.node_size);
            environment.insert(host_id.into(), node_name(node));
        }
        let Software { library, worker, gpus, preload } = &self.software[rank];
        let index = self.gpus[rank];
        if let Some(verbs) = preload {
            environment.insert(gin_nic::verbs::preload::VARIABLE.into(), verbs.clone());
        }
        let gpu = gpus.as_ref().map(|Gpus { visible, compiler }| GpuAssignment {
            index,
            architecture: visible[index].architecture.clone(),
            compiler: compiler.clone(),
            edit: edit.clone(),
        });
        let (ranks, node_size, host_stride) = (self.facts.len(), spec.node_size, self.host_stride);
        let port = self.choices.port.unwrap_or_default();
        let config = Config {
            placement: Placement { rank, ranks, node_size, host_stride },
            soft_nic: self.addresses.get(rank).copied(),
            token: self.token,
            behaviour: Behaviour {
                fault: *fault,
                chaos: self.choices.chaos,
                inert: self.choices.inert,
                sockets_only: known.forbids_shared_memory(&self.facts[0].variables),
                spin: self.facts[rank].cpus
                    >= cpus_to_spin(self.nic) * self.host_sizes[self.topology.hosts[rank]],
            },
            target: serde_json::json!(Assignment {
                library: library.clone(),
                gpu,
                nic: self.nic,
                port
            }),
        };
        let (executable, target) = (worker.clone(), self.target.name().into());
        WorkerLaunch { command_line: WorkerCommandLine { executable, target, environment }, config }
    }

    /// On a GPU each group takes a second to start, so more are kept.
    fn spare_groups(&self) -> usize {
        if self.is_on_gpus() { 4 } else { 1 }
    }
}

fn summarise(rank: &RankFacts) -> MachineSummary {
    let nodes = &rank.machine.locality.nodes;
    MachineSummary {
        host: rank.host.clone(),
        cpus: nodes.iter().flat_map(|node| &node.cpus).collect::<HashSet<_>>().len(),
        numa_nodes: nodes.len(),
        memory_bytes: nodes.iter().map(|node| node.bytes).sum(),
        gpus: rank.gpus().iter().map(|gpu| gpu.model.clone()).collect(),
        nics: rank.machine.rdma.iter().map(|nic| nic.name.clone()).collect(),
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
