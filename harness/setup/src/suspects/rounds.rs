//! Who meets whom. In a round every rank has one partner at most, so all pairs can work at once.

use std::collections::HashSet;

use crate::suspects::hosts::Hosts;

/// Two ranks.
pub type Pair = (usize, usize);

/// With this many partners a host's own fault stands out from that of a link.
const PARTNERS: usize = 3;

/// The rounds of a tournament in which every rank meets every other once.
pub fn all_pairs(ranks: usize) -> impl Iterator<Item = Vec<Pair>> {
    let circle = ranks.next_multiple_of(2) - 1;
    let round = move |round: usize| {
        let opposite = |rank: usize| match (2 * round + circle - rank) % circle {
            other if other == rank => circle,
            other => other,
        };
        let pairs = (0..circle).map(|rank| (rank, opposite(rank)));
        pairs.filter(|&(rank, other)| rank < other && other < ranks).collect::<Vec<_>>()
    };
    (0..circle).map(round).filter(|pairs| !pairs.is_empty())
}

/// Rounds that give each host a few partners, however many hosts there are. Ranks meet those at
/// the same place on the other host, which works on a fabric that connects only rails.
pub(crate) fn across_hosts(hosts: &Hosts) -> impl Iterator<Item = Vec<Pair>> {
    // Of an odd number of hosts, one sits out each round.
    let rounds = all_pairs(hosts.count()).take(PARTNERS + hosts.count() % 2);
    rounds.enumerate().map(|(round, meetings)| {
        let ranks_of = |(first, second): Pair| {
            let (first, second) = (hosts.ranks(first), hosts.ranks(second));
            let width = first.len().min(second.len());
            // The ranks of the larger host take turns.
            let places = round * width..(round + 1) * width;
            places.map(|place| (first[place % first.len()], second[place % second.len()]))
        };
        meetings.into_iter().flat_map(ranks_of).collect()
    })
}

/// As many of `pairs` as fit in one round, the earlier ones first.
pub(crate) fn one_round(pairs: impl Iterator<Item = Pair>) -> Vec<Pair> {
    let mut busy = HashSet::new();
    let fits = |&(first, second): &Pair| {
        let free = !busy.contains(&first) && !busy.contains(&second);
        if free {
            busy.extend([first, second]);
        }
        free
    };
    pairs.filter(fits).collect()
}
