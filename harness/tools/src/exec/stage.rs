//! All that is settled before the program starts, which may be more than once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use gin_api::Site;
use gin_nic::core::Behaviour;
use gin_preload::journal::Journal;
use gin_preload::place::{HOST_ID, Place};
use gin_preload::settings::{self, Settings};
use gin_preload::shared_file::SharedFile;
use gin_provider::NicKind;
use gin_provider::facts::host_name;
use gin_provider::launcher::{JobSize, Launcher, LauncherKind};
use gin_report::formats::timeline::Timeline;
use gin_runner::process::cpus::widen_affinity;
use gin_setup::{Choices, cpus_to_spin};

use crate::exec::ExecOptions;
use crate::exec::coverage::Coverage;
use crate::exec::environment::Environment;
use crate::exec::own_ranks::{Invocation, OwnRanks};
use crate::exec::rank::Surroundings;
use crate::exec::rendezvous;
use crate::exec::watch::Watch;

pub(crate) struct Stage<'a> {
    choices: &'a Choices,
    options: &'a ExecOptions,
    pub environment: Environment,
    /// This process's own. One that starts the ranks is alone.
    place: Place,
    launcher: Option<LauncherKind>,
    job: u64,
    /// What each rank runs, if this process starts them.
    own_ranks: Option<Vec<Invocation>>,
}

/// The processes to start, and what has to be kept while they run.
pub(crate) struct Start {
    pub commands: Vec<Command>,
    pub own_ranks: Option<OwnRanks>,
}

impl<'a> Stage<'a> {
    pub fn new(
        choices: &'a Choices,
        options: &'a ExecOptions,
        own_ranks: Option<Vec<Invocation>>,
    ) -> Result<Self> {
        let node_size = options.node_size;
        let launcher = Launcher::detect().filter(|_| own_ranks.is_none());
        let place = place_in_job(launcher.as_ref(), node_size)?;
        let ranks = own_ranks.as_ref().map_or(place.ranks, Vec::len);
        ensure!(
            ranks == 1 || ranks.is_multiple_of(node_size),
            "{ranks} ranks do not divide into nodes of {node_size}"
        );
        let launcher = launcher.map(|launcher| launcher.kind);
        let job = rendezvous::job_number(place, launcher);
        let environment = Environment::new(choices)?;
        check_fault(choices, environment.nic)?;
        Ok(Self { choices, options, environment, place, launcher, job, own_ranks })
    }

    /// For one run of the program. It has no trace yet.
    pub fn watch(&self) -> Result<Watch> {
        let ExecOptions { trace, timeout, node_size, .. } = self.options;
        let wants_events = trace.is_some() || timeout.is_some();
        let recorders = wants_events.then(|| SharedFile::in_memory("gin-tests-events"));
        Ok(Watch {
            rank: self.place.rank,
            journal: Journal::new()?,
            recorders: recorders.transpose()?,
            timeline: None,
            timeout: *timeout,
            coverage: Coverage::new(self.environment.nic, *node_size, self.environment.names_nccl),
            accounts: BTreeMap::new(),
        })
    }

    /// The ranks of a job share the file, and any other job is refused.
    pub fn open_trace(&self, path: &Path) -> Result<Timeline> {
        let host = host_name();
        let own_rank = [(self.place.rank, &host)].into_iter();
        if self.place.is_alone() {
            Timeline::open_alone(path, own_rank)
        } else {
            Timeline::open(path, self.job, own_rank)
        }
    }

    pub fn settings(&self, watch: &Watch) -> Result<Settings> {
        let Self { choices, environment, .. } = self;
        Ok(Settings {
            kind: environment.nic,
            port: choices.port.unwrap_or_default(),
            flush_switch: environment.flush_switch.clone(),
            behaviour: Behaviour {
                fault: choices.fault,
                chaos: choices.chaos,
                sockets_only: environment.known.forbids_shared_memory(&environment.set),
                ..Behaviour::default()
            },
            most_spinning_ranks: widen_affinity() / cpus_to_spin(environment.nic),
            seed: choices.seed,
            exec: std::process::id(),
            journal: watch.journal.path(),
            recorders: watch.recorders.as_ref().map(SharedFile::path),
            worker: std::env::current_exe()?.with_file_name("gin-tests-cuda"),
        })
    }

    /// The program also gets the variables in `more`.
    pub fn start(&self, settings: &Settings, more: Vec<(&str, OsString)>) -> Result<Start> {
        let mut variables = self.environment.added.clone();
        variables.extend(more.into_iter().map(|(name, value)| (name.into(), value)));
        variables.insert(settings::VARIABLE.into(), serde_json::to_string(settings)?.into());
        let has_host_id = self.environment.set.contains_key(HOST_ID);
        let surroundings = Surroundings { variables, job: self.job, has_host_id };
        if let Some(invocations) = &self.own_ranks {
            let ranks = OwnRanks::new(invocations.clone(), self.options.node_size, surroundings)?;
            return Ok(Start { commands: ranks.commands()?, own_ranks: Some(ranks) });
        }
        let mut command = Command::new(&self.options.command[0]);
        command.args(&self.options.command[1..]);
        surroundings.put_around(&mut command, self.place, self.launcher);
        Ok(Start { commands: vec![command], own_ranks: None })
    }
}

/// Fails unless the whole job is on this host.
pub(crate) fn place_in_job(launcher: Option<&Launcher>, node_size: usize) -> Result<Place> {
    let Some(launcher) = launcher else { return Ok(Place { rank: 0, ranks: 1, node_size }) };
    let JobSize { ranks, on_this_host: here } = launcher.job_size()?;
    ensure!(
        here == ranks,
        "exec runs on one host, and only {here} of {ranks} ranks are on this one"
    );
    Ok(Place { rank: launcher.rank, ranks, node_size })
}

fn check_fault(choices: &Choices, nic: NicKind) -> Result<()> {
    let Some(fault) = choices.fault else { return Ok(()) };
    let site = fault.site();
    ensure!(site == Site::SoftNic, "--fault {fault} is planted in {site}, which exec does not use");
    ensure!(nic.can_plant(fault), "--fault {fault} cannot be planted in --nic {nic}");
    Ok(())
}
