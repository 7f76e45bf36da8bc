//! A run, a failure and findings as text, which every format quotes.

use std::fmt::Write;

use gin_api::{Cause, DetailedFinding};

use crate::events::{CaseResult, Run};
use crate::words::{count, group_ranks, name_ranks, printable};

const SHOWN_FINDINGS: usize = 16;
const SHOWN_OUTPUT_LINES: usize = 8;

/// The first line of output.
pub fn headline(run: &Run) -> String {
    let fault = run.fault.map_or(String::new(), |fault| format!(", fault {fault}"));
    let chaos = if run.chaos { ", chaos" } else { "" };
    let Run { target, target_version, device, nic, seed, .. } = run;
    let (ranks, hosts) = (count(run.ranks, "rank"), count(run.hosts, "host"));
    format!(
        "gin-tests: target {target} {target_version}, device {device}, {nic} NIC; {ranks} on {hosts}, seed {seed}{fault}{chaos}"
    )
}

/// The findings, the output and the command that repeats the case.
pub fn describe_failure(case: &CaseResult, run: &Run, rerun_flags: &str) -> String {
    let Run { target, target_version, nic, ranks, .. } = run;
    let (id, cause) = (&case.id, case.cause.unwrap_or(Cause::Error));
    let backend = run.backend.as_deref().unwrap_or("no backend");
    let mut text =
        format!("FAIL {id} ({cause})   {target} {target_version}, {backend}, {nic} NIC\n");
    text += &describe_findings(&case.findings, run);
    let first_rank = case.findings.first().map(|found| found.rank);
    if let Some(output) =
        case.output.iter().find(|output| Some(output.rank) == first_rank).or(case.output.first())
    {
        let _ = writeln!(
            text,
            "  the end of rank {}'s output:\n{}",
            output.rank,
            quote_end(&output.text)
        );
    }
    if let Some(defect) = &case.known {
        let _ = writeln!(text, "  known defect: {defect}");
    }
    let seed = case.seed.unwrap_or(run.seed);
    printable(&format!(
        "{text}  rerun: mpirun -np {ranks} gin-tests --exact {id} --seed {seed}{rerun_flags}"
    ))
}

/// The known defect or first finding of a failure, or the reason for a skip.
pub fn why(case: &CaseResult) -> Option<String> {
    let finding =
        case.findings.first().map(|first| format!("rank {}: {}", first.rank, first.message));
    case.known
        .as_ref()
        .map(|defect| format!("known defect: {defect}"))
        .or(finding)
        .or(case.reason.clone())
}

/// The last lines of a worker's output, indented.
pub fn quote_end(output: &str) -> String {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(SHOWN_OUTPUT_LINES)..];
    last.iter().map(|line| format!("    | {line}")).collect::<Vec<_>>().join("\n")
}

/// A line for each finding. One that several ranks made appears once.
pub fn describe_findings(findings: &[DetailedFinding], run: &Run) -> String {
    let mut text = String::new();
    let size = run.ranks.max(1);
    let keyed = findings.iter().map(|found| {
        let behind = found.peer.map(|peer| (found.rank + size - peer % size) % size);
        (found.rank, (&found.params, behind, &found.message))
    });
    let groups = group_ranks(keyed);
    for ((params, behind, message), ranks) in groups.iter().take(SHOWN_FINDINGS) {
        let params = if params.is_empty() { String::new() } else { format!("[{params}] ") };
        let host = run.rank_hosts.get(ranks[0]).filter(|_| ranks.len() == 1);
        let host = host.map_or(String::new(), |host| format!(" ({})", host.escape_debug()));
        let peer = match (behind, &ranks[..]) {
            (None, _) => String::new(),
            (Some(behind), [rank]) => format!(", from rank {}", (rank + size - behind) % size),
            (Some(0), _) => ", each from itself".into(),
            (Some(1), _) => ", each from the rank before".into(),
            (Some(behind), _) => format!(", each from {behind} ranks before"),
        };
        let _ = writeln!(text, "  {params}{}{host}{peer}: {message}", name_ranks(ranks));
    }
    if groups.len() > SHOWN_FINDINGS {
        let _ = writeln!(text, "  and {} more in the report", groups.len() - SHOWN_FINDINGS);
    }
    text
}
