//! `auto` takes a stand-in only where nothing shows that hardware was meant.

use crate::job::Job;
use crate::pretend_gpu::with_libraries;

const PLAN: &str = "--dry-run --json - put::offsets";

impl Job {
    pub fn with_card(self, vendor: &str, class: &str) -> Self {
        self.file("sys/bus/pci/devices/0000:17:00.0/vendor", format!("{vendor}\n"))
            .file("sys/bus/pci/devices/0000:17:00.0/class", format!("{class}\n"))
    }
}

/// The target and the NIC that `auto` gives, or the error.
fn chosen(job: &Job, executable: &str, flags: &str) -> Result<String, String> {
    let (status, report, errors) = job.alone(&format!("{executable} {PLAN} {flags}"));
    let run = &serde_json::from_str::<serde_json::Value>(&report).expect(&errors)["run"];
    match status {
        0 => Ok(format!("{} {}", run["target"].as_str().unwrap(), run["nic"].as_str().unwrap())),
        2 => Err(errors),
        _ => panic!("{status}: {errors}"),
    }
}

#[test]
fn the_reference_is_not_taken_for_a_gpu_that_should_be_there() {
    let bare = || Job::new(1, "");
    for (job, evidence) in [
        (bare().file("dev/nvidiactl", ""), "though its driver is loaded"),
        (bare().file("sys/module/nvidia/version", "580.0"), "though its driver is loaded"),
        (bare().with_card("0x10de", "0x030000"), "NCCL cannot be tested"),
        (bare().with_card("0x1002", "0x038000"), "RCCL cannot be tested"),
        (bare().env("NCCL_HOME", "/opt/nccl"), "no NVIDIA GPU was found, though NCCL_HOME is set"),
        (bare().env("RCCL_HOME", "/opt/rccl"), "no AMD GPU was found, though RCCL_HOME is set"),
        (bare().env("CUDA_VISIBLE_DEVICES", "0,1"), "though CUDA_VISIBLE_DEVICES is set"),
        (bare().env("NCCL_IB_HCA", "mlx5"), "--nic soft"),
    ] {
        let error = chosen(&job, "$0", "").unwrap_err();
        assert!(error.contains(evidence) && error.contains("--target reference"), "{error}");
        assert_eq!(chosen(&job, "$0", "--target reference").unwrap(), "reference soft");
    }
    let display = bare().with_card("0x1002", "0x030000").env("CUDA_VISIBLE_DEVICES", "-1");
    assert_eq!(chosen(&display, "$0", "").unwrap(), "reference soft");
    let emulating = bare().file("dev/nvidiactl", "");
    assert_eq!(chosen(&emulating, "$0", "--emulate nvl72").unwrap(), "reference soft");
}

#[test]
fn the_soft_nic_is_not_taken_for_a_nic_that_should_be_there() {
    let gpu = || with_libraries("", &[("nccl", 32)], "");
    let executable = "bin/gin-tests --lib nccl/lib/libnccl.so.2";
    assert_eq!(chosen(&gpu(), executable, "").unwrap(), "nccl soft-ib");
    let in_file = gpu().file("site.conf", "NCCL_IB_HCA=mlx5\n").env("NCCL_CONF_FILE", "site.conf");
    for (job, evidence) in [
        (gpu().with_card("0x15b3", "0x020700"), "an RDMA adapter at 0000:17:00.0"),
        (gpu().file("dev/infiniband/uverbs0", ""), "/dev/infiniband/uverbs0"),
        (gpu().env("NCCL_IB_HCA", "mlx5"), "NCCL_IB_HCA is set"),
        (in_file, "site.conf sets NCCL_IB_HCA"),
    ] {
        let error = chosen(&job, executable, "").unwrap_err();
        assert!(error.contains(evidence) && error.contains("--nic soft-ib tests"), "{error}");
        assert_eq!(chosen(&job, executable, "--nic soft").unwrap(), "nccl soft");
    }
    let matrix =
        with_libraries("matrix --lib nccl", &[("nccl", 32)], "").env("NCCL_IB_HCA", "mlx5");
    matrix.exits(2).complains(&["has no RDMA device"]);
}

#[test]
fn two_hosts_with_one_name_are_told_so() {
    let job = Job::new(2, "put::offsets").prologue("export GIN_TESTS_SYSROOT=$PWD/host$RANK");
    let job = ["host0", "host1"]
        .iter()
        .fold(job, |job, host| job.file(&format!("{host}/proc/sys/kernel/random/boot_id"), host));
    job.exits(2).complains(&["2 hosts are all named", "those of rank 0 and of rank 1"]);
}
