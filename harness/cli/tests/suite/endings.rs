//! However a run ends, every output agrees with its exit status.

use serde_json::Value;

use crate::job::{Job, ids_with, valid_report, wait_until};

pub const ALL_FORMATS: &str = "--junit j.xml --html p.html";

/// Checks that each output of a job with [`ALL_FORMATS`] and annotations is red, and has `error`.
pub fn assert_all_say(job: &Job, status: u8, error: &str) {
    let run = &job.report()["run"];
    assert_eq!(run["exit_status"], status, "{run}");
    let events = job.read("results/latest.jsonl");
    let last: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    assert_eq!([&last["exit_status"], &last["error"]], [&run["exit_status"], &run["error"]]);
    let (stdout, xml, page) = (job.read("stdout"), job.read("j.xml"), job.read("p.html"));
    let annotations: String = stdout.lines().filter(|it| it.starts_with("::error")).collect();
    for text in [run["error"].as_str().unwrap(), &xml, &page, &annotations, &job.read("stderr")] {
        assert!(text.contains(error), "{error:?} is not in {text}");
    }
    assert!(xml.contains("<error") && page.contains("Not passed"), "{xml}{page}");
    assert!(!stdout.contains("result: ok"), "{stdout}");
}

fn annotated(args: &str) -> Job {
    Job::new(2, &format!("{ALL_FORMATS} {args}")).env("GITHUB_ACTIONS", "true")
}

#[test]
fn no_green_file_outlives_a_failed_start() {
    let mut job = annotated("put::offsets").exits(0);
    assert!(!job.read("j.xml").contains("<error") && job.read("p.html").contains(">Passed<"));
    assert_eq!(job.report()["run"]["exit_status"], 0);
    let files = ["j.xml", "p.html", "results/latest.json", "results/latest.jsonl"];
    let green = files.map(|file| (file, job.read(file)));
    for (args, status, error) in [
        ("--target nccl", 2, "no NVIDIA GPU"),
        ("--frobnicate", 2, "--frobnicate"),
        ("--expect absent.toml", 2, "absent.toml"),
        ("put::ofsets", 3, "no case matches"),
    ] {
        job = green.iter().fold(job, |job, (file, text)| job.file(file, text));
        job = job.then(&format!("{args} {ALL_FORMATS}")).exits(status.into());
        assert_all_say(&job, status, error);
        assert_eq!(job.report()["summary"]["pass"], 0);
    }
}

#[test]
fn a_full_disk_is_told_with_its_path() {
    let job = Job::new(2, "bench get -e 8 -n 1 --svg /dev/full").exits(2);
    assert_eq!(job.json("results/latest-bench.json")["run"]["exit_status"], 2);
    job.complains(&["cannot write /dev/full: No space left"]);
}

#[test]
fn a_required_case_that_skips_is_red_everywhere() {
    let job = annotated("put::offsets put::cross_node --require cross_node").exits(3);
    assert_all_say(&job, 3, "put::cross_node is required, but skipped: needs 2 hosts");
    assert_eq!(job.report()["run"]["complete"], true);
    let stdout = job.then("put::cross_node --format json").exits(3).read("stdout");
    let last: Value = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    assert_eq!([&last["type"], &last["event"]], ["suite", "failed"]);
}

#[test]
fn a_skip_at_run_time_is_never_a_pass() {
    let (reason, flags) = ("the library granted 1", "--emulate one-context");
    let job = annotated(&format!("put::offsets context::four --require context::four {flags}"));
    let job = job.exits(3);
    assert_all_say(&job, 3, reason);
    let job = job.then(&format!("mutants context::four {flags}")).exits(3);
    let report: Value = serde_json::from_str(&job.read("results/latest-mutants.json")).unwrap();
    assert!(report["cases"][0]["not_run"].as_str().unwrap().contains(reason), "{report}");
    assert_eq!(report["run"]["error"], "nothing could be tried here");
    let job = job.then(&format!("matrix context::four {flags}")).exits(3);
    assert!(job.read("results/latest-matrix/grid.txt").contains("Not passed: no case ran"));
}

#[test]
fn a_run_with_gin_off_says_so_last_and_counts_self_tests_apart() {
    let job = Job::new(2, "put::offsets heap::alignment setup::properties");
    let job = job.env("NCCL_GIN_ENABLE", "0").exits(0);
    let stdout = job.read("stdout");
    assert!(stdout.lines().last().unwrap().starts_with("GIN was not tested"), "{stdout}");
    assert!(stdout.contains("1 of the suite itself"), "{stdout}");
    assert_eq!(job.report()["summary"]["self_tests"], 1);
    job.then("put::offsets heap::alignment --require @core").exits(3);
}

#[test]
fn two_jobs_do_not_share_a_report() {
    let first = Job::new(2, "put::offsets --fault hang --timeout 100");
    let mut launcher = first.spawn(r#"echo $$ > pid.$RANK; exec "$@""#);
    wait_until("the case", 60, || first.read("results/latest.jsonl").contains("case_started"));
    let beside = |args| {
        let job = Job::new(2, args);
        std::os::unix::fs::symlink(first.path("results"), job.path("results")).unwrap();
        job
    };
    let second = beside("put::offsets").exits(0);
    let third = beside("put::offsets --json results/latest.json").exits(2);
    let rank_0 = rustix::process::Pid::from_raw(first.read("pid.0").trim().parse().unwrap());
    rustix::process::kill_process(rank_0.unwrap(), rustix::process::Signal::TERM).unwrap();
    launcher.wait().unwrap();

    assert!(second.read("stderr").contains("this one writes results/latest-2.json"));
    let renamed = valid_report(&first.read("results/latest-2.json"));
    assert_eq!(ids_with(&renamed, "pass"), ["put::offsets"]);
    third.complains(&["another job is writing it"]);
    assert_eq!(first.report()["run"]["exit_status"], 143);
    assert_eq!(first.read("results/latest.jsonl").matches("run_started").count(), 1);
}

#[test]
fn a_trace_that_fills_the_disk_ends_the_job() {
    // Each write past the limit fails. It is set once MPI has made its own files.
    let job = annotated("signal::burst --repeat 100000 --trace t.json").prologue(
        r#"trap '' XFSZ
        [ $RANK = 0 ] && (until grep -qs case_started results/latest.jsonl; do sleep 0.05; done
          prlimit --pid $(cat pid) --fsize=100000) &
        [ $RANK = 0 ] && set -- sh -c 'echo $$ > pid; exec "$@"' sh "$@""#,
    );
    let job = job.exits(2);
    assert_all_say(&job, 2, "cannot write the trace");
    let trace = job.read("t.json");
    assert!(serde_json::from_str::<Vec<Value>>(&format!("{trace}]")).unwrap().len() > 10);
}

#[test]
fn sets_go_wherever_a_filter_does() {
    let listed = |args: &str| {
        let mut command = Job::new(1, "").command(crate::job::EXECUTABLE);
        let output = command.current_dir("/").arg("--list").args(args.split(' ')).output().unwrap();
        String::from_utf8(output.stdout).unwrap().matches(": test").count()
    };
    let all = gin_cases::all().len();
    assert_eq!(
        ["@core", "--exact @smoke", "--skip @core", "--gtest_filter=@core"].map(listed),
        [29, 12, all - 29, 29]
    );
    let job = Job::new(2, "@smoke --require @smoke").exits(0);
    assert_eq!(ids_with(&job.report(), "pass").len(), 12);
    job.then("--skip @cor").exits(3).complains(&["no set", "@core"]);
}

#[test]
fn the_terminal_has_a_few_lines_for_each_failure() {
    let job =
        Job::new(4, "--exact put::offsets signal::no_payload --fault drop-signal --timeout 1");
    let job = job.exits(1);
    let stdout = job.read("stdout");
    let failures: Vec<_> = stdout.split("\n\n").filter(|it| it.starts_with("---- ")).collect();
    assert_eq!(failures.len(), 2, "{stdout}");
    assert!(
        failures.iter().all(|it| it.lines().count() <= 7 && it.contains("waiting for signal")),
        "{stdout}"
    );
    assert!(
        !stdout.contains("last events") && job.read("results/latest.json").contains("last events")
    );
}
