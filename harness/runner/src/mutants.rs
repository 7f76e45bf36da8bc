//! `gin-tests mutants`: proving that each case fails under the faults that it claims to catch.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use gin_api::{Cause, Fault};
use serde::Serialize;

use crate::events::Run;
use crate::plan::{Planned, WorkerSpec};
use crate::report::SCHEMA;
use crate::rig::Rig;
use crate::roster::Booking;

/// A faulty run may take this long, plus this many times the clean run, before it counts as hung.
const LEAST_DEADLINE: Duration = Duration::from_secs(5);
const SLOWDOWN: u32 = 5;

#[derive(Serialize)]
pub struct Trial {
    pub caught: u64,
    pub runs: u64,
    /// Of the last run that caught it.
    pub cause: Option<Cause>,
    pub finding: Option<String>,
}

#[derive(Serialize)]
pub struct Row {
    pub id: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_run: Option<String>,
    pub faults: BTreeMap<Fault, Trial>,
}

#[derive(Serialize)]
pub struct Matrix {
    pub schema: u32,
    pub kind: &'static str,
    pub run: Run,
    pub cases: Vec<Row>,
    /// Empty if the suite passed.
    pub problems: Vec<String>,
}

pub struct Mutants<'a> {
    /// The faults to try.
    pub faults: &'a [Fault],
    /// Whether the plan has every case, so that a fault which none catches is a problem.
    pub whole_suite: bool,
    /// Whether a case is known to fail here with no fault.
    pub is_known: &'a dyn Fn(&str) -> bool,
    pub say: &'a dyn Fn(&str),
}

impl Mutants<'_> {
    /// Fills in `matrix`, which holds what was done even if an error cuts it short.
    pub fn run(&self, rig: &mut Rig, plan: &[Planned], matrix: &mut Matrix) -> Result<()> {
        rig.dispatcher.hasty = true;
        for planned in plan {
            let case = planned.case;
            let mut row = Row { id: case.id, not_run: None, faults: BTreeMap::new() };
            if case.catches.is_empty() {
                matrix.problems.push(format!("{} claims no fault", case.id));
            }
            match &planned.worker {
                Err(reason) => row.not_run = Some(reason.clone()),
                Ok(_) if !case.catches.iter().any(|fault| self.faults.contains(fault)) => continue,
                Ok(_) if (self.is_known)(case.id) => {
                    row.not_run = Some("it fails by a known defect".into())
                }
                Ok(spec) => self.try_case(rig, planned, spec, &mut row, &mut matrix.problems)?,
            }
            (self.say)(&describe(&row));
            matrix.cases.push(row);
        }
        for fault in self.faults.iter().filter(|_| self.whole_suite) {
            let trials: Vec<_> =
                matrix.cases.iter().filter_map(|row| row.faults.get(fault)).collect();
            if trials.iter().all(|trial| trial.caught == 0) {
                matrix.problems.push(format!("no case that ran caught {fault}"));
            }
        }
        Ok(())
    }

    fn try_case(
        &self,
        rig: &mut Rig,
        planned: &Planned,
        spec: &WorkerSpec,
        row: &mut Row,
        problems: &mut Vec<String>,
    ) -> Result<()> {
        let (case, options) = (planned.case, rig.options);
        let (clean, took) =
            rig.run_case(case, Booking::of(case, spec, None), options.seed, options.timeout)?;
        if let Some(finding) = clean.findings.first() {
            problems.push(format!("{} fails with no fault: {}", case.id, finding.message));
            row.not_run = Some("it fails with no fault".into());
            return Ok(());
        }
        for &fault in case.catches.iter().filter(|fault| self.faults.contains(fault)) {
            let mut trial = Trial { caught: 0, runs: options.repeat, cause: None, finding: None };
            for repeat in 0..options.repeat {
                let (seed, deadline) =
                    (options.seed.wrapping_add(repeat), LEAST_DEADLINE + SLOWDOWN * took);
                let (faulty, took) =
                    rig.run_case(case, Booking::of(case, spec, Some(fault)), seed, deadline)?;
                // Workers that never started have caught nothing.
                if let Some(finding) = faulty.findings.first().filter(|_| !took.is_zero()) {
                    trial.caught += 1;
                    (trial.cause, trial.finding) =
                        (Some(finding.cause), Some(finding.message.clone()));
                }
            }
            if trial.caught < trial.runs {
                problems.push(format!(
                    "{fault} escaped {} in {} of {} runs",
                    case.id,
                    trial.runs - trial.caught,
                    trial.runs
                ));
            }
            row.faults.insert(fault, trial);
        }
        Ok(())
    }
}

impl Matrix {
    pub fn new(run: Run) -> Self {
        Self { schema: SCHEMA, kind: "mutants", run, cases: Vec::new(), problems: Vec::new() }
    }
}

/// A row of the matrix, with only the faults that the case claims.
fn describe(row: &Row) -> String {
    let cell =
        |(fault, trial): (&Fault, &Trial)| match trial.cause.filter(|_| trial.caught == trial.runs)
        {
            Some(cause) if trial.runs == 1 => format!("{fault} ({cause})"),
            Some(cause) => format!("{fault} ({cause}, {0} of {0})", trial.runs),
            None => format!("{fault} (ESCAPED)"),
        };
    let cells = row.faults.iter().map(cell).collect::<Vec<_>>().join(", ");
    format!(
        "{:36} {}",
        row.id,
        row.not_run.as_ref().map_or(cells, |reason| format!("not run: {reason}"))
    )
}
