//! Deciding, once and for every rank, which cases run and in what kind of worker.

pub mod budget;
pub mod gates;
pub mod rerun;
pub mod select;
pub mod sets;
pub mod topology;

use std::collections::BTreeMap;

use gin_api::{Api, Case, Feature, GinUse, Layout, Needs, Skip};
use gin_provider::Preset;
use gin_report::words::count;

use crate::plan::gates::Gates;
use crate::plan::select::Selection;
use crate::plan::topology::Topology;

/// What all ranks together can do.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub topology: Topology,
    pub gates: Gates,
    /// Those that the target does not have.
    pub missing_apis: Vec<Api>,
    /// Each missing feature, with why a case that needs it skips.
    pub lacks: BTreeMap<Feature, Skip>,
    /// Variables that every worker needs on this system, as the library's answers have shown.
    pub settings: BTreeMap<&'static str, i64>,
    /// The variables that make the library write a full log to the worker's output.
    pub full_log: &'static [Preset],
}

/// Cases with equal specs can follow each other in one worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerSpec {
    pub node_size: usize,
    pub settings: BTreeMap<&'static str, i64>,
    /// The variables that make the library write a full log. Empty unless the case reads one.
    pub log: &'static [Preset],
}

impl WorkerSpec {
    pub fn environment(&self) -> impl Iterator<Item = (String, String)> {
        let log = self.log.iter().map(|preset| (preset.name.into(), preset.value.into()));
        self.settings.iter().map(|(name, value)| (name.to_string(), value.to_string())).chain(log)
    }
}

pub struct Planned<'a> {
    pub case: &'a Case,
    /// The worker to run it in, or the reason to skip it.
    pub worker: Result<WorkerSpec, Skip>,
    /// The seed to start from, if not the run's.
    pub seed: Option<u64>,
}

pub fn plan<'a>(
    cases: &'a [Case],
    selection: &Selection,
    capabilities: &Capabilities,
) -> Vec<Planned<'a>> {
    let decide = |case: &'a Case| {
        let worker = if case.needs.opt_in && !selection.opts_in_to(case) {
            Err(Skip::of_job("opt-in: pass --include-ignored"))
        } else {
            capabilities.worker_for(&case.needs)
        };
        Planned { case, worker, seed: selection.rerun.as_ref().and_then(|it| it.seed_of(case)) }
    };
    selection.select(cases).into_iter().map(decide).collect()
}

impl Capabilities {
    pub fn worker_for(&self, needs: &Needs) -> Result<WorkerSpec, Skip> {
        if self.missing_apis.contains(&needs.api) {
            return Err(Skip::of_library(format!("needs {}, which the target lacks", needs.api)));
        }
        let mut settings = self.settings.clone();
        settings.extend(self.gates.settings_for(needs).map_err(Skip::of_job)?);
        let lacks = needs.features.iter().filter_map(|feature| self.lacks.get(feature));
        // What the library lacks comes first, since no change to the job would mend it.
        if let Some(lack) = lacks.min_by_key(|lack| lack.cause) {
            return Err(lack.clone());
        }
        let node_size = self.place(needs).map_err(Skip::of_job)?;
        let log = if needs.features.contains(&Feature::Log) { self.full_log } else { &[] };
        Ok(WorkerSpec { node_size, settings, log })
    }

    /// The size of the nodes on which the case runs, or why the job's shape rules it out.
    fn place(&self, needs: &Needs) -> Result<usize, String> {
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
        let node_size = self.node_size_for(needs)?;
        at_least(needs.nodes, topology.ranks() / node_size, "node")?;
        let on_rails = self.lacks.contains_key(&Feature::FullConnection);
        let peers = topology.ranks() / if on_rails { node_size } else { 1 } - 1;
        // A case may do without counters to fit, so only what cannot fit at all is known here.
        gin_api::budget::objection_to(needs.contexts, peers, false).map_or(Ok(node_size), Err)
    }

    fn node_size_for(&self, needs: &Needs) -> Result<usize, String> {
        let lack = |feature| self.lacks.get(&feature).map(Skip::to_string);
        let why_not_full = lack(Feature::FullConnection)
            .filter(|_| matches!(needs.gin, GinUse::Rail | GinUse::Full));
        let Some(why_not_full) = why_not_full else { return self.topology.node_size(needs.layout) };
        if lack(Feature::RailConnection).is_some() {
            return Err(why_not_full);
        }
        if needs.gin == GinUse::Rail {
            return self.topology.node_size(needs.layout);
        }
        // With one rank to a node, the one rail has every rank.
        let layout = if needs.layout == Layout::Mixed { Layout::Spread } else { needs.layout };
        let size = self.topology.node_size(layout)?;
        if size == 1 { Ok(size) } else { Err(why_not_full) }
    }
}
