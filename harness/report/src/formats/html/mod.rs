//! One web page that needs nothing else, and runs no script.

mod cases;
mod pairs;
mod set_up;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::cases::Verdict;
use crate::hosts::suspects;
use crate::report::Report;
use crate::view::View;
use crate::words::printable;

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
    let run = &view.report.run;
    let body = html! {
        (result(view))
        (counts(view))
        (failures(view))
        (known_defects(view))
        (notes(view))
        (pairs::grid(view))
        (set_up::table(run))
        (cases::groups(view))
    };
    match run.target.as_str() {
        "" => page("gin-tests", body),
        target => page(&format!("gin-tests: {target} {}", run.target_version), body),
    }
}

/// Whether the run has passed, and if its cases do not say why not, the reason.
fn result(view: View) -> Markup {
    let Report { run, cases, .. } = view.report;
    if run.problem().is_none() && !cases.iter().any(|case| case.fails_the_run(view.strict)) {
        return match cases.iter().any(|case| case.planned) {
            true => html! { h2 { "A dry run: nothing was tested" } },
            false => html! { h2.pass { "Passed" } },
        };
    }
    html! {
        h2.fail { "Not passed" @if !run.complete { ": the run is not complete" } }
        @for suspect in suspects(run) { p.suspect { (suspect) } }
        @if let Some(problem) = run.problem() { pre { (problem) } }
        @if let Some((_, details)) = view.interruption() { pre { (details) } }
    }
}

fn counts(view: View) -> Markup {
    let Report { run, summary, cases, .. } = view.report;
    html! {
        @if !cases.is_empty() {
            p {
                b { (cases::counts(view, cases)) }
                @if summary.no_verdict > 0 { ", " (summary.no_verdict) " without a verdict" }
                ", in " (format!("{:.1}", run.seconds)) " s."
                @if summary.self_tests > 0 {
                    " Of the passes, " (summary.self_tests) " test the suite itself."
                }
            }
        }
    }
}

/// The failures that do not fail the run, folded. Each links to its findings.
fn known_defects(view: View) -> Markup {
    let is_known = |case: &&_| Verdict::of(view, case) == Verdict::Known;
    let known: Vec<_> = view.report.cases.iter().filter(is_known).collect();
    html! {
        @if !known.is_empty() {
            details {
                summary.known { "The known defects and limitations that showed" }
                ul {
                    @for case in known {
                        li { a href={ "#" (case.id) } { (case.id) } ": " (case.known.as_deref().unwrap_or_default()) }
                    }
                }
            }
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

fn notes(view: View) -> Markup {
    html! {
        @for case in &view.report.cases {
            @if let Some(warning) = &case.warning { p.known { "Warning: " (case.id) ": " (warning) } }
        }
        @for note in view.notes() { p { (note) } }
    }
}
