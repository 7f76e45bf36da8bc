//! A library that fails in one start of many fails the run.

use serde_json::Value;

use crate::job::{Job, case, cases, ids_with};

/// Each needs workers of its own.
const LONE_CASES: &str = "--exact put::offsets setup::disabled_is_rejected window::null_handle";

impl Job {
    /// See `starts.c`.
    pub fn with_bad_start(self, number: usize, act: &str) -> Self {
        self.compiled("starts.so", include_str!("starts.c"), &["-shared", "-fPIC"])
            .env("BAD_START", &number.to_string())
            .env("BAD_ACT", act)
            .prologue("export RANK LD_PRELOAD=$PWD/starts.so")
    }
}

fn only_failure(report: &Value) -> &Value {
    let failed = ids_with(report, "fail");
    assert_eq!((failed.len(), cases(report).len()), (1, 3), "{report}");
    case(report, failed[0])
}

#[test]
fn a_second_start_hides_neither_a_crash_nor_an_error() {
    for (act, signal) in [("crash", "SIGSEGV".into()), ("exit", Value::Null)] {
        let report = Job::new(2, LONE_CASES).with_bad_start(2, act).exits(1).report();
        let finding = &only_failure(&report)["findings"][0];
        assert_eq!((&finding["kind"], &finding["rank"]), (&"crash".into(), &1.into()));
        assert_eq!(finding["fields"]["signal"], signal);
    }
}

#[test]
fn such_a_crash_can_be_a_known_defect() {
    let ids: Vec<_> = LONE_CASES.split(' ').skip(1).collect();
    let entry = format!(
        "format = 2\n[[defect]]\ncases = {ids:?}\nreason = 'it crashes at some starts'\n\
         severity = 'major'\nintermittent = true\nfindings = [{{ kind = 'crash' }}]"
    );
    let job = Job::new(2, &format!("{LONE_CASES} --expect k.toml")).file("k.toml", entry);
    let report = job.with_bad_start(2, "crash").exits(0).report();
    assert_eq!(only_failure(&report)["known"], "it crashes at some starts");
}

#[test]
fn nor_do_matrix_and_mutants_drop_it() {
    let job = Job::new(2, &format!("matrix {LONE_CASES}")).with_bad_start(2, "crash").exits(1);
    assert!(job.read("results/latest-matrix/grid.txt").contains("SIGSEGV"));
    let job = Job::new(2, "mutants --exact put::offsets --fault flip-bit");
    let text = job.with_bad_start(2, "crash").exits(1).read("results/latest-mutants.json");
    let report: Value = serde_json::from_str(&text).unwrap();
    assert!(report["problems"][0].as_str().unwrap().contains("SIGSEGV"), "{report}");
}
