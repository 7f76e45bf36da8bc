//! `gin-tests doctor`, on described hardware.

use serde_json::{Value, json};

use crate::hardware::gpus;
use crate::job::Job;

fn cluster_node(args: &str) -> Job {
    let job = Job::new(2, args)
        .with_gpus(&gpus())
        .with_nccl(23207)
        .file("sys/module/nvidia_peermem/version", "1");
    job.with_nic("mlx5_0", "0000:11:02.0", "4: ACTIVE").with_nic(
        "mlx5_1",
        "0000:81:01.0",
        "4: ACTIVE",
    )
}

fn diagnosis(job: Job, exit: i32) -> Value {
    serde_json::from_str(&job.exits(exit).read("stdout")).unwrap()
}

/// Each check of that name, as `status: finding; remedy`.
fn checks(diagnosis: &Value, name: &str) -> Vec<String> {
    let all = [&diagnosis["hosts"][0]["checks"], &diagnosis["checks"]]
        .map(|list| list.as_array().unwrap().clone());
    let text = |check: &Value, field| check[field].as_str().unwrap().to_owned();
    let line = |it: &Value| {
        format!("{}: {}; {}", text(it, "status"), text(it, "finding"), text(it, "remedy"))
    };
    all.concat().iter().filter(|check| check["name"] == name).map(line).collect()
}

#[track_caller]
fn assert_says(diagnosis: &Value, name: &str, status: &str, part: &str) {
    let found = checks(diagnosis, name);
    assert!(found.iter().any(|line| line.starts_with(status) && line.contains(part)), "{found:?}");
}

#[test]
fn paths_follow_the_pci_tree_the_links_and_the_numa_distances() {
    let found = diagnosis(cluster_node("doctor --json"), 1);
    let host = &found["hosts"][0];
    let path = |from: &str, to: &str| {
        let it = host["paths"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["from"] == from && it["to"] == to)
            .unwrap();
        json!([it["access"], it["link"], it["hops"], it["distance"]])
    };
    assert_eq!(path("gpu0", "gpu1"), json!(["both-ways", "NVLink", 1, 10]));
    assert_eq!(path("gpu0", "gpu2"), json!(["no", "PCIe", 6, 32]));
    assert_eq!(path("mlx5_0", "gpu0"), json!(["one-way", "PCIe", 2, 10]));
    assert_eq!(path("mlx5_1", "gpu0"), json!(["one-way", "PCIe", 6, 32]));
    assert_eq!(path("gpu2", "cpu1"), json!(["one-way", "PCIe", 2, 10]));
    assert_eq!(path("cpu0", "cpu1"), json!(["both-ways", "CPU", 1, 32]));
    assert_eq!(path("mlx5_0", "network")[1], "network");
    assert_eq!(host["agents"][1]["pools"], json!([{ "name": "system", "bytes": 64u64 << 30 }]));
    for name in [
        "GPU and driver",
        "library",
        "compiler",
        "virtual memory",
        "RDMA devices",
        "peer memory or DMA-BUF",
        "settings",
        "differences",
    ] {
        assert_says(&found, name, "ok", "");
    }
    assert!(found["backends"][0]["reason"].as_str().unwrap().contains("NCCL WARN no GIN backend"));
}

#[test]
fn each_missing_precondition_is_named_with_its_remedy() {
    let mut old = gpus();
    (old[0]["driver_version"], old[2]["virtual_memory"]) = (json!("12.4"), json!(false));
    let job = Job::new(2, "doctor --json").with_gpus(&old).with_nccl(23007).with_nic(
        "mlx5_0",
        "0000:11:02.0",
        "2: INIT",
    );
    let found = diagnosis(job.env("NCCL_GIN_ENABLE", "0").env("NCCL_GIN_TYPE", "9"), 1);
    assert_says(&found, "library", "blocker", "is NCCL 2.30.7, but its headers are of 2.32.7");
    assert_says(&found, "compiler", "blocker", "only up to CUDA 12.4");
    assert_says(&found, "virtual memory", "blocker", "gpu2");
    assert_says(&found, "RDMA devices", "blocker", "mlx5_0:1 is INIT");
    assert_says(&found, "peer memory or DMA-BUF", "blocker", "modprobe nvidia_peermem");
    assert_says(&found, "settings", "blocker", "unset NCCL_GIN_ENABLE");
    assert_says(&found, "settings", "blocker", "NCCL_GIN_TYPE=9 names no backend");
}

#[test]
fn settings_that_are_misspelt_ignored_or_not_the_same_on_all_ranks() {
    let job = cluster_node("doctor --json")
        .env("NCCL_GIN_ENABEL", "1")
        .env("NCCL_GIN_SIGNAL_POOL_SIZE", "9");
    let job = job.env("NCCL_GIN_PLUGIN", "absent").env("NCCL_API_TOKEN", "hunter2-hunter2");
    let found = diagnosis(
        job.prologue(r#"export NCCL_IB_HCA=mlx5_$RANK; shift; set -- bin/gin-tests "$@""#),
        1,
    );
    assert_says(
        &found,
        "settings",
        "warning",
        "ignores NCCL_GIN_ENABEL; did you mean NCCL_GIN_ENABLE?",
    );
    assert_says(&found, "settings", "warning", "2.32.7 ignores NCCL_GIN_SIGNAL_POOL_SIZE; unset");
    assert_eq!(checks(&found, "settings").len(), 2);
    assert_says(&found, "plugins", "warning", "absent, which was not found");
    assert_says(&found, "differences", "warning", r#""mlx5_1" on rank 1"#);
    assert!(!found.to_string().contains("hunter2"));
}

#[test]
fn a_run_that_finds_no_gin_prints_the_blockers() {
    let job = Job::new(2, "").with_gpus(&gpus()).with_nccl(23207).with_nic(
        "mlx5_0",
        "0000:11:02.0",
        "1: DOWN",
    );
    job.exits(2).complains(&[
        "no GIN backend",
        "blocker on ranks 0-1: RDMA devices",
        "mlx5_0:1 is DOWN",
        "gin-tests doctor",
    ]);
}

#[test]
fn without_a_gpu_it_shows_tables_times_copies_and_says_what_to_run() {
    let job = Job::new(2, "doctor --copy 4K,1M --json d.json").exits(1);
    let (text, found): (_, Value) =
        (job.read("stdout"), serde_json::from_str(&job.read("d.json")).unwrap());
    for part in ["cpu0", "both ways GB/s", "blocker  GPU and driver", "--target reference"] {
        assert!(text.contains(part), "{text}");
    }
    let copy = &found["hosts"][0]["copies"][1];
    assert!(copy["bytes"] == 1 << 20 && copy["one_way"].as_f64().unwrap() > 0.0, "{copy}");
    assert!(
        Job::new(2, "doctor --target reference")
            .exits(0)
            .read("stdout")
            .contains("chose the proxy backend")
    );
}

#[test]
fn a_report_summarises_the_machine() {
    let machine =
        &cluster_node("--target reference put::offsets").exits(0).report()["run"]["machines"][0];
    assert_eq!(
        json!([machine["cpus"], machine["numa_nodes"], machine["nics"]]),
        json!([2, 2, ["mlx5_0", "mlx5_1"]])
    );
}
