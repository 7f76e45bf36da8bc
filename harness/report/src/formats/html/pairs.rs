//! The grid of the ranks between which something was lost or wrong.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::MOST_SHOWN;
use crate::report::Report;
use crate::view::View;
use crate::words::count;

/// A known defect says nothing about the ranks, and is left out.
pub(super) fn grid(view: View) -> Markup {
    let Report { run, cases, .. } = view.report;
    let mut pairs = BTreeMap::<_, BTreeSet<&str>>::new();
    for case in cases.iter().filter(|case| case.fails_the_run(view.strict)) {
        for pair in case.findings.iter().filter_map(|found| Some((found.peer?, found.rank))) {
            pairs.entry(pair).or_default().insert(&case.id);
        }
    }
    if pairs.is_empty() {
        return Markup::default();
    }
    let (senders, receivers): (BTreeSet<_>, BTreeSet<_>) = pairs.keys().copied().unzip();
    let host = |rank: usize| run.rank_hosts.get(rank).filter(|_| run.hosts > 1);
    let cell = |from, to| match pairs.get(&(from, to)) {
        Some(ids) => {
            html! { td.hit title=(Vec::from_iter(ids.iter().copied()).join("\n")) { (ids.len()) } }
        }
        None => html! { td {} },
    };
    let columns = || receivers.iter().copied().take(MOST_SHOWN);
    html! {
        h2 { "Pairs of ranks" }
        p {
            "Each cell counts the cases in which data or a signal from one rank to another was lost or wrong."
            @if senders.len().max(receivers.len()) > MOST_SHOWN {
                " These are at most the first " (MOST_SHOWN) " of " (count(senders.len(), "sender"))
                " and of " (count(receivers.len(), "receiver")) "."
            }
        }
        div.scroll {
            table.grid {
                tr {
                    td {}
                    @for to in columns() {
                        th { @if let Some(host) = host(to) { small.upright { (host) } br; } "to " (to) }
                    }
                }
                @for &from in senders.iter().take(MOST_SHOWN) {
                    tr {
                        th { "from " (from) @if let Some(host) = host(from) { " " small { (host) } } }
                        @for to in columns() { (cell(from, to)) }
                    }
                }
            }
        }
    }
}
