//! Directing crews from rank 0. While it waits for one, it keeps the others' all-gathers going.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gin_worker::protocol::Command;

use crate::crew::{Crew, Outcome, Recipe};
use crate::fleet::Fleet;
use crate::orders::{CrewId, Notice, Order};
use crate::timeline::Timeline;

/// How long a killed worker may take to go.
const KILL_PATIENCE: Duration = Duration::from_secs(60);

pub struct Dispatcher<'a> {
    fleet: &'a mut Fleet,
    timeline: Option<Timeline>,
    /// Whether a command ends at its first finding, for those who ask only whether it fails.
    pub hasty: bool,
    crews: BTreeMap<CrewId, Crew>,
    /// The crews that are forgotten as soon as they have ended.
    dismissed: BTreeSet<CrewId>,
    hired: CrewId,
}

impl<'a> Dispatcher<'a> {
    pub fn new(fleet: &'a mut Fleet, timeline: Option<Timeline>) -> Self {
        let (crews, dismissed) = Default::default();
        Self { fleet, timeline, hasty: false, crews, dismissed, hired: 0 }
    }

    /// Starts workers without waiting for them. [`Self::follow`] waits for their communicator.
    pub fn hire(&mut self, recipe: impl Fn(usize) -> Recipe) -> Result<CrewId> {
        self.hired += 1;
        let (id, trace) = (self.hired, self.timeline.is_some());
        self.crews.insert(id, Crew::new(self.fleet.ranks()));
        for rank in 0..self.fleet.ranks() {
            let Recipe { executable, environment, config } = recipe(rank);
            self.fleet.send(rank, id, &Order::Start { executable, environment, trace })?;
            self.fleet.send(rank, id, &Order::Tell(Command::Begin(config)))?;
        }
        Ok(id)
    }

    /// Has every worker carry out `command`. After any finding they are killed.
    pub fn perform(&mut self, id: CrewId, command: Command, limit: Duration) -> Result<Outcome> {
        let name =
            if let Command::Run { case, .. } = &command { case.clone() } else { "task".into() };
        let start = gin_trace::now();
        self.begin(id, command)?;
        let outcome = self.follow(id, limit)?;
        self.timeline.iter_mut().try_for_each(|timeline| timeline.task(&name, start))?;
        Ok(outcome)
    }

    /// Starts `command` without waiting for it.
    pub fn begin(&mut self, id: CrewId, command: Command) -> Result<()> {
        self.crew(id).begin_command();
        self.broadcast(id, &Order::Tell(command))
    }

    /// When the crew finished its command, if it has.
    pub fn done_at(&self, id: CrewId) -> Option<Instant> {
        self.crews.get(&id).filter(|crew| crew.is_done()).map(|crew| crew.done_at)
    }

    /// Whether a worker of the crew has failed or died.
    pub fn is_broken(&self, id: CrewId) -> bool {
        self.crews[&id].broken
    }

    pub fn is_tracing(&self) -> bool {
        self.timeline.is_some()
    }

    /// Waits for the crew's command to end. After any finding its workers are killed.
    pub fn follow(&mut self, id: CrewId, limit: Duration) -> Result<Outcome> {
        self.follow_since(id, Instant::now(), limit)
    }

    /// As [`Self::follow`], for a command that `began` earlier.
    pub fn follow_since(&mut self, id: CrewId, began: Instant, limit: Duration) -> Result<Outcome> {
        let hasty = self.hasty;
        let over = self.until(limit.saturating_sub(began.elapsed()), |this| {
            let crew = &this.crews[&id];
            crew.broken || crew.is_done() || hasty && !crew.outcome.findings.is_empty()
        })?;
        if !over {
            self.broadcast(id, &Order::Inspect)?;
            let mut members = 0..self.fleet.ranks();
            let mut next = members.next();
            self.await_keepers(|this| {
                let obeyed = |rank: usize| {
                    let member = &this.crews[&id].members[rank];
                    member.inspected || member.ending.is_some()
                };
                while next.is_some_and(obeyed) {
                    next = members.next();
                }
                next.is_none()
            })?;
        }
        let crew = self.crew(id);
        if over && !crew.broken && crew.outcome.findings.is_empty() {
            return Ok(crew.conclude(None));
        }
        self.broadcast(id, &Order::Stop)?;
        self.await_keepers(|this| this.crews[&id].has_ended())?;
        let outcome = self.crew(id).conclude((!over).then_some(limit));
        self.crews.remove(&id);
        Ok(outcome)
    }

    /// Kills the crew's workers without waiting for them to go.
    pub fn dismiss(&mut self, id: CrewId) -> Result<()> {
        if self.crews.get(&id).is_none_or(Crew::has_ended) {
            self.crews.remove(&id);
            return Ok(());
        }
        self.dismissed.insert(id);
        self.broadcast(id, &Order::Stop)
    }

    /// Waits until no worker is starting or ending, or for `limit`.
    pub fn settle(&mut self, limit: Duration) -> Result<()> {
        self.until(limit, |this| this.crews.values().all(|crew| crew.broken || crew.is_done()))?;
        self.await_dismissed()
    }

    pub fn await_dismissed(&mut self) -> Result<()> {
        self.await_keepers(|this| this.dismissed.is_empty())
    }

    /// Kills every worker, and waits for them to go.
    pub fn stop(&mut self) -> Result<()> {
        self.crews
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|id| self.dismiss(id))?;
        self.await_dismissed()
    }

    fn crew(&mut self, id: CrewId) -> &mut Crew {
        self.crews.get_mut(&id).expect("only a live crew is directed")
    }

    fn broadcast(&mut self, id: CrewId, order: &Order) -> Result<()> {
        (0..self.fleet.ranks()).try_for_each(|rank| self.fleet.send(rank, id, order))
    }

    /// Handles notices until `met`, and says whether that came within `limit`.
    fn until(&mut self, limit: Duration, mut met: impl FnMut(&Self) -> bool) -> Result<bool> {
        let deadline = Instant::now() + limit;
        while !met(self) {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            if let Some((rank, id, notice)) = self.fleet.receive(deadline)? {
                self.handle(rank, id, notice)?;
            }
        }
        Ok(true)
    }

    /// Waits for something that needs only the keepers and the operating system.
    fn await_keepers(&mut self, met: impl FnMut(&Self) -> bool) -> Result<()> {
        if self.until(KILL_PATIENCE, met)? {
            return Ok(());
        }
        let dying = self.crews.values().filter(|crew| crew.broken || !crew.is_done());
        let mut late =
            dying.filter_map(|crew| crew.members.iter().position(|it| it.ending.is_none()));
        bail!(
            "the worker of rank {} cannot be killed; its driver or its host may be stuck",
            late.next().unwrap_or(0)
        )
    }

    fn handle(&mut self, rank: usize, id: CrewId, notice: Notice) -> Result<()> {
        if let (Notice::Traced(events, lost), Some(timeline)) = (&notice, &mut self.timeline) {
            timeline.events(rank, events, *lost)?;
        }
        let Some(crew) = self.crews.get_mut(&id) else { return Ok(()) };
        let gathered = crew.note(rank, notice);
        if crew.has_ended() && self.dismissed.remove(&id) {
            self.crews.remove(&id);
        }
        gathered.map_or(Ok(()), |all| self.broadcast(id, &Order::Tell(Command::Gathered(all))))
    }
}
