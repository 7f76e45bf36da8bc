//! Turning the last state of killed workers into findings.
//!
//! When one rank hangs, the others soon wait for it, and all look alike at the deadline. So the
//! workers are put in order of [`Suspicion`], and a kernel that only waits for a rank which is
//! [`HeldUp`] gets a finding that is incidental.

use std::collections::{BTreeMap, BTreeSet};

use gin_api::{Finding, Kind};
use gin_nic::trace::TraceEvent;
use gin_report::words::{count, name_ranks};
use gin_worker::{BlockState, Snapshot};

use crate::pool::deadline::Cutoff;
use crate::pool::member::Member;
use crate::process::orders::WorkerState;

/// Who is to blame, most likely first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    Stopped,
    /// Busy with something that needs no other rank, or inside a host call of the library.
    Stuck,
    WaitingInKernel,
    WaitingOnHost,
}

/// A worker whose last state is known.
struct Ended<'a> {
    rank: usize,
    member: &'a Member,
    state: &'a WorkerState,
}

impl<'a> Ended<'a> {
    fn among(members: &'a [Member]) -> impl Iterator<Item = Self> {
        let ended = |(rank, member): (usize, &'a Member)| {
            Some(Self { rank, member, state: member.ending.as_ref()? })
        };
        members.iter().enumerate().filter_map(ended)
    }

    /// Such as ` while running a kernel`.
    fn during(&self) -> String {
        let activity = &self.state.snapshot.activity;
        if activity.what.is_empty() { String::new() } else { format!(" while {activity}") }
    }

    fn with_activity(&self, kind: Kind, message: String) -> Finding {
        Finding::new(self.rank, kind, message).with("activity", self.state.snapshot.activity.name())
    }

    fn stuck(&self, message: String) -> Finding {
        self.with_activity(Kind::Stuck, message).with("stopped", self.state.was_stopped)
    }

    fn suspicion(&self) -> Suspicion {
        let blocks = &self.state.snapshot.blocks;
        if self.state.was_stopped {
            Suspicion::Stopped
        } else if self.member.waits_for_peers() {
            Suspicion::WaitingOnHost
        } else if !blocks.is_empty() && blocks.iter().all(|block| block.waiting) {
            Suspicion::WaitingInKernel
        } else {
            Suspicion::Stuck
        }
    }
}

/// A finding for each worker that died by itself.
pub(crate) fn explain_deaths(members: &[Member]) -> Vec<Finding> {
    let explain = |worker: Ended| {
        let WorkerState { death, signal, snapshot, .. } = worker.state;
        let message = format!("the worker {}{}", death.as_ref()?, worker.during());
        let crash = worker.with_activity(Kind::Crash, message);
        Some(crash.with("signal", signal.as_deref()).with("in_kernel", !snapshot.blocks.is_empty()))
    };
    Ended::among(members).filter_map(explain).collect()
}

/// The ranks that are held up by themselves, and those that wait for one of them, directly or not.
/// Ranks that only wait for each other are not among them: nothing else explains their hang.
struct HeldUp(BTreeSet<usize>);

impl HeldUp {
    fn among(workers: &[Ended]) -> Self {
        let mut found = Vec::new();
        // By the rank that they wait for. Under `None` are those that may be waiting for any.
        let mut waiters = BTreeMap::<Option<usize>, Vec<usize>>::new();
        for worker in workers {
            let blocks = &worker.state.snapshot.blocks;
            if worker.suspicion() <= Suspicion::Stuck || blocks.iter().any(|it| !it.needs_peers) {
                found.push(worker.rank);
            }
            blocks.iter().for_each(|it| waiters.entry(it.hang.peer).or_default().push(worker.rank));
        }
        let mut held_up = BTreeSet::new();
        while let Some(rank) = found.pop() {
            held_up.insert(rank);
            found.extend([Some(rank), None].iter().filter_map(|it| waiters.remove(it)).flatten());
        }
        Self(held_up)
    }

    fn explains(&self, block: &BlockState) -> bool {
        block.needs_peers && block.hang.peer.map_or(!self.0.is_empty(), |it| self.0.contains(&it))
    }
}

/// What every rank was doing at the cutoff, starting with those that the rest were waiting for.
pub(crate) fn explain_cutoff(members: &[Member], cutoff: Cutoff) -> Vec<Finding> {
    let mut workers = Vec::from_iter(Ended::among(members));
    workers.sort_by_key(|worker| (worker.suspicion(), worker.rank));
    let worst = workers.first().map(Ended::suspicion);
    let is_suspect = |worker: &Ended| Some(worker.suspicion()) == worst;
    let suspects = Vec::from_iter(workers.iter().filter(|it| is_suspect(it)).map(|it| it.rank));
    let are_all_suspects = suspects.len() == members.len();
    let held_up = HeldUp::among(&workers);
    let is_standstill = matches!(cutoff, Cutoff::Standstill(_));
    let mut findings = Vec::new();
    for worker in &workers {
        let (rank, during) = (worker.rank, worker.during());
        let is_awaited = is_suspect(worker) && !are_all_suspects;
        let awaited = if is_awaited { "; the other ranks were waiting for it" } else { "" };
        findings.extend(match worker.suspicion() {
            Suspicion::Stopped if worker.member.is_silent => {
                let message = "no answer came; it may have been killed, frozen or cut off";
                Some(Finding::new(rank, Kind::Stuck, message))
            }
            Suspicion::Stopped => {
                Some(worker.stuck(format!("{cutoff}: the worker stopped{during}{awaited}")))
            }
            Suspicion::Stuck => Some(worker.stuck(format!("{cutoff}{during}{awaited}"))),
            Suspicion::WaitingInKernel => None,
            Suspicion::WaitingOnHost if are_all_suspects => {
                let advice = if is_standstill {
                    "the case's ranks are out of step"
                } else {
                    "the case needs longer, or its ranks are out of step"
                };
                Some(worker.with_activity(Kind::OutOfTime, format!("{cutoff}{during}: {advice}")))
            }
            Suspicion::WaitingOnHost => {
                let message = format!("waiting on the host for {}", name_ranks(&suspects));
                Some(Finding::new(rank, Kind::LeftWaiting, message))
            }
        });
        let Snapshot { blocks, unfinished, last_events, .. } = &worker.state.snapshot;
        findings.extend(blocks.iter().map(|state @ BlockState { block, hang, .. }| {
            let message = format!("{cutoff}{during}: block {block} was {}{awaited}", hang.message);
            if held_up.explains(state) {
                Finding::new(rank, Kind::LeftWaiting, message).involving(hang.peer)
            } else {
                Finding { rank, message, ..hang.clone() }
                    .with("unfinished", (!last_events.is_empty()).then_some(*unfinished))
            }
        }));
    }
    if is_standstill {
        for finding in findings.iter_mut().filter(|it| it.kind != Kind::LeftWaiting) {
            finding.message += "; nothing could end the wait";
            finding.fields.insert("standstill".into(), true.into());
        }
    }
    // A brief report shows only the first few.
    workers.sort_by_key(|worker| (worker.state.snapshot.unfinished == 0, worker.rank));
    findings.extend(workers.iter().filter_map(|worker| {
        Some(Finding::new(worker.rank, Kind::NicState, nic_state(&worker.state.snapshot)?))
    }));
    findings
}

fn nic_state(snapshot: &Snapshot) -> Option<String> {
    let list = |events: &[TraceEvent]| {
        events.iter().map(|event| format!("\n      {event}")).collect::<String>()
    };
    let Snapshot { unfinished, oldest_unfinished, last_events, .. } = snapshot;
    let requests = match unfinished {
        0 => "no unfinished requests".into(),
        _ => count(*unfinished as usize, "unfinished request"),
    };
    (!last_events.is_empty()).then(|| {
        let (oldest, last) = (list(oldest_unfinished), list(last_events));
        format!("the soft NIC had {requests}{oldest}\n    and its last events were{last}")
    })
}
