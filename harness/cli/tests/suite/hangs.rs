//! A worker that stops or dies ends its case, not the run.

use serde_json::Value;

use crate::core_cases::core_job;
use crate::job::{Job, case, ids_with};

/// Checks the failures of a 3-rank job, and returns the longest time that one took.
fn slowest_failure(report: &Value, cause: &str, message: &str) -> f64 {
    let seconds = ids_with(report, "fail").into_iter().map(|id| {
        let case = case(report, id);
        assert_eq!(case["cause"], cause, "{case}");
        assert_eq!(case["findings"][0]["rank"], 2, "{case}");
        assert!(case["findings"][0]["message"].as_str().unwrap().contains(message), "{case}");
        case["seconds"].as_f64().unwrap()
    });
    seconds.fold(0.0, f64::max)
}

const MOVE_NO_DATA: [&str; 2] = ["setup::properties", "setup::disabled_is_rejected"];

#[test]
fn a_crash_fails_each_case_that_moves_data_at_once() {
    let report = core_job(3, "--fault crash").exits(1).report();
    assert_eq!(ids_with(&report, "pass"), MOVE_NO_DATA);
    assert_eq!(ids_with(&report, "fail").len(), 23);
    assert!(slowest_failure(&report, "crash", "SIGSEGV") < 2.0);
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn a_hang_fails_each_case_that_moves_data_at_its_deadline() {
    let report = core_job(3, "--fault hang --timeout 2").exits(1).report();
    assert_eq!(ids_with(&report, "pass"), MOVE_NO_DATA);
    assert_eq!(ids_with(&report, "fail").len(), 23);
    assert!((2.0..4.0).contains(&slowest_failure(
        &report,
        "timeout",
        "other ranks were waiting for it"
    )));
}

#[test]
fn a_hang_says_what_the_other_rank_waited_for_and_how_to_rerun() {
    let stdout =
        Job::new(2, "put::offsets --fault hang --timeout 1 --seed 7").exits(1).read("stdout");
    assert!(stdout.contains("waiting for signal 1 of context 0: wanted 1, seen 0"), "{stdout}");
    assert!(stdout.contains("/gin-tests --exact put::offsets --seed 7 --fault hang"), "{stdout}");
}

#[test]
fn a_lost_signal_names_the_waiting_rank_the_cell_and_the_nics_last_events() {
    let report =
        Job::new(2, "--fault drop-signal signal::no_payload --timeout 1").exits(1).report();
    let findings = case(&report, "signal::no_payload")["findings"].as_array().unwrap();
    assert_eq!([&findings[0]["rank"], &findings[0]["peer"]], [0, 1]);
    assert!(
        findings[0]["message"]
            .as_str()
            .unwrap()
            .contains("signal 1 of context 0: wanted 1, seen 0")
    );
    assert!(findings.last().unwrap()["message"].as_str().unwrap().contains("completion signal #0"));
}

#[test]
fn a_hang_lists_unfinished_requests_and_the_value_last_seen() {
    let stdout = Job::new(2, "put::offsets --fault hang --timeout 1").exits(1).read("stdout");
    assert!(
        stdout.contains("1 unfinished request\n      send put_with_signal #0, peer 1, 4096 bytes"),
        "{stdout}"
    );
    let stdout =
        Job::new(1, "signal::meet_shadow --fault ignore-bits --timeout 1").exits(1).read("stdout");
    assert!(stdout.contains("seen 100"), "{stdout}");
}

#[test]
fn a_mismatch_names_the_rank_the_round_and_the_byte() {
    let stdout = Job::new(2, "ordering::strong_signal --fault flip-bit").exits(1).read("stdout");
    let line = stdout.lines().find(|line| line.contains("[distance=0 bytes=4096] rank 0")).unwrap();
    assert!(
        line.contains("round 1, in the kernel: dst[1023] is 0x")
            && line.contains("4 of 4096 bytes wrong"),
        "{line}"
    );
}

#[test]
fn fail_fast_stops_and_says_so() {
    let report = core_job(2, "--fault crash --fail-fast").exits(1).report();
    assert_eq!(report["cases"].as_array().unwrap().len(), 1);
    assert_eq!(report["run"]["complete"], false);
}

#[test]
fn a_hang_in_a_cases_own_kernel_names_its_line_and_its_cell() {
    let job = Job::new(2, "visibility::put_source --fault drop-signal --timeout 1").exits(1);
    let source =
        std::fs::read_to_string(crate::job::project_file("cases/src/visibility.cu")).unwrap();
    let (before, rest) = source.split_once("CASE_KERNEL(put_releases").unwrap();
    let line =
        1 + before.lines().count() + rest.lines().position(|it| it.contains(".note()")).unwrap();
    let wanted =
        format!("signal 1 of context 0: wanted 1, seen 0, after line {line} of the case's own");
    assert!(job.read("stdout").contains(&wanted), "{}", job.read("stdout"));
}
