//! Which part this process plays: a supervisor, its spawner, its worker for the CPU, or a rank of a
//! user's program.

use std::process::ExitCode;

use anyhow::Result;
use gin_api::Case;
use gin_provider::launcher::Launcher;
use gin_report::ending::Ending;
use gin_report::exit::Exit;
use gin_runner::process::mpi_library;
use gin_runner::process::spawner::{self, SPAWNER_ARGUMENT};
use gin_tools::exec::{self, RANK_ARGUMENT};
use gin_worker::WORKER_ARGUMENT;

use crate::args::{Args, Command};
use crate::outputs::Outputs;
use crate::request::Request;
use crate::suite::{Suite, Targets};
use crate::{alone, check, job, worker};

/// Does whatever the command line asks, with these `cases` and `targets`. It must be the first thing
/// that the executable does, and its result the exit status.
pub fn main(cases: Vec<Case>, targets: Targets) -> ExitCode {
    let suite = match Suite::new(cases, targets) {
        Ok(suite) => suite,
        Err(error) => return end(Err(error)),
    };
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    match &words[..] {
        [role] if role == SPAWNER_ARGUMENT => return end(spawner::serve()),
        [role, black_box, target] if role == WORKER_ARGUMENT => {
            let (black_box, target) = (black_box.to_string_lossy(), target.to_string_lossy());
            return end(worker::serve(suite, &black_box, &target, None));
        }
        [role, orders, rank @ ..] if role == RANK_ARGUMENT => {
            return end(exec::become_rank(orders.as_ref(), rank.first()));
        }
        _ => {}
    }
    // SAFETY: no thread has been started yet.
    unsafe { mpi_library::prepare_for_mpi() };
    let launcher = Launcher::detect();
    let is_first = launcher.as_ref().is_none_or(|launcher| launcher.rank == 0);
    let request = match Request::read(suite, words) {
        Ok(request) => request,
        Err(help) => return end(if is_first { gin_report::print::print(&help) } else { Ok(()) }),
    };
    let exit = match request.args() {
        _ if request.needs_ranks() => job::run(&request, launcher),
        Some(Args { command: Command::Exec(it), flags, .. }) if request.check().is_ok() => {
            let options = it.program.options(flags);
            return exec::run(&flags.choices(), &options).unwrap_or_else(|error| end(Err(error)));
        }
        Some(Args { command: Command::Check(it), flags, .. }) if request.check().is_ok() => {
            let program = it.program.options(flags);
            if is_first {
                return check::lead(&request, program);
            }
            let status = gin_tools::check::follow(&program);
            return status.map_or_else(|error| end(Err(error)), ExitCode::from);
        }
        // A command that needs no job starts none. Under a launcher, the first rank answers for all.
        _ if is_first => alone::run(&request, request.prepare()),
        _ if request.check().is_ok() => Exit::Passed,
        _ => job::let_first_rank_speak(),
    };
    exit.code().into()
}

/// For a process that has no outputs.
fn end(result: Result<()>) -> ExitCode {
    Outputs::default().close(result.map(|()| Ending::from(Exit::Passed)), &[]).code().into()
}
