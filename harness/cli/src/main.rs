//! `gin-tests`: the supervisor on each rank, and also its spawner and its worker for the CPU.

mod alone;
mod args;
mod compile;
mod gtest_args;
mod introduction;
mod lead;
mod listing;
mod matrix_args;
mod outputs;
mod shared_flags;
mod subcommands;
mod values;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Result, anyhow};
use gin_exec::ExecOptions;
use gin_report::exit::Exit;
use gin_report::formats::timeline;
use gin_runner::process::launcher::Launcher;
use gin_runner::process::spawner::{self, SPAWNER_ARGUMENT};
use gin_runner::process::supervisor::Supervisor;
use gin_worker::WORKER_ARGUMENT;

use crate::args::Args;
use crate::subcommands::Subcommand;

fn main() -> ExitCode {
    // SAFETY: no thread has been started yet.
    unsafe { gin_runner::process::launcher::leave_shell_of_step() };
    let words: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let result = match &words[..] {
        [role] if role == SPAWNER_ARGUMENT => spawner::serve().map(|()| Exit::Passed),
        [role, black_box, target] if role == WORKER_ARGUMENT => {
            gin_tests::worker::serve(black_box, target, None).map(|()| Exit::Passed)
        }
        _ => match Args::read() {
            Ok(ref args @ Args { subcommand: Some(Subcommand::Exec(ref exec)), .. }) => {
                warn(args);
                let (node_size, command) = (exec.node_size as usize, exec.command.clone());
                let (trace, timeout) = (args.trace.clone(), args.timeout);
                let options = ExecOptions { node_size, command, trace, timeout };
                match gin_exec::run(&args.choices(), &options) {
                    Ok(status) => return status,
                    Err(error) => Err(error),
                }
            }
            args => supervise(words, args),
        },
    };
    ExitCode::from(result.unwrap_or_else(|error| outputs::close(None, Err(error), &[])).code())
}

/// Alone, a subcommand would cover too little, so it becomes a job of its own.
fn start_own_job(subcommand: &Subcommand) -> anyhow::Error {
    let ranks = match subcommand {
        Subcommand::Doctor(_) | Subcommand::Bench(_) | Subcommand::Matrix(_) => "2",
        _ => "4",
    };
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

/// Prints the command line's warnings, once for the job.
fn warn(args: &Args) {
    if Launcher::detect().is_none_or(|launcher| launcher.rank == 0) {
        args.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    }
}

fn supervise(words: Vec<String>, mut args: Result<Args, clap::Error>) -> Result<Exit> {
    let launcher = Launcher::detect();
    if launcher.as_ref().is_none_or(|it| it.rank == 0) {
        args = args.and_then(Args::read_selection);
    }
    let needs_ranks = args.as_ref().is_ok_and(Args::needs_ranks);
    if launcher.is_none() && !needs_ranks {
        args.iter().for_each(warn);
        return alone::answer(args);
    }
    if let (None, Ok(Args { subcommand: Some(subcommand), .. })) = (&launcher, &args) {
        return Err(start_own_job(subcommand));
    }
    args.iter().for_each(warn);
    // Unwinding would finalise MPI, which waits for the other ranks for ever.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(Exit::SetUp.code().into());
    }));
    // Starting MPI can fail or hang, so the earlier outputs go before that, if rank 0 is known.
    let is_first = launcher.as_ref().is_some_and(|it| it.rank == 0);
    let open = |ranks| outputs::open(&args, &words, ranks);
    let early = launcher.as_ref().filter(|_| is_first).and_then(|it| open(it.ranks.unwrap_or(0)));
    let joined = introduction::introduce(words.clone(), args.as_ref().ok().filter(|_| needs_ranks))
        .and_then(|introduction| Ok((introduction, Supervisor::join()?)));
    let (introduction, mut supervisor) = match joined {
        Ok(joined) => joined,
        Err(error) => return Ok(outputs::close(early, Err(error), &[])),
    };

    if let Some(objection) = launcher.and_then(|it| it.objection(supervisor.ranks())) {
        if is_first {
            outputs::close(early, Err(anyhow!(objection)), &[]);
        } else {
            // The first exit makes the launcher kill the rest, and rank 0 has yet to speak.
            std::thread::sleep(Duration::from_secs(1));
        }
        supervisor.finish(Exit::SetUp);
        return Ok(Exit::SetUp);
    }
    if let Ok(args) = &args {
        supervisor.deadline = args.options(supervisor.ranks()).timeout;
    }
    if supervisor.rank() != 0 {
        drop(early);
        return Ok(supervisor.relay(introduction, |error| {
            outputs::close(None, Err(anyhow!("{error:#}")), &[]);
        }));
    }
    let mut reporter = early.or_else(|| open(supervisor.ranks()));
    let trace = args.as_ref().ok().and_then(|args| args.trace.clone());
    let result = lead::lead(&mut supervisor, args, introduction, reporter.as_mut());
    if let (Err(error), Some(trace)) = (&result, trace) {
        timeline::make_room(&trace, error);
    }
    let exit = outputs::close(reporter, result, supervisor.hosts());
    supervisor.finish(exit);
    Ok(exit)
}
