//! Turning the last state of killed workers into findings.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gin_api::{Finding, Kind};
use gin_nic::trace::TraceEvent;
use gin_worker::{BlockState, Snapshot};

use crate::pool::member::Member;
use crate::process::orders::WorkerState;
use gin_report::words::{count, name_ranks};

fn endings(members: &[Member]) -> impl Iterator<Item = (usize, &Member, &WorkerState)> {
    members
        .iter()
        .enumerate()
        .filter_map(|(rank, member)| Some((rank, member, member.ending.as_ref()?)))
}

fn during(ending: &WorkerState) -> String {
    match ending.snapshot.activity.as_str() {
        "" => String::new(),
        activity => format!(" while {activity}"),
    }
}

/// What the worker was doing, less the point of the sweep.
fn activity(ending: &WorkerState) -> Option<&str> {
    ending.snapshot.activity.split(" [").next()
}

/// A finding for each worker that died by itself.
pub(crate) fn explain_deaths(members: &[Member]) -> Vec<Finding> {
    let explain = |(rank, _, ending): (usize, _, &WorkerState)| {
        let death = ending.death.as_ref()?;
        let message = format!("the worker {death}{}", during(ending));
        let crash = Finding::new(rank, Kind::Crash, message)
            .with("signal", ending.signal.as_deref())
            .with("activity", activity(ending))
            .with("in_kernel", !ending.snapshot.blocks.is_empty());
        Some(crash)
    };
    endings(members).filter_map(explain).collect()
}

/// Who is to blame, most likely first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    Stopped,
    /// Busy with something that needs no other rank, or inside a host call of the library.
    Stuck,
    WaitingInKernel,
    WaitingOnHost,
}

fn suspicion(member: &Member, ending: &WorkerState) -> Suspicion {
    let blocks = &ending.snapshot.blocks;
    if ending.was_stopped {
        Suspicion::Stopped
    } else if member.done || member.gathering.is_some() {
        Suspicion::WaitingOnHost
    } else if !blocks.is_empty() && blocks.iter().all(|block| block.waiting) {
        Suspicion::WaitingInKernel
    } else {
        Suspicion::Stuck
    }
}

/// The ranks that are held up by themselves, and those that wait for one of them, directly or not.
/// Ranks that only wait for each other are not among them: nothing else explains their hang.
struct HeldUp(BTreeSet<usize>);

impl HeldUp {
    fn among(ranked: &[(Suspicion, usize, &WorkerState)]) -> Self {
        let (mut found, mut waiters) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for &(suspicion, rank, ending) in ranked {
            let blocks = &ending.snapshot.blocks;
            if suspicion <= Suspicion::Stuck || blocks.iter().any(|block| !block.needs_peers) {
                found.push(rank);
            }
            blocks.iter().for_each(|it| waiters.entry(it.hang.peer).or_default().push(rank));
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

/// What every rank was doing at the deadline, starting with those that the rest were waiting for.
pub(crate) fn explain_timeout(members: &[Member], limit: Duration) -> Vec<Finding> {
    let mut ranked: Vec<_> = endings(members)
        .map(|(rank, member, ending)| (suspicion(member, ending), rank, ending))
        .collect();
    ranked.sort_by_key(|(suspicion, rank, _)| (*suspicion, *rank));
    let worst = ranked.first().map(|(suspicion, ..)| *suspicion);
    let suspects: Vec<_> = ranked
        .iter()
        .filter(|(suspicion, ..)| Some(*suspicion) == worst)
        .map(|(_, rank, _)| *rank)
        .collect();
    let held_up = HeldUp::among(&ranked);
    let mut findings = Vec::new();
    for (suspicion, rank, ending) in ranked {
        let say = |kind, message| Finding::new(rank, kind, message);
        let awaited = Some(suspicion) == worst && suspects.len() < members.len();
        let awaited = if awaited { "; the other ranks were waiting for it" } else { "" };
        let (late, during) = (format!("timed out after {} s", limit.as_secs_f64()), during(ending));
        let stuck = |message| {
            let stuck = say(Kind::Stuck, message).with("activity", activity(ending));
            stuck.with("stopped", ending.was_stopped)
        };
        findings.extend(match suspicion {
            Suspicion::Stopped => {
                Some(stuck(format!("{late}: the worker stopped{during}{awaited}")))
            }
            Suspicion::Stuck => Some(stuck(format!("{late}{during}{awaited}"))),
            Suspicion::WaitingInKernel => None,
            Suspicion::WaitingOnHost if awaited.is_empty() && Some(suspicion) == worst => {
                let message =
                    format!("{late}{during}: the case needs longer, or its ranks are out of step");
                Some(say(Kind::OutOfTime, message).with("activity", activity(ending)))
            }
            Suspicion::WaitingOnHost => {
                let message = format!("was waiting on the host for {}", name_ranks(&suspects));
                Some(say(Kind::LeftWaiting, message))
            }
        });
        let Snapshot { blocks, unfinished, last_events, .. } = &ending.snapshot;
        findings.extend(blocks.iter().map(|state @ BlockState { block, hang, .. }| {
            let message = format!("{late}{during}: block {block} was {}{awaited}", hang.message);
            let finding = if held_up.explains(state) {
                say(Kind::LeftWaiting, message)
            } else {
                Finding { fields: hang.fields.clone(), ..say(Kind::Hang, message) }
                    .with("unfinished", (!last_events.is_empty()).then_some(unfinished.0))
            };
            finding.involving(hang.peer)
        }));
    }
    findings.extend(endings(members).filter_map(|(rank, _, ending)| {
        Some(Finding::new(rank, Kind::NicState, nic_state(&ending.snapshot)?))
    }));
    findings
}

fn nic_state(snapshot: &Snapshot) -> Option<String> {
    let list = |events: &[TraceEvent]| {
        events.iter().map(|event| format!("\n      {event}")).collect::<String>()
    };
    let (open, oldest) = &snapshot.unfinished;
    let unfinished =
        format!("the soft NIC had {}{}", count(*open as usize, "unfinished request"), list(oldest));
    (!snapshot.last_events.is_empty()).then(|| {
        format!("{unfinished}\n    and its last events were{}", list(&snapshot.last_events))
    })
}
