//! `gin-tests exec`: someone else's program, with the soft NIC as its network.
//!
//! MPI is left to the program, so the ranks do not talk to each other here.

pub mod copy_server;
mod environment;
mod gpu_memory;
pub mod node;
mod place;
pub mod plugin;
mod watch;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gin_api::Site;
use gin_provider::NicKind;
use gin_report::formats::timeline::Timeline;
use gin_runner::process::cpus::widen_affinity;
use gin_runner::process::launcher::{JobSize, Launcher};
use gin_setup::facts::host_name;
use gin_setup::{Choices, HOST_ID, cpus_to_spin, forbids_shared_memory, node_name};
use gin_softnic::Behaviour;
use gin_worker::BlackBox;

use crate::place::Place;
use crate::plugin::Settings;
use crate::watch::Watch;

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
    let rank = launcher.as_ref().map_or(0, |it| it.rank);
    let alone = JobSize { ranks: 1, on_this_host: 1 };
    let JobSize { ranks, on_this_host: here } = launcher.map_or(Ok(alone), |it| it.job_size())?;
    ensure!(
        here == ranks,
        "exec runs on one host, and only {here} of {ranks} ranks are on this one"
    );
    let node_size = options.node_size;
    ensure!(
        ranks.is_multiple_of(node_size),
        "{ranks} ranks do not divide into nodes of {node_size}"
    );
    let nic = choices.nic.unwrap_or(NicKind::Soft);
    let (mut variables, set) = environment::for_program(choices, nic)?;
    if let Some(fault) = choices.fault {
        let site = fault.site();
        ensure!(
            site == Site::SoftNic,
            "--fault {fault} is planted in {site}, which exec does not use"
        );
        ensure!(nic.can_plant(fault), "--fault {fault} cannot be planted in --nic {nic}");
    }

    let is_watched = options.trace.is_some() || options.timeout.is_some();
    let black_box = is_watched.then(BlackBox::new).transpose()?;
    let behaviour = Behaviour {
        fault: choices.fault,
        chaos: choices.chaos,
        inert: false,
        sockets_only: forbids_shared_memory(&set),
        spin: widen_affinity() >= cpus_to_spin(nic) * ranks,
    };
    let settings = Settings {
        kind: nic,
        rank,
        behaviour,
        seed: choices.seed ^ (rank as u64) << 32,
        black_box: black_box.as_ref().map(BlackBox::path),
        worker: std::env::current_exe()?.with_file_name("gin-tests-cuda"),
    };
    let place = Place { rank, ranks, node_size };
    if !set.contains_key(HOST_ID) {
        variables.insert(HOST_ID.into(), node_name(place.node()).into());
    }
    variables.insert(node::VARIABLE.into(), place.node().to_string().into());
    variables.insert(plugin::VARIABLE.into(), serde_json::to_string(&settings)?.into());

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]).envs(variables).envs(place.variables());
    let Some(black_box) = black_box else {
        let error = command.exec();
        return Err(error)
            .with_context(|| format!("cannot start {}", options.command[0].display()));
    };
    let open = |path: &PathBuf| Timeline::open(path, [(rank, &host_name())].into_iter());
    let timeline = options.trace.as_ref().map(open).transpose()?;
    Watch { rank, recorder: black_box.recorder(), timeline, timeout: options.timeout }.run(command)
}
