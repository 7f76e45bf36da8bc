//! What follows from the choice of target: capabilities, and how each rank's worker is started.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::net::IpAddr;

use anyhow::{Result, anyhow, ensure};
use gin_api::{Backend, Fault, Feature, Placement, Site};
use gin_nccl::Build;
use gin_runner::crew::Recipe;
use gin_runner::events::Run;
use gin_runner::gates::{self, Gates};
use gin_runner::layout::Topology;
use gin_runner::plan::{Capabilities, WorkerSpec};
use gin_worker::protocol::Config;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::args::Args;
use crate::choose::{Choice, choose};
use crate::network::soft_nic_addresses;
use crate::probe::{NcclKit, Probe};

const HOST_ID: &str = "NCCL_HOSTID";

pub struct Setup {
    pub run: Run,
    pub capabilities: Capabilities,
    probes: Vec<Probe>,
    /// Empty unless the target is `nccl`.
    kits: Vec<NcclKit>,
    /// Which of its visible GPUs each rank takes.
    gpus: Vec<usize>,
    soft_nic: Option<Vec<IpAddr>>,
    token: [u8; 16],
    host_stride: usize,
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

impl Setup {
    pub fn new(args: &Args, probes: Vec<Probe>) -> Result<Self> {
        let (kits, soft) = match choose(args, &probes)? {
            Choice::Reference => (Vec::new(), true),
            Choice::Nccl { kits, soft_nic } => (kits, soft_nic),
        };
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
            ..Run::default()
        };
        let mut token = [0; 16];
        getrandom(&mut token, GetRandomFlags::empty())?;
        let gates =
            Gates { values, backends: vec![Backend::PROXY.0.into()], needs_intranet: false };
        let mut setup = Self {
            run,
            host_stride: topology.host_stride(),
            capabilities: Capabilities { topology, gates, lacks: BTreeMap::new() },
            soft_nic: soft.then(|| soft_nic_addresses(&probes)).transpose()?,
            probes,
            kits,
            gpus: Vec::new(),
            token,
        };
        if !setup.kits.is_empty() {
            setup.adapt_to_nccl();
        }
        if let Some(fault) = args.fault {
            ensure!(
                setup.can_plant(fault),
                "--fault {fault} is planted in {}, which this run does not use",
                fault.site()
            );
        }
        ensure!(
            soft || !args.chaos && args.trace.is_none(),
            "--chaos and --trace need the soft NIC; pass --nic soft"
        );
        Ok(setup)
    }

    pub fn can_plant(&self, fault: Fault) -> bool {
        match fault.site() {
            Site::SoftNic => self.soft_nic.is_some(),
            Site::Reference => self.kits.is_empty(),
            Site::Worker => true,
        }
    }

    fn adapt_to_nccl(&mut self) {
        let release = self.kits[0].install.release;
        let (soft, capabilities) = (self.soft_nic.is_some(), &mut self.capabilities);
        let mut ranks_seen = vec![0; self.run.hosts];
        for (kit, &host) in self.kits.iter().zip(&capabilities.topology.hosts) {
            self.gpus.push(ranks_seen[host] % kit.gpus.len());
            ranks_seen[host] += 1;
        }
        let in_use: HashSet<_> =
            self.kits.iter().zip(&self.gpus).map(|(kit, &gpu)| &kit.gpus[gpu]).collect();
        let shares_gpus = in_use.len() < self.kits.len();
        capabilities.topology.cannot_share_node =
            release.objection_to_sharing().filter(|_| shares_gpus);
        capabilities.lacks.extend(release.lacks());
        if !soft {
            capabilities.gates.backends = release.backends();
            capabilities
                .lacks
                .insert(Feature::SoftNic, "needs the soft NIC, to control the network".into());
        }
        let defaults = [
            (true, "NCCL_CUMEM_ENABLE", "1"),
            (true, "NCCL_DEBUG", "WARN"),
            // Its one port per host would be fought over by virtual nodes.
            (self.run.virtual_nodes, "NCCL_RAS_ENABLE", "0"),
            (shares_gpus, "NCCL_MULTI_RANK_GPU_ENABLE", "1"),
            (soft && self.run.hosts == 1, "NCCL_SOCKET_IFNAME", "lo"),
            (soft, "NCCL_GIN_TYPE", "2"),
            (soft, release.plugin_variable(), "STATIC_PLUGIN"),
        ];
        let unset =
            |name: &str| !self.probes.iter().any(|probe| probe.variables.contains_key(name));
        let applied = defaults.iter().filter(|(applies, name, _)| *applies && unset(name));
        self.run.environment =
            applied.map(|(_, name, value)| (name.to_string(), value.to_string())).collect();
        self.run.gpu = self.kits[0].gpus[0].rsplit_once(' ').map(|(model, _)| model.into());
        (self.run.target, self.run.device) = ("nccl".into(), "cuda".into());
        self.run.target_version = release.to_string();
    }

    /// Takes in the backend that the library gave a first devComm.
    pub fn learn_backend(&mut self, backend: Backend) {
        self.run.backend = Some(backend.to_string());
        if backend != Backend::PROXY {
            let reason = format!("needs {}; this is {backend}", Feature::ProxyBackend);
            self.capabilities.lacks.insert(Feature::ProxyBackend, reason);
        }
    }

    pub fn recipe(&self, spec: &WorkerSpec, fault: Option<Fault>, rank: usize) -> Recipe {
        let mut environment = self.run.environment.clone();
        environment.extend(spec.environment());
        let (executable, target) = match self.kits.get(rank).cloned() {
            Some(NcclKit { install, nvcc, worker, .. }) => {
                if self.run.virtual_nodes {
                    environment.insert(
                        HOST_ID.into(),
                        format!("gin-tests-node-{}", rank / spec.node_size),
                    );
                }
                let build = Build { install, nvcc, proxy_only: self.soft_nic.is_some() };
                (worker, serde_json::json!([build, self.gpus[rank]]))
            }
            None => (self.probes[rank].executable.clone(), serde_json::Value::Null),
        };
        let placement = Placement {
            rank,
            ranks: self.run.ranks,
            node_size: spec.node_size,
            host_stride: self.host_stride,
        };
        let soft_nic = self.soft_nic.as_ref().map(|addresses| addresses[rank]);
        let config =
            Config { placement, soft_nic, token: self.token, fault, chaos: self.run.chaos, target };
        Recipe { executable, environment, config }
    }
}
