//! Running random programs until one fails, and shrinking that one.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use gin_api::Finding;
use gin_report::describe::describe_findings;
use gin_report::ending::Ending;
use gin_report::events::Run;
use gin_report::exit::Exit;
use gin_report::reporter::Reporter;
use gin_report::store::Store;
use gin_report::words::count;
use gin_runner::pool::demand::Demand;
use gin_setup::Testbed;
use gin_worker::{CaseName, Generated};
use serde::Serialize;

use crate::fuzz::generate::generate;
use crate::fuzz::program::FuzzProgram;
use crate::fuzz::shrink::shrink;

/// After this long, shrinking settles for what it has.
const SHRINK_LIMIT: Duration = Duration::from_secs(120);

pub struct FuzzOptions {
    /// How long to search.
    pub duration: Duration,
    /// Where a failing program goes, if not beside the report.
    pub save: Option<PathBuf>,
    /// The one program to run, in place of a search.
    pub replay: Option<FuzzProgram>,
}

#[derive(Serialize)]
struct Failure {
    program: FuzzProgram,
    findings: Vec<Finding>,
}

#[derive(Default, Serialize)]
struct Campaign {
    run: Run,
    programs: u64,
    operations: u64,
    checks: u64,
    /// Why the latest program that could not run here could not. It is not among `programs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<String>,
    failure: Option<Failure>,
}

/// Where the failing program with this `seed` goes, if the report goes to `report`.
pub fn default_path(report: Option<&Path>, seed: u64) -> PathBuf {
    report.unwrap_or(Path::new("")).with_file_name(format!("fuzz-{seed}.json"))
}

pub fn run(
    testbed: &mut Testbed,
    options: &FuzzOptions,
    reporter: &mut Reporter,
) -> Result<Ending> {
    let (run, start) = (testbed.run.clone(), Instant::now());
    let mut campaign = Campaign { run, ..Campaign::default() };
    let finished = match &options.replay {
        Some(program) => campaign.fails(testbed, program).map(drop),
        None => campaign.search(testbed, options.duration),
    };
    campaign.run.close(start, &finished);
    reporter.keep(&campaign).and(finished)?;
    let console = &reporter.console;
    let Campaign { run, programs, operations, checks, skipped, failure, .. } = campaign;
    let missing = skipped.filter(|_| programs == 0).map(|why| format!("no program ran: {why}"));
    let programs = count(programs as usize, "program");
    let verdict = if failure.is_none() && missing.is_none() { "; none failed" } else { "" };
    console.say(&format!("{programs} with {operations} operations and {checks} checks{verdict}"));
    let Some(Failure { program, findings }) = failure else {
        return Ok(Ending::finished(false, missing));
    };
    let text = program.to_text()?;
    console.say(&format!("FAIL\n{text}{}", describe_findings(&findings, &run)));
    if options.replay.is_none() {
        let path = options.save.clone().unwrap_or(default_path(reporter.path(), program.seed));
        Store::open(&path)?.write_text(&text)?;
        let replay = format!("fuzz --replay {}", shell_words::quote(&path.to_string_lossy()));
        console.say(&console.rerun.line(&replay));
    }
    Ok(Exit::Failed.into())
}

impl Campaign {
    /// Runs `program`, and says whether it failed. The latest failure is kept.
    fn fails(&mut self, testbed: &mut Testbed, program: &FuzzProgram) -> Result<bool> {
        let spec = testbed.capabilities.worker_for(&program.clone().into_case().needs);
        let spec = spec.map_err(|reason| anyhow!("the program cannot run here: {reason}"))?;
        let (demand, limit) = (Demand::shared(spec, self.run.fault), testbed.pool.options.timeout);
        let (result, _) =
            testbed.pool.run(CaseName::generated(program)?, program.seed, demand, limit)?;
        if result.findings.is_empty() && result.skipped.is_some() {
            self.skipped = result.skipped.map(|skip| skip.reason);
            return Ok(false);
        }
        self.programs += 1;
        self.operations += program.ops.len() as u64;
        self.checks += result.score.checks;
        let failed = !result.findings.is_empty();
        if failed {
            self.failure = Some(Failure { program: program.clone(), findings: result.findings });
        }
        Ok(failed)
    }

    /// Tries programs of consecutive seeds for `duration`, or until one fails.
    fn search(&mut self, testbed: &mut Testbed, duration: Duration) -> Result<()> {
        let start = Instant::now();
        for offset in 0.. {
            let has = |feature| !testbed.capabilities.lacks.contains_key(&feature);
            let program = generate(self.run.seed.wrapping_add(offset), self.run.ranks, has);
            if self.fails(testbed, &program)? {
                let found = Instant::now();
                let fails = |variant: &FuzzProgram| {
                    Ok(found.elapsed() < SHRINK_LIMIT && self.fails(testbed, variant)?)
                };
                return shrink(program, fails).map(drop);
            }
            if start.elapsed() >= duration {
                break;
            }
        }
        Ok(())
    }
}
