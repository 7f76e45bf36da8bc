//! `gin-tests exec`: someone else's program, with the soft NIC as its network.
//!
//! MPI is left to the program, so the ranks do not talk to each other here.

pub mod copy_server;
mod environment;
mod gpu_memory;
pub mod plugin;

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gin_api::Site;
use gin_provider::NicKind;
use gin_report::formats::timeline::Timeline;
use gin_runner::process::cpus::widen_affinity;
use gin_runner::process::launcher::Launcher;
use gin_setup::facts::host_name;
use gin_setup::{Choices, HOST_ID, cpus_to_spin, forbids_shared_memory, node_name};
use gin_softnic::Behaviour;
use gin_worker::BlackBox;
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::plugin::Settings;

const TRACE_PERIOD: Duration = Duration::from_millis(20);

pub struct ExecOptions {
    /// How many consecutive ranks form one virtual node.
    pub node_size: usize,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub trace: Option<PathBuf>,
}

pub fn run(choices: &Choices, options: &ExecOptions) -> Result<ExitCode> {
    let launcher = Launcher::detect();
    let (rank, ranks) = launcher.as_ref().map_or((0, 1), |it| (it.rank, it.ranks));
    let here = launcher.and_then(|it| it.place_on_host().1).unwrap_or(ranks);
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

    let black_box = options.trace.as_ref().map(|_| BlackBox::new()).transpose()?;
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
    if !set.contains_key(HOST_ID) {
        variables.insert(HOST_ID.into(), node_name(rank / node_size).into());
    }
    variables.insert(plugin::VARIABLE.into(), serde_json::to_string(&settings)?.into());

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]).envs(variables);
    let cannot_start = || format!("cannot start {}", options.command[0].display());
    let Some((path, black_box)) = options.trace.as_ref().zip(black_box) else {
        return Err(command.exec()).with_context(cannot_start);
    };
    let mut timeline = Timeline::open(path, [(rank, &host_name())].into_iter())?;
    // SAFETY: it is one system call, which may follow a fork.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    let (mut program, mut traced) = (command.spawn().with_context(cannot_start)?, 0);
    loop {
        std::thread::sleep(TRACE_PERIOD);
        let status = program.try_wait()?;
        let (events, lost) = black_box.recorder().since(&mut traced);
        timeline.events(rank, &events, lost)?;
        if let Some(status) = status {
            return Ok(ExitCode::from(
                status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8
            ));
        }
    }
}
