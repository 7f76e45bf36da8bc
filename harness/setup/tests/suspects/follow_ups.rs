//! From a ring's failures, through follow-up exchanges, to suspects.

use std::cell::Cell;
use std::collections::HashSet;

use gin_api::{FailedConnection, Finding, Kind};
use gin_report::events::Suspect;
use gin_setup::suspects::Arrival::{Arrived, Corrupt, LargeLost, Lost};
use gin_setup::suspects::{Round, investigate};

use crate::cluster::{Cluster, FOUR_HOSTS, Network, both_ways, names};

fn timeout(rank: usize, peer: usize) -> Finding {
    Finding::new(rank, Kind::Hang, "timed out").involving(Some(peer))
}

fn cannot_reach(rank: usize, address: &str, was_answered: bool) -> Finding {
    let addresses = vec![address.parse().unwrap()];
    let connection = Some(FailedConnection { addresses, was_answered });
    Finding { connection, ..Finding::new(rank, Kind::Error, "it cannot connect") }
}

/// The suspects after a case in which each rank sends to the next, and how many rounds that took.
fn after_ring(cluster: Cluster, network: Network) -> (Vec<Suspect>, usize) {
    let ring = (0..cluster.ranks()).map(|rank| (rank, (rank + 1) % cluster.ranks()));
    let failed = ring.filter(|&(from, to)| network(from, to) != (Arrived, 1.0));
    after(cluster, &failed.map(|(from, to)| timeout(to, from)).collect::<Vec<_>>(), network)
}

fn after(cluster: Cluster, findings: &[Finding], network: Network) -> (Vec<Suspect>, usize) {
    let mut rounds = 0;
    let suspects = investigate(&cluster.describe(), findings, true, &mut |pairs| {
        let mut busy = HashSet::new();
        assert!(pairs.iter().all(|&(a, b)| busy.insert(a) && (a == b || busy.insert(b))));
        rounds += 1;
        Round::Finished(both_ways(pairs, network))
    });
    (suspects, rounds)
}

#[test]
fn a_sender_is_told_from_its_receiver_in_a_few_rounds_at_any_size() {
    for (hosts, ranks_each) in [(3, 1), (3, 2), (4, 1), (4, 2), (5, 4), (8, 8), (127, 8)] {
        let cluster = Cluster { hosts, ranks_each };
        for bad in 1..=hosts.min(9) {
            for (out, into, way) in [
                (true, false, "on the way out"),
                (false, true, "on the way in"),
                (true, true, "in both directions"),
            ] {
                let network =
                    cluster.losing(LargeLost, |from, to| out && from == bad || into && to == bad);
                let (suspects, rounds) = after_ring(cluster, &network);
                assert_eq!(names(&suspects), format!("n{bad}"), "{hosts} x {ranks_each}, {way}");
                assert!(suspects[0].why.starts_with(&format!("large packets are lost {way}")));
                assert!(rounds <= 5);
            }
        }
    }
}

#[test]
fn one_bad_nic_names_only_its_rank() {
    let network = |from, to| (if from == 5 && to / 2 != 2 { Corrupt } else { Arrived }, 1.0);
    let (suspects, _) = after_ring(FOUR_HOSTS, &network);
    assert_eq!((names(&suspects), &suspects[0].ranks[..]), ("n3".into(), &[5][..]));
    assert!(suspects[0].why.starts_with("data is corrupted on the way out"));
}

#[test]
fn two_bad_hosts_are_both_named() {
    let cluster = Cluster { hosts: 16, ranks_each: 2 };
    let (suspects, _) = after_ring(cluster, &cluster.losing(Lost, |from, to| from == 3 || to == 9));
    let mut found: Vec<_> = suspects.iter().map(|it| it.host.as_str()).collect();
    found.sort();
    assert_eq!(found, ["n3", "n9"]);
}

#[test]
fn a_link_names_both_ends_and_the_sender_first() {
    for (hosts, ranks_each) in [(2, 1), (2, 2), (4, 1), (4, 2), (32, 2)] {
        let cluster = Cluster { hosts, ranks_each };
        let network = cluster.losing(Lost, |from, to| (from, to) == (hosts, 1));
        let (suspects, _) = after_ring(cluster, &network);
        assert_eq!(names(&suspects), format!("n{hosts} n1"));
        assert!(suspects[0].why.contains(&format!("on the link from n{hosts} to n1")));
    }
}

#[test]
fn a_slow_host_is_named_after_a_timeout() {
    let network = |from, to| (Arrived, if (from / 2 == 2) != (to / 2 == 2) { 20.0 } else { 1.0 });
    let (suspects, _) = after_ring(FOUR_HOSTS, &network);
    assert_eq!(names(&suspects), "n3");
    assert!(suspects[0].why.contains("20.0 times the usual"));
    let mismatch = Finding::new(0, Kind::Check, "wrong");
    assert_eq!(names(&after(FOUR_HOSTS, &[mismatch], &network).0), "");
}

#[test]
fn what_points_at_the_library_or_the_whole_network_names_nobody() {
    for hosts in 2..7 {
        let cluster = Cluster { hosts, ranks_each: 2 };
        assert_eq!(names(&after_ring(cluster, &|_, _| (Lost, 1.0)).0), "");
        // A case that fails on one rank, though plain puts work.
        assert_eq!(names(&after(cluster, &[timeout(2, 1)], &|_, _| (Arrived, 1.0)).0), "");
        // A failure that does not come again.
        let first = Cell::new(true);
        let once = |_, _| (if first.replace(false) { Corrupt } else { Arrived }, 1.0);
        assert_eq!(names(&after(cluster, &[timeout(2, 1)], &once).0), "");
    }
    assert_eq!(names(&after_ring(FOUR_HOSTS, &FOUR_HOSTS.losing(Lost, |_, _| true)).0), "");
    let one_rail =
        |from: usize, to: usize| (if from % 2 + to % 2 > 0 { Lost } else { Arrived }, 1.0);
    assert_eq!(names(&after_ring(FOUR_HOSTS, &one_rail).0), "");
}

#[test]
fn one_host_or_no_failure_needs_no_exchange() {
    let (suspects, rounds) = after_ring(Cluster { hosts: 1, ranks_each: 4 }, &|_, _| (Lost, 1.0));
    assert_eq!((suspects.len(), rounds), (0, 0));
    assert_eq!(after(FOUR_HOSTS, &[], &|_, _| (Lost, 1.0)).1, 0);
}

#[test]
fn on_rails_no_exchange_leaves_its_rail() {
    let network = FOUR_HOSTS.losing(Lost, |from, _| from == 3);
    let suspects = investigate(&FOUR_HOSTS.describe(), &[timeout(6, 5)], false, &mut |pairs| {
        assert!(pairs.iter().all(|(a, b)| a % 2 == b % 2));
        Round::Finished(both_ways(pairs, &network))
    });
    assert_eq!(names(&suspects), "n3");
}

#[test]
fn workers_that_keep_dying_on_one_host_name_it() {
    let after_crashes = |rounds: [&[usize]; 2]| {
        let crash = |&rank: &usize| Finding::new(rank, Kind::Crash, "the worker died");
        let mut rounds = rounds.into_iter();
        names(&investigate(&FOUR_HOSTS.describe(), &[crash(&4)], true, &mut |_| {
            Round::Broken(rounds.next().unwrap().iter().map(crash).collect())
        }))
    };
    assert_eq!(after_crashes([&[4], &[4, 5]]), "n3");
    assert_eq!(after_crashes([&[4], &[0]]), "");
    assert_eq!(after_crashes([&[4, 6], &[4, 6]]), "");
}

#[test]
fn failed_connections_name_the_host_that_they_share() {
    let after_errors = |errors: &[(usize, &str)]| {
        let error = |&(rank, address): &(usize, &str)| cannot_reach(rank, address, false);
        let findings: Vec<_> = errors.iter().map(error).collect();
        names(&investigate(&FOUR_HOSTS.describe(), &findings, true, &mut |_| Round::Impossible))
    };
    assert_eq!(after_errors(&[(0, "10.0.0.3"), (2, "10.0.0.3"), (4, "10.0.0.4")]), "n3");
    assert_eq!(after_errors(&[(4, "10.0.0.4")]), "n3 n4");
    assert_eq!(after_errors(&[(0, "10.0.0.2"), (4, "10.0.0.4")]), "");
    assert_eq!(after_errors(&[(0, "10.0.0.1"), (2, "172.17.0.1"), (2, "10.0.0.33")]), "");
}

#[test]
fn ranks_that_gave_up_do_not_shift_the_blame() {
    let after_errors = |findings: &[Finding]| {
        names(&investigate(&FOUR_HOSTS.describe(), findings, true, &mut |_| Round::Impossible))
    };
    let cut_off = || cannot_reach(5, "10.0.0.4", false);
    let refused = |rank, address| cannot_reach(rank, address, true);
    assert_eq!(after_errors(&[cut_off(), refused(6, "10.0.0.1")]), "n3 n4");
    assert_eq!(after_errors(&[refused(0, "10.0.0.2"), cut_off()]), "n3 n4");
    assert_eq!(after_errors(&[refused(0, "10.0.0.3"), refused(2, "10.0.0.3")]), "n3");
}
