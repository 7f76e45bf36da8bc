//! `mutants --headers`: breaking the library's own headers one place at a time, to see which breaks
//! the cases notice. It breaks every place that orders memory or threads, for the cases that have
//! kernels of their own, and a sample of the logic for all cases.
//!
//! `find` makes the mutants from the `sites` and the `logic` that some case can `reach`, and has their
//! cases put in order by `rank`. `trials` takes them through those cases, `judge` says what one run
//! shows, and `score` keeps the verdicts.

mod background;
mod choice;
mod find;
mod judge;
mod logic;
mod rank;
mod reach;
mod score;
mod sites;
mod trials;
mod workshop;

use std::time::Instant;

use anyhow::{Context, Result};
use gin_api::{Backend, Placement};
use gin_device::{Builder, in_parallel};
use gin_report::exit::Exit;
use gin_report::known::KnownDefects;
use gin_report::progress::CompilerProgress;
use gin_report::reporter::Reporter;
use gin_runner::plan::Planned;
use gin_runner::pool::demand::Demand;
use gin_setup::Testbed;
use gin_worker::rehearsal::Rehearsal;

use self::background::Background;
pub use self::choice::{Choice, Place};
use self::find::find;
use self::judge::{Judge, Subject};
pub use self::rank::Outline;
use self::score::{HeaderResults, MutantScore, Verdict};
use self::trials::Trials;
use self::workshop::Workshop;

pub fn run(
    testbed: &mut Testbed,
    plan: &[Planned],
    choice: &Choice,
    known: &KnownDefects,
    reporter: &mut Reporter,
) -> Result<Exit> {
    let (start, run) = (Instant::now(), testbed.run.clone());
    let mut results = HeaderResults { run, mutants: Vec::new(), problems: Vec::new() };
    let finished = score(testbed, plan, choice, known, &mut results, reporter);
    results.run.close(start, &finished);
    reporter.keep(&results).and(finished)?;
    let console = &reporter.console;
    results.problems.iter().for_each(|problem| console.say(&format!("PROBLEM: {problem}")));
    console.say(&results.conclusion());
    let was_tried =
        |it: &MutantScore| matches!(it.verdict, Verdict::Caught { .. } | Verdict::Survived { .. });
    Ok(match (results.problems.is_empty(), results.mutants.iter().any(was_tried)) {
        (false, _) => Exit::Failed,
        (true, true) => Exit::Passed,
        (true, false) => Exit::NothingRan,
    })
}

/// Fills the cache with the mutants' parts, first those that a run would need first.
pub fn compile(
    builder: &Builder,
    backend: Backend,
    cases: &[Outline],
    choice: &Choice,
) -> Result<()> {
    let workshop = Workshop { builder: builder.clone(), backend };
    let (mutants, mut wanted) = (find(&workshop, cases, choice)?, Vec::new());
    for turn in 0..cases.len().min(choice.most_cases.unwrap_or(usize::MAX)) {
        for (index, mutant) in mutants.iter().enumerate() {
            let case = mutant.cases.get(turn);
            for part in case.into_iter().flat_map(|&case| mutant.parts_in(&cases[case])) {
                if !wanted.contains(&(index, part)) {
                    wanted.push((index, part));
                }
            }
        }
    }
    let progress = CompilerProgress::default();
    in_parallel(&wanted, &|done, total| progress.show(done, total), |&(index, part)| {
        workshop.effect(&mutants[index].site.edit, part)
    })
    .map(drop)
}

/// The cases that run here, and that no known defect fails.
fn subjects<'a>(
    testbed: &Testbed,
    plan: &[Planned<'a>],
    known: &KnownDefects,
) -> Result<(Vec<Subject<'a>>, Vec<Outline>)> {
    let (mut subjects, mut outlines) = (Vec::new(), Vec::new());
    for Planned { case, worker, .. } in plan {
        let Ok(spec) = worker else { continue };
        let placement = Placement {
            rank: 0,
            ranks: testbed.run.ranks,
            node_size: spec.node_size,
            host_stride: 1,
        };
        let mut code = Vec::new();
        Rehearsal::of(case, placement, testbed.pool.support)?.add_code_to(&mut code);
        if !known.0.iter().any(|defect| defect.applies(&testbed.run, case.id)) {
            subjects.push(Subject { case, demand: Demand::of(case, spec, None) });
            outlines.push(Outline::new(case, code));
        }
    }
    Ok((subjects, outlines))
}

fn score(
    testbed: &mut Testbed,
    plan: &[Planned],
    choice: &Choice,
    known: &KnownDefects,
    results: &mut HeaderResults,
    reporter: &mut Reporter,
) -> Result<()> {
    let (subjects, outlines) = subjects(testbed, plan, known)?;
    let builder = testbed.deployment.builder()?;
    let builder = builder.context("--headers needs a GPU and a vendor's library")?;
    let workshop = Workshop { builder, backend: testbed.backend };
    let (pool, background) = (&mut testbed.pool, Background::start());
    let search = {
        let (workshop, choice) = (workshop.clone(), choice.clone());
        move || Ok((find(&workshop, &outlines, &choice)?, outlines))
    };
    let (mutants, outlines) = background.give(search)?.wait(&mut pool.dispatcher)?;
    results.mutants = mutants.iter().map(|mutant| MutantScore::new(&mutant.site)).collect();

    pool.dispatcher.stops_at_first_finding = true;
    let mut trials = Trials {
        workshop: &workshop,
        background: &background,
        subjects: &subjects,
        outlines: &outlines,
        most_cases: choice.most_cases.unwrap_or(usize::MAX),
        judge: Judge::default(),
    };
    let finished = trials.run(pool, &mutants, |index, verdict| {
        let score = &mut results.mutants[index];
        score.verdict = verdict;
        if !matches!(score.verdict, Verdict::Unfinished { .. }) {
            reporter.console.say(&score.to_string());
        }
        results.problems.extend(score.problem());
        // So that a run which is killed loses nothing.
        reporter.keep(results)?;
        reporter.describe(results.run.clone())
    });
    results.problems.extend(trials.judge.problems());
    finished
}
