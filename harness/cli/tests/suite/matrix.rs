//! `gin-tests matrix`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::job::{EXECUTABLE, Job, ids_with, valid_report, wait_until};
use crate::pretend_gpu::with_libraries;

const FOLDER: &str = "results/latest-matrix";
const TWO: &[(&str, u32)] = &[("old", 30), ("new", 32)];

fn reference_report(suffix: &str) -> String {
    format!("reference-{}-np2-soft-proxy{suffix}.json", env!("CARGO_PKG_VERSION"))
}

fn reports(job: &Job) -> Vec<String> {
    let entries = fs::read_dir(job.path(FOLDER)).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".json")).collect();
    names.sort();
    names
}

/// Checks that the text grid has each of `parts`, however its tables are padded, and gives it.
fn shows(job: &Job, parts: &[&str]) -> String {
    let grid = job.read(&format!("{FOLDER}/grid.txt"));
    let squeezed = grid.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(squeezed.contains(part), "{part:?} is not in\n{grid}");
    }
    grid
}

#[test]
fn alone_it_starts_two_ranks_and_writes_a_report_and_three_grids() {
    let job = Job::new(1, "");
    let args = ["matrix", "--exact", "put::offsets", "put::cross_node"];
    let output = job.command(EXECUTABLE).args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(reports(&job), [reference_report("")]);
    let report = valid_report(&job.read(&format!("{FOLDER}/{}", reference_report(""))));
    assert_eq!(ids_with(&report, "pass"), ["put::offsets"]);
    let folded = "1 case passed wherever run, and 1 skipped everywhere.";
    let grid = shows(&job, &[folded, "says nothing about NCCL", "Passed."]);
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert_eq!(stdout.split_once(&grid).unwrap().0.trim().lines().count(), 1, "{stdout}");
    for name in ["grid.md", "grid.html"] {
        assert!(job.read(&format!("{FOLDER}/{name}")).contains(folded));
    }
}

#[test]
fn faults_chaos_and_known_defects_count_as_in_a_plain_run() {
    let known = "[[defect]]\ncases = [\"put::offsets\"]\nreason = \"the last bytes never arrive\"\ncause = 'mismatch'";
    let job = |flags: &str| {
        Job::new(2, &format!("matrix put::offsets --fault drop-tail {flags}")).file("k.toml", known)
    };
    let failed = job("--chaos").exits(1);
    shows(&failed, &["put::offsets FAIL", "In #1: rank ", "Not passed: 1 case failed."]);
    assert_eq!(reports(&failed), [reference_report("-chaos-drop-tail")]);
    shows(&job("--expect k.toml").exits(0), &["put::offsets known", "bytes never arrive"]);
    shows(&job("--expect k.toml --strict").exits(1), &["put::offsets FAIL"]);
}

#[test]
fn nothing_ran() {
    Job::new(2, "matrix put::ofsets").exits(3).complains(&["put::offsets"]);
    Job::new(2, "matrix put::offsets --skip offsets").exits(3).complains(&["leave no case"]);
    Job::new(2, "matrix put::cross_node").exits(3).complains(&["no case ran"]);
    let job = Job::new(2, "matrix put::offsets put::cross_node --require cross_node").exits(3);
    shows(&job.complains(&["required"]), &["put::cross_node is required, but skipped"]);
}

#[test]
fn flags_that_it_cannot_honour_are_refused() {
    for (args, named) in [
        ("matrix --trace t.json", "does not take --trace"),
        ("--json r.json matrix", "does not take --json"),
        ("--html page matrix", "does not take --html"),
        ("matrix --output /proc/nowhere", "/proc/nowhere"),
    ] {
        assert!(!Job::new(2, args).exits(2).complains(&[named]).path("results").exists());
    }
}

#[test]
fn a_narrowing_that_leaves_nothing_is_an_error() {
    for (job, reason) in [
        (Job::new(2, "matrix --nic system"), "runs only on the soft NIC"),
        (Job::new(2, "matrix --backend warp"), "is not one of this target's"),
        (Job::new(2, "matrix --backend gdaki"), "gdaki does not run on --nic soft"),
        (Job::new(2, "matrix").env("NCCL_GIN_TYPE", "3"), "NCCL_GIN_TYPE=3 names no backend"),
    ] {
        shows(&job.exits(2).complains(&["could not start"]), &["COULD NOT START", reason]);
    }
}

#[test]
fn an_earlier_matrix_is_removed_and_other_files_stay() {
    let job = Job::new(2, "matrix put::offsets --chaos").exits(0);
    let job = job.file(&format!("{FOLDER}/nccl-2.32.7-np2.json"), "mine");
    let again = job.command(EXECUTABLE).args(["matrix", "put::offsets"]).output().unwrap();
    assert!(again.status.success(), "{again:?}");
    assert_eq!(reports(&job), ["nccl-2.32.7-np2.json".into(), reference_report("")]);
    assert!(!job.path(FOLDER).join(reference_report("-chaos") + "l").exists());
}

#[test]
fn every_library_is_tried_and_one_that_is_missing_does_not_stop_the_rest() {
    let args = "--lib old matrix put::offsets --nic soft --lib absent --lib new --lib twin";
    let job = with_libraries(args, &[("old", 30), ("new", 32), ("twin", 32)], "").exits(2);
    assert_eq!(
        reports(&job),
        [
            "nccl-2.30.7-np2-soft-proxy.json",
            "nccl-2.32.7-np2-soft-proxy-lib3.json",
            "nccl-2.32.7-np2-soft-proxy-lib4.json"
        ]
    );
    let parts = ["nccl lib2 COULD NOT START", "--lib names absent", "2.32.7 lib4 is --lib twin"];
    shows(&job.complains(&["1 configuration could not start"]), &parts);
}

#[test]
fn each_rank_finds_each_library_for_itself() {
    let libraries = [("old", 30), ("new", 32), ("host1/old", 30), ("host1/new", 31)];
    let args = "matrix put::offsets --nic soft --lib new --lib old";
    let elsewhere = r#"if [ $RANK = 1 ]; then set -- env -C host1 "$@"; fi"#;
    let job = with_libraries(args, &libraries, elsewhere).exits(2);
    shows(&job, &["2.32.7 on rank 0; 2.31.7 on rank 1"]);
    assert_eq!(reports(&job), ["nccl-2.30.7-np2-soft-proxy.json"]);
}

#[test]
fn any_other_command_takes_the_last_library() {
    let job = with_libraries("put::offsets --nic soft --lib new --lib old", TWO, "").exits(0);
    assert_eq!(job.report()["run"]["target_version"], "2.30.7");
    let job = Job::new(2, "--lib first bench --lib second --lib third").exits(2);
    job.complains(&["--lib names third"]);
}

#[test]
fn the_system_nic_is_tried_only_where_there_is_a_network() {
    let job =
        |flags: &str| with_libraries(&format!("matrix put::offsets --lib new {flags}"), TWO, "");
    let wired = |flags| job(flags).file("sys/class/infiniband/mlx5_0/node_type", "1: CA");
    // The reference, which stands in for NCCL, has neither the system NIC nor gdaki.
    let all = [
        "system proxy COULD NOT START",
        "system efa COULD NOT START",
        "soft proxy 1 passed",
        "soft-ib proxy 1 passed",
        "soft-ib gdaki COULD NOT START",
    ];
    shows(&wired("").exits(2), &all);
    shows(&wired("--backend proxy --chaos").exits(0), &["system NIC is left out: --chaos"]);
    let narrowed = job("").env("NCCL_GIN_TYPE", "2").exits(0);
    assert!(!shows(&narrowed, &["left out: the job has one host"]).contains("gdaki"));
    assert_eq!(reports(&narrowed).len(), 2);
}

#[test]
fn fail_fast_ends_the_whole_matrix() {
    let args = "matrix put::offsets --nic soft --lib old --lib new --fault drop-tail --fail-fast";
    shows(&with_libraries(args, TWO, "").exits(1), &["2.32.7 soft proxy not run"]);
}

#[test]
fn a_signal_ends_the_whole_matrix_and_leaves_a_grid() {
    let args = "matrix lifecycle::repeat --nic soft --lib old --lib new --fault hang --timeout 100";
    let job = with_libraries(args, TWO, "");
    let mut launcher = job.spawn(r#"echo $$ > pid.$RANK; exec "$@""#);
    let first = "nccl-2.30.7-np2-soft-proxy-hang.json";
    wait_until("the case", 60, || job.read(&format!("{FOLDER}/{first}l")).contains("case_started"));
    let rank = Pid::from_raw(job.read("pid.0").trim().parse().unwrap()).unwrap();
    kill_process(rank, Signal::TERM).unwrap();
    wait_until("the job to end", 30, || launcher.try_wait().unwrap().is_some());
    assert!(!launcher.wait().unwrap().success());
    shows(&job, &["interrupted by SIGTERM", "2.32.7 soft proxy not run", "Not passed"]);
    assert_eq!(reports(&job), [first]);
}
