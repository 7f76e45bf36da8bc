//! Making one measurement, and showing its rows as they come.

use anyhow::Result;
use gin_api::{Finding, Skip};
use gin_report::formats::console::Console;
use gin_runner::pool::demand::Demand;
use gin_setup::Testbed;
use gin_worker::{CaseName, Generated};

use crate::bench::measurement::{Measure, Measurement};
use crate::bench::output::{BenchResults, heading, line};
use crate::bench::results::Row;

pub(crate) struct Meter<'a, 'b> {
    pub testbed: &'a mut Testbed<'b>,
    pub console: &'a Console,
    pub results: &'a mut BenchResults,
}

impl Meter<'_, '_> {
    pub fn show_heading(&self) {
        self.console.say(&format!("{:10}{}", "", heading()));
    }

    /// Gives what went wrong, if anything did. `progress` starts each row.
    pub fn take(&mut self, measurement: &Measurement, progress: &str) -> Result<Vec<Finding>> {
        let Testbed { run, capabilities, pool, .. } = &mut *self.testbed;
        let demand = match capabilities.worker_for(&measurement.clone().into_case().needs) {
            Ok(spec) => Demand::shared(spec, run.fault),
            Err(skip) => {
                self.leave_out(measurement, &skip);
                return Ok(Vec::new());
            }
        };
        let case = CaseName::generated(measurement)?;
        let (result, _) = pool.run(case, run.seed, demand, pool.options.timeout)?;
        if result.findings.is_empty() {
            let copy = self.results.rows.iter().find(|row| row.measure == Measure::Copy);
            let ceiling = copy.and_then(|row| row.gb_per_s);
            for row in Row::all_of(measurement, run.ranks, &result.score.timings, ceiling) {
                self.console.say(&format!("{progress:10}{}", line(&row)));
                self.results.rows.push(row);
            }
        }
        if let Some(skip) = result.skipped {
            self.leave_out(measurement, &skip);
        }
        Ok(result.findings)
    }

    /// Takes a measurement whose failure ends the run, and says whether it succeeded.
    pub fn require(&mut self, measurement: &Measurement, progress: &str) -> Result<bool> {
        self.results.findings = self.take(measurement, progress)?;
        let Measurement { measure, bytes, .. } = measurement;
        if !self.results.findings.is_empty() {
            self.console.say(&format!("FAIL {measure} of {bytes} bytes"));
        }
        Ok(self.results.findings.is_empty())
    }

    fn leave_out(&mut self, measurement: &Measurement, skip: &Skip) {
        self.note(format!("{} was skipped: {skip}.", measurement.measure));
    }

    /// Has the conclusion say `note`, once.
    pub fn note(&mut self, note: String) {
        if !self.results.notes.contains(&note) {
            self.results.notes.push(note);
        }
    }
}
