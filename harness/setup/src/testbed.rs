//! Starting the library once before any case. That tells which backend it takes, and gives a system
//! without GIN one message in place of a failure for each case.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gin_api::{Backend, Feature, GinUse, Layout};
use gin_report::describe::quote_end;
use gin_report::events::Run;
use gin_runner::plan::{Capabilities, WorkerSpec};
use gin_runner::pool::demand::GroupKey;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::pool::group::TaskResult;
use gin_runner::pool::{RunOptions, WorkerPool, WorkerSource};
use gin_runner::process::orders::GroupId;
use gin_worker::SurveyRequest;
use gin_worker::protocol::Command;
use strum::VariantArray;

use crate::deployment::Deployment;

/// The first worker may have to compile the kernels.
const FIRST_START_LIMIT: Duration = Duration::from_secs(1800);
const SURVEY_LIMIT: Duration = Duration::from_secs(120);
const QUIET_PATIENCE: Duration = Duration::from_secs(5);

/// A system that is ready for cases.
pub struct Testbed<'a> {
    pub deployment: &'a Deployment<'a>,
    pub run: Run,
    pub capabilities: Capabilities,
    pub pool: WorkerPool<'a>,
}

impl<'a> Testbed<'a> {
    pub fn start(
        deployment: &'a Deployment<'a>,
        mut dispatcher: Dispatcher<'a>,
        options: RunOptions,
    ) -> Result<Self> {
        let Deployment { topology, gates, offer, .. } = deployment;
        let node_size = topology.node_size(Layout::Spread).map_err(anyhow::Error::msg)?;
        let key =
            GroupKey { spec: WorkerSpec { node_size, settings: BTreeMap::new() }, fault: None };
        let notice = deployment.is_on_gpus().then(explain_a_long_wait);
        let group = dispatcher.start(|rank| deployment.launch(&key, rank))?;
        let started = dispatcher.wait(group, FIRST_START_LIMIT)?;
        drop(notice);
        succeeded(&started)
            .with_context(|| format!("{} does not start", deployment.target.name()))?;

        let backend = survey(deployment, &mut dispatcher, group)?;
        let name = |backend: Backend| {
            offer.backend_names.get(&backend.0.into()).cloned().unwrap_or(backend.to_string())
        };
        if let Some((asked, given)) = deployment.choices.backend.as_ref().zip(backend.map(name))
            && *asked != given
        {
            // The job may go on with another set-up, which these workers would disturb.
            dispatcher.stop_all()?;
            bail!("--backend {asked} was asked for, but the library took {given}");
        }
        let lack = |&feature: &Feature| {
            let reason = match feature {
                Feature::SoftNic => (!deployment.nic.is_soft())
                    .then(|| format!("needs {feature}, to control the network")),
                Feature::ProxyBackend => backend
                    .filter(|backend| *backend != Backend::PROXY)
                    .map(|backend| format!("needs {feature}; this is {}", name(backend))),
                _ if offer.features.contains(&feature) => None,
                _ => offer.why_not.get(&feature).cloned().or(Some(format!("needs {feature}"))),
            };
            Some((feature, reason?))
        };
        let lacks = Feature::VARIANTS.iter().filter_map(lack).collect();
        let mut pool = WorkerPool::new(dispatcher, deployment, options);
        pool.adopt(group, key);
        Ok(Self {
            deployment,
            run: Run { backend: backend.map(name), ..deployment.describe() },
            capabilities: Capabilities { topology: topology.clone(), gates: gates.clone(), lacks },
            pool,
        })
    }

    /// Ends every worker.
    pub fn stop(mut self) -> Result<()> {
        self.pool.dispatcher.stop_all()
    }
}

/// The backend that the library gives a devComm. `None` if the user's settings turn GIN off.
fn survey(
    deployment: &Deployment,
    dispatcher: &mut Dispatcher,
    group: GroupId,
) -> Result<Option<Backend>> {
    let allowed = |gin| deployment.gates.objection_to(gin).is_none();
    let rail_only = !allowed(GinUse::Full);
    let has_rails = deployment.offer.features.contains(&Feature::RailConnection);
    if rail_only && !(has_rails && allowed(GinUse::Rail)) {
        return Ok(None);
    }
    let answer =
        dispatcher.perform(group, Command::Survey(SurveyRequest { rail_only }), SURVEY_LIMIT)?;
    let hint = " on the system NIC (--nic soft tests the library without one)";
    let hint = if deployment.nic.is_soft() { "" } else { hint };
    succeeded(&answer).with_context(|| format!("GIN is unavailable{hint}"))?;
    Ok(answer.surveys.first().map(|(_, survey)| Backend(survey.backend)))
}

/// Prints why nothing is happening, unless the result is dropped soon.
fn explain_a_long_wait() -> Sender<()> {
    let (waiting, over) = mpsc::channel();
    std::thread::spawn(move || {
        if over.recv_timeout(QUIET_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            eprintln!(
                "starting the library; on first use the kernels compile, which takes minutes"
            );
        }
    });
    waiting
}

fn succeeded(result: &TaskResult) -> Result<()> {
    let Some(first) = result.findings.first() else { return Ok(()) };
    let output = result.output.iter().find(|output| output.rank == first.rank);
    let output = output.map_or(String::new(), |output| format!("\n{}", quote_end(&output.text)));
    bail!("rank {}: {}{output}", first.rank, first.message)
}
