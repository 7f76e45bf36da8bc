//! What the grid says of each case.

use std::collections::HashMap;

use gin_report::describe::why;
use gin_report::events::{CaseResult, Status};
use gin_report::words::{count, group_ranks};
use itertools::Itertools;

use crate::matrix::attribution::{Observation, attribute};
use crate::matrix::blame::blame;
use crate::matrix::column::Column;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Pass,
    Fail,
    /// A failure that a known defect excuses.
    Known,
    UnexpectedPass,
    Skip,
    /// The configuration did not start, or its report does not have the case.
    Absent,
}

impl Cell {
    fn of(result: Option<&CaseResult>, strict: bool) -> Self {
        let Some(result) = result else { return Self::Absent };
        match result.status {
            Status::Pass if result.unexpected_pass.is_some() => Self::UnexpectedPass,
            Status::Pass => Self::Pass,
            Status::Fail if result.fails_the_run(strict) => Self::Fail,
            Status::Fail => Self::Known,
            Status::Skip => Self::Skip,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "ok",
            Self::Fail => "FAIL",
            Self::Known => "known",
            Self::UnexpectedPass => "ok?",
            Self::Skip => "skip",
            Self::Absent => "-",
        }
    }
}

pub struct Row {
    pub id: String,
    /// One for each configuration.
    pub cells: Vec<Cell>,
    pub fails_the_run: bool,
    /// What the failure follows, what it points at, and how it shows. One line each.
    pub remarks: Vec<String>,
}

/// The rows that are worth showing, and a sentence that counts the rest.
pub(super) fn make(columns: &[Column], jobs: &[String], strict: bool) -> (Vec<Row>, String) {
    let cases = |index: usize| columns[index].report().into_iter().flat_map(|it| &it.cases);
    let by_id: Vec<HashMap<_, _>> =
        (0..columns.len()).map(|it| cases(it).map(|case| (&case.id, case)).collect()).collect();
    let (mut rows, mut passed, mut skipped) = (Vec::new(), 0, 0);
    for id in (0..columns.len()).flat_map(cases).map(|case| &case.id).unique() {
        let results = by_id.iter().map(|cases| cases.get(id).copied()).collect_vec();
        let cells = results.iter().map(|result| Cell::of(*result, strict)).collect_vec();
        if cells.iter().any(|it| matches!(it, Cell::Fail | Cell::Known | Cell::UnexpectedPass)) {
            let fails_the_run = results.iter().flatten().any(|it| it.fails_the_run(strict));
            let remarks = [analyse(columns, jobs, &results), quote(columns, &results)].concat();
            rows.push(Row { id: id.clone(), cells, fails_the_run, remarks });
        } else if cells.contains(&Cell::Pass) {
            passed += 1;
        } else {
            skipped += 1;
        }
    }
    let noun = if rows.is_empty() { "case" } else { "other case" };
    let passed = count(passed, noun);
    (rows, format!("{passed} passed wherever run, and {skipped} skipped everywhere."))
}

/// `results` are one case's, by column.
fn analyse(columns: &[Column], jobs: &[String], results: &[Option<&CaseResult>]) -> Vec<String> {
    let observe = |index: usize| {
        let status = results[index].map(|it| it.status).filter(|it| *it != Status::Skip)?;
        let (configuration, job) = (&columns[index].configuration, &jobs[index]);
        Some(Observation { configuration, job, failed: status == Status::Fail })
    };
    // A planted fault is the fault of neither the fabric nor the library.
    let is_genuine =
        |index: &usize| columns[*index].report().is_some_and(|it| it.run.fault.is_none());
    let all = (0..columns.len()).filter_map(observe).collect_vec();
    let genuine = (0..columns.len()).filter(is_genuine).filter_map(observe).collect_vec();
    let attribution = attribute(&all).map(|it| it.to_string());
    attribution.into_iter().chain(blame(&genuine).iter().map(ToString::to_string)).collect()
}

/// Each known defect that is involved, and the first failure that none explains, with its columns.
fn quote(columns: &[Column], results: &[Option<&CaseResult>]) -> Vec<String> {
    let is_new = |result: &CaseResult| result.status == Status::Fail && result.known.is_none();
    let ran = || {
        let each = (1..).zip(columns.iter().zip(results));
        each.filter_map(|(number, (column, it))| Some((number, (*it)?, &column.report()?.run)))
    };
    let first_new = ran().find(|(_, it, _)| is_new(it)).and_then(|(_, it, run)| why(it, run));
    let say = |result: &CaseResult, run| match &result.unexpected_pass {
        Some(defect) => Some(format!("passed, though a known defect predicts a failure: {defect}")),
        None if is_new(result) => why(result, run).filter(|why| Some(why) == first_new.as_ref()),
        None => why(result, run).filter(|_| result.status == Status::Fail),
    };
    let said = ran().filter_map(|(number, it, run)| Some((number, say(it, run)?)));
    let line = |(words, numbers): (String, Vec<usize>)| {
        let numbers = numbers.iter().map(|number| format!("#{number}")).join(", ");
        format!("In {numbers}: {}", words.lines().next().unwrap_or_default())
    };
    group_ranks(said).into_iter().map(line).collect()
}
