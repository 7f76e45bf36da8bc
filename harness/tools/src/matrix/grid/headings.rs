//! What the grid says of each configuration as a whole.

use gin_provider::NicKind;

use crate::matrix::column::{Column, ColumnState, Configuration};

const ASK_THE_DOCTOR: &str = "`gin-tests doctor` checks every precondition";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ran,
    /// The hardware lacks this backend, and has another.
    NotAvailable,
    /// It should have started, and did not.
    Broken,
    NotRun,
}

pub struct Heading {
    /// From 1.
    pub number: usize,
    pub configuration: Configuration,
    /// Empty unless the jobs differ.
    pub job: String,
    pub state: State,
    /// A few words.
    pub result: String,
    /// Empty if there is no report.
    pub file: String,
    /// The reasons behind `result`, each of any number of lines.
    pub remarks: Vec<String>,
}

pub(super) fn make(columns: &[Column], jobs: &[String]) -> Vec<Heading> {
    let is_system = |it: &Configuration| it.nic.parse() == Ok(NicKind::System);
    let system_works_for = |release: &String| {
        let mut started = columns.iter().filter(|it| it.report().is_some());
        started.any(|it| is_system(&it.configuration) && it.configuration.release == *release)
    };
    let heading = |(index, Column { configuration, outcome }): (usize, &Column)| {
        let (mut file, mut remarks) = (String::new(), Vec::new());
        let (state, result) = match outcome {
            ColumnState::NotRun => (State::NotRun, "not run".into()),
            ColumnState::NotStarted(reason) => {
                remarks.push(reason.clone());
                if is_system(configuration) && system_works_for(&configuration.release) {
                    (State::NotAvailable, "not available".into())
                } else {
                    remarks.extend(is_system(configuration).then(|| ASK_THE_DOCTOR.into()));
                    (State::Broken, "COULD NOT START".into())
                }
            }
            ColumnState::Crashed(reason) => {
                remarks.push(reason.clone());
                (State::Broken, "CRASHED".into())
            }
            ColumnState::Ran { report, file: path } => {
                file = path.display().to_string();
                remarks.extend(gin_report::hosts::suspects(&report.run));
                remarks.extend(report.run.error.clone().or(report.run.cut_short.clone()));
                let cut = if report.run.complete { "" } else { ", cut short" };
                (State::Ran, format!("{}{cut}", report.summary))
            }
        };
        let (configuration, job) = (configuration.clone(), jobs[index].clone());
        Heading { number: index + 1, configuration, job, state, result, file, remarks }
    };
    columns.iter().enumerate().map(heading).collect()
}
