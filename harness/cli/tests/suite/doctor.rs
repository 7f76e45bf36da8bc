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
}

/// One NIC and no usable GPU, with headers and a library of NCCL 2.`minor`.`patch`.
fn node(driver: &str, link_layer: &str, (minor, patch): (u32, u32)) -> Job {
    let header =
        format!("#define NCCL_MAJOR 2\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH {patch}\n");
    Job::new(1, "doctor --json")
        .with_nccl(20000 + minor * 100 + patch)
        .file("nccl/include/nccl.h", header)
        .with_nic("nic0", "0000:11:02.0", "4: ACTIVE")
        .file(
            "sys/class/infiniband/nic0/device/uevent",
            format!("DRIVER={driver}\nPCI_SLOT_NAME=0000:11:02.0"),
        )
        .file("sys/class/infiniband/nic0/ports/1/link_layer", link_layer)
        .file("sys/module/nvidia_peermem/version", "1")
}

fn with_rdma_core(job: Job) -> Job {
    let library = std::fs::read(job.path("nccl/lib/libnccl.so.2")).unwrap();
    job.file("usr/lib/libibverbs.so.1", &library).file("usr/lib/libmlx5.so.1", &library)
}

#[test]
fn a_healthy_rail_only_network_gets_no_warning() {
    let job = with_rdma_core(node("mlx5_core", "InfiniBand", (32, 7))).env("NCCL_CROSS_NIC", "0");
    let found = diagnosis(job, 1);
    for check in found["hosts"][0]["checks"].as_array().unwrap() {
        let is_of_gpu = check["name"] == "GPU and driver" || check["name"] == "compiler";
        let is_of_this_host = check["name"] == "copies of the library";
        assert!(check["status"] == "ok" || is_of_gpu || is_of_this_host, "{check}");
    }
    assert_says(&found, "settings", "ok", "along rails");
    assert!(!found.to_string().contains("unset"));
}

#[test]
fn a_small_mtu_fused_ports_and_a_missing_rdma_core_are_named() {
    let job = node("mlx5_core", "Ethernet", (29, 3))
        .file("sys/class/infiniband/nic0/device/net/eth1/mtu", "1500")
        .with_nic("nic1", "0000:11:02.1", "4: ACTIVE")
        .file("usr/lib/libc.so.6", "");
    let found = diagnosis(job.env("NCCL_GIN_TYPE", "3"), 1);
    assert_says(&found, "MTU", "warning", "assumes an MTU of 4096");
    assert_says(&found, "fused ports", "blocker", "NCCL_IB_MERGE_NICS=0");
    assert_says(&found, "rdma-core", "blocker", "libibverbs.so.1 does not load");
}

#[test]
fn what_efa_lacks_is_named() {
    let job = node("efa", "Unknown", (31, 2))
        .file("usr/lib/libc.so.6", "")
        .file("sys/module/efa/version", "2.15.3g")
        .file("proc/driver/nvidia/params", "RegistryDwords: \"\"");
    let found = diagnosis(job.env("NCCL_GIN_TYPE", "5"), 1);
    assert_says(&found, "EFA", "blocker", "needs its plugin");
    assert_says(&found, "GDRCopy", "blocker", "gdrdrv 2.5");
    assert_says(&found, "EFA-GDA", "blocker", "efa 3.3.0");
    assert_says(&found, "EFA-GDA", "blocker", "PeerMappingOverride=1");
}

#[test]
fn hosts_whose_networks_differ_are_told_apart() {
    let other = "other/sys/class/infiniband/bnxt_re0";
    let job = Job::new(2, "doctor --json")
        .with_nccl(23207)
        .with_nic("mlx5_0", "0000:11:02.0", "4: ACTIVE")
        .file(&format!("{other}/ports/1/state"), "4: ACTIVE")
        .file(&format!("{other}/ports/1/link_layer"), "Ethernet")
        .file("other/usr/lib/libnccl-net.so", "")
        .prologue("[ $RANK = 0 ] || GIN_TESTS_SYSROOT=$PWD/other");
    let found = diagnosis(job, 1);
    for part in ["Ethernet on rank 1", "GDAKI: yes on rank 0", "libnccl-net.so on rank 1"] {
        assert_says(&found, "differences", "warning", part);
    }
}

#[test]
fn only_what_the_target_and_the_nic_use_is_checked() {
    let names = |job: Job, exit| -> Vec<String> {
        let found = diagnosis(job, exit);
        let checks = found["hosts"][0]["checks"].as_array().unwrap().iter();
        checks.map(|check| check["name"].as_str().unwrap().into()).collect()
    };
    assert_eq!(names(Job::new(2, "doctor --target reference --json"), 0), ["settings"]);
    let on_soft_nic = names(cluster_node("doctor --nic soft --json"), 1);
    assert!(
        on_soft_nic.contains(&"library".into()) && !on_soft_nic.contains(&"RDMA devices".into())
    );
    let for_amd = Job::new(2, "doctor --target rccl").exits(1).read("stdout");
    for word in ["NVIDIA", "nvidia", "GDRCopy", "CUDA"] {
        assert!(!for_amd.contains(word), "{for_amd}");
    }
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

#[test]
fn a_setting_that_differs_is_traced_to_its_file() {
    let job = Job::new(2, "doctor --json").with_nccl(23207).file("site.conf", "NCCL_DEBUG=INFO\n");
    let found = diagnosis(job.prologue("[ $RANK = 0 ] || export NCCL_CONF_FILE=site.conf"), 1);
    assert_says(&found, "differences", "warning", "(site.conf sets NCCL_DEBUG)");
}
