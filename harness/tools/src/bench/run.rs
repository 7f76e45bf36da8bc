//! Making the measurements, and showing each result as it comes.

use std::time::Instant;

use anyhow::{Result, ensure};
use gin_report::describe::describe_findings;
use gin_report::exit::Exit;
use gin_report::formats::console::Console;
use gin_report::hosts::suspects;
use gin_report::reporter::Reporter;
use gin_report::store::Store;
use gin_report::words::count;
use gin_setup::Testbed;

use crate::bench::measurement::Measurement;
use crate::bench::meter::Meter;
use crate::bench::options::BenchOptions;
use crate::bench::output::BenchResults;
use crate::bench::pairs::measure_pairs;
use crate::bench::plot::plot;
use crate::bench::results::outliers;
use crate::bench::schedule::Sweep;

const SHOWN_OUTLIERS: usize = 8;
const SHARED_GPU: &str = "Ranks share a GPU, so a latency between them is mostly their \
    taking turns on it. The rows from rank 0 to itself are free of that.";

/// `svg` is where the plot goes.
pub fn run(
    testbed: &mut Testbed,
    options: &BenchOptions,
    reporter: &mut Reporter,
    mut svg: Option<Store>,
) -> Result<Exit> {
    let (run, start) = (testbed.run.clone(), Instant::now());
    ensure!(!options.pairs || run.ranks > 1, "--pairs needs 2 ranks or more");
    let across = run.rank_hosts.iter().position(|host| *host != run.rank_hosts[0]);
    let (partner, shared_gpu) = (across.unwrap_or(1 % run.ranks), testbed.deployment.shares_gpus);
    let sweep = Sweep { options, ranks: run.ranks, partner, shared_gpu };
    let notes = Vec::from_iter((shared_gpu && !options.inert).then(|| SHARED_GPU.into()));
    let mut results = BenchResults {
        run,
        notes,
        rows: Vec::new(),
        outliers: Vec::new(),
        failures: Vec::new(),
        findings: Vec::new(),
    };
    let mut meter = Meter { testbed, console: &reporter.console, results: &mut results };
    meter.show_heading();
    let finished = if options.pairs {
        measure_pairs(&mut meter, &sweep)
    } else {
        measure_in_turn(&mut meter, &sweep.measurements())
    };
    let finished = follow_up(testbed, &mut results, finished);
    results.run.close(start, &finished);
    results.run.complete &= options.pairs || results.findings.is_empty();
    if options.pairs {
        results.outliers = outliers(&results.rows, &results.run.rank_hosts);
    }
    reporter.keep(&results)?;
    let console = &reporter.console;
    svg.iter_mut().try_for_each(|svg| svg.write_text(&plot(&results, options.pairs)?))?;
    suspects(&results.run).iter().for_each(|line| console.say(line));
    finished?;
    let exit = conclude(&results, options.pairs, console);
    let written = [reporter.path(), svg.as_ref().and_then(Store::path)].into_iter().flatten();
    if exit != Exit::Failed || options.pairs {
        written.for_each(|path| console.say(&format!("wrote {}", path.display())));
    }
    Ok(exit)
}

/// Looks for the hosts behind the findings, where the pairs have not shown them. Workers that did not
/// start say nothing of the pairs that they were to measure, so then only the findings count.
fn follow_up(
    testbed: &mut Testbed,
    results: &mut BenchResults,
    finished: Result<()>,
) -> Result<()> {
    if testbed.pool.has_broken_down() || finished.is_ok() && results.run.suspects.is_empty() {
        results.run.suspects = testbed.suspects(&results.findings)?;
    }
    finished
}

/// Stops at the first measurement that has a finding.
fn measure_in_turn(meter: &mut Meter, schedule: &[Measurement]) -> Result<()> {
    for (number, measurement) in (1..).zip(schedule) {
        if !meter.require(measurement, &format!("{number}/{}", schedule.len()))? {
            break;
        }
    }
    Ok(())
}

fn conclude(results: &BenchResults, pairs: bool, console: &Console) -> Exit {
    let BenchResults { run, failures, findings, outliers, .. } = results;
    results.notes.iter().for_each(|note| console.say(note));
    // A suspect sums up its pairs.
    let shown = if run.suspects.is_empty() { SHOWN_OUTLIERS } else { 0 };
    for slow in outliers.iter().take(shown) {
        let [from, to] = [slow.rank, slow.peer]
            .map(|rank| format!("rank {rank} ({})", run.rank_hosts[rank].escape_debug()));
        console.say(&format!(
            "slow: the {} from {from} to {to} takes {:.1} times the usual",
            slow.measure, slow.times_slower
        ));
    }
    if outliers.len() > shown {
        console.say(&format!("The report lists {}.", count(outliers.len(), "slow measurement")));
    }
    if !findings.is_empty() {
        console.say(describe_findings(findings, run).trim_end());
    }
    if !failures.is_empty() {
        console.say(&format!("{} between ranks failed.", count(failures.len(), "direction")));
    }
    let failed = !failures.is_empty() || !findings.is_empty();
    if pairs && run.suspects.is_empty() {
        let is_sound = !failed && outliers.is_empty();
        console.say(if is_sound { "No pair is slow." } else { "No host or link stands out." });
    }
    match (failed, results.rows.is_empty()) {
        (true, _) => Exit::Failed,
        (false, true) => Exit::NothingRan,
        (false, false) => Exit::Passed,
    }
}
