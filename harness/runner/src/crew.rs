//! One worker on every rank, as rank 0 sees them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gin_api::{Finding, Score};
use gin_worker::protocol::{Bytes, Config, Message};

use crate::diagnosis::{explain_deaths, explain_timeout};
use crate::events::Output;
use crate::orders::{Ending, Notice};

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
    pub inspected: bool,
    pub ending: Option<Ending>,
}

pub struct Crew {
    pub(crate) members: Vec<Member>,
    pub(crate) outcome: Outcome,
    /// A worker has failed or died, so the command cannot finish.
    pub(crate) broken: bool,
    /// When the last worker to say so was done.
    pub(crate) done_at: Instant,
    gathering: usize,
    done: usize,
    ended: usize,
}

impl Crew {
    pub fn new(ranks: usize) -> Self {
        let (members, outcome) = (vec![Member::default(); ranks], Outcome::default());
        Self {
            members,
            outcome,
            broken: false,
            done_at: Instant::now(),
            gathering: 0,
            done: 0,
            ended: 0,
        }
    }

    pub(crate) fn begin_command(&mut self) {
        self.members.iter_mut().for_each(|member| member.done = false);
        self.done = 0;
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done == self.members.len()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended == self.members.len()
    }

    /// Takes in a notice. If that completes an all-gather, gives what the ranks brought, less the
    /// empty parts at the end.
    pub fn note(&mut self, rank: usize, notice: Notice) -> Option<Vec<Bytes>> {
        let (member, outcome) = (&mut self.members[rank], &mut self.outcome);
        match notice {
            Notice::Said(Message::Gather(bytes)) => {
                self.gathering += usize::from(member.gathering.replace(bytes).is_none())
            }
            Notice::Said(Message::Found(finding)) => {
                outcome.findings.push(Finding { rank, ..finding })
            }
            Notice::Said(Message::Backend(backend)) => outcome.backend = backend,
            Notice::Said(Message::Done(score)) => {
                self.done += usize::from(!std::mem::replace(&mut member.done, true));
                self.done_at = Instant::now();
                outcome.score += score;
            }
            Notice::Said(Message::Failed(finding)) => {
                outcome.findings.push(Finding { rank, ..finding });
                self.broken = true;
            }
            Notice::Ended(ending) => {
                self.ended += usize::from(member.ending.replace(ending).is_none());
                self.broken = true;
            }
            Notice::Printed(text) if !text.trim().is_empty() => {
                outcome.output.push(Output { rank, text })
            }
            Notice::Inspected => member.inspected = true,
            Notice::Printed(_) | Notice::Traced(..) => {}
        }
        (self.gathering == self.members.len() && !self.broken).then(|| {
            self.gathering = 0;
            let mut all: Vec<_> =
                self.members.iter_mut().flat_map(|it| it.gathering.take()).collect();
            all.truncate(
                all.iter().rposition(|bytes| !bytes.0.is_empty()).map_or(0, |last| last + 1),
            );
            all
        })
    }

    /// The outcome of the command. `timed_out` is the deadline, if that passed.
    pub fn conclude(&mut self, timed_out: Option<Duration>) -> Outcome {
        let mut outcome = std::mem::take(&mut self.outcome);
        outcome.findings.sort_by_key(|finding| (std::cmp::Reverse(finding.cause), finding.rank));
        let mut first = explain_deaths(&self.members);
        if let Some(limit) = timed_out.filter(|_| first.is_empty()) {
            first = explain_timeout(&self.members, limit);
        }
        outcome.findings.splice(0..0, first);
        outcome.output.sort_by_key(|output| output.rank);
        outcome
    }
}
