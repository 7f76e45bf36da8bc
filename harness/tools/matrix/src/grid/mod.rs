//! The grid: all that the formats show, and the exit code.

mod headings;
mod jobs;
mod rows;

use gin_report::ending::missed_requirements;
use gin_report::exit::Exit;
use gin_report::words::count;

pub use headings::{Heading, State};
pub use rows::{Cell, Row};

use crate::column::Column;

/// What the command line says about judging results.
#[derive(Clone, Copy, Default)]
pub struct Rules<'a> {
    pub strict: bool,
    /// The ids that may not skip.
    pub required: &'a [&'a str],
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
        let jobs = jobs::tell_apart(columns);
        let headings = headings::make(columns, &jobs, rules);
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
        ]
        .into_iter()
        .flatten()
        .collect();
        let missed = reports().filter(|it| !missed_requirements(it, rules.required).is_empty());
        let is_idle = reports().all(|it| it.summary.pass + it.summary.fail == 0);
        let lacking = counted(missed.count(), "skipped a required case")
            .or((is_idle && unfinished.is_empty()).then(|| "no case ran".into()));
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

    /// The last sentence of every format.
    pub fn conclusion(&self) -> String {
        let failing = self.rows.iter().filter(|row| row.fails_the_run).count();
        let failing = (failing > 0).then(|| format!("{} failed", count(failing, "case")));
        let all: Vec<_> = failing.into_iter().chain(self.problems.iter().cloned()).collect();
        if all.is_empty() { "Passed.".into() } else { format!("Not passed: {}.", all.join("; ")) }
    }
}
