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
    let job = Job::new(1, "doctor --target reference --json d.json").exits(0);
    assert_prints(&job, &["GIN starts", "is not tested"]);
    assert_eq!(puts(&job), json!([[8, "skip"]]));
}

#[test]
fn a_setting_that_turns_gin_off_is_the_reason() {
    let job = Job::new(2, "doctor --target reference").env("NCCL_GIN_ENABLE", "0").exits(1);
    assert_prints(&job, &["GIN is off with the soft NIC: NCCL_GIN_ENABLE=0 turns GIN off"]);
}
