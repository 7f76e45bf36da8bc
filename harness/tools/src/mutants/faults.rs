//! Proving that each case fails under the faults that it claims to catch.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Case, Fault};
use gin_report::exit::Exit;
use gin_report::formats::console::Console;
use gin_report::known::KnownDefects;
use gin_report::reporter::Reporter;
use gin_report::words::count;
use gin_runner::plan::{Planned, WorkerSpec};
use gin_runner::pool::WorkerPool;
use gin_runner::pool::demand::Demand;
use gin_setup::Testbed;
use gin_worker::CaseName;
use strum::VariantArray;

use crate::mutants::results::{CaseScore, FaultScore, MutantResults};

/// A faulty run may take this long, plus this many times the clean run, before it counts as hung.
const LEAST_DEADLINE: Duration = Duration::from_secs(5);
const SLOWDOWN: u32 = 5;

/// With `whole_suite` the plan has every case, so a fault which none catches is a problem.
pub fn run(
    testbed: &mut Testbed,
    plan: &[Planned],
    whole_suite: bool,
    known: &KnownDefects,
    reporter: &mut Reporter,
) -> Result<Exit> {
    testbed.compile(plan)?;
    let (Testbed { deployment, run, pool, .. }, start) = (testbed, Instant::now());
    let wanted =
        |fault: &Fault| run.fault.is_none_or(|only| only == *fault) && deployment.can_plant(*fault);
    let mut mutants = Mutants {
        faults: Fault::VARIANTS.iter().copied().filter(wanted).collect(),
        results: MutantResults { run: run.clone(), cases: Vec::new(), problems: Vec::new() },
    };
    pool.dispatcher.stops_at_first_finding = true;
    let finished = plan.iter().try_for_each(|it| mutants.score(pool, it, known, &reporter.console));
    if whole_suite && finished.is_ok() {
        mutants.note_uncaught_faults();
    }
    let mut results = mutants.results;
    results.run.close(start, &finished);
    reporter.keep(&results).and(finished)?;
    let console = &reporter.console;

    let pairs: usize = results.cases.iter().map(|case| case.faults.len()).sum();
    let problems = results.problems.len();
    results.problems.iter().for_each(|problem| console.say(&format!("PROBLEM: {problem}")));
    console.say(&format!(
        "{} of case and fault tried, {}",
        count(pairs, "pair"),
        count(problems, "problem")
    ));
    Ok(match (problems, pairs) {
        (0, 0) => Exit::NothingRan,
        (0, _) => Exit::Passed,
        _ => Exit::Failed,
    })
}

struct Mutants {
    /// The faults to try.
    faults: Vec<Fault>,
    results: MutantResults,
}

impl Mutants {
    fn score(
        &mut self,
        pool: &mut WorkerPool,
        Planned { case, worker, .. }: &Planned,
        known: &KnownDefects,
        console: &Console,
    ) -> Result<()> {
        let mut score = CaseScore { id: case.id, not_run: None, faults: BTreeMap::new() };
        if case.catches.is_empty() {
            self.results.problems.push(format!("{} claims no fault", case.id));
        }
        match worker {
            Err(skip) => score.not_run = Some(skip.to_string()),
            Ok(_) if !case.catches.iter().any(|fault| self.faults.contains(fault)) => return Ok(()),
            Ok(_) if known.0.iter().any(|defect| defect.applies(&self.results.run, case.id)) => {
                score.not_run = Some("it fails by a known defect".into())
            }
            Ok(spec) => self.try_faults(pool, case, spec, &mut score)?,
        }
        console.say(&score.to_string());
        self.results.cases.push(score);
        Ok(())
    }

    fn try_faults(
        &mut self,
        pool: &mut WorkerPool,
        case: &Case,
        spec: &WorkerSpec,
        score: &mut CaseScore,
    ) -> Result<()> {
        let (id, options, problems) = (case.id, pool.options, &mut self.results.problems);
        let mut run = |fault, seed, limit| {
            pool.run(CaseName::Listed(id.into()), seed, Demand::of(case, spec, fault), limit)
        };
        let (clean, took) = run(None, options.seed, options.timeout)?;
        if let Some(finding) = clean.findings.first() {
            problems.push(format!("{id} fails with no fault: {}", finding.message));
            score.not_run = Some("it fails with no fault".into());
            return Ok(());
        }
        if let Some(skip) = clean.skipped {
            score.not_run = Some(skip.reason);
            return Ok(());
        }
        let (runs, deadline) = (options.repeat, LEAST_DEADLINE + SLOWDOWN * took);
        for &fault in case.catches.iter().filter(|fault| self.faults.contains(fault)) {
            let mut tally = FaultScore { caught: 0, runs, cause: None, finding: None };
            for repeat in 0..runs {
                let (faulty, took) = run(Some(fault), options.seed.wrapping_add(repeat), deadline)?;
                let Some(finding) = faulty.findings.first() else { continue };
                if took.is_zero() {
                    problems
                        .push(format!("the workers for {id} did not start: {}", finding.message));
                } else {
                    tally.caught += 1;
                    (tally.cause, tally.finding) =
                        (Some(finding.cause), Some(finding.message.clone()));
                }
            }
            if let escapes @ 1.. = runs - tally.caught {
                problems.push(format!("{fault} escaped {id} in {escapes} of {runs} runs"));
            }
            score.faults.insert(fault, tally);
        }
        Ok(())
    }

    fn note_uncaught_faults(&mut self) {
        let MutantResults { cases, problems, .. } = &mut self.results;
        for fault in &self.faults {
            if cases.iter().filter_map(|case| case.faults.get(fault)).all(|it| it.caught == 0) {
                problems.push(format!("no case that ran caught {fault}"));
            }
        }
    }
}
