//! The environment variables that rule cases out.

use serde_json::Value;

use crate::core_cases::core_job;
use crate::job::{Job, case, ids_with};

fn core_with(name: &str, value: &str) -> Value {
    let report = core_job(2, "").env(name, value).exits(0).report();
    assert_eq!(report["run"]["gates"][name].to_string(), value);
    report
}

fn assert_skips_for(report: &Value, id: &str, variable: &str) {
    let reason = case(report, id)["reason"].as_str().unwrap_or_default();
    assert!(reason.contains(variable), "{id}: {reason:?}");
}

#[test]
fn without_gin_two_cases_still_run() {
    for (name, value) in [("NCCL_GIN_ENABLE", "0"), ("NCCL_GIN_TYPE", "3")] {
        let report = core_with(name, value);
        assert_eq!(ids_with(&report, "pass"), ["barrier::lsa", "setup::disabled_is_rejected"]);
        assert_skips_for(&report, "put::offsets", name);
        assert_eq!(report["run"]["backend"], Value::Null);
    }
}

#[test]
fn without_symmetric_memory_one_case_still_runs() {
    let report = core_with("NCCL_CUMEM_ENABLE", "0");
    assert_eq!(ids_with(&report, "pass"), ["setup::disabled_is_rejected"]);
    assert_skips_for(&report, "barrier::lsa", "NCCL_CUMEM_ENABLE");
}

#[test]
fn a_context_limit_skips_only_the_cases_above_it() {
    let report = core_with("NCCL_GIN_NCONTEXTS", "3");
    assert_skips_for(&report, "context::four", "NCCL_GIN_NCONTEXTS");
    assert_eq!(ids_with(&report, "pass").len(), 24);
}

#[test]
fn cross_nic_rules_out_one_kind_of_connection() {
    let rail_only = core_with("NCCL_CROSS_NIC", "0");
    assert_eq!(ids_with(&rail_only, "pass").len(), 25);
    assert_skips_for(&core_with("NCCL_CROSS_NIC", "1"), "setup::rail", "NCCL_CROSS_NIC");
}

#[test]
fn a_case_sets_its_own_variable_and_the_report_lists_it() {
    let report = core_with("NCCL_GIN_ENABLE", "1");
    assert_eq!(ids_with(&report, "pass").len(), 25);
    assert_eq!(case(&report, "setup::disabled_is_rejected")["environment"]["NCCL_GIN_ENABLE"], "0");
}

#[test]
fn a_run_in_which_everything_skips_is_not_a_pass() {
    Job::new(2, "put::").env("NCCL_GIN_ENABLE", "0").exits(3).complains(&["no case ran"]);
}
