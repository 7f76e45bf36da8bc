//! googletest's JSON. It is made from the JUnit report, so that the two cannot disagree.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{TestCase, TestCaseStatus, TestSuite};
use serde_json::{Value, json};

use super::junit;
use crate::store::to_text;
use crate::view::View;

/// `name` gives a case's suite and its name in it.
pub fn render(view: View, name: &dyn Fn(&str) -> (String, String)) -> Result<String> {
    let report = junit::build(view, name);
    to_text(&json!({
        "name": "AllTests",
        "tests": report.tests,
        "failures": report.failures + report.errors,
        "disabled": 0,
        "errors": 0,
        "time": time(report.time),
        "testsuites": report.test_suites.iter().map(suite).collect::<Value>(),
    }))
}

fn suite(suite: &TestSuite) -> Value {
    json!({
        "name": suite.name.as_str(),
        "tests": suite.tests,
        "failures": suite.failures + suite.errors,
        "disabled": 0,
        "errors": 0,
        "time": time(suite.time),
        "testsuite": suite.test_cases.iter().map(|it| case(suite, it)).collect::<Value>(),
    })
}

fn case(suite: &TestSuite, case: &TestCase) -> Value {
    let mut record = json!({
        "name": case.name.as_str(),
        "classname": suite.name.as_str(),
        "status": "RUN",
        "result": "COMPLETED",
        "time": time(case.time),
    });
    match &case.status {
        TestCaseStatus::Success { .. } => {}
        TestCaseStatus::NonSuccess { description, .. } => {
            record["failures"] = json!([{ "failure": description.as_deref(), "type": "" }]);
        }
        TestCaseStatus::Skipped { message, .. } => {
            record["result"] = "SKIPPED".into();
            record["skipped"] = json!([{ "message": message.as_deref() }]);
        }
    }
    record
}

fn time(time: Option<Duration>) -> String {
    format!("{}s", time.unwrap_or_default().as_secs_f64())
}
