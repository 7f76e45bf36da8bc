//! Directing groups from rank 0. While it waits for one, it keeps the others' all-gathers going.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::Finding;
use gin_worker::protocol::{Command, Config, Message};

use crate::pool::deadline::{Cutoff, Deadline};
use crate::pool::group::{TaskResult, WorkerGroup};
use crate::pool::standstill::Standstill;
use crate::process::halt::{Halt, has_halted};
use crate::process::orders::{GroupId, Notice, Order, WorkerCommandLine};
use crate::process::supervisor::Supervisor;
use gin_report::formats::timeline::Timeline;
use gin_report::progress::CompilerProgress;

/// How long a killed worker may take to go.
const KILL_PATIENCE: Duration = Duration::from_secs(60);

/// How long the spawners get to answer after a halt. Open MPI sends SIGKILL a second after SIGTERM.
const INTERRUPTED_PATIENCE: Duration = Duration::from_millis(600);

/// How to start one rank's worker.
pub struct WorkerLaunch {
    pub command_line: WorkerCommandLine,
    pub config: Config,
}

/// A command that may begin while the awaited one closes its communicator, or its workers are killed.
pub(crate) struct Successor {
    pub group: GroupId,
    pub command: Command,
}

pub struct Dispatcher<'a> {
    supervisor: &'a mut Supervisor,
    timeline: Option<Timeline>,
    /// Whether a command ends at its first finding, for those who ask only whether it fails.
    pub stops_at_first_finding: bool,
    /// What the awaited group was doing when a halt ended the wait, and for how long it had run.
    pub(crate) interrupted: Option<(TaskResult, Duration)>,
    /// For the next [`Self::perform`] alone.
    pub(crate) successor: Option<Successor>,
    /// The group whose command has begun as a successor, and when.
    pub(crate) begun_early: Option<(GroupId, Instant)>,
    compiler_progress: CompilerProgress,
    groups: BTreeMap<GroupId, WorkerGroup>,
    /// The groups that are forgotten as soon as they have ended.
    stopping: BTreeSet<GroupId>,
    /// The most groups that have lived at one time.
    pub(crate) most_groups: usize,
    /// The crashes of workers that no task was waiting for.
    pub(crate) stray_crashes: Vec<Finding>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(supervisor: &'a mut Supervisor, timeline: Option<Timeline>) -> Self {
        Self {
            supervisor,
            timeline,
            stops_at_first_finding: false,
            interrupted: None,
            successor: None,
            begun_early: None,
            compiler_progress: CompilerProgress::default(),
            groups: BTreeMap::new(),
            stopping: BTreeSet::new(),
            most_groups: 0,
            stray_crashes: Vec::new(),
        }
    }

    /// The name of each rank's host.
    pub(crate) fn hosts(&self) -> &[String] {
        self.supervisor.hosts()
    }

    /// Starts workers without waiting for them. [`Self::wait`] waits for their communicator.
    pub fn start(&mut self, launch: impl Fn(usize) -> WorkerLaunch) -> Result<GroupId> {
        let (id, trace) = (self.supervisor.new_group_id(), self.timeline.is_some());
        self.groups.insert(id, WorkerGroup::new(self.supervisor.ranks()));
        self.most_groups = self.most_groups.max(self.groups.len());
        for rank in 0..self.supervisor.ranks() {
            let WorkerLaunch { command_line, config } = launch(rank);
            self.group(id).standstill = config.shows_traffic().then(Standstill::default);
            self.supervisor.send(rank, id, &Order::Start { command_line, trace })?;
            self.supervisor.send(rank, id, &Order::Tell(Command::Begin(config)))?;
        }
        Ok(id)
    }

    /// Has every worker carry out `command`, unless they have begun it early, and says also how long
    /// they took. After any finding they are killed.
    pub fn perform(
        &mut self,
        id: GroupId,
        command: Command,
        limit: impl Into<Deadline>,
    ) -> Result<(TaskResult, Duration)> {
        let name = if let Command::Run { case, .. } = &command { case.label() } else { "set-up" };
        let (name, traced_start) = (name.to_owned(), gin_nic::trace::now());
        let start = match self.begun_early.take_if(|(early, _)| *early == id) {
            Some((_, start)) => start,
            None => self.begin(id, command)?,
        };
        let result = self.wait_since(id, start, limit.into());
        self.successor = None;
        let result = result?;
        let end = self.groups.get(&id).and_then(WorkerGroup::done_at).unwrap_or_else(Instant::now);
        self.timeline.iter_mut().try_for_each(|timeline| timeline.task(&name, traced_start))?;
        Ok((result, end - start))
    }

    fn begin(&mut self, id: GroupId, command: Command) -> Result<Instant> {
        let start = Instant::now();
        self.group(id).begin_command();
        self.broadcast(id, &Order::Tell(command)).map(|()| start)
    }

    /// Begins the successor, if its group is ready. A timeline shows one task at a time.
    fn begin_successor(&mut self) -> Result<()> {
        let is_ready = |it: &mut Successor| self.groups[&it.group].is_ready();
        let ready = self.successor.take_if(is_ready).filter(|_| self.timeline.is_none());
        if let Some(Successor { group, command }) = ready {
            // What its start has printed is no part of the case.
            self.group(group).conclude(None);
            self.begun_early = Some((group, self.begin(group, command)?));
        }
        Ok(())
    }

    /// Waits for the group's command to end. After any finding its workers are killed.
    pub fn wait(&mut self, id: GroupId, limit: impl Into<Deadline>) -> Result<TaskResult> {
        self.wait_since(id, Instant::now(), limit.into())
    }

    fn wait_since(&mut self, id: GroupId, start: Instant, limit: Deadline) -> Result<TaskResult> {
        let result = self.await_result(id, start, limit);
        if result.as_ref().is_err_and(has_halted) {
            let elapsed = start.elapsed();
            self.inspect_despite_halt(id);
            let group = self.groups.remove(&id);
            self.interrupted = group.map(|group| (group.conclude_interrupted(elapsed), elapsed));
        }
        result
    }

    fn await_result(&mut self, id: GroupId, start: Instant, limit: Deadline) -> Result<TaskResult> {
        let cutoff = loop {
            let group = &self.groups[&id];
            let has_found = self.stops_at_first_finding && !group.result.findings.is_empty();
            if group.broken || group.is_done() || has_found {
                break None;
            }
            let (deadline, limit) = group.deadline(start, limit);
            if Instant::now() >= deadline {
                break Some(Cutoff::Deadline(limit));
            }
            if group.standstill.as_ref().is_some_and(Standstill::is_proven) {
                break Some(Cutoff::Standstill(start.elapsed()));
            }
            if group.is_closing() {
                self.begin_successor()?;
            }
            let question = self.take_pulses(id)?;
            self.handle_next(question.map_or(deadline, |question| question.min(deadline)))?;
        };
        if cutoff.is_some() {
            self.broadcast(id, &Order::Inspect)?;
            self.await_spawners(Some(id), is_inspected(id))?;
        }
        let group = self.group(id);
        if cutoff.is_none() && !group.broken && group.result.findings.is_empty() {
            return Ok(group.conclude(None));
        }
        self.broadcast(id, &Order::Stop)?;
        self.begin_successor()?;
        self.await_spawners(Some(id), |this| this.groups[&id].has_ended())?;
        let result = self.group(id).conclude(cutoff);
        self.groups.remove(&id);
        Ok(result)
    }

    /// Asks for the pulse of the group's workers, or else says when that is due.
    fn take_pulses(&mut self, id: GroupId) -> Result<Option<Instant>> {
        let ranks = self.supervisor.ranks();
        let Some(standstill) = &mut self.group(id).standstill else { return Ok(None) };
        match standstill.next_question() {
            Some(due) if due <= Instant::now() => {
                let round = standstill.ask(ranks);
                self.broadcast(id, &Order::TakePulse { round }).map(|()| None)
            }
            later => Ok(later),
        }
    }

    /// The run is ending already, so a rank that cannot be asked is only left out.
    fn inspect_despite_halt(&mut self, id: GroupId) {
        self.supervisor.ignores_halt = true;
        let _ = self.broadcast(id, &Order::Inspect);
        let _ = self.until(INTERRUPTED_PATIENCE, is_inspected(id));
        self.supervisor.ignores_halt = false;
    }

    /// Kills the group's workers without waiting for them to go.
    pub fn stop(&mut self, id: GroupId) -> Result<()> {
        // Later deaths do not count: a worker may not survive the killing of its peers.
        if let Some(group) = self.groups.get(&id).filter(|_| !self.stopping.contains(&id)) {
            self.stray_crashes.extend(group.crashes());
        }
        if self.groups.get(&id).is_none_or(WorkerGroup::has_ended) {
            self.groups.remove(&id);
            return Ok(());
        }
        self.stopping.insert(id);
        self.broadcast(id, &Order::Stop)
    }

    /// Whether the group has yet to finish its start or its command.
    pub(crate) fn is_busy(&self, id: GroupId) -> bool {
        self.groups.get(&id).is_some_and(|group| !group.broken && !group.is_done())
    }

    /// Waits until no worker is starting or ending, or for `limit`.
    pub fn settle(&mut self, limit: Duration) -> Result<()> {
        self.until(limit, |this| !this.groups.keys().any(|&id| this.is_busy(id)))?;
        self.await_stopping()
    }

    /// Keeps the job going until `is_over`, which is asked ten times a second.
    pub fn idle_until(&mut self, is_over: impl Fn() -> bool) -> Result<()> {
        while !self.until(Duration::from_millis(100), |_| is_over())? {}
        Ok(())
    }

    pub fn await_stopping(&mut self) -> Result<()> {
        self.await_spawners(None, |this| this.stopping.is_empty())
    }

    /// Kills every worker, and waits for them to go.
    pub fn stop_all(&mut self) -> Result<()> {
        let ids: Vec<_> = self.groups.keys().copied().collect();
        ids.into_iter().try_for_each(|id| self.stop(id))?;
        self.await_stopping()
    }

    fn group(&mut self, id: GroupId) -> &mut WorkerGroup {
        self.groups.get_mut(&id).expect("only a live group is directed")
    }

    fn broadcast(&mut self, id: GroupId, order: &Order) -> Result<()> {
        (0..self.supervisor.ranks()).try_for_each(|rank| self.supervisor.send(rank, id, order))
    }

    /// Handles notices until `met`, and says whether that came within `limit`.
    fn until(&mut self, limit: Duration, mut met: impl FnMut(&Self) -> bool) -> Result<bool> {
        let deadline = Instant::now() + limit;
        while !met(self) {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            self.handle_next(deadline)?;
        }
        Ok(true)
    }

    /// Waits for something that needs only the spawners and the operating system. It is about one
    /// group, or else about those that are stopping.
    fn await_spawners(
        &mut self,
        id: Option<GroupId>,
        met: impl FnMut(&Self) -> bool,
    ) -> Result<()> {
        if self.until(KILL_PATIENCE, met)? {
            return Ok(());
        }
        let dying: Vec<_> = id.iter().chain(&self.stopping).map(|id| &self.groups[id]).collect();
        let is_late = |&rank: &usize| dying.iter().any(|it| it.members[rank].ending.is_none());
        let late = (0..self.supervisor.ranks()).filter(is_late).collect();
        Err(self.supervisor.halt(Halt::UnkillableWorkers(late)))
    }

    /// Handles one notice, if one comes before `deadline`.
    fn handle_next(&mut self, deadline: Instant) -> Result<()> {
        let Some((rank, id, notice)) = self.supervisor.receive(deadline)? else { return Ok(()) };
        if let (Notice::Traced { events, lost }, Some(timeline)) = (&notice, &mut self.timeline) {
            timeline.events(rank, events, *lost)?;
        }
        if let (Notice::Said(Message::Compiling { done, total }), 0) = (&notice, rank) {
            self.compiler_progress.show(*done, *total);
        }
        let Some(group) = self.groups.get_mut(&id) else { return Ok(()) };
        let gathered = group.note(rank, notice);
        if group.has_ended() && self.stopping.remove(&id) {
            self.groups.remove(&id);
        }
        gathered.map_or(Ok(()), |all| self.broadcast(id, &Order::Tell(Command::Gathered(all))))
    }
}

/// The condition that each of a group's workers has been inspected or has ended.
fn is_inspected(id: GroupId) -> impl FnMut(&Dispatcher) -> bool {
    let mut answered = 0;
    move |dispatcher| {
        let members = &dispatcher.groups[&id].members;
        let later = members[answered..].iter();
        answered += later.take_while(|it| it.inspection.is_some() || it.ending.is_some()).count();
        answered == members.len()
    }
}
