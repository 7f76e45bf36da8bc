//! One web page that needs nothing else, and runs no script.

use std::collections::{BTreeMap, BTreeSet};

use crate::describe::{Detail, known_defect};
use crate::events::{CaseResult, Run, Status};
use crate::hosts::{devices, locate, suspects};
use crate::report::Report;
use crate::words::{count, group_ranks, name_ranks, printable};

use crate::case_names::split_id;
use crate::view::View;

/// The grid shows at most this many ranks each way, and the set-up this many hosts.
const MOST_SHOWN: usize = 64;
const LISTED_FAILURES: usize = 8;

/// `raw`, safe in an element or in a quoted attribute.
pub fn text(raw: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(raw)).into_owned()
}

/// A whole page around `body`, which is HTML.
pub fn page(title: &str, body: &str) -> String {
    let (title, style) = (text(title), include_str!("page.css"));
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head><body><h1>{title}</h1>
{body}</body></html>
"#
    )
}

pub fn render(view: View) -> String {
    let Report { run, cases, .. } = view.report;
    let groups = cases.chunk_by(|a, b| split_id(&a.id).0 == split_id(&b.id).0);
    let body = format!(
        "{}{}{}{}{}\n<h2>Set-up</h2>{}\n<h2>Cases</h2>{}",
        result(view),
        counts(view.report),
        failures(view),
        notes(view),
        pair_grid(cases, run),
        set_up(run),
        groups.map(|cases| group(view, cases)).collect::<String>()
    );
    page(&format!("gin-tests: {} {}", run.target, run.target_version), &body)
}

/// Whether the run has passed, and if its cases do not say why not, the reason.
fn result(view: View) -> String {
    let Report { run, cases, .. } = view.report;
    if run.problem().is_none() && !cases.iter().any(|case| case.fails_the_run(view.strict)) {
        return r#"<h2 class="pass">Passed</h2>"#.into();
    }
    let title = if run.complete { "Not passed" } else { "Not passed: the run is not complete" };
    let details = [run.problem().map(str::to_owned), view.interruption().map(|(_, it)| it)];
    let details = details.iter().flatten().map(|it| format!("<pre>{}</pre>", text(it)));
    let suspects = suspects(run).into_iter().map(|it| format!("<p><b>{}</b></p>", text(&it)));
    format!(r#"<h2 class="fail">{title}</h2>{}"#, suspects.chain(details).collect::<String>())
}

fn counts(Report { run, summary, .. }: &Report) -> String {
    let part = |number: usize, what: &str| match number {
        0 => String::new(),
        _ => format!(" ({number} {what})"),
    };
    format!(
        r#"<p><b class="pass">{} passed</b>{}, <b class="fail">{} failed</b>{}, <b class="skip">{} skipped</b>, in {} s</p>"#,
        summary.pass,
        part(summary.self_tests, "of the suite itself"),
        summary.fail,
        part(summary.known, "by known defects"),
        summary.skip,
        run.seconds
    )
}

/// A line for each of the first cases that fail the run, with a link to the rest of it.
fn failures(view: View) -> String {
    let failed = view.report.cases.iter().filter(|case| case.fails_the_run(view.strict));
    let item = |case: &CaseResult| {
        let (id, headline) = (text(&case.id), text(&view.headline(case)));
        format!(r##"<li><a href="#{id}">{id}</a>: {headline}</li>"##)
    };
    let mut items: String = failed.clone().take(LISTED_FAILURES).map(item).collect();
    if let more @ 1.. = failed.skip(LISTED_FAILURES).count() {
        items += &format!("<li>and {more} more</li>");
    }
    if items.is_empty() { items } else { format!("<ul>{items}</ul>") }
}

/// A few lines, with the NIC's events and the worker's output folded beneath them.
fn findings(view: View, case: &CaseResult) -> String {
    let (brief, full) = (view.describe(case, Detail::Brief), view.details(case));
    if brief == full {
        return format!("<pre>{}</pre>", text(&full));
    }
    let (brief, full) = (text(&brief), text(&full));
    format!("<pre>{brief}</pre><details><summary>In full</summary><pre>{full}</pre></details>")
}

fn notes(view: View) -> String {
    let warning = |case: &CaseResult| {
        let (id, warning) = (text(&case.id), text(case.warning.as_ref()?));
        Some(format!(r#"<p class="known">Warning: {id}: {warning}</p>"#))
    };
    let notes = view.notes().into_iter().map(|note| format!("<p>{}</p>", text(&note)));
    view.report.cases.iter().filter_map(warning).chain(notes).collect()
}

fn set_up(run: &Run) -> String {
    if run.nic.is_empty() {
        return "<p>The run ended before it was settled.</p>".into();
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
            vec![format!("{} NIC, {} backend", run.nic, run.backend.as_deref().unwrap_or("no"))],
        ),
        ("hosts", hosts.iter().take(MOST_SHOWN).map(describe_host).chain(more).collect()),
        ("ranks", (0..run.ranks.min(MOST_SHOWN)).filter_map(used).collect()),
        ("seed", vec![format!("{}{}", run.seed, if run.chaos { ", with chaos" } else { "" })]),
        ("planted fault", run.fault.iter().map(ToString::to_string).collect()),
        ("set by the user", assignments(&run.variables)),
        ("set by the suite", assignments(&run.environment)),
        ("gin-tests", vec![run.suite_version.clone()]),
    ];
    let row = |(name, lines): &(&str, Vec<String>)| {
        let lines: Vec<_> = lines.iter().map(|line| text(line)).collect();
        format!("<tr><th>{name}</th><td>{}</td></tr>", lines.join("<br>"))
    };
    format!(
        "<table>{}</table>",
        rows.iter().filter(|(_, lines)| !lines.is_empty()).map(row).collect::<String>()
    )
}

fn pair_grid(cases: &[CaseResult], run: &Run) -> String {
    let mut pairs = BTreeMap::<_, BTreeSet<&str>>::new();
    for case in cases {
        for pair in case.findings.iter().filter_map(|found| Some((found.peer?, found.rank))) {
            pairs.entry(pair).or_default().insert(&case.id);
        }
    }
    let involved: BTreeSet<_> = pairs.keys().flat_map(|&(from, to)| [from, to]).collect();
    if involved.is_empty() {
        return String::new();
    }
    let shown = || involved.iter().take(MOST_SHOWN);
    let host = |rank: usize| match run.rank_hosts.get(rank) {
        Some(host) if run.hosts > 1 => format!("<br>{}", text(host)),
        _ => String::new(),
    };
    let cell = |pair| match pairs.get(&pair) {
        Some(ids) => format!(
            r#"<td class="hit" title="{}">{}</td>"#,
            text(&Vec::from_iter(ids.iter().copied()).join("\n")),
            ids.len()
        ),
        None => "<td></td>".into(),
    };
    let row = |&from: &usize| {
        format!(
            "<tr><th>from {from}{}</th>{}</tr>",
            host(from),
            shown().map(|&to| cell((from, to))).collect::<String>()
        )
    };
    let cut = if involved.len() > MOST_SHOWN {
        format!(" These are the first {MOST_SHOWN} of {} ranks.", involved.len())
    } else {
        String::new()
    };
    format!(
        r#"<h2>Pairs of ranks</h2><p>Each cell counts the cases in which data or a signal from one rank to another was lost or wrong.{cut}</p>
<div class="scroll"><table class="grid"><tr><td></td>{}</tr>{}</table></div>"#,
        shown().map(|to| format!("<th>to {to}{}</th>", host(*to))).collect::<String>(),
        shown().map(row).collect::<String>()
    )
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
fn group(view: View, cases: &[CaseResult]) -> String {
    let number = |kind: &str| cases.iter().filter(|case| verdict(view, case) == kind).count();
    let tallies = ["fail", "known", "pass", "skip"].into_iter().filter(|kind| number(kind) > 0);
    let tallies: Vec<_> = tallies
        .map(|kind| format!(r#"<span class="{kind}">{} {kind}</span>"#, number(kind)))
        .collect();
    let row = |case: &CaseResult| {
        let (kind, id) = (verdict(view, case), text(&case.id));
        let spent = || {
            format!(
                "{} in {} s",
                count(case.checks.unwrap_or(0) as usize, "check"),
                case.seconds.unwrap_or(0.0)
            )
        };
        let note = text(&case.reason.clone().or(known_defect(case)).unwrap_or_else(spent));
        let more = match kind {
            "fail" | "known" => {
                format!(r#"<tr class="more"><td colspan="3">{}</td></tr>"#, findings(view, case))
            }
            _ => String::new(),
        };
        format!(
            r#"<tr id="{id}"><td class="{kind}">{kind}</td><td>{id}</td><td>{note}</td></tr>{more}"#
        )
    };
    format!(
        "\n<details{}><summary><b>{}</b>: {}</summary><table class=\"cases\">{}</table></details>",
        if number("fail") > 0 { " open" } else { "" },
        text(split_id(&cases[0].id).0),
        tallies.join(", "),
        cases.iter().map(row).collect::<String>()
    )
}
