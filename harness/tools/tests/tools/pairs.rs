//! The tournament of `--pairs`, and its outliers.

use std::collections::HashSet;

use gin_tools::bench::{Measure, Row, all_pairs, outliers};

#[test]
fn every_pair_meets_once_and_no_rank_twice_in_a_round() {
    for ranks in 1..40 {
        let mut met = HashSet::new();
        for round in all_pairs(ranks) {
            let busy: HashSet<_> = round.iter().flat_map(|&(a, b)| [a, b]).collect();
            assert_eq!(busy.len(), ranks / 2 * 2);
            assert!(round.iter().all(|&(a, b)| a < b && b < ranks && met.insert((a, b))));
        }
        assert_eq!(met.len(), ranks * (ranks - 1) / 2);
    }
}

#[test]
fn a_slow_pair_is_named_and_a_pair_across_hosts_is_not() {
    let hosts: Vec<_> = (0..6).map(|rank| format!("host{}", rank / 3)).collect();
    let row = |(rank, peer): (usize, usize)| {
        let usual = if hosts[rank] == hosts[peer] { 2.0 } else { 10.0 };
        let median_us = if (rank, peer) == (1, 4) { 3.0 * usual } else { usual };
        let (gb_per_s, million_puts_per_s, share_of_ceiling) = (None, None, None);
        Row {
            measure: Measure::RoundTrip,
            rank,
            peer: Some(peer),
            bytes: 8,
            contexts: 1,
            threads: 1,
            median_us,
            p99_us: median_us,
            gb_per_s,
            million_puts_per_s,
            share_of_ceiling,
        }
    };
    let found = outliers(&all_pairs(6).flatten().map(row).collect::<Vec<_>>(), &hosts);
    assert_eq!(
        found.iter().map(|it| (it.rank, it.peer, it.times_slower)).collect::<Vec<_>>(),
        [(1, 4, 3.0)]
    );
}
