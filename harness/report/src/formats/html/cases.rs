//! Every case, by group.

use maud::{Markup, html};

use crate::case_names::split_id;
use crate::describe::Detail;
use crate::events::{CaseResult, Status};
use crate::view::View;
use crate::words::count;

/// What the page calls a case's outcome. It is also a class of the style sheet.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Verdict {
    Fail,
    Known,
    Pass,
    Planned,
    Skip,
}

impl Verdict {
    pub(super) fn of(view: View, case: &CaseResult) -> Self {
        match case.status {
            _ if case.fails_the_run(view.strict) => Self::Fail,
            Status::Fail => Self::Known,
            Status::Pass => Self::Pass,
            Status::Skip if case.planned => Self::Planned,
            Status::Skip => Self::Skip,
        }
    }
}

/// How many of `cases` have each verdict that any has.
pub(super) fn counts(view: View, cases: &[CaseResult]) -> Markup {
    let number = |verdict| cases.iter().filter(|case| Verdict::of(view, case) == verdict).count();
    let all = <Verdict as strum::VariantArray>::VARIANTS.iter().map(|&it| (it, number(it)));
    let words = |verdict| match verdict {
        Verdict::Fail => "failed",
        Verdict::Known => "known to fail",
        Verdict::Pass => "passed",
        Verdict::Planned => "would run",
        Verdict::Skip => "skipped",
    };
    html! {
        @for (index, (verdict, number)) in all.filter(|(_, number)| *number > 0).enumerate() {
            @if index > 0 { ", " }
            span class=(verdict) { (number) " " (words(verdict)) }
        }
    }
}

pub(super) fn groups(view: View) -> Markup {
    let cases = &view.report.cases;
    html! {
        @if !cases.is_empty() { h2 { "Cases" } }
        @for cases in cases.chunk_by(|a, b| split_id(&a.id).0 == split_id(&b.id).0) {
            details open[cases.iter().any(|case| case.fails_the_run(view.strict))] {
                summary { b { (split_id(&cases[0].id).0) } ": " (counts(view, cases)) }
                table.cases { @for case in cases { (row(view, case)) } }
            }
        }
    }
}

fn row(view: View, case: &CaseResult) -> Markup {
    let verdict = Verdict::of(view, case);
    let seconds = case.seconds.unwrap_or(0.0);
    let note = match (case.reason.as_ref().or(case.known.as_ref()), case.cause) {
        (Some(reason), _) => reason.clone(),
        (None, Some(cause)) => format!("{cause}, after {seconds} s"),
        (None, None) => {
            format!("{} in {seconds} s", count(case.checks.unwrap_or(0) as usize, "check"))
        }
    };
    html! {
        tr id=(case.id) { td class=(verdict) { (verdict) } td { (case.id) } td { (note) } }
        @if matches!(verdict, Verdict::Fail | Verdict::Known) {
            tr.more { td colspan="3" { (findings(view, case)) } }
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
