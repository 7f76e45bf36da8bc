//! `gin-tests exec`: someone else's program, with the soft NIC as its network.
//!
//! MPI is left to the program, so the ranks do not talk to each other here. Exec stays beside the
//! program. Its libraries in the program's processes, those of `gin_preload`, get their settings
//! from the environment, and write what they see into a journal, from which exec gives its verdict.

mod account;
mod coverage;
mod environment;
mod program;
mod rendezvous;
mod signals;
mod watch;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::Site;
use gin_nic::core::Behaviour;
use gin_provider::facts::host_name;
use gin_provider::launcher::{JobSize, Launcher};
use gin_provider::{NicKind, node_name};
use gin_report::formats::timeline::Timeline;
use gin_runner::process::cpus::widen_affinity;
use gin_setup::{Choices, cpus_to_spin};

use crate::exec::coverage::Coverage;
use crate::exec::environment::Environment;
use crate::exec::signals::Signals;
use crate::exec::watch::Watch;
use gin_preload::journal::Journal;
use gin_preload::place::{HOST_ID, Place};
use gin_preload::settings::{self, Settings};
use gin_preload::shared_file::SharedFile;

pub struct ExecOptions {
    /// How many consecutive ranks form one virtual node.
    pub node_size: usize,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub trace: Option<PathBuf>,
    /// When the program counts as hung.
    pub timeout: Option<Duration>,
}

pub fn run(choices: &Choices, options: &ExecOptions) -> Result<ExitCode> {
    let launcher = Launcher::detect();
    let place = place_in_job(launcher.as_ref(), options.node_size)?;
    let launcher = launcher.map(|launcher| launcher.kind);
    let job = rendezvous::job_number(place, launcher);
    let environment = Environment::new(choices)?;
    let nic = environment.nic;
    check_fault(choices, nic)?;

    let journal = Journal::new()?;
    let wants_events = options.trace.is_some() || options.timeout.is_some();
    let recorders = wants_events.then(|| SharedFile::in_memory("gin-tests-events")).transpose()?;
    let settings = Settings {
        kind: nic,
        port: choices.port.unwrap_or_default(),
        flush_switch: environment.flush_switch.clone(),
        behaviour: Behaviour {
            fault: choices.fault,
            chaos: choices.chaos,
            sockets_only: environment.known.forbids_shared_memory(&environment.set),
            ..Behaviour::default()
        },
        most_spinning_ranks: widen_affinity() / cpus_to_spin(nic),
        seed: choices.seed,
        exec: std::process::id(),
        journal: journal.path(),
        recorders: recorders.as_ref().map(SharedFile::path),
        worker: std::env::current_exe()?.with_file_name("gin-tests-cuda"),
    };

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]).envs(&environment.added);
    command.envs(place.variables(launcher, None));
    command.envs(rendezvous::variables(job));
    command.env(settings::VARIABLE, serde_json::to_string(&settings)?);
    // The ranks that a lone program starts would all inherit it.
    if !place.is_alone() && !environment.set.contains_key(HOST_ID) {
        command.env(HOST_ID, node_name(place.node()));
    }

    // Before the trace is opened, so that no signal leaves it unclosed.
    let signals = Signals::catch(&mut command)?;
    let watch = Watch {
        rank: place.rank,
        journal,
        recorders,
        timeline: options.trace.as_ref().map(|path| open_trace(path, place, job)).transpose()?,
        timeout: options.timeout,
        coverage: Coverage::new(nic, place.node_size, environment.names_nccl),
        accounts: BTreeMap::new(),
    };
    watch.run(command, signals)
}

/// The ranks of a job share the file, and any other job is refused.
fn open_trace(path: &Path, place: Place, job: u64) -> Result<Timeline> {
    let host = host_name();
    let own_rank = [(place.rank, &host)].into_iter();
    if place.is_alone() {
        Timeline::open_alone(path, own_rank)
    } else {
        Timeline::open(path, job, own_rank)
    }
}

fn place_in_job(launcher: Option<&Launcher>, node_size: usize) -> Result<Place> {
    let Some(launcher) = launcher else { return Ok(Place { rank: 0, ranks: 1, node_size }) };
    let JobSize { ranks, on_this_host: here } = launcher.job_size()?;
    ensure!(
        here == ranks,
        "exec runs on one host, and only {here} of {ranks} ranks are on this one"
    );
    let place = Place { rank: launcher.rank, ranks, node_size };
    ensure!(
        place.is_alone() || ranks.is_multiple_of(node_size),
        "{ranks} ranks do not divide into nodes of {node_size}"
    );
    Ok(place)
}

fn check_fault(choices: &Choices, nic: NicKind) -> Result<()> {
    let Some(fault) = choices.fault else { return Ok(()) };
    let site = fault.site();
    ensure!(site == Site::SoftNic, "--fault {fault} is planted in {site}, which exec does not use");
    ensure!(nic.can_plant(fault), "--fault {fault} cannot be planted in --nic {nic}");
    Ok(())
}
