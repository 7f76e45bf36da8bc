//! Reads `results/ledger`, whose rows CONTRIBUTING.md describes, for the tests that are about it.

use std::collections::BTreeMap;
use std::fs;

use gin_report::events::{CaseResult, Run};
use serde_json::{Value, from_value, json};

use crate::job::project_file;

/// One file of the ledger. Its verdicts may come from several runs.
pub struct Recorded {
    /// Only the fields that make the configuration are set.
    pub run: Run,
    /// In the suite's order, as in a report.
    pub cases: Vec<CaseResult>,
}

/// The findings that one row stands for: one for each of its ranks.
fn findings_in(row: &Value) -> impl Iterator<Item = Value> {
    row["ranks"].as_array().unwrap().iter().enumerate().map(move |(index, rank)| {
        let mut finding = row.clone();
        (finding["rank"], finding["peer"]) = (rank.clone(), row["peers"][index].clone());
        finding
    })
}

pub fn read(text: &str) -> Recorded {
    let (mut configuration, mut has_a_commit) = (None, false);
    let mut cases: Vec<CaseResult> = Vec::new();
    for line in text.lines() {
        let row: BTreeMap<String, Value> = serde_json::from_str(line).unwrap();
        let (key, mut value) = row.into_iter().next().unwrap();
        match key.as_str() {
            "configuration" => configuration = Some(from_value(value).unwrap()),
            "run" => has_a_commit = value["commit"].is_string(),
            "pass" | "skip" => {
                for id in value.as_array().unwrap() {
                    cases.push(from_value(json!({"id": id, "status": key})).unwrap());
                }
            }
            "fail" => {
                value["status"] = key.into();
                cases.push(from_value(value).unwrap());
            }
            "finding" => {
                let findings = &mut cases.last_mut().unwrap().findings;
                for finding in findings_in(&value) {
                    findings.push(from_value(finding).unwrap());
                }
            }
            _ => panic!("no row of the ledger: {line}"),
        }
        assert!(has_a_commit || cases.is_empty(), "no commit gave {line}");
    }
    let suite = gin_cases::all();
    cases.sort_by_cached_key(|result| suite.iter().position(|case| case.id == result.id));
    Recorded { run: configuration.unwrap(), cases }
}

/// The configurations that have no fault planted, by the names of their files.
pub fn recorded_runs() -> BTreeMap<String, Recorded> {
    let files = fs::read_dir(project_file("results/ledger")).unwrap().map(Result::unwrap);
    let all = files.map(|file| {
        (file.file_name().into_string().unwrap(), read(&fs::read_to_string(file.path()).unwrap()))
    });
    all.filter(|(_, recorded)| recorded.run.fault.is_none()).collect()
}
