//! Where reports go, and that they agree with each other.

use gin_report::report::Report;

use crate::job::{Job, ids_with, project_file, valid_report};

#[test]
fn standard_output_can_hold_the_report_and_nothing_else() {
    let job = Job::new(2, "put::offsets --json -").exits(0);
    assert_eq!(ids_with(&valid_report(&job.read("stdout")), "pass"), ["put::offsets"]);
    assert!(job.read("stderr").contains("test put::offsets ... ok"));
    assert!(!job.path("results").exists());
}

#[test]
fn the_report_is_the_events_folded() {
    let job =
        Job::new(2, "--fault crash put::offsets cross_node setup::properties --json new/run.json")
            .exits(1);
    let mut folded = Report::default();
    job.read("new/run.jsonl")
        .lines()
        .for_each(|line| folded.apply(&serde_json::from_str(line).unwrap()));
    assert_eq!(serde_json::to_value(folded).unwrap(), valid_report(&job.read("new/run.json")));
}

#[test]
fn a_link_or_a_device_is_written_through() {
    let job = Job::new(1, "put::to_self --json link.json").file("real.json", "");
    std::os::unix::fs::symlink("real.json", job.path("link.json")).unwrap();
    let job = job.exits(0);
    assert!(job.path("link.json").is_symlink());
    valid_report(&job.read("real.json"));

    let job = Job::new(1, "put::to_self --json pipe")
        .prologue("mkfifo pipe; cat pipe > piped &")
        .exits(0);
    valid_report(&job.read("piped"));
}

#[test]
fn libtests_json_format_is_only_json() {
    let stdout = Job::new(2, "put::offsets --format json").exits(0).read("stdout");
    let lines: Vec<serde_json::Value> =
        stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["name"] == "put::offsets" && line["event"] == "ok"));
}

#[test]
fn the_sample_report_is_valid_and_complete() {
    let text = std::fs::read_to_string(project_file("results/sample-report.json")).unwrap();
    assert_eq!(valid_report(&text)["run"]["complete"], true);
}
