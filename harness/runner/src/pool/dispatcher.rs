//! Directing groups from rank 0. While it waits for one, it keeps the others' all-gathers going.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gin_worker::protocol::{Command, Config};

use crate::pool::group::{TaskResult, WorkerGroup};
use crate::process::orders::{GroupId, Notice, Order, WorkerCommandLine};
use crate::process::supervisor::Supervisor;
use gin_report::formats::timeline::Timeline;

/// How long a killed worker may take to go.
const KILL_PATIENCE: Duration = Duration::from_secs(60);

/// How to start one rank's worker.
pub struct WorkerLaunch {
    pub command_line: WorkerCommandLine,
    pub config: Config,
}

pub struct Dispatcher<'a> {
    supervisor: &'a mut Supervisor,
    timeline: Option<Timeline>,
    /// Whether a command ends at its first finding, for those who ask only whether it fails.
    pub stops_at_first_finding: bool,
    groups: BTreeMap<GroupId, WorkerGroup>,
    /// The groups that are forgotten as soon as they have ended.
    stopping: BTreeSet<GroupId>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(supervisor: &'a mut Supervisor, timeline: Option<Timeline>) -> Self {
        let (groups, stopping) = Default::default();
        Self { supervisor, timeline, stops_at_first_finding: false, groups, stopping }
    }

    /// Starts workers without waiting for them. [`Self::wait`] waits for their communicator.
    pub fn start(&mut self, launch: impl Fn(usize) -> WorkerLaunch) -> Result<GroupId> {
        let (id, trace) = (self.supervisor.new_group_id(), self.timeline.is_some());
        self.groups.insert(id, WorkerGroup::new(self.supervisor.ranks()));
        for rank in 0..self.supervisor.ranks() {
            let WorkerLaunch { command_line, config } = launch(rank);
            self.supervisor.send(rank, id, &Order::Start { command_line, trace })?;
            self.supervisor.send(rank, id, &Order::Tell(Command::Begin(config)))?;
        }
        Ok(id)
    }

    /// Has every worker carry out `command`. After any finding they are killed.
    pub fn perform(
        &mut self,
        id: GroupId,
        command: Command,
        limit: Duration,
    ) -> Result<TaskResult> {
        let name = if let Command::Run { case, .. } = &command { case.label() } else { "survey" };
        let (name, start) = (name.to_owned(), gin_trace::now());
        self.group(id).begin_command();
        self.broadcast(id, &Order::Tell(command))?;
        let result = self.wait(id, limit)?;
        self.timeline.iter_mut().try_for_each(|timeline| timeline.task(&name, start))?;
        Ok(result)
    }

    /// Waits for the group's command to end. After any finding its workers are killed.
    pub fn wait(&mut self, id: GroupId, limit: Duration) -> Result<TaskResult> {
        let stops_at_first_finding = self.stops_at_first_finding;
        let over = self.until(limit, |this| {
            let group = &this.groups[&id];
            group.broken
                || group.is_done()
                || stops_at_first_finding && !group.result.findings.is_empty()
        })?;
        if !over {
            self.broadcast(id, &Order::Inspect)?;
            let mut members = 0..self.supervisor.ranks();
            let mut next = members.next();
            self.await_spawners(|this| {
                let obeyed = |rank: usize| {
                    let member = &this.groups[&id].members[rank];
                    member.inspected || member.ending.is_some()
                };
                while next.is_some_and(obeyed) {
                    next = members.next();
                }
                next.is_none()
            })?;
        }
        let group = self.group(id);
        if over && !group.broken && group.result.findings.is_empty() {
            return Ok(group.conclude(None));
        }
        self.broadcast(id, &Order::Stop)?;
        self.await_spawners(|this| this.groups[&id].has_ended())?;
        let result = self.group(id).conclude((!over).then_some(limit));
        self.groups.remove(&id);
        Ok(result)
    }

    /// Kills the group's workers without waiting for them to go.
    pub fn stop(&mut self, id: GroupId) -> Result<()> {
        if self.groups.get(&id).is_none_or(WorkerGroup::has_ended) {
            self.groups.remove(&id);
            return Ok(());
        }
        self.stopping.insert(id);
        self.broadcast(id, &Order::Stop)
    }

    /// Waits until no worker is starting or ending, or for `limit`.
    pub fn settle(&mut self, limit: Duration) -> Result<()> {
        self.until(limit, |this| {
            this.groups.values().all(|group| group.broken || group.is_done())
        })?;
        self.await_stopping()
    }

    pub fn await_stopping(&mut self) -> Result<()> {
        self.await_spawners(|this| this.stopping.is_empty())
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
            if let Some((rank, id, notice)) = self.supervisor.receive(deadline)? {
                self.handle(rank, id, notice)?;
            }
        }
        Ok(true)
    }

    /// Waits for something that needs only the spawners and the operating system.
    fn await_spawners(&mut self, met: impl FnMut(&Self) -> bool) -> Result<()> {
        if self.until(KILL_PATIENCE, met)? {
            return Ok(());
        }
        let dying = self.groups.values().filter(|group| group.broken || !group.is_done());
        let mut late =
            dying.filter_map(|group| group.members.iter().position(|it| it.ending.is_none()));
        bail!(
            "the worker of rank {} cannot be killed; its driver or its host may be stuck",
            late.next().unwrap_or(0)
        )
    }

    fn handle(&mut self, rank: usize, id: GroupId, notice: Notice) -> Result<()> {
        if let (Notice::Traced(events, lost), Some(timeline)) = (&notice, &mut self.timeline) {
            timeline.events(rank, events, *lost)?;
        }
        let Some(group) = self.groups.get_mut(&id) else { return Ok(()) };
        let gathered = group.note(rank, notice);
        if group.has_ended() && self.stopping.remove(&id) {
            self.groups.remove(&id);
        }
        gathered.map_or(Ok(()), |all| self.broadcast(id, &Order::Tell(Command::Gathered(all))))
    }
}
