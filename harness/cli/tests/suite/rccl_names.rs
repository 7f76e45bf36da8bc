//! The names of RCCL's `GinMPIDeviceTests`, one to a launch, as its CI gives them.

use std::collections::BTreeSet;

use crate::job::{Job, cases, ids_with};

fn names() -> BTreeSet<&'static str> {
    gin_cases::all().iter().flat_map(|case| Vec::from_iter(case.rccl_names())).collect()
}

#[test]
fn all_99_are_listed_as_googletest_lists_them() {
    let (_, text, _) = Job::new(1, "").alone("$0 --gtest_list_tests");
    let suite = text.split_once("GinMPIDeviceTests.\n").unwrap().1;
    let listed = Vec::from_iter(suite.lines().map_while(|line| line.strip_prefix("  ")));
    assert_eq!((listed.len(), BTreeSet::from_iter(listed)), (99, names()));
}

#[test]
fn a_name_selects_its_own_cases_and_a_negative_filter_drops_them() {
    let listed = |filter| Job::new(1, "").alone(&format!("$0 --list '--gtest_filter={filter}'")).1;
    assert_eq!(
        listed("*.Timeout_WaitSignal"),
        "timeout::signal: test\ntimeout::zero_limit: test\n"
    );
    assert_eq!(listed("timeout.signal"), "timeout::signal: test\n");
    assert!(!listed("timeout.*-*.Timeout_WaitSignal").contains("timeout::signal:"));
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn each_passes_in_a_launch_of_its_own_or_says_what_it_needs() {
    let mut skipped = Vec::new();
    for name in names() {
        let flag = format!("--gtest_filter=*.{name}");
        let selected = Job::new(1, "").alone(&format!("$0 --list --describe '{flag}'")).1;
        let ranks = if selected.contains("2 nodes of 2") { 4 } else { 2 };
        let hardware = ["2 hosts", "SDMA", "several backends"];
        let needs_hardware = hardware.iter().any(|it| selected.contains(it));
        let report = Job::new(ranks, &flag).exits(if needs_hardware { 3 } else { 0 }).report();
        let outcome = if needs_hardware { "skip" } else { "pass" };
        assert_eq!(ids_with(&report, outcome).len(), cases(&report).len(), "{name}");
        skipped.extend(needs_hardware.then_some(name));
    }
    assert_eq!(skipped.len(), 7, "{skipped:?}");
}
