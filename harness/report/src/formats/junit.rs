//! JUnit XML, as Jenkins and GitLab read it.

use std::time::Duration;

use crate::describe::{headline, known_defect};
use crate::events::{CaseResult, Status};
use crate::hosts::{locate, suspects};
use crate::words::printable;
use anyhow::Result;
use gin_api::Cause;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::view::View;

/// `name` gives a case's suite and its name in it.
pub fn render(view: View, name: &dyn Fn(&str) -> (String, String)) -> Result<String> {
    Ok(build(view, name).to_string()?)
}

pub(super) fn build(view: View, name: &dyn Fn(&str) -> (String, String)) -> Report {
    let run = &view.report.run;
    let mut suites: Vec<TestSuite> = Vec::new();
    let mut add = |group: &str, case: TestCase| {
        let place =
            suites.iter().position(|suite| suite.name.as_str() == group).unwrap_or_else(|| {
                suites.push(TestSuite::new(group));
                suites.len() - 1
            });
        let suite = &mut suites[place];
        suite
            .set_time(suite.time.unwrap_or_default() + case.time.unwrap_or_default())
            .add_test_case(case);
    };
    let suspects = suspects(run);
    if let Some(likeliest) = suspects.first().filter(|_| run.exit_status != Some(0)) {
        add("run", error(("run", "suspects"), likeliest, &suspects.join("\n")));
    }
    for result in &view.report.cases {
        let (group, name) = name(&result.id);
        let mut case = TestCase::new(name, status(view, result));
        case.set_classname(&group).set_time(Duration::from_secs_f64(result.seconds.unwrap_or(0.0)));
        if !result.output.is_empty() {
            let each = result
                .output
                .iter()
                .map(|it| format!("{}:\n{}\n", locate(&[it.rank], run), printable(&it.text)));
            case.set_system_out(each.collect::<String>());
        }
        add(&group, case);
    }
    if let Some((id, details)) = view.interruption() {
        let (group, name) = name(id);
        add(&group, error((&group, &name), run.problem().unwrap_or_default(), &details));
    }
    // Otherwise a run that was cut short, or that skipped too much, would show as green.
    if let Some(problem) = run.problem() {
        let name = if run.complete { "coverage" } else { "complete" };
        add("run", error(("run", name), problem, problem));
    }
    for suite in &mut suites {
        if !run.nic.is_empty() {
            suite.add_property(("run", printable(&headline(run)).as_str()));
        }
        view.notes().iter().for_each(|note| _ = suite.add_property(("note", note.as_str())));
    }
    let mut report = Report::new("gin-tests");
    report.set_time(Duration::from_secs_f64(run.seconds)).add_test_suites(suites);
    report
}

fn error((group, name): (&str, &str), message: &str, details: &str) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(printable(message)).set_description(printable(details));
    let mut case = TestCase::new(name, status);
    case.set_classname(group);
    case
}

/// The suite and name of a case, from its id.
pub fn by_group(id: &str) -> (String, String) {
    let (group, name) = crate::case_names::split_id(id);
    (group.into(), name.into())
}

fn status(view: View, case: &CaseResult) -> TestCaseStatus {
    let (mut status, message) = match (case.status, known_defect(case)) {
        _ if case.fails_the_run(view.strict) => {
            let broke = matches!(case.cause, Some(Cause::Crash | Cause::Error));
            let mut status = TestCaseStatus::non_success(if broke {
                NonSuccessKind::Error
            } else {
                NonSuccessKind::Failure
            });
            status.set_type(case.cause.map_or("unexpected pass".into(), |cause| cause.to_string()));
            status.set_description(view.details(case));
            (status, view.headline(case))
        }
        (Status::Pass, _) => return TestCaseStatus::success(),
        (_, Some(defect)) => {
            let warning = case.warning.as_ref().map(|it| format!("; warning: {it}"));
            (
                TestCaseStatus::skipped(),
                format!("fails by a {}: {defect}{}", case.known_as(), warning.unwrap_or_default()),
            )
        }
        (_, None) => (TestCaseStatus::skipped(), case.reason.clone().unwrap_or_default()),
    };
    status.set_message(printable(&message));
    status
}
