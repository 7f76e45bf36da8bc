//! Turning the last state of killed workers into findings.

use std::time::Duration;

use gin_api::{Cause, DetailedFinding};
use gin_trace::TraceEvent;
use gin_worker::Snapshot;

use crate::pool::member::Member;
use crate::process::orders::Ending;
use gin_report::words::{count, name_ranks};

fn endings(members: &[Member]) -> impl Iterator<Item = (usize, &Member, &Ending)> {
    members
        .iter()
        .enumerate()
        .filter_map(|(rank, member)| Some((rank, member, member.ending.as_ref()?)))
}

fn during(ending: &Ending) -> String {
    match ending.snapshot.activity.as_str() {
        "" => String::new(),
        activity => format!(" while {activity}"),
    }
}

/// A finding for each worker that died by itself.
pub(crate) fn explain_deaths(members: &[Member]) -> Vec<DetailedFinding> {
    let explain = |(rank, _, ending): (usize, _, &Ending)| {
        let message = format!("the worker {}{}", ending.death.as_ref()?, during(ending));
        Some(DetailedFinding::new(rank, Cause::Crash, message))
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

fn suspicion(member: &Member, ending: &Ending) -> Suspicion {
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

/// What every rank was doing at the deadline, starting with those that the rest were waiting for.
pub(crate) fn explain_timeout(members: &[Member], limit: Duration) -> Vec<DetailedFinding> {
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
    let mut findings = Vec::new();
    for (suspicion, rank, ending) in ranked {
        let mut say = |message: String, peer| {
            let mut finding = DetailedFinding::new(rank, Cause::Timeout, message);
            finding.peer = peer;
            findings.push(finding)
        };
        let awaited = Some(suspicion) == worst && suspects.len() < members.len();
        let awaited = if awaited { "; the other ranks were waiting for it" } else { "" };
        let (late, during) = (format!("timed out after {} s", limit.as_secs_f64()), during(ending));
        match suspicion {
            Suspicion::Stopped => say(format!("{late}: the worker stopped{during}{awaited}"), None),
            Suspicion::Stuck => say(format!("{late}{during}{awaited}"), None),
            Suspicion::WaitingInKernel => {}
            Suspicion::WaitingOnHost if awaited.is_empty() && Some(suspicion) == worst => {
                say(
                    format!("{late}{during}: the case needs longer, or its ranks are out of step"),
                    None,
                );
            }
            Suspicion::WaitingOnHost => {
                say(format!("was waiting on the host for {}", name_ranks(&suspects)), None)
            }
        }
        for block in &ending.snapshot.blocks {
            say(
                format!("{late}{during}: block {} was {}{awaited}", block.block, block.doing),
                block.peer,
            );
        }
    }
    findings.extend(endings(members).filter_map(|(rank, _, ending)| {
        Some(DetailedFinding::new(rank, Cause::Timeout, nic_state(&ending.snapshot)?))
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
