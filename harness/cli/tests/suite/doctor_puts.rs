//! The doctor's puts. Where a test names NCCL, the reference on the CPU stands in for its worker.

use serde_json::{Value, json};

use crate::hardware::gpus;
use crate::job::Job;

#[track_caller]
fn assert_prints(job: &Job, parts: &[&str]) {
    let stdout = job.read("stdout");
    for part in parts {
        assert!(stdout.contains(part), "{part:?} is not in {stdout}");
    }
}

/// The size and the status of each put of the first try.
fn puts(job: &Job) -> Value {
    let found: Value = serde_json::from_str(&job.read("d.json")).unwrap();
    let puts = found["backends"][0]["puts"].as_array().unwrap().iter();
    puts.map(|put| json!([put["bytes"], put["status"]])).collect()
}

#[test]
fn gin_is_on_once_a_small_and_a_large_put_have_arrived() {
    let job = Job::new(2, "doctor --target reference --json d.json").exits(0);
    assert_prints(&job, &["GIN is on", "chose the proxy backend", "8 B and 4 MiB arrive"]);
    assert_eq!(puts(&job), json!([[8, "pass"], [4 << 20, "pass"]]));
}

#[test]
fn lost_signals_and_wrong_data_mean_that_gin_does_not_work() {
    for flags in ["--fault drop-signal --timeout 2", "--fault flip-bit"] {
        let job = Job::new(2, &format!("doctor --target reference --json d.json {flags}")).exits(1);
        assert_prints(&job, &["GIN starts but does not work", "a put of 8 B fails"]);
        assert!(!job.read("stdout").contains("GIN is on"));
        assert!(!job.read("stdout").contains("suspect"));
        assert_eq!(puts(&job), json!([[8, "fail"]]));
    }
}

#[test]
fn the_puts_go_along_rails_where_the_user_says_so() {
    let job = Job::new(4, "doctor --target reference").env("NCCL_CROSS_NIC", "0");
    let job = job.prologue("export NCCL_HOSTID=node$((RANK / 2))").exits(0);
    assert_prints(&job, &["GIN is on", "connects along rails"]);
    assert!(!job.read("stdout").contains("unset"));
}

#[test]
fn rails_are_recommended_if_only_a_full_connection_times_out() {
    let job = |before: &str| {
        let worker = format!(
            "[ \"$1\" = --gpus ] && exec echo '{}'\n{before}\nexec bin/gin-tests $1 $2 reference",
            gpus()
        );
        let job = Job::new(2, "doctor --nic soft").with_gpus(&gpus()).with_nccl(23207);
        job.script("bin/gin-tests-cuda", &worker).exits(1)
    };
    let stall = "{ echo 'NCCL WARN ibv_modify_qp failed with 110 Connection timed out'; exit 1; }";
    assert_prints(
        &job(&format!("[ \"$NCCL_CROSS_NIC\" = 0 ] || {stall}")),
        &["GIN is on with the soft NIC and NCCL_CROSS_NIC=0", "Set NCCL_CROSS_NIC=0"],
    );
    let dead = job(stall);
    assert_prints(&dead, &["GIN is off with the soft NIC and NCCL_CROSS_NIC=0"]);
    assert!(!dead.read("stdout").contains("Set NCCL_CROSS_NIC"));
}

#[test]
fn a_rank_alone_does_not_show_that_gin_works() {
    let job = Job::new(1, "doctor --target reference --json d.json").exits(3);
    assert_prints(&job, &["GIN starts", "is not tested"]);
    assert_eq!(puts(&job), json!([[8, "skip"]]));
}

#[test]
fn a_setting_that_turns_gin_off_is_the_reason() {
    let job = Job::new(2, "doctor --target reference").env("NCCL_GIN_ENABLE", "0").exits(1);
    assert_prints(&job, &["GIN is off with the soft NIC: NCCL_GIN_ENABLE=0 turns GIN off"]);
}

#[test]
fn only_the_file_that_turns_gin_off_is_blamed() {
    let job = |args| {
        let worker = format!(
            "[ \"$1\" = --gpus ] && exec echo '{}'\nexec bin/gin-tests $1 $2 reference",
            gpus()
        );
        let job = Job::new(2, args).with_gpus(&gpus()).with_nccl(23207);
        let job = job.script("bin/gin-tests-cuda", &worker).env("NCCL_CONF_FILE", "site.conf");
        job.file("site.conf", "NCCL_CUMEM_ENABLE=0\nNCCL_CROSS_NIC=1\n")
    };
    assert_prints(
        &job("doctor --nic soft").exits(1),
        &[
            "-> set NCCL_CUMEM_ENABLE=1 in the environment or in site.conf",
            "soft NIC: NCCL_CUMEM_ENABLE=0 in site.conf turns symmetric memory off\n",
        ],
    );
    let suite = job("--nic soft --backend proxy put::offsets").exits(3).read("stdout");
    let blame = suite.lines().find(|line| line.contains("the settings turn it off")).unwrap();
    assert!(blame.contains("NCCL_CUMEM_ENABLE=0"), "{blame}");
    assert!(!blame.contains("NCCL_GIN_TYPE") && !blame.contains("NCCL_CROSS_NIC"), "{blame}");
}

#[test]
fn exec_is_recommended_for_nccl_and_not_for_rccl() {
    // Only the soft NIC's workers are given a plugin.
    let worker = |gpus: Value| {
        format!(
            "[ \"$1\" = --gpus ] && exec echo '{gpus}'
             [ -n \"$NCCL_GIN_PLUGIN$NCCL_RMA_PLUGIN\" ] || exit 1
             exec bin/gin-tests $1 $2 reference"
        )
    };
    let job = || Job::new(2, "doctor").with_gpus(&gpus());
    let nccl = job().with_nccl(23207).script("bin/gin-tests-cuda", &worker(gpus())).exits(1);
    assert_prints(&nccl, &["gin-tests --nic soft", "gin-tests exec --", "NCCL_RUN_DIAGNOSTICS=1"]);

    let gpu =
        json!([{ "model": "MI300X", "architecture": "gfx942", "driver_version": "7.2.53211" }]);
    let header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 30\n#define NCCL_PATCH 4\n";
    let rccl = job()
        .file("dev/kfd", "")
        .script("bin/gin-tests-hip", &worker(gpu))
        .script("bin/hipcc", "echo 'HIP version: 7.2.53211-9999'")
        .file("include/rccl/rccl.h", header)
        .file("include/nccl_device.h", "")
        .file("lib/librccl.so.1", "");
    std::fs::remove_file(rccl.path("dev/nvidia0")).unwrap();
    let root = rccl.path("");
    let rccl = rccl.env("ROCM_PATH", root.to_str().unwrap()).exits(1);
    assert_prints(&rccl, &["blocker  HIP: 7.2.53211 is too old", "gin-tests --nic soft"]);
    let stdout = rccl.read("stdout");
    assert!(!stdout.contains("gin-tests exec") && !stdout.contains("DIAGNOSTICS"), "{stdout}");
}
