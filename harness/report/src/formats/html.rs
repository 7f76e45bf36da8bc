//! One web page that needs nothing else, and runs no script.

use std::collections::{BTreeMap, BTreeSet};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::case_names::split_id;
use crate::describe::{Detail, known_defect};
use crate::events::{CaseResult, Run, Status};
use crate::hosts::{devices, locate, suspects};
use crate::report::Report;
use crate::view::View;
use crate::words::{count, group_ranks, name_ranks, printable};

/// The grid shows at most this many ranks each way, and the set-up this many hosts.
const MOST_SHOWN: usize = 64;
const LISTED_FAILURES: usize = 8;

/// A whole page around `body`. Markup is escaped as it is built, and control characters here.
pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    printable(&page.into_string()) + "\n"
}

/// Each of `lines` on a line of its own.
pub fn lines(lines: &[String]) -> Markup {
    html! {
        @for (index, line) in lines.iter().enumerate() {
            @if index > 0 { br; }
            (line)
        }
    }
}

pub fn render(view: View) -> String {
    let Report { run, cases, .. } = view.report;
    let groups = cases.chunk_by(|a, b| split_id(&a.id).0 == split_id(&b.id).0);
    let body = html! {
        (result(view))
        (counts(view.report))
        (failures(view))
        (notes(view))
        (pair_grid(cases, run))
        h2 { "Set-up" }
        (set_up(run))
        h2 { "Cases" }
        @for cases in groups { (group(view, cases)) }
    };
    page(&format!("gin-tests: {} {}", run.target, run.target_version), body)
}

/// Whether the run has passed, and if its cases do not say why not, the reason.
fn result(view: View) -> Markup {
    let Report { run, cases, .. } = view.report;
    if run.problem().is_none() && !cases.iter().any(|case| case.fails_the_run(view.strict)) {
        return html! { h2.pass { "Passed" } };
    }
    html! {
        h2.fail { "Not passed" @if !run.complete { ": the run is not complete" } }
        @for suspect in suspects(run) { p { b { (suspect) } } }
        @if let Some(problem) = run.problem() { pre { (problem) } }
        @if let Some((_, details)) = view.interruption() { pre { (details) } }
    }
}

fn counts(Report { run, summary, .. }: &Report) -> Markup {
    html! {
        p {
            b.pass { (summary.pass) " passed" }
            @if summary.self_tests > 0 { " (" (summary.self_tests) " of the suite itself)" }
            ", " b.fail { (summary.fail) " failed" }
            @if summary.known > 0 { " (" (summary.known) " by known defects)" }
            ", " b.skip { (summary.skip) " skipped" }
            ", in " (run.seconds) " s"
        }
    }
}

/// A line for each of the first cases that fail the run, with a link to the rest of it.
fn failures(view: View) -> Markup {
    let failed: Vec<_> =
        view.report.cases.iter().filter(|it| it.fails_the_run(view.strict)).collect();
    html! {
        @if !failed.is_empty() {
            ul {
                @for case in failed.iter().take(LISTED_FAILURES) {
                    li { a href={ "#" (case.id) } { (case.id) } ": " (view.headline(case)) }
                }
                @if failed.len() > LISTED_FAILURES {
                    li { "and " (failed.len() - LISTED_FAILURES) " more" }
                }
            }
        }
    }
}

/// A few lines, with the NIC's events and the worker's output folded beneath them.
fn findings(view: View, case: &CaseResult) -> Markup {
    let (brief, full) = (view.describe(case, Detail::Brief), view.details(case));
    html! {
        pre { (brief) }
        @if full != brief { details { summary { "In full" } pre { (full) } } }
    }
}

fn notes(view: View) -> Markup {
    html! {
        @for case in &view.report.cases {
            @if let Some(warning) = &case.warning { p.known { "Warning: " (case.id) ": " (warning) } }
        }
        @for note in view.notes() { p { (note) } }
    }
}

fn set_up(run: &Run) -> Markup {
    if run.nic.is_empty() {
        return html! { p { "The run ended before it was settled." } };
    }
    let describe_host = |(host, ranks): &(&String, Vec<usize>)| {
        let has = run.machines.iter().find(|machine| machine.host == **host).map(|machine| {
            let parts = [
                count(machine.cpus, "CPU"),
                count(machine.gpus.len(), "GPU"),
                count(machine.nics.len(), "RDMA NIC"),
            ];
            format!("; {}", parts.join(", "))
        });
        format!("{host}: {}{}", name_ranks(ranks), has.unwrap_or_default())
    };
    let hosts = group_ranks(run.rank_hosts.iter().enumerate());
    let more = (hosts.len() > MOST_SHOWN).then(|| format!("and {} more", hosts.len() - MOST_SHOWN));
    let assignments = |variables: &BTreeMap<String, String>| {
        variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
    };
    let used = |rank| devices(rank, run).map(|_| locate(&[rank], run));
    let rows: [(&str, Vec<String>); 10] = [
        ("emulated system", run.emulate.iter().cloned().collect()),
        (
            "device",
            vec![
                run.gpu.as_ref().map_or(run.device.clone(), |gpu| format!("{}, {gpu}", run.device)),
            ],
        ),
        (
            "network",
            vec![format!(
                "{}, {} backend",
                run.nic_in_words(),
                run.backend.as_deref().unwrap_or("no")
            )],
        ),
        ("hosts", hosts.iter().take(MOST_SHOWN).map(describe_host).chain(more).collect()),
        ("ranks", (0..run.ranks.min(MOST_SHOWN)).filter_map(used).collect()),
        ("seed", vec![format!("{}{}", run.seed, if run.chaos { ", with chaos" } else { "" })]),
        ("planted fault", run.fault.iter().map(ToString::to_string).collect()),
        ("set by the user", assignments(&run.variables)),
        ("set by the suite", assignments(&run.environment)),
        ("gin-tests", vec![run.suite_version.clone()]),
    ];
    html! {
        table {
            @for (name, values) in rows.iter().filter(|(_, values)| !values.is_empty()) {
                tr { th { (name) } td { (lines(values)) } }
            }
        }
    }
}

fn pair_grid(cases: &[CaseResult], run: &Run) -> Markup {
    let mut pairs = BTreeMap::<_, BTreeSet<&str>>::new();
    for case in cases {
        for pair in case.findings.iter().filter_map(|found| Some((found.peer?, found.rank))) {
            pairs.entry(pair).or_default().insert(&case.id);
        }
    }
    let involved: BTreeSet<_> = pairs.keys().flat_map(|&(from, to)| [from, to]).collect();
    if involved.is_empty() {
        return Markup::default();
    }
    let shown = || involved.iter().copied().take(MOST_SHOWN);
    let title = |direction: &str, rank: usize| {
        let host = run.rank_hosts.get(rank).filter(|_| run.hosts > 1);
        html! { th { (direction) " " (rank) @if let Some(host) = host { br; (host) } } }
    };
    let cell = |from, to| match pairs.get(&(from, to)) {
        Some(ids) => {
            html! { td.hit title=(Vec::from_iter(ids.iter().copied()).join("\n")) { (ids.len()) } }
        }
        None => html! { td {} },
    };
    html! {
        h2 { "Pairs of ranks" }
        p {
            "Each cell counts the cases in which data or a signal from one rank to another was lost or wrong."
            @if involved.len() > MOST_SHOWN {
                " These are the first " (MOST_SHOWN) " of " (involved.len()) " ranks."
            }
        }
        div.scroll {
            table.grid {
                tr { td {} @for to in shown() { (title("to", to)) } }
                @for from in shown() {
                    tr { (title("from", from)) @for to in shown() { (cell(from, to)) } }
                }
            }
        }
    }
}

fn verdict(view: View, case: &CaseResult) -> &'static str {
    match case.status {
        _ if case.fails_the_run(view.strict) => "fail",
        Status::Fail => "known",
        Status::Pass => "pass",
        Status::Skip => "skip",
    }
}

/// Open if it has a failure.
fn group(view: View, cases: &[CaseResult]) -> Markup {
    let number = |kind: &str| cases.iter().filter(|case| verdict(view, case) == kind).count();
    let kinds = ["fail", "known", "pass", "skip"].into_iter().filter(|kind| number(kind) > 0);
    html! {
        details open[number("fail") > 0] {
            summary {
                b { (split_id(&cases[0].id).0) } ": "
                @for (index, kind) in kinds.enumerate() {
                    @if index > 0 { ", " }
                    span class=(kind) { (number(kind)) " " (kind) }
                }
            }
            table.cases { @for case in cases { (row(view, case)) } }
        }
    }
}

fn row(view: View, case: &CaseResult) -> Markup {
    let kind = verdict(view, case);
    let spent = || {
        let checks = count(case.checks.unwrap_or(0) as usize, "check");
        format!("{checks} in {} s", case.seconds.unwrap_or(0.0))
    };
    let note = case.reason.clone().or(known_defect(case)).unwrap_or_else(spent);
    html! {
        tr id=(case.id) { td class=(kind) { (kind) } td { (case.id) } td { (note) } }
        @if matches!(kind, "fail" | "known") { tr.more { td colspan="3" { (findings(view, case)) } } }
    }
}
