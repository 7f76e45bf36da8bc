//! A healthy system meets `--require @core`, and no filter, file or rerun makes a miss green.

use serde_json::{Value, json};

use crate::job::{Job, case, cases, ids_with};
use crate::pretend_gpu::with_libraries;

/// Two core cases. The second needs variables that NCCL 2.30.3 removed.
const SOME_CORE: &str = "--lib nccl put::offsets setup::oversized_signal";

#[test]
fn what_the_release_lacks_is_unmet_only_if_it_is_all_that_a_filter_names() {
    let mut job = with_libraries("", &[("nccl", 32)], "");
    let id = gin_cases::all().iter().find(|it| it.id.contains("oversized_signal")).unwrap().id;
    let alias = gin_cases::all().iter().find(|it| it.id == id).unwrap().alias.unwrap();
    for (filter, status) in [("@core", 0), ("::", 0), (id, 3), (alias, 3), ("oversized", 3)] {
        job = job.then(&format!("{SOME_CORE} --require {filter}")).exits(status);
        assert_eq!(case(&job.report(), id)["skip_cause"], "library");
    }
}

#[test]
fn what_settings_hosts_or_ranks_rule_out_is_unmet() {
    let job = Job::new(
        2,
        "put::offsets put::cross_node context::four collective::reduce_scatter_sum --require @core",
    );
    let report = job.env("NCCL_GIN_NCONTEXTS", "1").exits(3).report();
    for id in ["put::cross_node", "context::four", "collective::reduce_scatter_sum"] {
        assert_eq!(case(&report, id)["skip_cause"], "job");
        assert!(report["run"]["error"].as_str().unwrap().contains(&format!("{id} is required")));
    }
}

#[test]
fn a_file_that_turns_gin_off_is_named_and_the_environment_is_a_choice() {
    let job =
        with_libraries("--lib nccl put::offsets setup::disabled_is_rejected", &[("nccl", 32)], "");
    let job = job.file("site.conf", "NCCL_CUMEM_ENABLE=0\n").env("NCCL_CONF_FILE", "site.conf");
    let job = job.exits(3).complains(&["site.conf sets NCCL_CUMEM_ENABLE=0"]);
    assert_eq!(job.report()["run"]["variable_files"], json!({ "NCCL_CUMEM_ENABLE": "site.conf" }));
    let job = job.then("--lib nccl --rerun-failed results/latest.json").exits(3);
    let job =
        job.then("matrix --lib nccl --nic soft put::offsets setup::disabled_is_rejected").exits(3);
    let job = job
        .then("--lib nccl put::offsets setup::disabled_is_rejected")
        .env("NCCL_CUMEM_ENABLE", "0");
    assert_eq!(ids_with(&job.exits(0).report(), "skip"), ["put::offsets"]);
}

#[test]
fn an_inherited_filter_is_shown_and_narrows_no_requirement() {
    let job = Job::new(2, "--require @core").env("GTEST_FILTER", "heap.alignment").exits(3);
    assert_eq!(job.report()["run"]["inherited"], json!({ "GTEST_FILTER": "heap.alignment" }));
    assert!(job.read("stdout").contains(r#"GTEST_FILTER="heap.alignment""#));
    let job = job.complains(&["GTEST_FILTER", "put::offsets"]);
    job.then("--require @core --gtest_filter=heap.alignment").exits(0);
}

#[test]
fn a_plan_meets_requirements_too_and_has_a_report_of_its_own() {
    let job = Job::new(2, "--dry-run --require cross_node").file("results/latest.json", "red");
    let job = job.exits(3).complains(&["put::cross_node is required"]);
    assert_eq!(job.read("results/latest.json"), "red");
    assert_eq!(job.json("results/latest-plan.json")["run"]["exit_status"], 3);
}

#[test]
fn a_rerun_owes_what_was_required_and_what_failed() {
    let rerun = "--rerun-failed results/latest.json";
    let job = Job::new(2, "put::offsets put::cross_node --require cross_node").exits(3);
    let job = job.then(rerun).exits(3).exits(3).complains(&["put::cross_node is required"]);
    assert_eq!(job.alone("$0 matrix --from results/latest.json").0, 3);

    let job = job.then("put::offsets heap::alignment --fault flip-bit").exits(1);
    let job = job.then(rerun).env("NCCL_GIN_ENABLE", "0").exits(3);
    let report = job.env("NCCL_GIN_ENABLE", "1").exits(0).report();
    assert_eq!((ids_with(&report, "pass"), cases(&report).len()), (vec!["put::offsets"], 1));
}

#[test]
fn a_rerun_of_an_older_report_that_missed_a_requirement_is_no_pass() {
    let job = Job::new(2, "put::offsets put::cross_node --require cross_node").exits(3);
    let mut report = job.report();
    report["run"].as_object_mut().unwrap().remove("required");
    let (status, _, errors) =
        job.file("old.json", report.to_string()).alone("$0 --rerun-failed old.json");
    assert!(status == 3 && errors.contains("put::cross_node is required"), "{errors}");
}

#[test]
fn a_rerun_takes_the_recorded_seeds_unless_it_is_given_one() {
    let job = Job::new(2, "--exact put::offsets --fault flip-bit --seed 7").exits(1);
    let mut report = job.report();
    report["cases"][0]["seed"] = 12.into();
    let mut job = job.file("late.json", report.to_string());
    for (flags, seeds) in [("", [7, 12]), ("--seed 3", [3, 3])] {
        job = job.then(&format!("--rerun-failed late.json --fault flip-bit {flags}")).exits(1);
        let report: Value = job.report();
        assert_eq!([&report["run"]["seed"], &report["cases"][0]["seed"]], seeds);
    }
}

#[test]
fn what_a_setting_or_a_limit_takes_away_is_a_skip_that_says_so() {
    for (name, value) in [("NCCL_RMA_DISABLE", "1"), ("NCCL_NUM_RMA_CTX", "0")] {
        let report = Job::new(2, "host:: put::offsets").env(name, value).exits(0).report();
        assert_eq!(ids_with(&report, "pass"), ["put::offsets"]);
        let reason = case(&report, "host::signal")["reason"].as_str().unwrap();
        assert!(reason.contains(&format!("{name}={value}")), "{reason}");
    }
    let report =
        Job::new(2, "window::far put::offsets").prologue("ulimit -f 100000").exits(0).report();
    assert_eq!(ids_with(&report, "skip").len(), 4);

    let job = Job::new(2, "bench get -e 8").env("NCCL_GIN_ENABLE", "0").exits(3);
    assert!(job.read("stdout").contains("get was skipped: NCCL_GIN_ENABLE=0 turns GIN off."));
}
