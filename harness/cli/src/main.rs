//! `gin-tests`: the supervisor on each rank, and also its keeper and its `host` worker.

mod alone;
mod args;
mod bench;
mod choose;
mod doctor;
mod environment;
mod exec;
mod lead;
mod network;
mod outputs;
mod probe;
mod setup;
mod subcommands;
mod survey;
mod tasks;
mod values;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use gin_api::target::Target;
use gin_device::Host;
use gin_reference::Reference;
use gin_runner::exit::Exit;
use gin_runner::fleet::{Fleet, exit_after};
use gin_runner::keeper::{self, KEEPER_ARGUMENT};
use gin_runner::launcher::Launcher;
use gin_runner::words::printable;
use gin_worker::{Equipment, WORKER_ARGUMENT};

use crate::args::Args;
use crate::probe::Probe;
use crate::subcommands::Task;

fn main() -> ExitCode {
    let words: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let result = match &words[..] {
        [role] if role == KEEPER_ARGUMENT => keeper::serve().map(|()| Exit::Passed),
        [role, black_box] if role == WORKER_ARGUMENT => {
            gin_worker::serve(black_box, &gin_cases::all(), load_reference).map(|()| Exit::Passed)
        }
        _ => match Args::read() {
            Ok(ref args @ Args { task: Some(Task::Exec(ref options)), .. }) => {
                match exec::exec(args, options) {
                    Ok(status) => return status,
                    Err(error) => Err(error),
                }
            }
            args => supervise(words, args),
        },
    };
    ExitCode::from(result.unwrap_or_else(|error| complain(&error)).code())
}

fn complain(error: &anyhow::Error) -> Exit {
    eprintln!("error: {}", printable(&format!("{error:#}")));
    exit_after(error)
}

fn load_reference(equipment: Equipment) -> Result<Box<dyn Target>> {
    let nic = equipment.nic.context("the reference needs the soft NIC")?;
    Ok(Box::new(Reference { nic, device: Rc::new(Host { notes: equipment.notes }) }))
}

/// Alone, a subcommand would cover too little, so it becomes a job of its own.
fn start_own_job(task: &Task) -> anyhow::Error {
    let ranks = if matches!(task, Task::Doctor(_) | Task::Bench(_)) { "2" } else { "4" };
    let mut mpirun = Command::new("mpirun");
    // Open MPI otherwise refuses a small machine, or the root user of a container.
    let permissions = [
        "OMPI_MCA_rmaps_base_oversubscribe",
        "OMPI_ALLOW_RUN_AS_ROOT",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
    ];
    mpirun
        .envs(permissions.map(|name| (name, "1")))
        .env("OMPI_MCA_orte_execute_quiet", "1")
        .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe");
    let error = match std::env::current_exe() {
        Ok(own) => mpirun.args(["-np", ranks]).arg(own).args(std::env::args_os().skip(1)).exec(),
        Err(error) => error,
    };
    anyhow::Error::new(error).context("cannot start mpirun; start gin-tests under your launcher")
}

fn supervise(words: Vec<String>, args: Result<Args, clap::Error>) -> Result<Exit> {
    let launcher = Launcher::detect();
    let needs_ranks = args.as_ref().is_ok_and(Args::needs_ranks);
    if launcher.is_none() && !needs_ranks {
        return alone::answer(args);
    }
    if let (None, Ok(Args { task: Some(task), .. })) = (&launcher, &args) {
        return Err(start_own_job(task));
    }
    // Unwinding would finalise MPI, which waits for the other ranks for ever.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(Exit::SetUp.code().into());
    }));
    let probe =
        serde_json::to_value(Probe::take(words, args.as_ref().ok().filter(|_| needs_ranks))?)?;
    let mut fleet = Fleet::join()?;

    if let Some(launcher) = launcher
        && let Some(objection) = launcher.objection(fleet.ranks())
    {
        if launcher.rank == 0 {
            eprintln!("error: {objection}");
        } else {
            // The first exit makes the launcher kill the rest, and rank 0 has yet to speak.
            std::thread::sleep(Duration::from_secs(1));
        }
        fleet.finish(Exit::SetUp);
        return Ok(Exit::SetUp);
    }
    let exit = if fleet.rank() == 0 {
        lead::lead(&mut fleet, args, probe).unwrap_or_else(|error| complain(&error))
    } else {
        match fleet.relay(probe) {
            Ok(exit) => exit,
            Err(error) => {
                let exit = exit_after(&error);
                fleet.desert(exit);
                // Rank 0 gets the signal too, or gets one from the launcher, and says so.
                return if exit == Exit::SetUp { Err(error) } else { Ok(exit) };
            }
        }
    };
    fleet.finish(exit);
    Ok(exit)
}
