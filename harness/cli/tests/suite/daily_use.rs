//! Planning, sharding, rerunning and soaking, and the words on the terminal.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::job::{Job, case, cases, ids_with, valid_report, wait_until};

fn ids(report: &Value) -> Vec<String> {
    cases(report).iter().map(|case| case["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_dry_run_plans_and_runs_nothing() {
    let job = Job::new(2, "--dry-run --fault crash put::offsets put::cross_node").exits(0);
    let report = valid_report(&job.read("results/latest-plan.json"));
    assert_eq!(ids_with(&report, "skip").len(), 2);
    assert_eq!(case(&report, "put::offsets")["planned"], true);
    assert_eq!(case(&report, "put::cross_node")["planned"], Value::Null);
    assert!(job.read("stdout").contains("2 ignored (1 planned, 1 skipped)"));
    let rerun = job.then("--rerun-failed results/latest-plan.json").exits(0).report();
    assert_eq!(ids(&rerun), ["put::offsets"]);
}

#[test]
fn shards_are_disjoint_and_make_the_selection() {
    let listed = |flags: &str| -> Vec<_> {
        let (_, text, _) = Job::new(1, "").alone(&format!("$0 --list signal {flags}"));
        text.lines().map(str::to_owned).collect()
    };
    let (mut all, mut together) =
        (listed(""), ["1/3", "2/3", "3/3"].map(|it| listed(&format!("--shard {it}"))).concat());
    all.sort();
    together.sort();
    assert!(all.len() > 20);
    assert_eq!(together, all);
}

#[test]
fn an_idle_shard_passes_only_if_another_has_work() {
    let selection = "put::offsets put::cross_node";
    let first = Job::new(2, &format!("{selection} --shard 1/3")).exits(0).report();
    assert_eq!(ids(&first), ["put::offsets"]);
    Job::new(2, &format!("{selection} --shard 2/3")).exits(0);
    Job::new(2, &format!("{selection} --shard 3/3")).exits(0);
    Job::new(2, &format!("{selection} --shard 2/3 --require cross_node")).exits(3);
    Job::new(2, "put::cross_node --shard 1/2").exits(3);
}

#[test]
fn a_rerun_takes_the_failures_and_what_was_left_and_then_nothing() {
    let selection = "--exact put::zero_bytes put::to_self signal::no_payload";
    let job = Job::new(2, &format!("{selection} --fault drop-tail --fail-fast")).exits(1);
    assert_eq!(job.report()["unfinished"], json!(["signal::no_payload"]));
    let job = job.then("--rerun-failed results/latest.json").exits(0);
    let report = job.report();
    assert_eq!(ids_with(&report, "pass"), ["put::to_self", "signal::no_payload"]);
    let job = job.exits(0);
    assert!(job.read("stdout").starts_with("nothing to rerun"));
    assert_eq!(job.report(), report);
}

#[test]
fn a_rerun_of_a_failed_start_takes_every_selected_case() {
    let job = Job::new(2, "--target nccl").exits(2);
    let report = job.then("--rerun-failed results/latest.json put::offsets").exits(0).report();
    assert_eq!(ids(&report), ["put::offsets"]);
}

#[test]
fn a_soak_that_is_cut_short_keeps_its_counts() {
    let job = Job::new(2, "--exact put::offsets signal::va --duration 3000");
    let mut launcher = job.spawn(r#"echo $$ > pid.$RANK; exec "$@""#);
    wait_until("three rounds", 120, || {
        let report: Value =
            serde_json::from_str(&job.read("results/latest.json")).unwrap_or_default();
        report["cases"][1]["iterations"].as_u64() >= Some(3)
    });
    let leader = Pid::from_raw(job.read("pid.0").trim().parse().unwrap()).unwrap();
    kill_process(leader, Signal::TERM).unwrap();
    wait_until("the job to end", 120, || launcher.try_wait().unwrap().is_some());
    let report = job.report();
    assert_eq!(
        (&report["run"]["exit_status"], &report["summary"]["pass"]),
        (&json!(143), &json!(2))
    );
    let once = Job::new(2, "--exact put::offsets").exits(0).report();
    let count = |report, field| case(report, "put::offsets")[field].as_u64().unwrap();
    assert_eq!(count(&report, "checks"), count(&report, "iterations") * count(&once, "checks"));
}

#[test]
fn a_case_that_fails_late_in_a_soak_fails_the_run_with_its_seed() {
    // The fault strikes only once a worker has closed five communicators, one for each iteration.
    let args =
        "--exact window::before_dev_comm --fault spend-communicators --duration 3000 --seed 10";
    let job = Job::new(2, args).exits(1);
    let (report, stdout) = (job.report(), job.read("stdout"));
    let soaked = &cases(&report)[0];
    assert_eq!((&soaked["iterations"], &soaked["seed"]), (&json!(6), &json!(15)));
    assert_eq!((&report["summary"]["pass"], &report["summary"]["fail"]), (&json!(0), &json!(1)));
    assert!(stdout.contains("test result: FAILED. 0 passed; 1 failed;"), "{stdout}");
}

#[test]
fn a_soak_ends_when_its_time_is_up() {
    let report = Job::new(2, "--exact put::offsets --duration 0.5").exits(0).report();
    assert!(report["run"]["seconds"].as_f64().unwrap() >= 0.5 && report["run"]["complete"] == true);
}

#[test]
fn the_closing_line_agrees_with_libtests_and_a_users_text_starts_no_line() {
    let entry = r#"defect = [{ cases = ["put::offsets"], cause = "crash", reason = "a line of text\n::error::more" }]"#;
    let args = "put::offsets put::cross_node --fault crash --expect known.toml";
    let stdout = Job::new(2, args).file("known.toml", entry).exits(0).read("stdout");
    assert!(stdout.contains("0 passed; 0 failed; 2 ignored;"), "{stdout}");
    assert!(
        stdout.contains("0 passed, 0 failed, 2 ignored (1 skipped, 1 for known defects)"),
        "{stdout}"
    );
    assert!(stdout.contains("::error::more") && !stdout.contains("\n::error::"), "{stdout}");
}

#[test]
fn wrong_bytes_are_told_in_plain_sentences() {
    let stdout = Job::new(2, "--exact put::offsets --fault drop-tail").exits(1).read("stdout");
    for part in [
        "dst[6143] is",
        "(this byte is unchanged)",
        "1 of 4096 bytes wrong in dst[2048..6144]",
        "; 1 byte wrong",
    ] {
        assert!(stdout.contains(part), "{part}: {stdout}");
    }
}

#[test]
fn bench_takes_the_flags_of_nccl_tests() {
    let sizes = |flags: &str| {
        let job = Job::new(2, &format!("bench get -n 1 -w 0 {flags}")).exits(0);
        let results: Value = serde_json::from_str(&job.read("results/latest-bench.json")).unwrap();
        results["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["measure"] == "get")
            .map(|row| row["bytes"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes("-b 8M -g 1 -t 1 -c 0"), [8 << 20]);
    assert_eq!(sizes("-b 8 -e 30 -i 10"), [8, 18, 28]);
}

#[test]
fn comparing_needs_less_than_four_times_a_reports_size() {
    let finding = json!({ "rank": 0, "cause": "mismatch", "message": "x", "params": "" });
    let failure = json!({ "id": "a", "status": "fail", "findings": vec![finding; 2_000] });
    let summary = json!({ "pass": 0, "fail": 1, "skip": 0, "known": 0 });
    let cases = vec![failure.to_string(); 200].join(",");
    let report = format!(
        r#"{{"schema": 1, "run": {{"complete": true, "backend": "proxy"}}, "summary": {summary}, "cases": [{cases}]}}"#
    );
    let job = Job::new(1, "").file("large.json", &report);
    let limit = format!("ulimit -d {}", 4 * report.len() / 1024);
    let (status, text, errors) = job.alone(&format!("{limit}; $0 compare large.json large.json"));
    assert!(status <= 1 && text.starts_with("large.json"), "{status}: {errors}");
}
