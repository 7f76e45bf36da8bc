//! Starting the library once before any case, so that a system without GIN gets one message and not
//! a failure for each case.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gin_api::{Backend, Feature, GinUse, Layout};
use gin_runner::console::quote_end;
use gin_runner::crew::Outcome;
use gin_runner::dispatch::Dispatcher;
use gin_runner::orders::CrewId;
use gin_runner::plan::WorkerSpec;
use gin_worker::protocol::Command;

use crate::setup::Setup;

/// The first worker may have to compile the kernels.
const FIRST_START_LIMIT: Duration = Duration::from_secs(1800);
const SURVEY_LIMIT: Duration = Duration::from_secs(120);
const QUIET_PATIENCE: Duration = Duration::from_secs(5);

/// Leaves the backend in `setup`, unless the user's settings turn GIN off. Gives the crew, which
/// is fit for cases.
pub fn survey(dispatcher: &mut Dispatcher, setup: &mut Setup) -> Result<(CrewId, WorkerSpec)> {
    let capabilities = &setup.capabilities;
    let node_size = capabilities.topology.node_size(Layout::Spread).map_err(anyhow::Error::msg)?;
    let spec = WorkerSpec { node_size, settings: Default::default() };
    let (still_starting, started) = mpsc::channel::<()>();
    if setup.run.device != "host" {
        std::thread::spawn(move || {
            if started.recv_timeout(QUIET_PATIENCE) == Err(RecvTimeoutError::Timeout) {
                eprintln!(
                    "starting the library; on first use the kernels compile, which takes minutes"
                );
            }
        });
    }
    let crew = dispatcher.hire(|rank| setup.recipe(&spec, None, rank))?;
    let outcome = dispatcher.follow(crew, FIRST_START_LIMIT)?;
    drop(still_starting);
    succeeded(&outcome).with_context(|| format!("{} does not start", setup.run.target))?;

    let allowed = |gin| capabilities.gates.objection_to(gin).is_none();
    if allowed(GinUse::Full)
        || allowed(GinUse::Rail) && !capabilities.lacks.contains_key(&Feature::RailConnection)
    {
        let outcome = dispatcher.perform(
            crew,
            Command::Survey { rail_only: !allowed(GinUse::Full) },
            SURVEY_LIMIT,
        )?;
        let hint = if setup.run.nic == "system" {
            " on the system NIC (--nic soft tests the library without one)"
        } else {
            ""
        };
        succeeded(&outcome).with_context(|| format!("GIN is unavailable{hint}"))?;
        setup.learn_backend(Backend(outcome.backend));
    }
    Ok((crew, spec))
}

fn succeeded(outcome: &Outcome) -> Result<()> {
    let Some(first) = outcome.findings.first() else { return Ok(()) };
    let output = outcome.output.iter().find(|output| output.rank == first.rank);
    let output = output.map_or(String::new(), |output| format!("\n{}", quote_end(&output.text)));
    bail!("rank {}: {}{output}", first.rank, first.message)
}
