//! One rank's part in a command that needs a job: joining it, or starting one.

use std::os::unix::process::CommandExt;
use std::time::Duration;

use anyhow::anyhow;
use gin_provider::launcher::Launcher;
use gin_report::exit::Exit;
use gin_runner::process::mpi_library::{mpirun, objection};
use gin_runner::process::supervisor::Supervisor;

use crate::args::Command;
use crate::outputs::Outputs;
use crate::request::Request;
use crate::work::Work;
use crate::{alone, introduction, lead};

pub fn run(request: &Request, launcher: Option<Launcher>) -> Exit {
    if let (None, Ok(args)) = (&launcher, request.check())
        && let Some(ranks) = ranks_of_own_job(&args.command)
    {
        request.remove_earlier_outputs(None);
        let error = start_own_job(ranks);
        return request.claim_outputs(None, ranks).close(Err(error), &[]);
    }
    let is_first = launcher.as_ref().is_none_or(|launcher| launcher.rank == 0);
    let mut prepared = is_first.then(|| request.prepare());
    // Other ranks would wait for this one, so it can leave MPI out only if it has none.
    let is_alone = launcher.as_ref().is_none_or(|launcher| launcher.ranks == Some(1));
    let is_over =
        |it: &mut Result<Work, _>| it.as_ref().ok().is_none_or(Work::has_nothing_to_rerun);
    if let Some(prepared) = prepared.take_if(|prepared| is_alone && is_over(prepared)) {
        return alone::run(request, prepared);
    }

    // Unwinding would finalise MPI, which waits for the other ranks for ever.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(Exit::SetUp.code().into());
    }));
    // Starting MPI can fail or hang, so the earlier outputs go before that. Under a launcher that is
    // unknown here, every rank takes itself for the first until MPI has said otherwise.
    let work = prepared.as_ref().and_then(|prepared| prepared.as_ref().ok());
    let early = match &launcher {
        Some(Launcher { rank: 0, ranks, .. }) => {
            Some(request.claim_outputs(work, ranks.unwrap_or(1)))
        }
        Some(_) => None,
        None => {
            request.remove_earlier_outputs(work);
            None
        }
    };
    let joined = introduction::introduce(request.words.clone(), request.args())
        .and_then(|introduction| Ok((introduction, Supervisor::join()?)));
    let (introduction, mut supervisor) = match joined {
        Ok(joined) => joined,
        Err(error) => return early.unwrap_or_default().close(Err(error), &[]),
    };

    if let Some(objection) = launcher.and_then(|launcher| objection(&launcher, supervisor.ranks()))
    {
        let exit = match early {
            Some(outputs) => outputs.close(Err(anyhow!(objection)), &[]),
            None => let_first_rank_speak(),
        };
        supervisor.finish(exit);
        return exit;
    }
    if let Some(args) = request.args() {
        supervisor.deadline = args.flags.options(supervisor.ranks()).timeout;
    }
    if supervisor.rank() != 0 {
        drop(early);
        return supervisor.relay(introduction, |error| {
            Outputs::default().close(Err(anyhow!("{error:#}")), &[]);
        });
    }
    let prepared = prepared.unwrap_or_else(|| request.prepare());
    let mut outputs =
        early.unwrap_or_else(|| request.claim_outputs(prepared.as_ref().ok(), supervisor.ranks()));
    let result = lead::lead(&mut supervisor, introduction, prepared, &mut outputs);
    let exit = outputs.close(result, supervisor.hosts());
    supervisor.finish(exit);
    exit
}

/// For any other rank of a command that is refused outside MPI. The first exit makes the launcher
/// kill the rest, and rank 0 has yet to say why.
pub fn let_first_rank_speak() -> Exit {
    std::thread::sleep(Duration::from_secs(1));
    Exit::SetUp
}

/// Alone, a subcommand would cover too little, so it becomes a job of its own.
fn ranks_of_own_job(command: &Command) -> Option<usize> {
    match command {
        Command::Doctor(_) | Command::Bench(_) | Command::Matrix(_) => Some(2),
        Command::Mutants(_) | Command::Fuzz(_) => Some(4),
        _ => None,
    }
}

/// It returns only if it fails.
fn start_own_job(ranks: usize) -> anyhow::Error {
    let error = match std::env::current_exe() {
        Ok(own) => mpirun(ranks).arg(own).args(std::env::args_os().skip(1)).exec(),
        Err(error) => error,
    };
    anyhow::Error::new(error).context("cannot start mpirun; start gin-tests under your launcher")
}
