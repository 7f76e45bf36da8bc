//! The lists of cases, other than libtest's own.

use gin_api::Case;
use gin_report::case_names::needs;
use gin_runner::plan::select::Selection;
use gin_runner::plan::sets;
use itertools::Itertools;
use serde_json::json;

pub fn as_gtest(cases: &[&Case], selection: &Selection) -> String {
    let names = cases.iter().flat_map(|case| selection.gtest_names(case)).unique();
    let names = names.sorted_by_key(|(suite, _)| *suite);
    let suites = names.chunk_by(|(suite, _)| *suite);
    let suite = |(suite, names): (&str, itertools::Group<_, _, _>)| {
        format!("{suite}.\n{}", names.map(|(_, name)| format!("  {name}\n")).join(""))
    };
    suites.into_iter().map(suite).collect()
}

/// A line for each case, which starts as libtest's record of a listed test does.
pub fn as_json(cases: &[&Case]) -> String {
    let record = |case: &&Case| {
        json!({
            "type": "test",
            "event": "discovered",
            "name": case.id,
            "description": case.summary,
            "needs": needs(case),
            "aliases": Vec::from_iter(case.rccl_names()),
            "sets": sets::of(case),
            "rules": case.rules,
            "catches": case.catches,
        })
    };
    cases.iter().map(|case| format!("{}\n", record(case))).collect()
}

pub fn described(cases: &[&Case]) -> String {
    let entry = |case: &&Case| {
        let names = case.rccl_names().chain(sets::of(case)).map(String::from).collect();
        let lists: [(_, Vec<_>); 2] = [("needs", needs(case)), ("also selected by", names)];
        let lists = lists.iter().filter(|(_, items)| !items.is_empty());
        let lists = lists.map(|(label, items)| format!("  {label}: {}\n", items.join(", ")));
        format!("{}\n  {}\n{}", case.id, case.summary, lists.format(""))
    };
    cases.iter().map(entry).join("\n")
}
