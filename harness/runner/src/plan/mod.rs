//! Deciding, once and for every rank, which cases run and in what kind of worker.

pub mod budget;
pub mod gates;
pub mod select;
pub mod topology;

use std::collections::BTreeMap;

use gin_api::{Case, Feature, Needs};

use crate::plan::gates::Gates;
use crate::plan::select::Selection;
use crate::plan::topology::Topology;
use gin_report::words::count;

/// What all ranks together can do.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub topology: Topology,
    pub gates: Gates,
    /// Each missing feature, with the reason to give for a skip.
    pub lacks: BTreeMap<Feature, String>,
}

/// Cases with equal specs can follow each other in one worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerSpec {
    pub node_size: usize,
    pub settings: BTreeMap<&'static str, i64>,
}

impl WorkerSpec {
    pub fn environment(&self) -> impl Iterator<Item = (String, String)> {
        self.settings.iter().map(|(name, value)| (name.to_string(), value.to_string()))
    }
}

pub struct Planned<'a> {
    pub case: &'a Case,
    /// The worker to run it in, or the reason to skip it.
    pub worker: Result<WorkerSpec, String>,
}

pub fn plan<'a>(
    cases: &'a [Case],
    selection: &Selection,
    capabilities: &Capabilities,
) -> Vec<Planned<'a>> {
    let decide = |case: &'a Case| {
        let worker = if case.needs.opt_in && !selection.include_opt_in && !selection.only_opt_in {
            Err("opt-in, for its size: pass --include-ignored".into())
        } else {
            capabilities.worker_for(&case.needs)
        };
        Planned { case, worker }
    };
    cases.iter().filter(|case| selection.includes(case)).map(decide).collect()
}

impl Capabilities {
    pub fn worker_for(&self, needs: &Needs) -> Result<WorkerSpec, String> {
        let settings = self.gates.settings_for(needs)?;
        if let Some(reason) = needs.features.iter().find_map(|feature| self.lacks.get(feature)) {
            return Err(reason.clone());
        }
        let at_least = |needed: usize, had: usize, noun: &str| {
            if had < needed {
                Err(format!("needs {}; the job has {had}", count(needed, noun)))
            } else {
                Ok(())
            }
        };
        let topology = &self.topology;
        at_least(needs.hosts, topology.host_count(), "host")?;
        at_least(needs.ranks, topology.ranks(), "rank")?;
        let node_size = topology.node_size(needs.layout)?;
        at_least(needs.nodes, topology.ranks() / node_size, "node")?;
        Ok(WorkerSpec { node_size, settings })
    }
}
