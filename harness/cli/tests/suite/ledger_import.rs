//! `ci/ledger`, which imports reports.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::job::project_file;
use crate::ledger;

const FILE: &str = "ledger/nccl-2.32.7-cuda-np2-soft-proxy.jsonl";

fn report(gpu: &str, cases: Value) -> Value {
    let run = json!({
        "target": "nccl", "target_version": "2.32.7", "device": "cuda", "nic": "soft",
        "backend": "proxy", "ranks": 2, "hosts": 1, "gpu": gpu, "complete": true,
    });
    json!({"schema": 1, "run": run, "cases": cases})
}

fn one_pass() -> Value {
    report("H100", json!([{"id": "a", "status": "pass"}]))
}

/// A folder in place of `results/`.
struct Records(TempDir);

impl Records {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The exit status.
    fn import(&self, arguments: &str, report: &Value) -> i32 {
        let elsewhere = tempfile::tempdir().unwrap();
        fs::write(elsewhere.path().join("new.json"), report.to_string()).unwrap();
        let mut command = Command::new(project_file("ci/ledger"));
        command.current_dir(elsewhere.path()).arg("--into").arg(self.0.path());
        command.args(arguments.split(' ')).arg("new.json").output().unwrap().status.code().unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.path().join(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn a_run_of_a_few_cases_leaves_the_other_rows_with_their_commit() {
    let findings = json!([{"rank": 0, "kind": "error"}]);
    let first = json!([
        {"id": "fixed", "status": "fail", "findings": findings},
        {"id": "gone", "status": "pass"},
        {"id": "put::left", "status": "pass"},
        {"id": "get::left", "status": "pass"},
        {"id": "put::kept", "status": "pass"},
        {"id": "opt_in", "status": "fail", "findings": findings},
    ]);
    let second = json!([
        {"id": "fixed", "status": "pass"},
        {"id": "gone", "status": "skip", "skip_cause": "library"},
        {"id": "new", "status": "skip", "skip_cause": "job"},
        {"id": "opt_in", "status": "skip", "skip_cause": "job"},
    ]);
    let records = Records::new();
    assert_eq!(records.import("1111111", &report("H100", first)), 0);
    assert_eq!(records.import("2222222", &report("H200", second)), 0);
    assert_eq!(
        records.read(FILE).lines().skip(1).collect::<Vec<_>>(),
        [
            r#"{"run":{"commit":"1111111","gpu":"H100"}}"#,
            r#"{"fail":{"id":"opt_in"}}"#,
            r#"{"finding":{"ranks":[0],"kind":"error"}}"#,
            r#"{"pass":["get::left"]}"#,
            r#"{"pass":["put::kept","put::left"]}"#,
            r#"{"run":{"commit":"2222222","gpu":"H200"}}"#,
            r#"{"skip":["gone"]}"#,
            r#"{"skip":["new"]}"#,
            r#"{"pass":["fixed"]}"#,
        ]
    );
}

#[test]
fn a_real_reports_findings_come_back_whole() {
    let sample = fs::read_to_string(project_file("results/sample-report.json")).unwrap();
    let (sample, records) = (serde_json::from_str(&sample).unwrap(), Records::new());
    assert_eq!(records.import("1111111", &sample), 0);
    let recorded =
        ledger::read(&records.read(&format!("ledger/{}", records.names_in("ledger")[0])));
    let (was, is) = (&sample["cases"][0], serde_json::to_value(&recorded.cases[0]).unwrap());
    assert_eq!(was["status"], "fail");
    for field in ["id", "status", "cause", "known", "findings"] {
        assert_eq!(is[field], was[field], "{field}");
    }
}

#[test]
fn another_configuration_has_another_file() {
    let records = Records::new();
    for (field, value) in [
        ("chaos", json!(true)),
        ("fault", json!("drop-signal")),
        ("hosts", json!(2)),
        ("link", json!("ib")),
        ("link", json!("roce")),
        ("mtu", json!(4096)),
        ("mtu", json!(1024)),
        ("variables", json!({"NCCL_CROSS_NIC": "0"})),
        ("variables", json!({"NCCL_DEBUG": "INFO", "NCCL_HOME": "/opt/nccl"})),
    ] {
        let mut report = one_pass();
        report["run"][field] = value;
        assert_eq!(records.import("1111111", &report), 0);
    }
    assert_eq!(records.import("--variant isolate 1111111", &one_pass()), 0);
    let endings = [
        "hosts2-soft-proxy",
        "soft-mtu1024-proxy",
        "soft-proxy-chaos",
        "soft-proxy-cross-nic-0",
        "soft-proxy-drop-signal",
        "soft-proxy-isolate",
        "soft-proxy",
        "soft-roce-proxy",
    ];
    let names = endings.map(|ending| format!("nccl-2.32.7-cuda-np2-{ending}.jsonl"));
    assert_eq!(records.names_in("ledger"), names);
    assert_eq!(records.import("--variant chaos 1111111", &one_pass()), 2, "that name is taken");
}

#[test]
fn a_subcommands_report_is_kept_under_its_name() {
    let (records, bench) = (Records::new(), json!({"schema": 1, "kind": "bench", "rows": [1]}));
    assert_eq!(records.import("1111111", &bench), 0);
    assert_eq!(records.names_in(""), ["new.json"]);
    assert_eq!(serde_json::from_str::<Value>(&records.read("new.json")).unwrap(), bench);
}

#[test]
fn what_gives_no_verdicts_is_refused_and_writes_nothing() {
    let mut cut_short = one_pass();
    cut_short["run"]["complete"] = false.into();
    let records = Records::new();
    for refused in [
        cut_short,
        report("H100", json!([])),
        report("H100", json!([{"id": "a", "status": "skip", "planned": true}])),
        report("H100", json!([{"id": "a", "status": "fail", "findings": [{"rank": 0}]}])),
        json!({"schema": 2}),
        json!("hello"),
    ] {
        assert_eq!(records.import("1111111", &refused), 2, "{refused}");
    }
    assert_eq!(records.import("yesterday", &one_pass()), 2);
    assert!(records.names_in("").is_empty());
}
