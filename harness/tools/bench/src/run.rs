//! Making the measurements, and showing each result as it comes.

use std::time::Instant;

use anyhow::{Result, ensure};
use gin_report::describe::describe_findings;
use gin_report::exit::Exit;
use gin_report::formats::console::Console;
use gin_report::report::SCHEMA;
use gin_report::reporter::Reporter;
use gin_report::store::Store;
use gin_runner::pool::demand::Demand;
use gin_setup::Testbed;
use gin_worker::{CaseName, Generated};

use crate::measurement::{Measure, Measurement};
use crate::options::BenchOptions;
use crate::output::{BenchResults, HEADING, line, plot};
use crate::results::{Row, outliers};
use crate::schedule::Sweep;

const SHARED_GPU: &str = "Ranks share a GPU, so a latency between them is mostly their \
    taking turns on it. The rows from rank 0 to itself are free of that.";

/// `svg` is where the plot goes.
pub fn run(
    testbed: &mut Testbed,
    options: &BenchOptions,
    Reporter { console, store, .. }: &mut Reporter,
    mut svg: Option<Store>,
) -> Result<Exit> {
    let (run, start) = (testbed.run.clone(), Instant::now());
    ensure!(!options.pairs || run.ranks > 1, "--pairs needs 2 ranks or more");
    let across = run.rank_hosts.iter().position(|host| *host != run.rank_hosts[0]);
    let (partner, shared_gpu) = (across.unwrap_or(1 % run.ranks), testbed.deployment.shares_gpus);
    let sweep = Sweep { options, ranks: run.ranks, partner, shared_gpu };
    let notes = Vec::from_iter((shared_gpu && !options.inert).then(|| SHARED_GPU.into()));
    let mut results = BenchResults {
        schema: SCHEMA,
        kind: "bench",
        run,
        notes,
        rows: Vec::new(),
        outliers: Vec::new(),
        findings: Vec::new(),
    };
    let schedule = if options.pairs { sweep.pair_measurements() } else { sweep.measurements() };
    let finished = measure(testbed, schedule, console, &mut results);
    results.run.close(start, &finished);
    results.run.complete &= results.findings.is_empty();
    if options.pairs {
        results.outliers = outliers(&results.rows, &results.run.rank_hosts);
    }
    store.write(&results)?;
    svg.iter_mut().try_for_each(|svg| svg.write_text(&plot(&results, options.pairs)?))?;
    finished?;
    let exit = conclude(&results, options.pairs, console);
    let written = [Some(&*store), svg.as_ref()].into_iter().flatten().filter_map(Store::path);
    if exit != Exit::Failed {
        written.for_each(|path| console.say(&format!("wrote {}", path.display())));
    }
    Ok(exit)
}

/// Stops at the first measurement that has a finding.
fn measure(
    Testbed { run, capabilities, pool, .. }: &mut Testbed,
    schedule: Vec<Measurement>,
    console: &Console,
    results: &mut BenchResults,
) -> Result<()> {
    let total = schedule.len();
    console.say(&format!("{:10}{HEADING}", ""));
    for (number, measurement) in (1..).zip(schedule) {
        let Measurement { measure, bytes, .. } = measurement;
        let demand = match capabilities.worker_for(&measurement.clone().into_case().needs) {
            Ok(spec) => Demand::shared(spec, run.fault),
            Err(reason) => {
                let note = format!("{measure} was left out: it {reason}.");
                results.notes.extend(Some(note).filter(|note| !results.notes.contains(note)));
                continue;
            }
        };
        let case = CaseName::generated(&measurement)?;
        let (result, _) = pool.run(case, run.seed, demand, pool.options.timeout)?;
        if !result.findings.is_empty() {
            console.say(&format!("FAIL {measure} of {bytes} bytes"));
            results.findings = result.findings;
            break;
        }
        let copy = results.rows.iter().find(|row| row.measure == Measure::Copy);
        let ceiling = copy.and_then(|row| row.gb_per_s);
        for row in Row::all_of(&measurement, run.ranks, &result.score.timings, ceiling) {
            console.say(&format!("{:10}{}", format!("{number}/{total}"), line(&row)));
            results.rows.push(row);
        }
    }
    Ok(())
}

fn conclude(results: &BenchResults, pairs: bool, console: &Console) -> Exit {
    let hosts = &results.run.rank_hosts;
    results.notes.iter().for_each(|note| console.say(note));
    for slow in &results.outliers {
        let [from, to] =
            [slow.rank, slow.peer].map(|rank| format!("rank {rank} ({})", hosts[rank]));
        console.say(&format!(
            "slow: the {} from {from} to {to} takes {:.1} times the usual",
            slow.measure, slow.times_slower
        ));
    }
    if !results.findings.is_empty() {
        console.say(describe_findings(&results.findings, &results.run).trim_end());
        return Exit::Failed;
    }
    if pairs && results.outliers.is_empty() {
        console.say("No pair is slow.");
    }
    if results.rows.is_empty() { Exit::NothingRan } else { Exit::Passed }
}
