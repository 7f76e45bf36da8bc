//! The worker pool, on rank 0.
//!
//! A **group** is one worker on every rank, with a communicator between them. A **task** is one command
//! to a group: a case, a measurement or an exchange. Tasks run one at a time. A group takes a second to
//! start on a GPU, so the pool reuses groups, and starts ahead those that the next tasks will need. Closing a
//! communicator takes half a second, and killing a failed case's workers half as long. So once a case has
//! only that left, the next may begin in another group. Each is still judged by all that it did, and in its turn.
//!
//! # The parts
//!
//! - A [`Demand`] says which workers a task needs. Tasks with equal keys can follow each other in a group.
//! - The [`WorkerPool`] decides which groups to keep, start and stop.
//! - The [`Dispatcher`] sends the orders, and hands each notice that comes back to its group.
//! - A [`group::WorkerGroup`] folds those notices into a [`TaskResult`]. After a crash, a deadline or a
//!   [`standstill`], `diagnosis` turns what the workers were doing into findings.
//!
//! # The protocol
//!
//! Orders go from rank 0 through each rank's supervisor to its spawner, and notices come back the same way.
//!
//! | order | answer |
//! | --- | --- |
//! | `Start`, then `Tell(Begin)` | `Done` once the communicator is made, or `Failed`. |
//! | `Tell(Run)`, or another command | Any number of `Found`, perhaps `Closing`, then `Done` or `Failed`. |
//! | `Tell(Gathered)` | None. It answers a `Gather` of every rank, which is how workers meet. |
//! | `TakePulse` | `Pulse`, from the spawner. |
//! | `Inspect` | `Inspected`. The worker is frozen, so that it cannot react to the end of a peer. |
//! | `Stop` | `Ended`, which comes once for each worker, and unasked if it dies. |
//!
//! # A group's states
//!
//! ```text
//!  starting ──Done──▶ idle ◀──Done, no finding── running
//!     │                │ └──────── a task ──────────▲ │
//!     │ a failure      │ no task needs it             │ a finding, a death or a hang
//!     └────────────▶ stopping ◀───────────────────────┘
//!                      └──Ended on every rank──▶ forgotten
//! ```
//!
//! Any finding ends a group, because its communicator can no longer be trusted. No failure is dropped on
//! the way: a failed start is the result of the task that wanted the group, and a crash that no task has
//! answered for fails [`WorkerPool::stop`].
//!
//! There are no locks. All of this runs on one thread, which does nothing but inside a wait of the
//! dispatcher's. While that waits for one group it keeps the others' gathers going.

pub mod deadline;
pub mod demand;
mod diagnosis;
pub mod dispatcher;
pub mod group;
mod member;
pub mod standstill;

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use gin_api::{Finding, Support};
use gin_report::describe::{Detail, list_findings};
use gin_report::events::Run;
use gin_worker::CaseName;
use gin_worker::protocol::Command;

use crate::pool::deadline::Deadline;
use crate::pool::demand::{Demand, GroupKey, needing_new_groups};
use crate::pool::dispatcher::{Dispatcher, Successor, WorkerLaunch};
use crate::pool::group::TaskResult;
use crate::process::orders::GroupId;

/// Starting a worker is not part of a case, and on a GPU may take longer than a short deadline.
const START_LIMIT: Duration = Duration::from_secs(120);
/// How many spare groups start at one time. A worker that starts holds up every other's driver calls.
const STARTING_AT_ONCE: usize = 2;
/// After this many failed starts in a row, the pool checks that any worker can still start.
const DOUBTFUL_STARTS: usize = 2;

#[derive(Clone, Copy)]
pub struct RunOptions {
    pub timeout: Duration,
    pub seed: u64,
    pub repeat: u64,
    /// How long to go on running the cases with new seeds, once each has run.
    pub duration: Duration,
    /// Plan the cases, and run none.
    pub dry_run: bool,
    pub fail_fast: bool,
    pub isolate: bool,
    /// Known defects and unexpected passes count as failures.
    pub strict: bool,
}

/// Says how workers are started.
pub trait WorkerSource {
    fn launch(&self, key: &GroupKey, rank: usize) -> WorkerLaunch;

    /// How many groups may wait beside the one that runs.
    fn spare_groups(&self) -> usize;
}

/// One run of a case.
pub(crate) struct Assignment {
    pub case: CaseName,
    pub seed: u64,
    pub demand: Demand,
    pub limit: Deadline,
}

impl Assignment {
    fn command(self, support: Support) -> Command {
        let Self { case, seed, limit, .. } = self;
        Command::Run { case, seed, support, times_kernels: limit.kernel.is_some() }
    }
}

/// A group that is starting, or waiting for a task.
struct Idle {
    id: GroupId,
    key: GroupKey,
    used: bool,
}

impl Idle {
    fn fits(&self, demand: &Demand) -> bool {
        self.key == demand.key && !(demand.fresh && self.used)
    }
}

pub struct WorkerPool<'a> {
    pub dispatcher: Dispatcher<'a>,
    pub options: RunOptions,
    /// What the library supports here, which every case is told.
    pub support: Support,
    source: &'a dyn WorkerSource,
    spares: usize,
    idle: Vec<Idle>,
    /// The kind of worker that started at set-up.
    proven: Option<GroupKey>,
    /// How many groups in a row have failed to start.
    failed_starts: usize,
    /// Why no more are started, once that is so.
    breakdown: Option<String>,
    /// What the start found that made it give up.
    pub breakdown_findings: Vec<Finding>,
    /// The tasks after the next one, where they are known.
    pub upcoming: VecDeque<Demand>,
}

impl<'a> WorkerPool<'a> {
    pub fn new(
        dispatcher: Dispatcher<'a>,
        source: &'a dyn WorkerSource,
        options: RunOptions,
    ) -> Self {
        let spares = if options.isolate { 0 } else { source.spare_groups() };
        Self {
            dispatcher,
            options,
            support: Support::default(),
            source,
            spares,
            idle: Vec::new(),
            proven: None,
            failed_starts: 0,
            breakdown: None,
            breakdown_findings: Vec::new(),
            upcoming: VecDeque::new(),
        }
    }

    /// Takes over a healthy group that has run something already.
    pub fn adopt(&mut self, id: GroupId, key: GroupKey) {
        self.proven = Some(key.clone());
        self.idle.push(Idle { id, key, used: true });
    }

    /// Has the workers that started at set-up carry out `command`, if they are still there.
    pub fn ask_first_group(&mut self, command: Command) -> Result<TaskResult> {
        let is_first = |idle: &Idle| idle.used && Some(&idle.key) == self.proven.as_ref();
        let Some(at) = self.idle.iter().position(is_first) else {
            return Ok(TaskResult::default());
        };
        let (result, _) = self.dispatcher.perform(
            self.idle[at].id,
            command,
            START_LIMIT.max(self.options.timeout),
        )?;
        if !result.findings.is_empty() {
            self.idle.remove(at);
        }
        Ok(result)
    }

    /// Says also how long the case took once its workers were ready, which is zero if they never
    /// were.
    pub fn run(
        &mut self,
        case: CaseName,
        seed: u64,
        demand: Demand,
        limit: impl Into<Deadline>,
    ) -> Result<(TaskResult, Duration)> {
        self.run_before(Assignment { case, seed, demand, limit: limit.into() }, None)
    }

    /// As [`Self::run`]. `next` may begin before this ends, and so must be what is run next.
    pub(crate) fn run_before(
        &mut self,
        assignment: Assignment,
        next: Option<Assignment>,
    ) -> Result<(TaskResult, Duration)> {
        let (mut demand, limit) = (assignment.demand.clone(), assignment.limit);
        demand.fresh |= self.options.isolate;
        let start_limit = START_LIMIT.max(limit.whole);
        self.ensure_workers_start(start_limit)?;
        let (group, ahead) = loop {
            let (group, ahead) = self.arrange(&demand)?;
            let started = if group.used || self.has_begun_early(&group) {
                TaskResult::default()
            } else {
                self.dispatcher.wait(group.id, start_limit)?
            };
            if started.findings.is_empty() {
                self.failed_starts = 0;
                break (group, ahead);
            }
            self.failed_starts += 1;
            if started.has_crashed() || !self.was_crowded(&demand.key, start_limit)? {
                return Ok((started, Duration::ZERO));
            }
            self.spares = 0;
        };
        let room = STARTING_AT_ONCE.saturating_sub(self.starting());
        for key in ahead.into_iter().take(if demand.undisturbed { 0 } else { room }) {
            let spare = self.start(key)?;
            self.idle.push(spare);
        }
        if demand.undisturbed {
            self.dispatcher.settle(start_limit)?;
        }
        self.dispatcher.successor = next.filter(|it| !it.demand.undisturbed).and_then(|next| {
            let group = self.idle[self.best_for(&next.demand)?].id;
            Some(Successor { group, command: next.command(self.support) })
        });
        let (mut result, took) =
            self.dispatcher.perform(group.id, assignment.command(self.support), limit)?;
        if result.findings.is_empty() && !result.abandoned && !demand.last {
            self.idle.push(Idle { used: true, ..group });
        } else {
            self.dispatcher.stop(group.id)?;
        }
        if result.findings.is_empty() && result.score.checks == 0 && result.skipped.is_none() {
            result.findings.push(Finding::of_error(0, &anyhow!("the case made no check")));
        }
        Ok((result, took))
    }

    /// Whether a start has failed only for want of room. A GPU may admit one process, or lack the
    /// memory for several, and then fails whenever that many are started. A failure that does not come
    /// back is the library's, and a second start must not hide it.
    fn was_crowded(&mut self, key: &GroupKey, limit: Duration) -> Result<bool> {
        let crowd = self.dispatcher.most_groups;
        if self.spares == 0 || crowd < 2 {
            return Ok(false);
        }
        self.stop_idle()?;
        self.dispatcher.await_stopping()?;
        let mut admitted = 0;
        while admitted < crowd {
            let group = self.start(key.clone())?;
            let started = self.dispatcher.wait(group.id, limit)?;
            if started.has_crashed() {
                admitted = 0;
            }
            if !started.findings.is_empty() {
                break;
            }
            self.idle.push(group);
            admitted += 1;
        }
        self.stop_idle()?;
        self.dispatcher.await_stopping()?;
        Ok((1..crowd).contains(&admitted))
    }

    /// Ends every worker. Fails if one has crashed that no task has answered for.
    pub fn stop(mut self) -> Result<()> {
        self.dispatcher.stop_all()?;
        let crashes = &self.dispatcher.stray_crashes;
        ensure!(crashes.is_empty(), "a worker crashed outside any case:\n{}", self.list(crashes));
        Ok(())
    }

    fn list(&self, findings: &[Finding]) -> String {
        let rank_hosts = self.dispatcher.hosts().to_vec();
        let run = Run { ranks: rank_hosts.len(), rank_hosts, ..Run::default() };
        list_findings(findings, &run, Detail::Brief).trim_end().into()
    }

    /// Whether it has given up starting workers.
    pub fn has_broken_down(&self) -> bool {
        self.breakdown.is_some()
    }

    /// Fails if starts keep failing, even of the kind that worked at set-up. Then the system has
    /// broken, and every remaining case would wait for the same failure.
    fn ensure_workers_start(&mut self, limit: Duration) -> Result<()> {
        let is_doubtful = self.failed_starts >= DOUBTFUL_STARTS && self.breakdown.is_none();
        if let Some(key) = self.proven.clone().filter(|_| is_doubtful) {
            self.stop_idle()?;
            self.dispatcher.await_stopping()?;
            let group = self.start(key)?;
            let findings = self.dispatcher.wait(group.id, limit)?.findings;
            if findings.is_empty() {
                self.failed_starts = 0;
                self.idle.push(group);
            } else {
                self.breakdown = Some(format!(
                    "the workers failed to start {} times in a row; the last time:\n{}",
                    self.failed_starts + 1,
                    self.list(&findings)
                ));
                self.breakdown_findings = findings;
            }
        }
        self.breakdown.iter().try_for_each(|breakdown| bail!("{breakdown}"))
    }

    /// Keeps or starts a group for `demand`, and ends those that no coming task needs. Gives also
    /// the keys of the groups that coming tasks lack, soonest first.
    fn arrange(&mut self, demand: &Demand) -> Result<(Idle, Vec<GroupKey>)> {
        let wanted = needing_new_groups([demand].into_iter().chain(&self.upcoming));
        let mut groups = Vec::new();
        for demand in wanted.take(1 + self.spares) {
            groups.push((demand.key.clone(), self.best_for(demand).map(|at| self.idle.remove(at))));
        }
        self.stop_idle()?;
        if groups.iter().all(|(_, kept)| kept.is_none()) {
            self.dispatcher.await_stopping()?;
        }
        let (key, kept) = groups.remove(0);
        let group = kept.map_or_else(|| self.start(key), Ok)?;
        let missing = groups.iter().filter(|(_, kept)| kept.is_none());
        let missing = missing.map(|(key, _)| key.clone()).collect();
        self.idle.extend(groups.into_iter().filter_map(|(_, kept)| kept));
        Ok((group, missing))
    }

    /// How many of the idle groups are still starting.
    fn starting(&self) -> usize {
        self.idle.iter().filter(|idle| self.dispatcher.is_busy(idle.id)).count()
    }

    fn has_begun_early(&self, group: &Idle) -> bool {
        self.dispatcher.begun_early.is_some_and(|(id, _)| id == group.id)
    }

    /// Where among the idle groups the one for `demand` is. Used ones come before the fresh, which
    /// are left for those who need them.
    fn best_for(&self, demand: &Demand) -> Option<usize> {
        let fitting = self.idle.iter().enumerate().filter(|(_, idle)| idle.fits(demand));
        let best = fitting.min_by_key(|(_, it)| (!self.has_begun_early(it), !it.used, it.id));
        best.map(|(at, _)| at)
    }

    fn start(&mut self, key: GroupKey) -> Result<Idle> {
        let id = self.dispatcher.start(|rank| self.source.launch(&key, rank))?;
        Ok(Idle { id, key, used: false })
    }

    fn stop_idle(&mut self) -> Result<()> {
        self.idle.drain(..).try_for_each(|idle| self.dispatcher.stop(idle.id))
    }
}
