//! Finding the hosts or links that are slow.
//!
//! No share of the transfers can be taken as the usual: with one slow host of three, most are slow.
//! But noise spreads times evenly, while a slow host leaves a gap between its times and the rest.

use gin_report::events::Suspect;
use itertools::Itertools;

use crate::suspects::explain::Symptom;
use crate::suspects::hosts::Hosts;
use crate::suspects::locate::Evidence;
use crate::suspects::transfer::Transfer;

/// The widest gap may lie between two slow hosts, or below one stray time.
const GAPS_TRIED: usize = 4;
/// The share of the slow transfers that the suspects must account for.
const EXPLAINED: f64 = 0.8;

/// The hosts whose transfers all take at least `factor` times as long as any other's.
pub fn slow(hosts: &Hosts, transfers: &[Transfer], factor: f64) -> Vec<Suspect> {
    let crossing = transfers.iter().filter(|it| hosts.of(it.from) != hosts.of(it.to));
    let timed = crossing.filter(|it| it.seconds.is_some()).collect_vec();
    let times = sorted_times(&timed);
    // A few quick transfers do not make all the others slow.
    let quick = (times.len() / 8).max(2);
    let gaps =
        times.iter().skip(quick - 1).tuple_windows().map(|(quick, slow)| (slow / quick, *slow));
    let widest = gaps.filter(|(gap, _)| *gap >= factor).sorted_by(|a, b| b.0.total_cmp(&a.0));
    let explain = |(_, least): (f64, f64)| {
        let evidence = Evidence::new(hosts, timed.iter().copied(), |it| it.seconds >= Some(least));
        let culprits = evidence.culprits();
        let unexplained = evidence.beyond(&culprits).len() as f64 / evidence.bad.len() as f64;
        let usual = median(&evidence.good);
        let suspects = culprits.iter().flat_map(|culprit| {
            let detail = format!("took {:.1} times the usual", median(&culprit.bad) / usual);
            culprit.suspects(hosts, Symptom { summary: "traffic is slow", detail })
        });
        (1.0 - unexplained >= EXPLAINED).then(|| (evidence.bad.len(), suspects.collect()))
    };
    let explanations = widest.take(GAPS_TRIED).filter_map(explain);
    explanations.max_by_key(|(slow, _)| *slow).map(|(_, suspects)| suspects).unwrap_or_default()
}

fn sorted_times(transfers: &[&Transfer]) -> Vec<f64> {
    transfers.iter().filter_map(|it| it.seconds).sorted_by(f64::total_cmp).collect()
}

fn median(transfers: &[&Transfer]) -> f64 {
    sorted_times(transfers)[transfers.len() / 2]
}
