//! How a case is named and described to people.

use gin_api::{Api, Case, GinUse, Layout};

const SUGGESTIONS: usize = 3;
const RCCL_SUITE: &str = "GinMPIDeviceTests";

/// The one case in a report of `check`.
pub const CHECKED_PROGRAM: &str = "check::program";

/// The part of an id before `::`, and the part after.
pub fn split_id(id: &str) -> (&str, &str) {
    id.split_once("::").unwrap_or(("", id))
}

/// Whether the case tests the suite's own code, and so says nothing about the target.
pub fn is_self_test(id: &str) -> bool {
    split_id(id).0 == "heap"
}

/// Its id, and its names in RCCL's suite.
pub fn names(case: &Case) -> impl Iterator<Item = &'static str> {
    [case.id].into_iter().chain(case.rccl_names())
}

/// The suite and the name that googletest's reports give a case.
pub fn gtest_name(case: &Case) -> (&'static str, &'static str) {
    let own = || split_id(case.id);
    case.alias.map_or_else(own, |alias| (RCCL_SUITE, alias))
}

/// Every suite and name that googletest's flags know a case by.
pub fn gtest_names(case: &Case) -> impl Iterator<Item = (&'static str, &'static str)> {
    let own = case.alias.is_none().then(|| split_id(case.id));
    own.into_iter().chain(case.rccl_names().map(|name| (RCCL_SUITE, name)))
}

/// Names the ids most like `typed`.
pub fn suggest(typed: &str, cases: &[Case]) -> String {
    let typed = typed.to_lowercase();
    let likeness = |case: &Case| {
        let parts = names(case).chain(case.id.split("::"));
        parts
            .map(|part| strsim::normalized_damerau_levenshtein(&typed, &part.to_lowercase()))
            .fold(0.0, f64::max)
    };
    let mut ranked: Vec<_> = cases.iter().map(|case| (likeness(case), case.id)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<_> = ranked.iter().take(SUGGESTIONS).map(|(_, id)| *id).collect();
    format!("the nearest are {} (--list shows all)", nearest.join(", "))
}

/// What the job, the release and the system must have for `case` to run.
pub fn needs(case: &Case) -> Vec<String> {
    let needs = &case.needs;
    let counts = [
        (needs.ranks, "ranks"),
        (needs.nodes, "nodes"),
        (needs.hosts, "hosts"),
        (needs.contexts, "contexts"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 1);
    let others = [
        (needs.layout == Layout::Packed, "2 ranks on a node"),
        (needs.layout == Layout::Grid, "2 nodes of 2"),
        (needs.gin == GinUse::Full && needs.api == Api::Gin, "any peer"),
        (needs.opt_in, "opt-in"),
    ];
    let others = others.into_iter().filter(|(applies, _)| *applies);
    let api = (needs.api != Api::Gin).then(|| needs.api.to_string());
    api.into_iter()
        .chain(counts.map(|(count, noun)| format!("{count} {noun}")))
        .chain(others.map(|(_, text)| text.to_owned()))
        .chain(needs.features.iter().map(ToString::to_string))
        .collect()
}
