//! The verdicts on systems that lack something: rails, EFA, an NVLink domain, few contexts.

use serde_json::Value;

use crate::job::{Job, assert_skips_are, case, ids_with};

#[track_caller]
fn assert_skips(report: &Value, id: &str, part: &str) {
    let case = case(report, id);
    let reason = case["reason"].as_str().unwrap_or_default();
    assert!(case["status"] == "skip" && reason.contains(part), "{case}");
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn most_cases_run_along_rails() {
    let report = Job::new(2, "--skip shmem::").env("NCCL_CROSS_NIC", "0").exits(0).report();
    assert_skips_are("rails", &report);
    assert_eq!(report["run"]["support"]["full_connection"], false);
    assert_skips(&report, "barrier::world", "NCCL_CROSS_NIC=0");
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn rails_of_nodes_with_several_ranks_run_them_too() {
    // Ranks that share a host id are one node, which the suite then leaves as it is.
    let two_to_a_node = "export NCCL_HOSTID=node$((RANK / 2))";
    let job = |args| Job::new(6, args).env("NCCL_CROSS_NIC", "0").prologue(two_to_a_node);
    let report = job("--skip shmem::").exits(0).report();
    assert_skips_are("rails-of-3-nodes", &report);
    assert_eq!(report["run"]["local_team"], 2);
    assert_eq!(case(&report, "barrier::hybrid")["status"], "pass");
    assert_skips(&report, "alltoall::gin", "needs a full connection");
    job("--exact barrier::hybrid --fault noop-barrier").exits(1);
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn most_cases_run_within_the_limits_of_efa() {
    // Chaos makes weak signals overtake, which shows a case that counts on strong ones.
    let report = Job::new(2, "--emulate efa-gda --chaos").exits(0).report();
    assert_skips_are("efa-gda", &report);
    let run = &report["run"];
    assert_eq!((&run["emulate"], &run["backend"]), (&"efa-gda".into(), &"efa".into()));
    assert_skips(&report, "ordering::strong_signal", "needs strong signals");
    assert_skips(&report, "signal::va", "needs VA signals");
    assert_skips(&report, "signal::high_id", "the backend has 512");
    assert_skips(&report, "get::flush_async", "flushAsync");
    assert_eq!(case(&report, "put::offsets")["environment"]["NCCL_SYM_GIN_KERNELS_ENABLE"], "0");
}

#[test]
fn the_users_own_setting_stands_on_efa_and_the_failure_names_it() {
    let job = Job::new(2, "--emulate efa-gda --exact put::offsets");
    let stdout = job.env("NCCL_SYM_GIN_KERNELS_ENABLE", "1").exits(1).read("stdout");
    assert!(stdout.contains("set NCCL_SYM_GIN_KERNELS_ENABLE=0"), "{stdout}");
}

#[test]
fn an_nvlink_domain_is_split_so_that_the_network_is_tested() {
    let report = Job::new(4, "--emulate nvl72 barrier::gin collective::").exits(0).report();
    assert!(ids_with(&report, "skip").is_empty());
    assert_eq!(report["run"]["environment"]["NCCL_MNNVL_ENABLE"], "0");
}

#[test]
#[ignore = "slow; ci/test -- --ignored runs it"]
fn an_nvlink_domain_that_the_user_keeps_fails_no_case() {
    let report = Job::new(4, "--emulate nvl72").env("NCCL_MNNVL_ENABLE", "1").exits(0).report();
    assert_skips_are("nvl72", &report);
    assert_eq!(report["run"]["local_team"], 4);
    assert_eq!(case(&report, "setup::teams")["status"], "pass");
    assert_skips(&report, "barrier::gin", "needs 2 nodes");
    assert_skips(&report, "collective::reduce_scatter_sum", "needs 2 equal nodes");
    assert_skips(&report, "setup::rail", "would move no data between ranks");
}

#[test]
fn teams_follow_the_users_team_size() {
    let job = |args| Job::new(4, args).env("NCCL_LSA_TEAM_SIZE", "2");
    let args = "--exact setup::teams setup::properties barrier::lsa alltoall::hybrid";
    for job in [job(args), job(args).env("NCCL_HOSTID", "one")] {
        let report = job.exits(0).report();
        assert_eq!(ids_with(&report, "pass").len(), 4);
        assert_eq!(case(&report, "barrier::lsa")["nodes"], 2);
    }
}

#[test]
fn collectives_without_gin_skip() {
    let job = Job::new(4, "collective:: put::offsets").env("NCCL_SYM_GIN_KERNELS_ENABLE", "0");
    let report = job.exits(0).report();
    assert_eq!(ids_with(&report, "pass"), ["put::offsets"]);
    assert_skips(&report, "collective::reduce_scatter_sum", "NCCL_SYM_GIN_KERNELS_ENABLE=0");
}

#[test]
fn too_few_granted_contexts_are_a_skip_and_the_count_is_reported() {
    let args = "--exact context::four context::deep_ep put::offsets";
    let report = Job::new(2, &format!("{args} --emulate one-context")).exits(0).report();
    assert_eq!(ids_with(&report, "pass"), ["put::offsets"]);
    assert_skips(&report, "context::four", "needs 4 contexts; the library granted 1");
    assert_eq!(case(&report, "context::deep_ep")["contexts"], 1);
    assert_eq!(case(&Job::new(2, args).exits(0).report(), "context::deep_ep")["contexts"], 129);
}

#[test]
fn one_rank_passes_only_what_needs_no_peer() {
    let report = Job::new(1, "put::").exits(0).report();
    assert_eq!(ids_with(&report, "pass"), ["put::to_self"]);
    assert_skips(&report, "put::offsets", "would move no data between ranks");
}

#[test]
fn fuzzing_and_benchmarks_run_along_rails_and_on_efa() {
    for command in ["fuzz --chaos --seconds 1", "bench -e 8 -n 2 -w 1"] {
        Job::new(2, command).env("NCCL_CROSS_NIC", "0").exits(0);
        Job::new(2, &format!("{command} --emulate efa-gda")).exits(0);
    }
}
