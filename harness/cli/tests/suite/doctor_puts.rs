//! The doctor's puts. Where a test names NCCL, the reference on the CPU stands in for its worker.

use serde_json::{Value, json};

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
        assert_eq!(puts(&job), json!([[8, "fail"]]));
    }
}

#[test]
fn a_setting_that_turns_gin_off_is_the_reason() {
    let job = Job::new(2, "doctor --target reference").env("NCCL_GIN_ENABLE", "0").exits(1);
    assert_prints(&job, &["GIN is off with the soft NIC: NCCL_GIN_ENABLE=0 turns GIN off"]);
}
