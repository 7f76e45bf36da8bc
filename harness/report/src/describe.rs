//! A run, a failure and findings as text, which every format quotes.

use std::fmt::Write;

use gin_api::{Cause, Finding, SkipCause};

use crate::events::{CaseResult, Run};
use crate::hosts::locate;
pub use crate::hosts::suspects;
use crate::report::Report;
use crate::rerun::Rerun;
use crate::words::{count, group_ranks, one_line, printable};

const SHOWN_FINDINGS: usize = 16;
const SHOWN_OUTPUT_LINES: usize = 8;
const BRIEF_FINDINGS: usize = 3;
const BRIEF_OUTPUT_LINES: usize = 2;

/// How much is said of a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// A few lines, so that many failures fit on a terminal.
    Brief,
    Full,
}

/// The first line of output.
pub fn headline(run: &Run) -> String {
    let fault = run.fault.map_or(String::new(), |fault| format!(", fault {fault}"));
    let chaos = if run.chaos { ", chaos" } else { "" };
    let emulating = run.emulate.as_ref().map_or(String::new(), |system| format!(" as {system}"));
    let Run { target, target_version, device, seed, .. } = run;
    let nic = run.nic_in_words();
    let (ranks, hosts) = (count(run.ranks, "rank"), count(run.hosts, "host"));
    format!(
        "gin-tests: target {target} {target_version}{emulating}, device {device}, {nic}; {ranks} on {hosts}, seed {seed}{fault}{chaos}"
    )
}

/// The line that tells what the environment has chosen in place of a flag.
pub fn inherited(run: &Run) -> Option<String> {
    let all: Vec<_> = run.inherited.iter().map(|(name, it)| format!("{name}={it:?}")).collect();
    (!all.is_empty()).then(|| format!("From the environment: {}.", all.join(", ")))
}

/// What the library said that it cannot do here, which limits what a pass shows.
pub fn limits(run: &Run) -> Option<String> {
    let support = run.support?;
    let all = [
        (support.full_connection, "connections along rails only"),
        (support.strong_signals, "no strong signals"),
        (support.va_signals, "no VA signals"),
    ];
    let lacking = all.iter().filter(|(has, _)| !has).map(|(_, limit)| limit.to_string());
    let cells = support.cells.map(|most| format!("{most} signals and counters at most"));
    let limits: Vec<_> = lacking.chain(cells).collect();
    (!limits.is_empty()).then(|| format!("GIN is limited on this system: {}.", limits.join(", ")))
}

/// The hint for someone who has left out the launcher.
pub fn lone_rank(Report { run, cases, .. }: &Report) -> Option<String> {
    let has_skipped = cases.iter().any(|case| case.skip_cause == Some(SkipCause::Job));
    (run.ranks == 1 && has_skipped).then(|| {
        "This job had 1 rank, and most cases need more. Start it with: mpirun -np 2".into()
    })
}

/// The warning for a run whose cases say nothing about GIN, though it may have passed.
pub fn gin_untested(Report { run, summary, cases, .. }: &Report) -> Option<String> {
    if run.backend.is_none() && !cases.is_empty() {
        let gate = run.turned_off_by.as_ref().and_then(|name| run.gates.get_key_value(name));
        let setting =
            gate.map_or(String::new(), |(name, value)| match run.variable_files.get(name) {
                Some(file) => format!(" ({name}={value} in {file})"),
                None => format!(" ({name}={value})"),
            });
        return Some(format!("GIN was not tested: the settings turn it off{setting}."));
    }
    (summary.self_tests > 0 && summary.self_tests == summary.pass + summary.fail)
        .then(|| "GIN was not tested: only the suite's self-tests ran.".into())
}

/// The known defect by which `case` fails, with its severity and workaround, on one line.
pub fn known_defect(case: &CaseResult) -> Option<String> {
    let mut text = case.known.clone()?;
    for (name, value) in [("severity", &case.severity), ("workaround", &case.workaround)] {
        text.extend(value.iter().map(|value| format!("; {name}: {value}")));
    }
    Some(one_line(&text))
}

/// The findings, the output and the command that repeats the case.
pub fn describe_failure(case: &CaseResult, run: &Run, rerun: &Rerun, detail: Detail) -> String {
    let title = format!("FAIL {} ({})", case.id, case.cause.unwrap_or(Cause::Error));
    describe_case(&title, case, run, rerun, detail)
}

/// The same for the case that was running when the run was stopped.
pub fn describe_interruption(
    case: &CaseResult,
    run: &Run,
    rerun: &Rerun,
    detail: Detail,
) -> String {
    describe_case(&format!("INTERRUPTED {}", case.id), case, run, rerun, detail)
}

fn describe_case(
    title: &str,
    case: &CaseResult,
    run: &Run,
    rerun: &Rerun,
    detail: Detail,
) -> String {
    let (Run { target, target_version, .. }, nic) = (run, run.nic_in_words());
    let backend = run.backend.as_deref().unwrap_or("no backend");
    let mut text = format!("{title}   {target} {target_version}, {backend}, {nic}\n");
    text += &list_findings(&case.findings, run, detail);
    let first_rank = case.findings.first().map(|found| found.rank);
    if let Some(output) =
        case.output.iter().find(|output| Some(output.rank) == first_rank).or(case.output.first())
    {
        let lines = if detail == Detail::Brief { BRIEF_OUTPUT_LINES } else { SHOWN_OUTPUT_LINES };
        let (rank, end) = (locate(&[output.rank], run), quote_last(&output.text, lines));
        let _ = writeln!(text, "  the end of the output of {rank}:\n{end}");
    }
    if let Some(defect) = known_defect(case) {
        let _ = writeln!(text, "  {}: {defect}", case.known_as());
    }
    if let Some(warning) = &case.warning {
        let _ = writeln!(text, "  warning: {}", one_line(warning));
    }
    let seed = case.seed.unwrap_or(run.seed);
    printable(&(text + &rerun.of_case(&case.id, seed)))
}

/// The known defect or first finding of a failure, or the reason for a skip.
pub fn why(case: &CaseResult, run: &Run) -> Option<String> {
    // With one host its name tells nothing, and would make equal failures of two runs differ.
    let place = |rank| if run.hosts > 1 { locate(&[rank], run) } else { format!("rank {rank}") };
    let finding = case.findings.first().map(|it| format!("{}: {}", place(it.rank), it.message));
    case.known
        .as_ref()
        .map(|defect| format!("{}: {defect}", case.known_as()))
        .or(finding)
        .or(case.reason.clone())
}

/// The last lines of a worker's output, indented.
pub fn quote_end(output: &str) -> String {
    quote_last(output, SHOWN_OUTPUT_LINES)
}

fn quote_last(output: &str, most: usize) -> String {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(most)..];
    last.iter().map(|line| format!("    | {line}")).collect::<Vec<_>>().join("\n")
}

/// A line for each finding. One that several ranks made appears once.
pub fn describe_findings(findings: &[Finding], run: &Run) -> String {
    list_findings(findings, run, Detail::Full)
}

pub fn list_findings(findings: &[Finding], run: &Run, detail: Detail) -> String {
    let (mut text, size) = (String::new(), run.ranks.max(1));
    let keyed = findings.iter().map(|found| {
        let behind = found.peer.map(|peer| (found.rank + size - peer % size) % size);
        let message = match detail {
            Detail::Brief => found.message.lines().next().unwrap_or_default(),
            Detail::Full => &found.message,
        };
        (found.rank, (&found.params, behind, message))
    });
    let groups = group_ranks(keyed);
    let most = if detail == Detail::Brief { BRIEF_FINDINGS } else { SHOWN_FINDINGS };
    for ((params, behind, message), ranks) in groups.iter().take(most) {
        let params = if params.is_empty() { String::new() } else { format!("[{params}] ") };
        let peer = match (behind, &ranks[..]) {
            (None, _) => String::new(),
            (Some(behind), [rank]) => {
                format!(", from {}", locate(&[(rank + size - behind) % size], run))
            }
            (Some(0), _) => ", each as its own peer".into(),
            (Some(1), _) => ", each with the previous rank as its peer".into(),
            (Some(behind), _) if behind + 1 == size => {
                ", each with the next rank as its peer".into()
            }
            (Some(behind), _) => format!(", each with the rank {behind} places back as its peer"),
        };
        let _ = writeln!(text, "  {params}{}{peer}: {message}", locate(ranks, run));
    }
    if groups.len() > most {
        let _ = writeln!(text, "  and {} more in the report", groups.len() - most);
    }
    text
}
