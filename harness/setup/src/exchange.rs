//! A short exchange between pairs of ranks, which says for each direction what arrived.
//!
//! Unlike a case, it never waits without a limit for something that has not arrived before. So one
//! pair's failure leaves the others' results standing.

use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{
    Case, Cause, Cell, DevComm, Finding, GinUse, Kind, RECORD_BYTES, Resources, Span, Test,
    TimedLoop, Timing, signal,
};
use gin_runner::plan::WorkerSpec;
use gin_runner::pool::demand::Demand;
use gin_runner::pool::group::TaskResult;
use gin_worker::{CaseName, Generated};
use serde::{Deserialize, Serialize};

use crate::suspects::{Arrival, Pair, Round, Transfer};
use crate::testbed::Testbed;

/// It fits in one packet on any network.
const SMALL_BYTES: u64 = 8;
/// The signals that come with the small put and with the large one.
const SMALL_DONE: Cell = signal(0);
const LARGE_DONE: Cell = signal(1);
/// The large put is timed for about this long, in at least 2 rounds and at most this many.
const TIMING: Duration = Duration::from_secs(1);
const MOST_ROUNDS: u64 = 8;
/// Enough for the slowest transfers that still count as having arrived.
const LEAST_DEADLINE: Duration = Duration::from_secs(25);

/// The ranks of each pair send each other a small put and a large one, and then time the large one.
#[derive(Serialize, Deserialize)]
pub struct Exchange {
    /// No rank is in two. A rank may be its own partner.
    pairs: Vec<Pair>,
}

impl Generated for Exchange {
    const TOOL: &str = "exchange";

    fn into_case(self) -> Case {
        // Only a case that may end its worker can leave a lost put unfinished.
        let case = Case::new("exchange::pairs", "Pairs of ranks exchange puts.").own_worker();
        case.uses(GinUse::Rail).about_own_rank().run(move |t| self.run(t))
    }
}

/// The two ends of a put.
#[derive(Clone, Copy)]
struct Buffers {
    src: Span,
    dst: Span,
}

impl Exchange {
    pub const LARGE_BYTES: u64 = 1 << 20;

    fn run(&self, t: &mut Test) -> Result<()> {
        let rank = t.rank();
        let partner = self.directions().find(|&(from, _)| from == rank).map(|(_, to)| to);
        let (src, dst) = t.src_and_dst(Self::LARGE_BYTES + SMALL_BYTES)?;
        let records = t.records((0..MOST_ROUNDS).map(|_| [0; 2]))?;
        let gin = t.dev_comm(Resources::contexts(1))?;
        let part = |at, bytes| Buffers { src: src.at(at, bytes), dst: dst.at(at, bytes) };
        let (small, large) = (part(Self::LARGE_BYTES, SMALL_BYTES), part(0, Self::LARGE_BYTES));

        let mut start = Instant::now();
        let mut failed = vec![false; t.ranks()];
        for (Buffers { src, dst }, done, if_lost) in [
            (small, SMALL_DONE, "a small put was lost"),
            (large, LARGE_DONE, "a large put was lost"),
        ] {
            let mut k = t.script(gin);
            if let Some(partner) = partner {
                // Each side goes on in the direction that has worked so far.
                if !failed[partner] {
                    k.put(partner, dst, src).signal(done);
                }
                if !failed[rank] {
                    k.poll(done, 1);
                    k.read(done, 1).else_means(if_lost);
                    k.expect(dst, src.of(partner)).else_means("a put was corrupted");
                }
            }
            start = Instant::now();
            t.run_without_audit(k)?;
            let all = t.all_gather(&[t.has_findings().into()]);
            failed = all.iter().map(|flag| flag[..] == [1]).collect();
        }
        let sound = partner.filter(|&it| it != rank && !failed[it] && !failed[rank]);
        let affordable = (TIMING.div_duration_f64(start.elapsed()) as u8).max(2);
        let rounds = t.all_gather(&[affordable]).concat().into_iter().map(u64::from).min();
        let records = records.at(0, rounds.unwrap_or(2).min(MOST_ROUNDS) * RECORD_BYTES);
        time_both_ways(t, gin, sound, large, records)?;
        if failed.contains(&true) {
            t.abandon();
        }
        Ok(())
    }

    /// Each sender with its receiver.
    fn directions(&self) -> impl Iterator<Item = Pair> {
        let back = self.pairs.iter().filter(|(a, b)| a != b).map(|&(a, b)| (b, a));
        self.pairs.iter().copied().chain(back)
    }

    fn judge(&self, result: TaskResult) -> Round {
        if result.findings.iter().any(|finding| finding.cause != Cause::Mismatch) {
            return Round::Broken(result.findings);
        }
        let transfer = |(from, to): Pair| {
            let timing = result.score.timings.iter().find(|timing| timing.rank == from);
            Transfer {
                from,
                to,
                outcome: arrival(&result.findings, to),
                seconds: timing.map(|timing| timing.median as f64 / 1e9),
            }
        };
        Round::Finished(self.directions().map(transfer).collect())
    }
}

/// The worst that `receiver` has found. A put that is lost also leaves wrong bytes.
fn arrival(findings: &[Finding], receiver: usize) -> Arrival {
    let found = || findings.iter().filter(|it| it.rank == receiver);
    let lacks = |done: Cell| {
        let index = Some(done.index.into());
        found().any(|it| it.kind == Kind::WrongCell && it.fields.get("index") == index.as_ref())
    };
    if lacks(SMALL_DONE) {
        Arrival::Lost
    } else if lacks(LARGE_DONE) {
        Arrival::LargeLost
    } else if found().any(|it| matches!(it.kind, Kind::WrongBytes | Kind::StaleBytes)) {
        Arrival::Corrupt
    } else {
        Arrival::Arrived
    }
}

/// Reports how long this rank's put takes to be answered by `partner`. Collective.
fn time_both_ways(
    t: &mut Test,
    gin: DevComm,
    partner: Option<usize>,
    Buffers { src, dst }: Buffers,
    records: Span,
) -> Result<()> {
    for (cell, lower_sends) in [(signal(2), true), (signal(3), false)] {
        let mut k = t.script(gin);
        let sends_to = partner.filter(|&partner| (t.rank() < partner) == lower_sends);
        if let Some(partner) = partner {
            let (role, bytes) = if sends_to.is_some() {
                (TimedLoop::Ping, src.bytes)
            } else {
                (TimedLoop::Pong, 0)
            };
            k.put(partner, dst.at(0, bytes), src.at(0, bytes))
                .signal(cell)
                .timed_loop(role, records);
            k.wait(cell, records.bytes / RECORD_BYTES).peer(partner);
        }
        t.run_without_audit(k)?;
        if let Some(peer) = sends_to {
            // A busy machine lengthens some rounds, and a slow link all of them.
            let rounds = t.read_records(records)?.into_iter();
            let least = rounds.map(|[start, end]| end.saturating_sub(start)).min().unwrap_or(0);
            t.report_timing(Timing { rank: t.rank(), peer, median: least, ..Timing::default() });
        }
    }
    Ok(())
}

impl Testbed<'_> {
    /// Ranks can reach each other if they are a multiple of this apart. It is 1 unless the library
    /// connects only rails.
    pub fn rail_stride(&self) -> usize {
        let spec = self.exchange_workers().filter(|_| !self.pool.support.full_connection);
        spec.map_or(1, |spec| spec.node_size)
    }

    fn exchange_workers(&self) -> Option<WorkerSpec> {
        self.capabilities.worker_for(&Exchange { pairs: Vec::new() }.into_case().needs).ok()
    }

    /// Has the ranks of each of `pairs` send to each other. No rank may be in two.
    pub fn exchange(&mut self, pairs: &[Pair]) -> Result<Round> {
        let Some(spec) = self.exchange_workers() else { return Ok(Round::Impossible) };
        let exchange = Exchange { pairs: pairs.to_vec() };
        let (case, demand) =
            (CaseName::generated(&exchange)?, Demand::shared(spec, self.run.fault));
        let limit = self.pool.options.timeout.max(LEAST_DEADLINE);
        let (result, _) = self.pool.run(case, self.run.seed, demand, limit)?;
        Ok(if result.skipped.is_some() { Round::Impossible } else { exchange.judge(result) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_signal_outweighs_the_wrong_bytes_that_go_with_it() {
        let bytes = Finding::new(1, Kind::StaleBytes, "");
        let missing = |it: Cell| Finding::new(1, Kind::WrongCell, "").at_cell(it.kind, it.index, 0);
        assert_eq!(arrival(&[bytes.clone(), missing(SMALL_DONE)], 1), Arrival::Lost);
        assert_eq!(arrival(&[bytes.clone(), missing(LARGE_DONE)], 1), Arrival::LargeLost);
        assert_eq!(arrival(&[missing(SMALL_DONE)], 0), Arrival::Arrived);
        assert_eq!(arrival(&[bytes], 1), Arrival::Corrupt);
    }
}
