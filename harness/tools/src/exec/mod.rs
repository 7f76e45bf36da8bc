//! `gin-tests exec`: someone else's program, with the soft NIC as its network.
//!
//! MPI is left to the program, so the ranks do not talk to each other here. Exec stays beside the
//! program. Its libraries in the program's processes, those of `gin_preload`, get their settings
//! from the environment, and write what they see into a journal, from which exec gives its verdict.

mod account;
mod coverage;
mod environment;
pub(crate) mod own_ranks;
mod program;
mod rank;
pub(crate) mod rendezvous;
pub(crate) mod signals;
pub(crate) mod stage;
pub(crate) mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use gin_provider::launcher::Launcher;
use gin_setup::Choices;

use crate::exec::own_ranks::Invocation;
pub use crate::exec::own_ranks::{RANK_ARGUMENT, become_rank};
use crate::exec::signals::Signals;
use crate::exec::stage::Stage;

pub struct ExecOptions {
    /// How many ranks to start, if no launcher does.
    pub ranks: Option<usize>,
    /// How many consecutive ranks form one virtual node.
    pub node_size: usize,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub trace: Option<PathBuf>,
    /// When the program counts as hung.
    pub timeout: Option<Duration>,
}

impl ExecOptions {
    /// What each of the ranks runs that `-np` asks for.
    pub(crate) fn own_ranks(&self) -> Result<Option<Vec<Invocation>>> {
        let Some(ranks) = self.ranks else { return Ok(None) };
        if let Some(launcher) = Launcher::detect()
            && launcher.job_size()?.ranks > 1
        {
            bail!("{} has started the ranks already; leave out either it or -np", launcher.title);
        }
        Ok(Some(vec![Invocation::here(&self.command)?; ranks]))
    }
}

pub fn run(choices: &Choices, options: &ExecOptions) -> Result<ExitCode> {
    let stage = Stage::new(choices, options, options.own_ranks()?)?;
    // Before the trace is opened, so that no signal leaves it unclosed.
    let mut signals = Signals::catch()?;
    let mut watch = stage.watch()?;
    let start = stage.start(&stage.settings(&watch)?, Vec::new())?;
    watch.timeline = options.trace.as_ref().map(|path| stage.open_trace(path)).transpose()?;
    let end = watch.attend(start, &mut signals, &|| false)?;
    Ok(watch.verdict(end).into())
}
