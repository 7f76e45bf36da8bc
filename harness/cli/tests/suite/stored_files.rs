//! Files that users stored with a release open whole in this one. Each folder of `stored` is named after
//! the commit that wrote its reports and programs, and read its list of defects.

use serde_json::Value;

use crate::job::{Job, cases, project_file, valid_report};

/// Each commit, and the cases that its `report.json` records.
const RELEASES: [(&str, &str); 2] = [
    (
        "acf72f6",
        "put::offsets put::cross_node signal::no_payload counter::local ordering::weak_signal",
    ),
    ("63e39b5", "put::offsets put::cross_node signal::no_payload counter::local"),
];
const OF_EVERY_RUN: &str =
    "setup::disabled_is_rejected --exact --fault drop-tail --expect known.toml";

fn path(name: &str) -> std::path::PathBuf {
    project_file("harness/cli/tests/stored").join(name)
}

fn stored(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// Whether `new` has everything that `old` has, as it was. Later releases may add fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(old)) => old.iter().all(|(key, old)| keeps(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn a_report_and_its_event_stream_open_with_every_field() {
    for (commit, _) in RELEASES {
        let written = valid_report(&stored(&format!("{commit}/report.json")));
        for name in ["report.json", "report.jsonl"] {
            let opened = gin_report::load::load(&path(commit).join(name)).unwrap();
            let opened = serde_json::to_value(opened).unwrap();
            assert!(keeps(&opened, &written), "{commit}/{name} opens as {opened:#}");
        }
    }
}

#[test]
fn an_expectation_file_excuses_and_predicts_what_it_did() {
    let verdicts = |report: &Value| -> Vec<_> {
        let fields = ["id", "status", "known", "severity", "workaround", "unexpected_pass"];
        cases(report).iter().map(|case| fields.map(|field| case[field].clone())).collect()
    };
    for (commit, selected) in RELEASES {
        let of_commit = |name| stored(&format!("{commit}/{name}"));
        let job = Job::new(2, &format!("{selected} {OF_EVERY_RUN}"));
        let job = job.file("known.toml", of_commit("known.toml")).exits(1);
        assert_eq!(verdicts(&job.report()), verdicts(&valid_report(&of_commit("report.json"))));
        let job = job.file("old.json", of_commit("report.json"));
        assert_eq!(job.alone("$0 compare old.json results/latest.json").0, 0, "{commit}");
    }
}

#[test]
fn every_row_of_a_benchmark_is_compared_with_todays() {
    let job = Job::new(2, "bench round-trip stream -e 8 -n 3 --contexts 1").exits(0);
    let job = job.file("old.json", stored("63e39b5/bench.json"));
    let rows = job.json("old.json")["rows"].as_array().unwrap().len();
    let line = "$0 compare old.json results/latest-bench.json --strict --tolerance 1e12";
    let (status, text, _) = job.alone(line);
    assert!(status == 0 && text.contains(&format!("{rows} of {rows} medians")), "{text}");
}

#[test]
fn a_fuzz_program_still_shows_its_fault() {
    let replay = |flags: &str| {
        Job::new(2, &format!("fuzz --replay p.json {flags}"))
            .file("p.json", stored("acf72f6/fuzz-program.json"))
    };
    replay("").exits(0);
    replay("--fault strong-as-weak").exits(1);
}
