//! The verdicts of the reference at several sizes of job.

use crate::job::{Job, assert_skips_are, case, cases, ids_with};

/// The cases that match RCCL's suite.
pub fn core_ids() -> Vec<&'static str> {
    gin_cases::all().iter().filter(|case| case.alias.is_some()).map(|case| case.id).collect()
}

pub fn core_job(ranks: usize, flags: &str) -> Job {
    Job::new(ranks, &format!("{flags} --exact {}", core_ids().join(" ")))
}

const CROSS_NODE: [&str; 2] = ["put::cross_node", "alltoall::cross_node"];
const COLLECTIVE: [&str; 2] = ["collective::reduce_scatter_sum", "collective::reduce_scatter_avg"];

#[test]
fn two_ranks_pass_25_core_cases_and_skip_4() {
    let job = core_job(2, "").exits(0);
    let report = job.report();
    assert_eq!(ids_with(&report, "pass").len(), 25);
    assert_eq!(ids_with(&report, "skip"), [CROSS_NODE, COLLECTIVE].concat());
    assert_eq!(case(&report, "put::cross_node")["reason"], "needs 2 hosts; the job has 1");
    let stdout = job.read("stdout");
    let first_line = stdout.lines().next().unwrap();
    assert!(["reference", "host", "soft"].iter().all(|name| first_line.contains(name)), "{stdout}");
    assert!(stdout.contains("says nothing about NCCL"), "{stdout}");
}

#[test]
fn four_ranks_pass_the_collectives_too() {
    let report = core_job(4, "").exits(0).report();
    assert_eq!(ids_with(&report, "skip"), CROSS_NODE);
    assert_eq!(case(&report, COLLECTIVE[0])["nodes"], 2);
}

fn assert_every_case_passes_or_skips_for_its_layout(ranks: usize) {
    let has_shmem = ranks <= 4;
    let report = Job::new(ranks, if has_shmem { "" } else { "--skip shmem::" }).exits(0).report();
    assert!(!has_shmem || cases(&report).len() == gin_cases::all().len());
    assert_skips_are(&format!("np{ranks}"), &report);
}

#[test]
fn every_case_passes_or_skips_for_its_layout() {
    [1, 2].into_iter().for_each(assert_every_case_passes_or_skips_for_its_layout);
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn every_case_passes_or_skips_in_larger_jobs() {
    [3, 4, 8].into_iter().for_each(assert_every_case_passes_or_skips_for_its_layout);
}

fn assert_every_case_passes_under_chaos(ranks: usize, seed: u64) {
    // Those of NVSHMEM's cases that are about order always have chaos, so one such run will do.
    let left_out = if ranks == 3 { "" } else { " --skip shmem::" };
    let report = Job::new(ranks, &format!("--chaos --seed {seed}{left_out}")).exits(0).report();
    assert_eq!(report["run"]["chaos"], true);
    assert_skips_are(&format!("np{ranks}"), &report);
    let outcomes = &case(&report, "ordering::weak_signal")["outcomes"];
    assert!(outcomes["weak signal first"].as_u64().unwrap() > 0, "{outcomes}");
    assert_eq!(outcomes["strong signal first"], 0);
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn every_case_passes_under_chaos() {
    for (ranks, seed) in [(2, 1), (3, 2), (4, 3)] {
        assert_every_case_passes_under_chaos(ranks, seed);
    }
}

#[test]
fn isolated_workers_give_the_same_verdicts() {
    let [shared, isolated] = ["", "--isolate"].map(|flag| core_job(2, flag).exits(0).report());
    assert_eq!(ids_with(&shared, "pass"), ids_with(&isolated, "pass"));
}

#[test]
fn a_repeat_makes_the_checks_again() {
    let checks = |args| {
        case(&Job::new(2, args).exits(0).report(), "put::offsets")["checks"].as_u64().unwrap()
    };
    assert_eq!(checks("put::offsets --repeat 3"), 3 * checks("put::offsets"));
}

#[test]
fn rccl_names_select_cases() {
    let report =
        Job::new(2, "Put_BasicAndOffsets ReduceScatter_Symmetric --skip _Avg --skip _MultiContext")
            .exits(0)
            .report();
    assert_eq!(ids_with(&report, "pass"), ["put::offsets"]);
    assert_eq!(ids_with(&report, "skip"), [COLLECTIVE[0]]);
}

#[test]
fn sockets_alone_carry_the_core_cases_too() {
    assert_eq!(
        ids_with(&core_job(2, "").env("NCCL_SHM_DISABLE", "1").exits(0).report(), "pass").len(),
        25
    );
}

#[test]
fn a_failure_does_not_reach_the_cases_that_share_its_worker() {
    let [shared, isolated] = ["", "--isolate"].map(|flag| {
        Job::new(2, &format!("signal:: counter:: lifecycle::fresh --fault stale-cells {flag}"))
            .exits(1)
            .report()
    });
    assert_eq!(ids_with(&shared, "fail"), ["lifecycle::fresh_state"]);
    assert_eq!(ids_with(&shared, "pass"), ids_with(&isolated, "pass"));
}

#[test]
fn the_same_finding_on_many_ranks_prints_once() {
    let stdout = Job::new(4, "--exact put::offsets --fault double-signal").exits(1).read("stdout");
    assert_eq!(stdout.matches("is 2, expected 1").count(), 1, "{stdout}");
    assert!(
        stdout.lines().any(|it| it.contains("ranks 0-3 (") && it.contains("): signal 1")),
        "{stdout}"
    );
}
