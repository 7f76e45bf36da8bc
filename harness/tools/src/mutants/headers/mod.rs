//! `mutants --headers`: breaking the library's own headers one place at a time, to see which breaks
//! the cases notice. It breaks every place that orders memory or threads, for the cases that have
//! kernels of their own, and a sample of the logic for all cases.

mod compile;
mod logic;
mod reach;
mod score;
mod sites;

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
pub use compile::{Sample, compile};
use gin_api::kernel::DeviceCode;
use gin_api::{Case, Placement};
use gin_device::Edit;
use gin_report::exit::Exit;
use gin_report::formats::console::Console;
use gin_report::known::KnownDefects;
use gin_report::reporter::Reporter;
use gin_runner::plan::Planned;
use gin_runner::pool::WorkerPool;
use gin_runner::pool::deadline::Deadline;
use gin_runner::pool::demand::Demand;
use gin_runner::pool::group::TaskResult;
use gin_runner::process::cpus::widen_affinity;
use gin_setup::Testbed;
use gin_worker::CaseName;
use gin_worker::rehearsal::Rehearsal;

use self::compile::Mutant;
use self::score::{HeaderResults, MutantScore, Verdict};

/// A kernel may take this long, plus this many times its whole case with clean headers, before it
/// counts as hung.
const LEAST_KERNEL_LIMIT: Duration = Duration::from_secs(3);
const SLOWDOWN: u32 = 2;

/// A case that can run here, and its device code.
struct Subject<'a> {
    case: &'a Case,
    demand: Demand,
    code: Vec<DeviceCode>,
    /// Known once it has run with clean headers.
    kernel_limit: Option<Duration>,
}

pub fn run(
    testbed: &mut Testbed,
    plan: &[Planned],
    logic: usize,
    known: &KnownDefects,
    reporter: &mut Reporter,
) -> Result<Exit> {
    let (start, run) = (Instant::now(), testbed.run.clone());
    let mut results = HeaderResults { run, mutants: Vec::new(), problems: Vec::new() };
    let sample = Sample { size: logic, seed: testbed.pool.options.seed };
    let finished = subjects(testbed, plan, sample, known)
        .and_then(|it| score(testbed, it, sample, &mut results, &reporter.console));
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

fn subjects<'a>(
    testbed: &Testbed,
    plan: &[Planned<'a>],
    sample: Sample,
    known: &KnownDefects,
) -> Result<Vec<Subject<'a>>> {
    let mut subjects = Vec::new();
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
        if code.iter().any(|it| sample.size > 0 || it.kernel().is_some())
            && !known.0.iter().any(|defect| defect.applies(&testbed.run, case.id))
        {
            let demand = Demand::of(case, spec, None);
            subjects.push(Subject { case, demand, code, kernel_limit: None });
        }
    }
    // Cases that can share workers follow each other.
    subjects.sort_by_key(|it| it.demand.key.spec.node_size);
    Ok(subjects)
}

fn score(
    testbed: &mut Testbed,
    subjects: Vec<Subject>,
    sample: Sample,
    results: &mut HeaderResults,
    console: &Console,
) -> Result<()> {
    let mut code = Vec::new();
    for part in subjects.iter().flat_map(|it| &it.code) {
        if !code.contains(part) {
            code.push(*part);
        }
    }
    let (builder, backend) = (
        testbed.deployment.builder()?.context("--headers needs a GPU and a vendor's library")?,
        testbed.backend,
    );
    let pool = &mut testbed.pool;
    // The other ranks take this one for lost unless it keeps answering.
    let compiler = thread::spawn(move || {
        widen_affinity();
        compile(&builder, backend, &code, sample)
    });
    pool.dispatcher.idle_until(|| compiler.is_finished())?;
    let mutants = compiler.join().map_err(|_| anyhow!("compiling the mutants failed"))??;

    pool.dispatcher.stops_at_first_finding = true;
    let mut passing = Vec::new();
    for mut subject in subjects {
        let (clean, took) = subject.run(pool, &Edit::default())?;
        subject.kernel_limit = Some(LEAST_KERNEL_LIMIT + SLOWDOWN * took);
        match clean.findings.first() {
            Some(finding) => results
                .problems
                .push(format!("{} fails with clean headers: {}", subject.case.id, finding.message)),
            None => passing.extend(clean.skipped.is_none().then_some(subject)),
        }
    }
    for (done, mutant) in (1..).zip(&mutants) {
        let first_demand =
            |it: &Mutant| Some(reaching(&passing, it).next()?.demand_with(&it.edit()));
        pool.upcoming = mutants[done..].iter().filter_map(first_demand).take(2).collect();
        let score = MutantScore::new(&mutant.site, judge(pool, mutant, &passing)?);
        if let Verdict::DoesNotCompile { error } = &score.verdict {
            results
                .problems
                .push(format!("the mutant at {} does not compile: {error}", score.place()));
        }
        console.say(&score.to_string());
        results.mutants.push(score);
    }
    Ok(())
}

fn reaching<'a>(
    subjects: &'a [Subject<'a>],
    mutant: &'a Mutant,
) -> impl Iterator<Item = &'a Subject<'a>> {
    subjects.iter().filter(|it| mutant.changed.iter().flatten().any(|part| it.code.contains(part)))
}

fn judge(pool: &mut WorkerPool, mutant: &Mutant, subjects: &[Subject]) -> Result<Verdict> {
    match &mutant.changed {
        Err(error) => return Ok(Verdict::DoesNotCompile { error: error.clone() }),
        Ok(changed) if changed.is_empty() && mutant.is_reached => return Ok(Verdict::SameCode),
        Ok(_) => {}
    }
    let mut cases = Vec::new();
    for subject in reaching(subjects, mutant) {
        for _ in 0..pool.options.repeat {
            let (result, took) = subject.run(pool, &mutant.edit())?;
            if let Some(finding) = result.findings.first() {
                anyhow::ensure!(!took.is_zero(), "the workers do not start: {}", finding.message);
                return Ok(Verdict::Caught {
                    case: subject.case.id,
                    finding: finding.message.clone(),
                });
            }
        }
        cases.push(subject.case.id);
    }
    Ok(if cases.is_empty() { Verdict::NotReached } else { Verdict::Survived { cases } })
}

impl Subject<'_> {
    fn demand_with(&self, edit: &Edit) -> Demand {
        let mut demand = self.demand.clone();
        demand.key.edit = Some(edit.clone());
        demand
    }

    fn run(&self, pool: &mut WorkerPool, edit: &Edit) -> Result<(TaskResult, Duration)> {
        let limit = Deadline { whole: pool.options.timeout, kernel: self.kernel_limit };
        pool.run(
            CaseName::Listed(self.case.id.into()),
            pool.options.seed,
            self.demand_with(edit),
            limit,
        )
    }
}
