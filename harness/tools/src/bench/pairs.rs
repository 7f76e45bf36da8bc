//! `bench --pairs`: every pair of ranks, whatever becomes of the others.
//!
//! One pair that hangs would cost its whole round a deadline. So each round starts with a short
//! exchange, and only what passes that is measured.

use anyhow::Result;
use gin_api::Finding;
use gin_setup::Exchange;
use gin_setup::suspects::{Arrival, Pair, Round, Transfer, all_pairs, failing, slow};

use crate::bench::measurement::{Measure, Measurement};
use crate::bench::meter::Meter;
use crate::bench::results::SLOW;
use crate::bench::schedule::Sweep;

/// The timed rounds of a measurement that would otherwise come near its deadline.
const FEWEST_ROUNDS: u64 = 2;

/// Leaves the failures and the suspects in the results, even if an error cuts it short.
pub(crate) fn measure_pairs(meter: &mut Meter, sweep: &Sweep) -> Result<()> {
    let mut transfers = Vec::new();
    let finished = measure_rounds(meter, sweep, &mut transfers);
    let hosts = meter.testbed.hosts();
    meter.results.run.suspects =
        [failing(&hosts, &transfers), slow(&hosts, &transfers, SLOW)].concat();
    let failed = transfers.iter().filter(|it| it.has_failed() && it.from != it.to);
    meter.results.failures = failed.copied().collect();
    finished
}

fn measure_rounds(meter: &mut Meter, sweep: &Sweep, transfers: &mut Vec<Transfer>) -> Result<()> {
    let stride = meter.testbed.rail_stride();
    if stride > 1 {
        meter.note("Only rails can be connected, so each rank met the others of its rail.".into());
    }
    let on_every_rail = |nodes: Vec<Pair>| -> Vec<Pair> {
        let ranks =
            |(a, b): Pair| (0..stride).map(move |rail| (a * stride + rail, b * stride + rail));
        nodes.into_iter().flat_map(ranks).collect()
    };
    let rounds = || all_pairs(sweep.ranks / stride).map(on_every_rail);
    let total = rounds().count();
    if let Some(ceiling) = sweep.ceiling()
        && !meter.require(&ceiling, &format!("0/{total}"))?
    {
        return Ok(());
    }
    for (number, pairs) in (1..).zip(rounds()) {
        let progress = format!("{number}/{total}");
        let mut round = screen(meter, &pairs)?;
        for measurement in sweep.pair_measurements(&pairs) {
            measure(meter, measurement, &mut round, &progress)?;
        }
        for transfer in &mut round {
            let mut rows = meter.results.rows.iter().rev().take(3 * pairs.len());
            let stream = rows.find(|row| {
                (row.measure, row.rank, row.peer)
                    == (Measure::Stream, transfer.from, Some(transfer.to))
            });
            transfer.seconds = stream.map(|row| row.median_us / 1e6);
            if let Some(failure) = describe(transfer.outcome) {
                let ranks = format!("{} to {}", transfer.from, transfer.to);
                meter.console.say(&format!("{progress:10}{:11} {ranks:9} {failure}", "FAIL"));
            }
        }
        transfers.extend(round);
    }
    // With no other pair on its host, only a put to itself shows whether a rank works at all.
    if transfers.iter().all(Transfer::has_failed) {
        transfers
            .extend(screen(meter, &Vec::from_iter((0..sweep.ranks).map(|rank| (rank, rank))))?);
    }
    Ok(())
}

fn describe(outcome: Arrival) -> Option<&'static str> {
    Some(match outcome {
        Arrival::Arrived => return None,
        Arrival::Lost => "no put arrives",
        Arrival::LargeLost => "a small put arrives, a large one does not",
        Arrival::Corrupt => "wrong bytes arrive",
        Arrival::Failed => "a measurement failed",
    })
}

/// Each direction of each pair, with what the exchange showed.
fn screen(meter: &mut Meter, pairs: &[Pair]) -> Result<Vec<Transfer>> {
    match meter.testbed.exchange(pairs)? {
        Round::Finished(transfers) => return Ok(transfers),
        Round::Broken(findings) => meter.results.findings.extend(findings),
        Round::Impossible => {}
    }
    // The measurements will find out what is wrong, and with which pair.
    let directions = pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]).filter(|(a, b)| a != b);
    let untried = |(from, to)| Transfer { from, to, outcome: Arrival::Arrived, seconds: None };
    Ok(directions.map(untried).collect())
}

/// Measures the pairs that can be. If some fail, marks them in `round` and measures the rest again.
fn measure(
    meter: &mut Meter,
    mut measurement: Measurement,
    round: &mut [Transfer],
    progress: &str,
) -> Result<()> {
    loop {
        measurement.pairs.retain(|&pair| can_measure(pair, round));
        if measurement.pairs.is_empty() {
            return Ok(());
        }
        shorten_if_slow(meter, &mut measurement, round);
        let findings = meter.take(&measurement, progress)?;
        if findings.is_empty() {
            return Ok(());
        }
        let failed = pairs_at_fault(&measurement.pairs, &findings);
        for transfer in round.iter_mut().filter(|it| failed.contains(&(it.from, it.to))) {
            transfer.outcome = Arrival::Failed;
        }
        meter.results.findings.extend(findings);
    }
}

/// The way back carries acknowledgements, and a transport may batch those into large packets. So a
/// loss there would hang the measurement, and put the blame on the direction that works.
fn can_measure((from, to): Pair, round: &[Transfer]) -> bool {
    let outcome = |pair| round.iter().find(|it| (it.from, it.to) == pair).map(|it| it.outcome);
    outcome((from, to)) == Some(Arrival::Arrived)
        && !matches!(outcome((to, from)), Some(Arrival::Lost | Arrival::LargeLost))
}

/// Those whose data a finding is about, else that of the first finding's rank, else all.
fn pairs_at_fault(pairs: &[Pair], findings: &[Finding]) -> Vec<Pair> {
    let about_data = findings.iter().filter(|it| it.peer.is_some()).map(|it| it.rank).collect();
    let first = findings.iter().take(1).map(|it| it.rank).collect();
    let having = |ranks: Vec<usize>| {
        let pairs = pairs.iter().filter(|(from, to)| ranks.contains(from) || ranks.contains(to));
        Some(pairs.copied().collect::<Vec<_>>()).filter(|pairs| !pairs.is_empty())
    };
    having(about_data).or_else(|| having(first)).unwrap_or_else(|| pairs.to_vec())
}

/// A slow pair is to be measured, and not to fail by its deadline.
fn shorten_if_slow(meter: &mut Meter, measurement: &mut Measurement, round: &[Transfer]) {
    let measured = round.iter().filter(|it| measurement.pairs.contains(&(it.from, it.to)));
    let slowest = measured.filter_map(|it| it.seconds).fold(0.0, f64::max);
    let bytes = measurement.bytes * measurement.transfers(meter.testbed.run.ranks);
    let rounds = measurement.warm_up + measurement.rounds;
    let expected = slowest * bytes as f64 / Exchange::LARGE_BYTES as f64 * rounds as f64;
    if expected > meter.testbed.pool.options.timeout.as_secs_f64() / 2.0 && rounds > FEWEST_ROUNDS {
        (measurement.warm_up, measurement.rounds) = (0, measurement.rounds.min(FEWEST_ROUNDS));
        meter.note(format!(
            "Some pairs got at most {FEWEST_ROUNDS} rounds and no warm-up, to stay within --timeout."
        ));
    }
}
