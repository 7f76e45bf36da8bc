//! Ranks of one host to which a scheduler shows different GPUs.

use crate::job::{Job, case};
use crate::pretend_gpu::with_libraries;

const BUS_IDS: [&str; 2] = ["0000:1b:00.0", "0000:9c:00.0"];
const CASES: &str = "--lib nccl --exact put::offsets barrier::lsa_forms";

/// Each rank sees the GPUs of its entry in `seen`, and may open those of its entry in `permitted`.
fn job(flags: &str, seen: [&[usize]; 2], permitted: [&[usize]; 2]) -> Job {
    let prologue = "export GIN_TESTS_SYSROOT=$PWD/rank$RANK";
    let worker = r#"
[ "$1" = --gpus ] && exec cat "$GIN_TESTS_SYSROOT/gpus"
exec "$(dirname "$0")/gin-tests" "$1" "$2" reference"#;
    let mut job = with_libraries(&format!("{CASES} {flags}"), &[("nccl", 32)], prologue);
    job = job.script("bin/gin-tests-cuda", worker);
    for rank in 0..2 {
        let gpu =
            |&gpu: &usize| serde_json::json!({ "bus_id": BUS_IDS[gpu], "architecture": "sm_103" });
        let gpus: serde_json::Value = seen[rank].iter().map(gpu).collect();
        job = job.file(&format!("rank{rank}/gpus"), gpus.to_string());
        for (minor, bus_id) in BUS_IDS.iter().enumerate() {
            let path = format!("rank{rank}/proc/driver/nvidia/gpus/{bus_id}/information");
            job = job.file(&path, format!("Model: \t\t B300\nDevice Minor: \t {minor}\n"));
        }
        for minor in permitted[rank] {
            job = job.file(&format!("rank{rank}/dev/nvidia{minor}"), "");
        }
    }
    job
}

const OWN: [&[usize]; 2] = [&[0], &[1]];
const BOTH: [&[usize]; 2] = [&[0, 1], &[0, 1]];

#[test]
fn ranks_get_a_gpu_each_and_nothing_skips_if_they_may_open_each_others() {
    for (seen, shares) in [
        ([&[0, 1][..], &[1, 0]], false),
        ([&[0, 1], &[0]], false),
        (OWN, false),
        ([&[1], &[1]], true),
    ] {
        let report = job("", seen, BOTH).exits(0).report();
        let sharing = &report["run"]["environment"]["NCCL_MULTI_RANK_GPU_ENABLE"];
        assert_eq!(!sharing.is_null(), shares, "{seen:?}");
        assert_eq!(case(&report, "barrier::lsa_forms")["status"], "pass");
    }
}

#[test]
fn hidden_peers_test_the_network_on_virtual_nodes_and_are_an_error_on_one_node() {
    let hidden = "rank 0 may not open rank 1's GPU 0000:9c:00.0";
    let report = job("", OWN, OWN).exits(0).report();
    assert_eq!(case(&report, "put::offsets")["status"], "pass");
    assert!(case(&report, "barrier::lsa_forms")["reason"].as_str().unwrap().contains(hidden));
    job("--nic system", OWN, OWN).exits(2).complains(&[
        hidden,
        "--gpus-per-node",
        "--virtual-nodes",
    ]);
}

#[test]
fn a_toolkit_that_is_older_than_the_gpus_is_a_set_up_error() {
    let nvcc =
        r#"[ "$1" = --version ] && exec echo "tools, release 12.8, V12.8.93"; echo sm_90 sm_100"#;
    let job = job("", BOTH, BOTH).script("bin/nvcc", nvcc).exits(2);
    job.complains(&["ranks 0-1", "CUDA 12.8 cannot build for the architecture sm_103"]);
}
