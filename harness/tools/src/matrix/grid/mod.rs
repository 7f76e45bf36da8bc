//! The grid: all that the formats show, and the exit code.

mod headings;
mod jobs;
mod rows;

use gin_provider::Provider;
use gin_report::ending::Ending;
use gin_report::exit::Exit;
use gin_report::report::Report;
use gin_report::words::count;

pub use headings::{Heading, State};
pub use rows::{Cell, Row};

use crate::matrix::column::Column;

/// What bears on the verdict besides the reports.
#[derive(Clone, Copy, Default)]
pub struct Rules<'a> {
    pub strict: bool,
    /// Why the job could not go on, if it could not.
    pub stopped: Option<&'a str>,
    /// They know what the reports' gates mean.
    pub targets: &'a [&'a dyn Provider],
}

pub struct Grid {
    /// One for each configuration.
    pub headings: Vec<Heading>,
    pub notes: Vec<String>,
    /// The cases with a failure, a known defect or an unexpected pass.
    pub rows: Vec<Row>,
    /// A sentence that counts the others.
    pub folded: String,
    pub exit: Exit,
    /// Why the matrix is not to be trusted as a whole, whether or not a case failed.
    pub problems: Vec<String>,
}

impl Grid {
    pub fn new(columns: &[Column], notes: &[String], rules: Rules) -> Self {
        let jobs = jobs::tell_apart(columns, rules.targets);
        let headings = headings::make(columns, &jobs);
        let (rows, folded) = rows::make(columns, &jobs, rules.strict);

        let reports = || columns.iter().filter_map(Column::report);
        let counted = |number: usize, what: &str| {
            (number > 0).then(|| format!("{} {what}", count(number, "configuration")))
        };
        let in_state = |state| headings.iter().filter(|it| it.state == state).count();
        let unfinished: Vec<_> = [
            counted(in_state(State::Broken), "could not start"),
            counted(in_state(State::NotRun), "did not run"),
            counted(reports().filter(|it| !it.run.complete).count(), "did not finish"),
            rules.stopped.map(|why| format!("the job was stopped: {why}")),
        ]
        .into_iter()
        .flatten()
        .collect();
        let is_idle = |report: &Report| report.summary.pass + report.summary.fail == 0;
        let skipping = reports().filter(|it| !it.unmet_requirements().is_empty());
        let untested = reports().filter(|it| it.run.complete && it.run.error.is_some());
        let lacking = counted(skipping.count(), "skipped a required case")
            .or((reports().all(is_idle) && unfinished.is_empty()).then(|| "no case ran".into()))
            .or(counted(untested.count(), "left untested what it had to test"));
        let exit = if columns.iter().any(|column| column.has_failure(rules.strict)) {
            Exit::Failed
        } else if !unfinished.is_empty() {
            Exit::SetUp
        } else if lacking.is_some() {
            Exit::NothingRan
        } else {
            Exit::Passed
        };
        let problems = unfinished.into_iter().chain(lacking).collect();
        Self { headings, notes: notes.to_vec(), rows, folded, exit, problems }
    }

    /// Failed cases speak for themselves, and any other problem is an error.
    pub fn ending(&self) -> Ending {
        let error = matches!(self.exit, Exit::SetUp | Exit::NothingRan)
            .then(|| format!("{}; see the grid", self.problems.join("; ")));
        Ending { error, ..self.exit.into() }
    }

    /// The last sentence of every format.
    pub fn conclusion(&self) -> String {
        let failing = self.rows.iter().filter(|row| row.fails_the_run).count();
        let failing = (failing > 0).then(|| format!("{} failed", count(failing, "case")));
        let all: Vec<_> = failing.into_iter().chain(self.problems.iter().cloned()).collect();
        if all.is_empty() { "Passed.".into() } else { format!("Not passed: {}.", all.join("; ")) }
    }
}
