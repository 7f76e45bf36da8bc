//! From good and bad transfers between hosts to the hosts or links that account for the bad ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use crate::suspects::hosts::Hosts;
use crate::suspects::transfer::Transfer;

/// Where the fault is. Hosts are given by number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    Host(usize),
    Link(usize, usize),
}

pub(crate) struct Culprit<'a> {
    pub place: Place,
    /// The bad transfers that it accounts for.
    pub bad: Vec<&'a Transfer>,
}

#[derive(Clone, Copy)]
enum Role {
    Sender,
    Receiver,
}

impl Role {
    fn rank(self, transfer: &Transfer) -> usize {
        match self {
            Self::Sender => transfer.from,
            Self::Receiver => transfer.to,
        }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Sender => Self::Receiver,
            Self::Receiver => Self::Sender,
        }
    }
}

/// The transfers that cross between hosts, sorted into two kinds.
pub(crate) struct Evidence<'a> {
    pub hosts: &'a Hosts,
    pub good: Vec<&'a Transfer>,
    pub bad: Vec<&'a Transfer>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        hosts: &'a Hosts,
        transfers: impl IntoIterator<Item = &'a Transfer>,
        is_bad: impl Fn(&Transfer) -> bool,
    ) -> Self {
        let crossing = transfers.into_iter().filter(|it| hosts.of(it.from) != hosts.of(it.to));
        let (bad, good) = crossing.partition(|it| is_bad(it));
        Self { hosts, good, bad }
    }

    /// Hosts first, and of each kind the one that accounts for most.
    pub fn culprits(&self) -> Vec<Culprit<'a>> {
        let mut hosts = self.bad_hosts();
        if 2 * hosts.len() > self.hosts.count() {
            return Vec::new();
        }
        let mut links = self.bad_links(&self.beyond(&hosts));
        for culprits in [&mut hosts, &mut links] {
            culprits.sort_by_key(|culprit| Reverse(culprit.bad.len()));
        }
        hosts.extend(links);
        hosts
    }

    /// The bad transfers that none of `culprits` accounts for.
    pub fn beyond(&self, culprits: &[Culprit]) -> Vec<&'a Transfer> {
        let explained = culprits.iter().flat_map(|culprit| &culprit.bad);
        let explained: HashSet<_> = explained.map(|it| (it.from, it.to)).collect();
        self.bad.iter().copied().filter(|it| !explained.contains(&(it.from, it.to))).collect()
    }

    /// The hosts of ranks that are mostly bad in one role, with partners on two hosts or more that
    /// have shown that they can play the other role.
    fn bad_hosts(&self) -> Vec<Culprit<'a>> {
        let successes = |role: Role| self.good.iter().counts_by(|it| role.rank(it));
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for role in [Role::Sender, Role::Receiver] {
            let (own, partners) = (successes(role), successes(role.opposite()));
            for (rank, bad) in self.bad.iter().copied().into_group_map_by(|it| role.rank(it)) {
                let witnesses = bad.iter().map(|it| role.opposite().rank(it));
                let witnesses = witnesses.filter(|partner| partners.contains_key(partner));
                let several = witnesses.map(|it| self.hosts.of(it)).unique().nth(1).is_some();
                if several && bad.len() >= 2 * own.get(&rank).unwrap_or(&0) {
                    found.entry(Place::Host(self.hosts.of(rank))).or_default().extend(bad);
                }
            }
        }
        found.into_iter().map(|(place, bad)| Culprit { place, bad }).collect()
    }

    /// The links on which `bad` transfers recur, unless that is so on half of those tried.
    fn bad_links(&self, bad: &[&'a Transfer]) -> Vec<Culprit<'a>> {
        let link = |transfer: &Transfer| {
            let (from, to) = (self.hosts.of(transfer.from), self.hosts.of(transfer.to));
            Place::Link(from.min(to), from.max(to))
        };
        // What has also worked between the same ranks may be the library's bad luck.
        let worked: HashSet<_> = self.good.iter().map(|it| (it.from, it.to)).collect();
        let steady = bad.iter().copied().filter(|it| !worked.contains(&(it.from, it.to)));
        let by_link = steady.into_group_map_by(|it| link(it));
        let tried = self.good.iter().chain(&self.bad).map(|it| link(it)).unique().count();
        if self.hosts.count() > 2 && 2 * by_link.len() >= tried {
            return Vec::new();
        }
        let recurring = by_link.into_values().filter(|bad| bad.len() > 1);
        let culprits = recurring.map(|bad| Culprit { place: link(bad[0]), bad });
        culprits.sorted_by_key(|culprit| culprit.place).collect()
    }
}
