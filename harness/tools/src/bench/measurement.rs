//! One measurement, as a case that every rank runs.

use gin_api::kernel::{Awaited, Barrier, Completion, Kernel, KernelCall, Peer};
use gin_api::{
    Case, Feature, GinUse, RECORD_BYTES, Resources, Result, Script, Span, Test, Timing, counter,
    signal,
};
use gin_worker::Generated;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

gin_api::include_kernels!("bench/loops.cu");

/// A round of a stream moves about this much, in at most this many puts for each context.
const ROUND_BYTES: u64 = 16 << 20;
const MOST_PUTS: u64 = 2048;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Measure {
    /// A plain copy from the host, which is the ceiling for bandwidth.
    Copy,
    /// A put with a signal, and the same back. From a rank to itself, one way.
    RoundTrip,
    /// A put, until its counter is raised.
    Counter,
    /// Many puts, until the peer says that all have come.
    Stream,
    Get,
    Barrier,
    Alltoall,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub measure: Measure,
    pub bytes: u64,
    pub contexts: usize,
    /// How many threads post a stream's puts, on each context.
    pub threads: u32,
    pub warm_up: u64,
    pub rounds: u64,
    /// Who sends to whom, all at once. No rank is in two pairs.
    pub pairs: Vec<(usize, usize)>,
    /// The NIC moves nothing, so nothing can be awaited from a peer.
    pub inert: bool,
    /// No pair leaves its rail, so it runs where only rails can be connected.
    pub on_rails: bool,
}

impl Generated for Measurement {
    const TOOL: &str = "bench";

    fn into_case(self) -> Case {
        let case = Case::new("bench::measurement", "One measurement.")
            .contexts(self.contexts)
            .about_own_rank();
        let case = if self.measure == Measure::Get { case.needs(Feature::Get) } else { case };
        let case = if self.on_rails { case.uses(GinUse::Rail) } else { case };
        case.run(move |t| if self.measure == Measure::Copy { self.copy(t) } else { self.run(t) })
    }
}

impl Measurement {
    /// How many threads post, and how many puts each, on one context in one round.
    fn posting(&self) -> (u32, u32) {
        let puts =
            (ROUND_BYTES / self.bytes.max(1) / self.contexts as u64).clamp(1, MOST_PUTS) as u32;
        let lanes = self.threads.min(puts);
        if self.measure == Measure::Stream { (lanes, puts / lanes) } else { (1, 1) }
    }

    /// The transfers that one rank makes in a round.
    pub fn transfers(&self, ranks: usize) -> u64 {
        let (lanes, repeats) = self.posting();
        match self.measure {
            Measure::Alltoall => ranks as u64,
            _ => u64::from(lanes * repeats) * self.contexts as u64,
        }
    }

    /// Rank 0 alone, so that ranks which share a bus do not slow each other.
    fn copy(&self, t: &mut Test) -> Result<()> {
        if t.rank() == 0 {
            let nanos = t.time_copy(self.bytes)?.as_nanos() as u64;
            t.check(nanos > 0, "the copy took no time");
            t.report_timing(Timing {
                median: nanos,
                p99: nanos,
                mean: nanos as f64,
                ..Timing::default()
            });
        }
        Ok(())
    }

    fn run(&self, t: &mut Test) -> Result<()> {
        let total = self.warm_up + self.rounds;
        let share = self.bytes * self.transfers(t.ranks()) / self.contexts as u64;
        let (src, dst) = t.src_and_dst((share * self.contexts as u64).max(8))?;
        let records = t.records((0..total * self.contexts as u64).map(|_| [0; 2]))?;
        let (resources, barrier) =
            t.with_barriers_of_all(1, Resources::contexts(self.contexts as i32));
        let gin = t.dev_comm(resources)?;
        let mut k = t.script(gin);
        k.threads(self.posting().0.next_multiple_of(64));
        for context in 0..self.contexts {
            let (dst, src) = (dst.slot(context, share), src.slot(context, share));
            let records = records.slot(context, total * RECORD_BYTES);
            let k = k.block(context).context(context);
            if self.measure == Measure::Barrier {
                k.kernel(BarrierOfAll { barrier: Barrier(barrier, 0), records });
            } else {
                self.script(t, k, dst, src, records);
            }
        }
        t.run(k)?;
        let sends = self.pairs.iter().find(|(from, _)| *from == t.rank());
        let collective = matches!(self.measure, Measure::Barrier | Measure::Alltoall);
        if let Some(peer) = sends.map(|(_, to)| *to).or(collective.then_some(t.rank())) {
            let all = t.read_records(records)?;
            let timed =
                all.chunks(total as usize).flat_map(|rounds| &rounds[self.warm_up as usize..]);
            t.report_timing(Timing {
                rank: t.rank(),
                peer,
                ..summarise(timed.copied().collect(), self.rounds)
            });
        }
        Ok(())
    }

    /// The data is checked on the host, outside the timed rounds.
    fn script(&self, t: &Test, k: &mut Script, dst: Span, src: Span, records: Span) {
        let (rank, total) = (t.rank(), self.warm_up + self.rounds);
        let to = self.pairs.iter().find(|pair| pair.0 == rank).map(|pair| pair.1);
        let from = self.pairs.iter().find(|pair| pair.1 == rank).map(|pair| pair.0);
        let done = |peer| Awaited::from(peer, signal(1), if self.inert { 0 } else { total });
        match (self.measure, to, from) {
            (Measure::Alltoall, ..) => {
                let done = Awaited::new(signal(1), total * t.ranks() as u64);
                let [src, dst] = [src, dst].map(|it| it.at(0, self.bytes * t.ranks() as u64));
                k.kernel(Alltoall { next: Peer((rank + 1) % t.ranks()), src, dst, done, records });
                let part = |window: Span, peer| window.slot(peer, self.bytes);
                (0..t.ranks()).for_each(|peer| {
                    k.expect_afterwards(part(dst, peer), part(src, rank).of(peer))
                });
            }
            (Measure::RoundTrip, Some(peer), _) | (Measure::RoundTrip, _, Some(peer)) => {
                k.kernel(RoundTrip {
                    starts: to.is_some(),
                    peer: Peer(peer),
                    src,
                    dst,
                    done: done(peer),
                    records,
                });
                k.expect_afterwards(dst, src.of(peer));
            }
            (Measure::Counter, Some(peer), _) => {
                k.kernel(PutToCounter {
                    peer: Peer(peer),
                    src,
                    dst,
                    sent: Awaited::new(counter(1), total),
                    records,
                });
            }
            (Measure::Stream, Some(peer), _) => {
                let (lanes, repeats) = self.posting();
                k.kernel(PutStream {
                    peer: Peer(peer),
                    src,
                    dst,
                    lanes,
                    repeats,
                    done: done(peer),
                    records,
                });
            }
            (Measure::Stream, None, Some(peer)) if !self.inert => {
                let (src, dst) = (src.at(0, 0), dst.at(0, 0));
                k.kernel(RoundTrip {
                    starts: false,
                    peer: Peer(peer),
                    src,
                    dst,
                    done: done(peer),
                    records,
                });
            }
            (Measure::Get, Some(peer), _) => {
                k.kernel(GetAndFlush { peer: Peer(peer), src, dst, landed: Completion, records });
                k.expect_afterwards(dst, src.of(peer));
            }
            _ => {}
        }
        match from.filter(|_| !self.inert) {
            Some(peer) if self.measure == Measure::Stream && t.support().strong_signals => {
                k.expect_afterwards(dst, src.of(peer))
            }
            Some(peer) if matches!(self.measure, Measure::Stream | Measure::Counter) => {
                k.expect_eventually(dst, src.of(peer))
            }
            _ => {}
        }
    }
}

/// The kernels of all measurements.
pub fn kernels() -> [&'static Kernel; 6] {
    [
        BarrierOfAll::KERNEL,
        PutStream::KERNEL,
        RoundTrip::KERNEL,
        PutToCounter::KERNEL,
        GetAndFlush::KERNEL,
        Alltoall::KERNEL,
    ]
}

/// Of the start and end of every timed round on every context.
fn summarise(rounds: Vec<[u64; 2]>, per_context: u64) -> Timing {
    let mut lengths: Vec<_> =
        rounds.iter().map(|[start, end]| end.saturating_sub(*start)).collect();
    lengths.sort_unstable();
    let at = |percent: usize| lengths[(lengths.len() * percent).div_ceil(100) - 1];
    let span = rounds.iter().map(|round| round[1]).max().unwrap_or(0)
        - rounds.iter().map(|round| round[0]).min().unwrap_or(0);
    Timing {
        median: at(50),
        p99: at(99),
        mean: span as f64 / per_context as f64,
        ..Timing::default()
    }
}
