//! Rank 0's part: running each configuration in turn, and keeping the grid current.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use gin_api::Case;
use gin_report::ending::Ending;
use gin_report::known::KnownDefects;
use gin_report::report::Report;
use gin_report::secrets;
use gin_report::store::Store;
use gin_runner::plan::select::Selection;
use gin_runner::pool::RunOptions;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::process::supervisor::{Supervisor, ending_after, has_halted};
use gin_setup::{Choices, Deployment, RankFacts, Testbed, WorkerFailure};

use crate::matrix::column::{Column, ColumnState};
use crate::matrix::folder::Folder;
use crate::matrix::formats::{one_line, terminal};
use crate::matrix::grid::{Grid, Rules};
use crate::matrix::lineup::{Attempt, Entry, Lineup, Releases, line_up};

/// What is run on each configuration.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub cases: &'a [Case],
    pub selection: &'a Selection,
    pub known: &'a KnownDefects,
    pub options: RunOptions,
}

/// The reports and the grid go to the folder `output`.
pub fn run(
    supervisor: &mut Supervisor,
    choices: &Choices,
    facts: &[RankFacts],
    releases: Releases,
    work: Work,
    output: &Path,
) -> Result<Ending> {
    let Lineup { entries, notes } = line_up(choices, facts, releases)?;
    let mut folder = Folder::open(output)?;
    folder.replace_reports(entries.iter().flat_map(|it| &it.attempt).map(|it| &*it.report_name))?;
    let rules = Rules { strict: work.options.strict, stopped: None, targets: choices.targets };
    let waiting = |entry: &Entry| Column {
        configuration: entry.configuration.clone(),
        outcome: ColumnState::NotRun,
    };
    let mut columns: Vec<_> = entries.iter().map(waiting).collect();

    let mut result = Ok(());
    for (index, Entry { configuration, attempt }) in entries.iter().enumerate() {
        // A job that is killed then leaves a grid of what it had done.
        folder.write(&Grid::new(&columns, &notes, rules))?;
        let outcome = &mut columns[index].outcome;
        match attempt {
            Ok(attempt) => {
                let facts = releases.facts_for(attempt.library, facts);
                result = try_out(supervisor, attempt, &facts, work, output, outcome);
            }
            Err(reason) => *outcome = ColumnState::NotStarted(reason.clone()),
        }
        let progress = match outcome {
            ColumnState::NotRun => "not run".into(),
            ColumnState::NotStarted(reason) => format!("did not start: {reason}"),
            ColumnState::Crashed(reason) => format!("crashed: {reason}"),
            ColumnState::Ran { report, .. } => report.summary.to_string(),
        };
        let line = format!("[{}/{}] {configuration}: {progress}", index + 1, entries.len());
        terminal::print(&one_line(&line));
        if result.is_err() || work.options.fail_fast && columns[index].has_failure(rules.strict) {
            break;
        }
    }
    let stopped = result.as_ref().err().map(|error| format!("{error:#}"));
    let grid = Grid::new(&columns, &notes, Rules { stopped: stopped.as_deref(), ..rules });
    let written = folder.write(&grid);
    terminal::print(&format!("\n{}", terminal::last_words(&grid, output)));
    result.and(written).map(|()| grid.ending())
}

/// Notes in `outcome` how far it came. An error means that the job cannot go on: it has been
/// interrupted, has lost a process, or cannot write.
fn try_out(
    supervisor: &mut Supervisor,
    Attempt { choices, report_name, .. }: &Attempt,
    facts: &[RankFacts],
    Work { cases, selection, known, options }: Work,
    output: &Path,
    outcome: &mut ColumnState,
) -> Result<()> {
    let mut store = Store::open(&output.join(report_name))?;
    let mut report = None;
    let result = Deployment::new(choices, facts).and_then(|deployment| {
        let mut testbed = Testbed::start(&deployment, Dispatcher::new(supervisor, None), options)?;
        let (report, start) = (report.insert(Report::default()), Instant::now());
        let mut record = |report: &mut Report, event: &_| {
            report.apply(event);
            store.record(event, report)
        };
        let ran = testbed.run_cases(cases, selection, known, &mut |event| record(report, event));
        // The job goes on after workers that no longer start: another configuration's may.
        let has_broken_down = testbed.pool.has_broken_down();
        let stopped = if ran.is_ok() || has_broken_down { testbed.stop() } else { Ok(()) };
        let ending = match stopped.as_ref().and(ran.as_ref()) {
            Ok(()) => Ending::of_cases(report, options.strict, false),
            Err(error) => ending_after(error),
        };
        let finished = ending.event(&report.run, start.elapsed());
        let recorded = record(report, &finished);
        ran.or_else(|error| if has_broken_down { Ok(()) } else { Err(error) })
            .and(stopped)
            .and(recorded)
    });
    match (report, &result) {
        (Some(report), _) => {
            *outcome = ColumnState::Ran { report: Box::new(report), file: report_name.into() }
        }
        (None, Err(error)) if !has_halted(error) => {
            let reason = secrets::hide(&format!("{error:#}"));
            *outcome = match error.downcast_ref::<WorkerFailure>().is_some_and(|it| it.has_crashed)
            {
                true => ColumnState::Crashed(reason),
                false => ColumnState::NotStarted(reason),
            };
            return Ok(());
        }
        (None, _) => {}
    }
    result
}
