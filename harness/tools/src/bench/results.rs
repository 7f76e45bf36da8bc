//! Timings as rows of figures, and the pairs of ranks that stand out.

use gin_api::Timing;
use serde::{Deserialize, Serialize};

use crate::bench::measurement::{Measure, Measurement};

/// A pair is slow if it takes this many times as long as the median of its peers.
pub(crate) const SLOW: f64 = 1.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub measure: Measure,
    pub rank: usize,
    /// `None` where all ranks take part; the row is then the slowest rank's.
    pub peer: Option<usize>,
    pub bytes: u64,
    pub contexts: usize,
    pub threads: u32,
    /// Of one round, in microseconds.
    pub median_us: f64,
    pub p99_us: f64,
    /// For a copy, a stream, a get and an alltoall.
    pub gb_per_s: Option<f64>,
    /// For a stream.
    pub million_puts_per_s: Option<f64>,
    /// Of the copy's rate.
    pub share_of_ceiling: Option<f64>,
}

impl Row {
    /// `ceiling` is in GB/s.
    pub fn all_of(
        measurement: &Measurement,
        ranks: usize,
        timings: &[Timing],
        ceiling: Option<f64>,
    ) -> Vec<Self> {
        let Measurement { measure, bytes, contexts, threads, .. } = *measurement;
        let together = matches!(measure, Measure::Copy | Measure::Barrier | Measure::Alltoall);
        let row = |timing: &Timing| {
            let per_nano = measurement.transfers(ranks) as f64 / timing.mean.max(1.0);
            let moves = !measurement.inert
                && !matches!(measure, Measure::RoundTrip | Measure::Counter | Measure::Barrier);
            let gb_per_s = moves.then_some(per_nano * bytes as f64);
            Self {
                measure,
                rank: timing.rank,
                peer: (!together).then_some(timing.peer),
                bytes,
                contexts,
                threads,
                median_us: timing.median as f64 / 1e3,
                p99_us: timing.p99 as f64 / 1e3,
                gb_per_s,
                million_puts_per_s: (measure == Measure::Stream).then_some(per_nano * 1e3),
                share_of_ceiling: gb_per_s.zip(ceiling).map(|(rate, ceiling)| rate / ceiling),
            }
        };
        let mut rows: Vec<_> = timings.iter().map(row).collect();
        if together {
            rows.sort_by(|a, b| b.median_us.total_cmp(&a.median_us));
            rows.truncate(1);
        }
        rows.sort_by_key(|row| row.rank);
        rows
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Outlier {
    pub measure: Measure,
    pub rank: usize,
    pub peer: usize,
    /// Its median over that of the pairs like it.
    pub times_slower: f64,
}

/// Pairs within a host are compared with each other, and so are pairs across hosts.
pub fn outliers(rows: &[Row], rank_hosts: &[String]) -> Vec<Outlier> {
    let mut found = Vec::new();
    for (measure, local) in
        [Measure::RoundTrip, Measure::Stream].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let pairs = rows
            .iter()
            .filter(|row| row.measure == measure)
            .filter_map(|row| Some((row, row.peer?)));
        let mut alike: Vec<_> = pairs
            .filter(|(row, peer)| (rank_hosts[row.rank] == rank_hosts[*peer]) == local)
            .collect();
        alike.sort_by(|a, b| b.0.median_us.total_cmp(&a.0.median_us));
        let Some(usual) = alike.get(alike.len() / 2).map(|(row, _)| row.median_us) else {
            continue;
        };
        let slow = alike.iter().take_while(|(row, _)| row.median_us > SLOW * usual);
        found.extend(slow.map(|&(row, peer)| Outlier {
            measure,
            rank: row.rank,
            peer,
            times_slower: row.median_us / usual,
        }));
    }
    found
}
