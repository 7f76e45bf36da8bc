//! What the findings of failed tasks say about hosts, where no transfer can be judged.

use gin_api::{Cause, FailedConnection, Finding, Kind};
use gin_report::events::Suspect;
use itertools::Itertools;

use crate::suspects::hosts::Hosts;

/// The findings of one task that are no mere effect of another rank's failure.
fn causes(findings: &[Finding]) -> Vec<&Finding> {
    let having = |cause| findings.iter().filter(move |it| it.cause == cause);
    let stuck = findings.iter().filter(|it| it.kind == Kind::Stuck);
    let kinds =
        [having(Cause::Crash).collect_vec(), having(Cause::Error).collect(), stuck.collect()];
    kinds.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

/// The host whose workers, and no others, broke each of `tasks`.
pub(crate) fn sole_breaker(hosts: &Hosts, tasks: &[Vec<Finding>]) -> Option<Suspect> {
    let by_task = tasks.iter().map(|findings| causes(findings)).collect_vec();
    let all = || by_task.iter().flatten();
    let host = all().map(|it| hosts.of(it.rank)).all_equal_value().ok()?;
    let first = by_task.iter().all(|causes| !causes.is_empty()).then(|| by_task[0][0])?;
    let why = format!("its workers alone broke every follow-up exchange: {}", first_line(first));
    Some(hosts.suspect(host, all().map(|it| it.rank), why))
}

/// One host's error about a connection to another.
struct Complaint<'a> {
    by: usize,
    about: usize,
    was_answered: bool,
    finding: &'a Finding,
}

/// The host that every failed connection has at one end, or both if they all have the same ends.
pub(crate) fn unreachable<'a>(
    hosts: &Hosts,
    findings: impl Iterator<Item = &'a Finding>,
) -> Vec<Suspect> {
    let complaint = |finding: &'a Finding| {
        let by = hosts.of(finding.rank);
        let FailedConnection { addresses, was_answered } = finding.connection.as_ref()?;
        let about = addresses.iter().filter_map(|it| hosts.at(*it)).find(|it| *it != by)?;
        Some(Complaint { by, about, was_answered: *was_answered, finding })
    };
    let (answered, unanswered): (Vec<_>, Vec<_>) =
        findings.filter_map(complaint).partition(|it| it.was_answered);
    // A rank that gives up closes its sockets, so healthy hosts then refuse each other. Refusals
    // count only where nothing else failed, as behind a firewall that rejects.
    let complaints = if unanswered.is_empty() { answered } else { unanswered };
    let Some(first) = complaints.first() else { return Vec::new() };
    // A host whose own link is down learns that at once, so it tends to complain first.
    let ends = [first.by, first.about].into_iter();
    let common = ends.filter(|&host| complaints.iter().all(|it| it.by == host || it.about == host));
    let common = common.collect_vec();
    // The first error ends a start, so it hides the connections that would have failed later.
    let doubt =
        if common.len() > 1 { " (either end, or the whole network, may be down)" } else { "" };
    let suspect = |host| {
        let others = complaints.iter().map(|it| if it.by == host { it.about } else { it.by });
        let why = format!(
            "connections between it and {} fail{doubt}: rank {}: {}",
            hosts.list(others),
            first.finding.rank,
            first_line(first.finding)
        );
        hosts.suspect(host, hosts.ranks(host).iter().copied(), why)
    };
    common.into_iter().map(suspect).collect()
}

fn first_line(finding: &Finding) -> &str {
    finding.message.lines().next().unwrap_or_default()
}
