//! From a transfer between every two ranks to suspects.

use std::cell::RefCell;

use gin_setup::suspects::Arrival::{Arrived, LargeLost};
use gin_setup::suspects::{Transfer, all_pairs, failing, slow};

use crate::cluster::{Cluster, FOUR_HOSTS, Network, both_ways, names};

fn everything(cluster: Cluster, network: Network) -> Vec<Transfer> {
    both_ways(&all_pairs(cluster.ranks()).flatten().collect::<Vec<_>>(), network)
}

/// `times` says how much slower it is from one host to another. Noise adds up to `noise` of that.
fn slow_ones(
    cluster: Cluster,
    seed: u64,
    noise: f64,
    times: impl Fn(usize, usize) -> f64,
) -> String {
    let random = RefCell::new(fastrand::Rng::with_seed(seed));
    let network = |from, to| {
        let usual = times(cluster.host(from), cluster.host(to));
        (Arrived, usual * (1.0 + noise * random.borrow_mut().f64()))
    };
    names(&slow(&cluster.describe(), &everything(cluster, &network), 1.5))
}

#[test]
fn the_evidence_is_given_in_words() {
    let transfers = everything(FOUR_HOSTS, &FOUR_HOSTS.losing(LargeLost, |from, _| from == 3));
    let suspects = failing(&FOUR_HOSTS.describe(), &transfers);
    assert_eq!((names(&suspects), &suspects[0].ranks[..]), ("n3".into(), &[4, 5][..]));
    assert_eq!(
        suspects[0].why,
        "large packets are lost on the way out: 12 transfers to n1, n2 and n4 delivered a small put \
         but not a large one, as with too low an MTU; those hosts work with other partners"
    );
}

#[test]
fn a_host_at_half_speed_is_named_even_where_most_pairs_include_it() {
    for hosts in 3..9 {
        let times = |from, to| if from == 3 || to == 3 { 2.0 } else { 1.0 };
        assert_eq!(slow_ones(Cluster { hosts, ranks_each: 2 }, 1, 0.2, times), "n3");
    }
}

#[test]
fn a_slow_host_does_not_hide_behind_a_slower_one() {
    let times = |from, to| match (from, to) {
        (3, _) | (_, 3) => 50.0,
        (5, _) | (_, 5) => 2.0,
        _ => 1.0,
    };
    let found = slow_ones(Cluster { hosts: 8, ranks_each: 2 }, 1, 0.2, times);
    assert!(["n3 n5", "n5 n3"].contains(&found.as_str()), "{found}");
}

#[test]
fn a_slow_link_names_both_ends() {
    let times = |from, to| if (from, to) == (4, 2) { 3.0 } else { 1.0 };
    assert_eq!(slow_ones(FOUR_HOSTS, 1, 0.2, times), "n4 n2");
}

#[test]
fn noise_alone_names_nobody() {
    for seed in 0..500 {
        assert_eq!(slow_ones(FOUR_HOSTS, seed, 10.0, |_, _| 1.0), "", "seed {seed}");
    }
}
