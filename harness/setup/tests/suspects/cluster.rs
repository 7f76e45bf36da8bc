//! A described cluster. Its hosts are n1, n2 and so on, at the addresses 10.0.0.1 and so on.

use std::net::Ipv4Addr;

use gin_report::events::Suspect;
use gin_setup::suspects::{Arrival, Hosts, Pair, Transfer};

#[derive(Clone, Copy)]
pub struct Cluster {
    pub hosts: usize,
    pub ranks_each: usize,
}

pub const FOUR_HOSTS: Cluster = Cluster { hosts: 4, ranks_each: 2 };

/// What becomes of a transfer from one rank to another, and how long it takes if it arrives.
pub type Network<'a> = &'a dyn Fn(usize, usize) -> (Arrival, f64);

impl Cluster {
    pub fn ranks(self) -> usize {
        self.hosts * self.ranks_each
    }

    /// From 1, as in its name.
    pub fn host(self, rank: usize) -> usize {
        rank / self.ranks_each + 1
    }

    pub fn describe(self) -> Hosts {
        let names: Vec<_> = (0..self.ranks()).map(|rank| format!("n{}", self.host(rank))).collect();
        let addresses = (0..self.ranks()).flat_map(|rank| {
            let own = Ipv4Addr::from_bits(0x0a00_0000 + self.host(rank) as u32);
            [(rank, own), (rank, Ipv4Addr::new(172, 17, 0, 1))]
        });
        Hosts::new(&names).with_addresses(addresses)
    }

    /// Transfers between hosts come to `outcome` where `is_bad` says so of the two hosts.
    pub fn losing(
        self,
        outcome: Arrival,
        is_bad: impl Fn(usize, usize) -> bool,
    ) -> impl Fn(usize, usize) -> (Arrival, f64) {
        move |from, to| {
            let (from, to) = (self.host(from), self.host(to));
            (if from != to && is_bad(from, to) { outcome } else { Arrival::Arrived }, 1.0)
        }
    }
}

pub fn both_ways(pairs: &[Pair], network: Network) -> Vec<Transfer> {
    let transfer = |(from, to)| {
        let (outcome, seconds) = network(from, to);
        Transfer { from, to, outcome, seconds: (outcome == Arrival::Arrived).then_some(seconds) }
    };
    pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]).map(transfer).collect()
}

pub fn names(suspects: &[Suspect]) -> String {
    suspects.iter().map(|suspect| suspect.host.as_str()).collect::<Vec<_>>().join(" ")
}
