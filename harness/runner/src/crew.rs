//! One worker on every rank, directed from rank 0.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gin_api::{Finding, Score};
use gin_worker::protocol::{Bytes, Command, Config, Message};

use crate::diagnosis::{explain_deaths, explain_timeout};
use crate::events::Output;
use crate::fleet::Fleet;
use crate::orders::{Ending, Notice, Order};
use crate::timeline::Timeline;

/// How long a killed worker may take to go.
const KILL_PATIENCE: Duration = Duration::from_secs(60);

/// How to start one rank's worker.
pub struct Recipe {
    pub executable: PathBuf,
    pub environment: BTreeMap<String, String>,
    pub config: Config,
}

/// What came of one command to all workers.
#[derive(Default)]
pub struct Outcome {
    /// Empty on success. The rank to look at first comes first.
    pub findings: Vec<Finding>,
    pub score: Score,
    pub backend: i32,
    pub output: Vec<Output>,
}

/// What rank 0 knows of one worker during a command.
#[derive(Clone, Default)]
pub(crate) struct Member {
    pub gathering: Option<Bytes>,
    pub done: bool,
    inspected: bool,
    pub ending: Option<Ending>,
}

pub struct Crew<'a> {
    fleet: &'a mut Fleet,
    timeline: Option<Timeline>,
    /// Whether a command ends at its first finding, for those who ask only whether it fails.
    pub hasty: bool,
    /// Empty when no workers run.
    members: Vec<Member>,
}

impl<'a> Crew<'a> {
    pub fn new(fleet: &'a mut Fleet, timeline: Option<Timeline>) -> Self {
        Self { fleet, timeline, hasty: false, members: Vec::new() }
    }

    pub fn is_running(&self) -> bool {
        !self.members.is_empty()
    }

    /// Replaces the workers, and waits until the new ones have a communicator.
    pub fn start(&mut self, recipe: impl Fn(usize) -> Recipe, limit: Duration) -> Result<Outcome> {
        self.stop()?;
        self.members = vec![Member::default(); self.fleet.ranks()];
        for rank in 0..self.fleet.ranks() {
            let Recipe { executable, environment, config } = recipe(rank);
            self.fleet.send(
                rank,
                &Order::Start { executable, environment, trace: self.timeline.is_some() },
            )?;
            self.fleet.send(rank, &Order::Tell(Command::Begin(config)))?;
        }
        self.follow(limit)
    }

    /// Has every worker carry out `command`. After any finding they are killed.
    pub fn perform(&mut self, command: Command, limit: Duration) -> Result<Outcome> {
        self.members.iter_mut().for_each(|member| member.done = false);
        let (start, name) = (
            gin_trace::now(),
            if let Command::Run { case, .. } = &command { case.clone() } else { "task".into() },
        );
        self.broadcast(&Order::Tell(command))?;
        let outcome = self.follow(limit)?;
        self.timeline.iter_mut().try_for_each(|timeline| timeline.task(&name, start))?;
        Ok(outcome)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.kill(&mut Outcome::default()).map(drop)
    }

    fn broadcast(&mut self, order: &Order) -> Result<()> {
        (0..self.members.len()).try_for_each(|rank| self.fleet.send(rank, order))
    }

    /// Takes in a notice, and says whether the command can still succeed.
    fn note(&mut self, rank: usize, notice: Notice, outcome: &mut Outcome) -> Result<bool> {
        let member = &mut self.members[rank];
        match notice {
            Notice::Said(Message::Gather(bytes)) => member.gathering = Some(bytes),
            Notice::Said(Message::Found(finding)) => {
                outcome.findings.push(finding);
                return Ok(!self.hasty);
            }
            Notice::Said(Message::Backend(backend)) => outcome.backend = backend,
            Notice::Said(Message::Done(score)) => {
                member.done = true;
                outcome.score += score;
            }
            Notice::Said(Message::Failed(finding)) => {
                outcome.findings.push(finding);
                return Ok(false);
            }
            Notice::Ended(ending) => {
                member.ending = Some(ending);
                return Ok(false);
            }
            Notice::Printed(text) if !text.trim().is_empty() => {
                outcome.output.push(Output { rank, text })
            }
            Notice::Inspected => member.inspected = true,
            Notice::Traced(events, lost) => self
                .timeline
                .iter_mut()
                .try_for_each(|timeline| timeline.events(rank, &events, lost))?,
            Notice::Printed(_) | Notice::Introduction(_) => {}
        }
        Ok(true)
    }

    fn follow(&mut self, limit: Duration) -> Result<Outcome> {
        let deadline = Instant::now() + limit;
        let (mut outcome, mut timed_out, mut broken) = (Outcome::default(), false, false);
        while !broken && !timed_out && !self.members.iter().all(|member| member.done) {
            if let Some((rank, notice)) = self.fleet.receive(deadline)? {
                broken = !self.note(rank, notice, &mut outcome)?;
            }
            timed_out = !broken && Instant::now() >= deadline;
            if self.members.iter().all(|member| member.gathering.is_some()) {
                let all =
                    self.members.iter_mut().filter_map(|member| member.gathering.take()).collect();
                self.broadcast(&Order::Tell(Command::Gathered(all)))?;
            }
        }
        if broken || timed_out || !outcome.findings.is_empty() {
            if timed_out {
                self.order_all(&Order::Inspect, |member| member.inspected, &mut outcome)?;
            }
            let members = self.kill(&mut outcome)?;
            outcome
                .findings
                .sort_by_key(|finding| (std::cmp::Reverse(finding.cause), finding.rank));
            let mut first = explain_deaths(&members);
            if timed_out && first.is_empty() {
                first = explain_timeout(&members, limit);
            }
            outcome.findings.splice(0..0, first);
        }
        outcome.output.sort_by_key(|output| output.rank);
        Ok(outcome)
    }

    /// Gives `order`, and waits until each worker has ended or `obeyed`.
    fn order_all(
        &mut self,
        order: &Order,
        obeyed: fn(&Member) -> bool,
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.broadcast(order)?;
        let deadline = Instant::now() + KILL_PATIENCE;
        while let Some(late) =
            self.members.iter().position(|member| member.ending.is_none() && !obeyed(member))
        {
            let Some((rank, notice)) = self.fleet.receive(deadline)? else {
                bail!(
                    "the worker of rank {late} cannot be killed; its driver or its host may be stuck"
                );
            };
            self.note(rank, notice, outcome)?;
        }
        Ok(())
    }

    /// Kills the workers, and says how each ended.
    fn kill(&mut self, outcome: &mut Outcome) -> Result<Vec<Member>> {
        self.order_all(&Order::Stop, |_| false, outcome)?;
        Ok(std::mem::take(&mut self.members))
    }
}
