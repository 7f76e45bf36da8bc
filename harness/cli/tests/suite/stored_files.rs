//! Files that users stored with a release open whole in this one. Those in `stored/format-1` come
//! from commit acf72f6, which wrote the reports and the program and read the list of defects.

use serde_json::Value;

use crate::job::{Job, cases, project_file, valid_report};

/// The run that `report.json` records.
const STORED_RUN: &str = "--exact put::offsets put::cross_node signal::no_payload counter::local \
    ordering::weak_signal setup::disabled_is_rejected --fault drop-tail --expect known.toml";

fn path(name: &str) -> std::path::PathBuf {
    project_file("harness/cli/tests/stored/format-1").join(name)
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
    let written = valid_report(&stored("report.json"));
    for name in ["report.json", "report.jsonl"] {
        let opened = serde_json::to_value(gin_report::load::load(&path(name)).unwrap()).unwrap();
        assert!(keeps(&opened, &written), "{name} opens as {opened:#}");
    }
}

#[test]
fn an_expectation_file_excuses_and_predicts_what_it_did() {
    let verdicts = |report: &Value| -> Vec<_> {
        let fields = ["id", "status", "known", "unexpected_pass"];
        cases(report).iter().map(|case| fields.map(|field| case[field].clone())).collect()
    };
    let job = Job::new(2, STORED_RUN).file("known.toml", stored("known.toml")).exits(1);
    assert_eq!(verdicts(&job.report()), verdicts(&valid_report(&stored("report.json"))));
}

#[test]
fn a_fuzz_program_still_shows_its_fault() {
    let replay = |flags: &str| {
        Job::new(2, &format!("fuzz --replay p.json {flags}"))
            .file("p.json", stored("fuzz-program.json"))
    };
    replay("").exits(0);
    replay("--fault strong-as-weak").exits(1);
}
