//! googletest's variables, and its flags for order and output.

use serde_json::Value;

use crate::job::{Job, case, cases, ids_with};

fn listed(line: &str) -> Vec<String> {
    let (status, text, errors) = Job::new(1, "").alone(&format!("{line} --list"));
    assert_eq!(status, 0, "{errors}");
    text.lines().map(|line| line.trim_end_matches(": test").to_owned()).collect()
}

#[test]
fn variables_select_shard_and_report() {
    let job = Job::new(2, "")
        .env("GTEST_FILTER", "*.Put_Basic*s:*.Signal_NoPayload:signal.va")
        .env("GTEST_OUTPUT", "xml:out/")
        .env("GTEST_TOTAL_SHARDS", "2")
        .env("GTEST_SHARD_INDEX", "0")
        .env("GTEST_SHARD_STATUS_FILE", "status")
        .exits(0);
    assert_eq!(ids_with(&job.report(), "pass"), ["put::offsets"]);
    assert!(
        job.read("out/gin-tests.xml").contains("Put_BasicAndOffsets")
            && job.path("status").exists()
    );
    // The variables are for the cases, and must not get in a subcommand's way.
    job.then("bench get -e 8 -n 1").exits(0);
}

#[test]
fn a_flag_overrides_its_variable() {
    assert_eq!(listed("GTEST_FILTER='get.*' $0 --gtest_filter=put.to_self"), ["put::to_self"]);
    assert_eq!(listed("GTEST_SHUFFLE=1 $0 --gtest_shuffle=0"), listed("$0"));
}

#[test]
fn half_a_shard_is_refused() {
    let job = Job::new(2, "").env("GTEST_TOTAL_SHARDS", "2").exits(2);
    job.complains(&["GTEST_SHARD_INDEX", "unset"]);
}

#[test]
fn a_full_name_is_a_plain_filter() {
    for (flag, cases) in
        [("", &["put::offsets", "context::four"][..]), ("--exact", &["put::offsets"])]
    {
        let filter = format!("$0 {flag} GinMPIDeviceTests.Put_BasicAndOffsets");
        assert_eq!(listed(&filter), cases);
    }
}

#[test]
fn a_seed_gives_one_order_of_the_same_cases() {
    let shuffled = |seed| listed(&format!("$0 --gtest_shuffle --gtest_random_seed={seed}"));
    let (mut first, mut all) = (shuffled(1), listed("$0"));
    assert!(first == shuffled(1) && first != shuffled(2) && first != all);
    first.sort();
    all.sort();
    assert_eq!(first, all);
    let job = Job::new(2, "get:: --gtest_shuffle --gtest_random_seed=3").exits(0);
    let ran: Vec<_> = cases(&job.report()).iter().map(|case| case["id"].clone()).collect();
    assert_eq!(ran, listed("$0 get:: --gtest_shuffle --gtest_random_seed=3"));
    assert!(job.read("stdout").contains("--gtest_random_seed=3"));
}

#[test]
fn a_brief_run_stops_at_its_first_failure_and_writes_json() {
    let flags =
        "--gtest_brief --gtest_fail_fast=1 --gtest_print_time=0 --gtest_output=json:out.json";
    let job =
        Job::new(2, &format!("put::cross put::alignment put::to_self --fault flip-bit {flags}"))
            .exits(1);
    assert!(job.read("stdout").contains("\niF"), "{}", job.read("stdout"));
    let output: Value = serde_json::from_str(&job.read("out.json")).unwrap();
    let suites = &output["testsuites"];
    assert_eq!(suites[0]["name"], "GinMPIDeviceTests");
    assert_eq!(suites[0]["testsuite"][0]["result"], "SKIPPED");
    let failure = suites[1]["testsuite"][0]["failures"][0]["failure"].as_str().unwrap();
    assert!(failure.starts_with("FAIL put::alignment"), "{failure}");
    // The other failure says that the run was cut short.
    assert_eq!(output["failures"], 2);
}

#[test]
fn disabled_tests_are_the_opt_in_cases() {
    let job = Job::new(2, "put::over_1 --dry-run --gtest_also_run_disabled_tests").exits(0);
    assert_eq!(case(&job.json("results/latest-plan.json"), "put::over_1_gib")["planned"], true);
}

#[test]
fn a_case_with_several_names_is_excluded_by_the_one_in_its_reports_or_one_spelt_out() {
    let filter = "$0 --gtest_filter=*MultiContext:*AllFourRoute";
    let has_it = |more: &str| listed(&format!("{filter}{more}")).contains(&"context::four".into());
    assert!(has_it("") && has_it("-*MultiContext") && !has_it("-*AllFourRoute"));
    assert!(!has_it("-*.Put_BasicAndOffsets_MultiContext"));
}
