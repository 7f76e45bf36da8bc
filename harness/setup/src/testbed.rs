//! Starting the library once before any case. That tells what it can do here, and gives a system
//! without GIN one message in place of a failure for each case.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gin_api::{Backend, Feature, GinUse, Layout, Support};
use gin_report::events::Run;
use gin_report::words::agree;
use gin_runner::plan::budget::default_deadline;
use gin_runner::plan::{Capabilities, Planned, WorkerSpec};
use gin_runner::pool::demand::GroupKey;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::pool::{RunOptions, WorkerPool, WorkerSource};
use gin_runner::process::orders::GroupId;
use gin_worker::protocol::{Command, PlannedCase};
use gin_worker::{Grant, Survey, SurveyRequest};

use crate::abilities::Answers;
use crate::deployment::Deployment;
use crate::failure::WorkerFailure;

const SURVEY_LIMIT: Duration = Duration::from_secs(120);

struct SignalKinds {
    strong: bool,
    va: bool,
}

/// What to ask for in turn, until the library agrees.
const SIGNAL_KINDS: [SignalKinds; 4] = [
    SignalKinds { strong: true, va: true },
    SignalKinds { strong: true, va: false },
    SignalKinds { strong: false, va: true },
    SignalKinds { strong: false, va: false },
];

/// A system that is ready for cases.
pub struct Testbed<'a> {
    pub deployment: &'a Deployment<'a>,
    pub run: Run,
    /// `Backend::NONE` if the user's settings turn GIN off.
    pub backend: Backend,
    pub capabilities: Capabilities,
    pub pool: WorkerPool<'a>,
}

impl<'a> Testbed<'a> {
    pub fn start(
        deployment: &'a Deployment<'a>,
        mut dispatcher: Dispatcher<'a>,
        options: RunOptions,
    ) -> Result<Self> {
        let node_size =
            deployment.topology.node_size(Layout::Spread).map_err(anyhow::Error::msg)?;
        let key = GroupKey {
            spec: WorkerSpec { node_size, settings: BTreeMap::new(), log: &[] },
            fault: None,
            edit: None,
        };
        let Surveyed { answers, group } = survey(deployment, &mut dispatcher, &key)?;
        let backend = answers.backend.map(|it| deployment.backend_name(it));
        if let Some((asked, given)) = deployment.choices.backend.as_ref().zip(backend.as_ref())
            && asked != given
        {
            // The job may go on with another set-up, which these workers would disturb.
            dispatcher.stop_all()?;
            bail!("--backend {asked} was asked for, but the library took {given}");
        }
        let mut pool = WorkerPool::new(dispatcher, deployment, options);
        pool.support = answers.support_for_cases(&deployment.offer);
        pool.adopt(group, key);
        let gates = &deployment.gates;
        let closed = gates.closed_to(GinUse::Rail).or(gates.closed_to(GinUse::Full));
        let mut run = Run {
            support: backend.as_ref().map(|_| pool.support),
            local_team: answers.local_team,
            turned_off_by: closed.filter(|_| backend.is_none()).map(|gate| gate.name.into()),
            backend,
            ..deployment.describe()
        };
        for (&rank, nics) in &answers.nics {
            run.rank_devices[rank].nics.extend_from_slice(nics);
        }
        Ok(Self {
            deployment,
            run,
            backend: answers.backend.unwrap_or(Backend::NONE),
            capabilities: answers.capabilities(deployment),
            pool,
        })
    }

    /// Compiles what the planned cases need, side by side. Otherwise each would wait for its own part.
    pub fn compile(&mut self, plan: &[Planned]) -> Result<()> {
        if !self.deployment.is_on_gpus() || self.pool.options.dry_run {
            return Ok(());
        }
        let sized = |it: &Planned| {
            Some(PlannedCase {
                id: it.case.id.into(),
                node_size: it.worker.as_ref().ok()?.node_size,
            })
        };
        let (cases, support) = (plan.iter().filter_map(sized).collect(), self.pool.support);
        let command = Command::Compile { cases, support, backend: self.backend.0 };
        Ok(WorkerFailure::check(&self.pool.ask_first_group(command)?, self.deployment.target)?)
    }

    /// Ends every worker. Fails if one has crashed that no task has answered for.
    pub fn stop(self) -> Result<()> {
        self.pool.stop()
    }
}

struct Surveyed {
    answers: Answers,
    /// The healthy group that gave them.
    group: GroupId,
}

fn survey(
    deployment: &Deployment,
    dispatcher: &mut Dispatcher,
    key: &GroupKey,
) -> Result<Surveyed> {
    let allowed = |gin| deployment.gates.objection_to(gin).is_none();
    let has = |feature| deployment.offer.features.contains(&feature);
    let mut support = Support { full_connection: allowed(GinUse::Full), ..Support::default() };
    let is_on = support.full_connection || has(Feature::RailConnection) && allowed(GinUse::Rail);
    let hint = " on the system NIC (--nic soft tests the library without one)";
    let unavailable =
        format!("GIN is unavailable{}", if deployment.nic.is_soft() { "" } else { hint });
    // The suite's own NICs have every kind of signal, so there a refusal is the library's fault.
    let may_lack_signals = has(Feature::Strengths)
        && (!deployment.nic.is_soft() || deployment.choices.emulate.is_some());
    let limit = survey_limit(deployment);
    let mut first_refusal = None;
    for SignalKinds { strong, va } in
        SIGNAL_KINDS.into_iter().take(if may_lack_signals { 4 } else { 1 })
    {
        support.strong_signals = strong;
        support.va_signals = va;
        let group = start_library(deployment, dispatcher, key)?;
        let request = SurveyRequest { wanted: is_on.then_some(support) };
        let (result, _) = dispatcher.perform(group, Command::Survey(request), limit)?;
        WorkerFailure::check(&result, deployment.target).context(unavailable.clone())?;
        let nics = result.surveys.iter().map(|(rank, it)| (*rank, it.nics.clone())).collect();
        let Survey { local_team, grant, .. } = agreed(deployment, result.surveys)?;
        match grant {
            None => {
                return Ok(Surveyed {
                    answers: Answers { local_team, backend: None, support, nics },
                    group,
                });
            }
            Some(Grant::Granted { backend, support }) => {
                let backend = Some(Backend(backend));
                // GDAKI has both kinds, so a refusal is no reason to skip their cases.
                if first_refusal.is_some() && backend == Some(Backend::GDAKI) {
                    break;
                }
                return Ok(Surveyed {
                    answers: Answers { local_team, backend, support, nics },
                    group,
                });
            }
            Some(Grant::Unsupported(refusal)) => first_refusal = first_refusal.or(Some(refusal)),
        }
        dispatcher.stop_all()?;
    }
    Err(WorkerFailure::of_refusal(first_refusal.unwrap_or_default(), deployment.target))
        .context(unavailable)
}

fn survey_limit(deployment: &Deployment) -> Duration {
    SURVEY_LIMIT.max(default_deadline(deployment.topology.ranks()))
}

fn start_library(
    deployment: &Deployment,
    dispatcher: &mut Dispatcher,
    key: &GroupKey,
) -> Result<GroupId> {
    let group = dispatcher.start(|rank| deployment.launch(key, rank))?;
    let started = dispatcher.wait(group, survey_limit(deployment))?;
    WorkerFailure::check(&started, deployment.target)
        .with_context(|| format!("{} does not start", deployment.target.name()))?;
    Ok(group)
}

/// The answer of all ranks. Cases are collective, so they cannot run on ranks that differ.
fn agreed(deployment: &Deployment, mut surveys: Vec<(usize, Survey)>) -> Result<Survey> {
    surveys.sort_by_key(|(rank, _)| *rank);
    let answers = || surveys.iter().map(|(_, it)| it);
    let team = |survey: &Survey| survey.local_team.unwrap_or(0).to_string();
    agree("the size of the library's local team", answers().map(team))?;
    let backend = |survey: &Survey| match &survey.grant {
        Some(Grant::Granted { backend, .. }) => deployment.backend_name(Backend(*backend)),
        Some(Grant::Unsupported(_)) | None => "none".into(),
    };
    agree("the backend that the library took", answers().map(backend))?;
    surveys.into_iter().next().map(|(_, survey)| survey).context("no rank answered the survey")
}
