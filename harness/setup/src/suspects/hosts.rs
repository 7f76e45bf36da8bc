//! Which ranks are on which host. Hosts are numbered in the order of their first ranks.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use gin_report::events::Suspect;
use gin_report::words::group_ranks;
use itertools::Itertools;

const NAMES_SHOWN: usize = 4;

struct Host {
    name: String,
    ranks: Vec<usize>,
}

pub struct Hosts {
    hosts: Vec<Host>,
    by_rank: Vec<usize>,
    by_address: HashMap<Ipv4Addr, usize>,
}

impl Hosts {
    /// `rank_hosts` has the name of each rank's host.
    pub fn new(rank_hosts: &[String]) -> Self {
        let groups = group_ranks(rank_hosts.iter().cloned().enumerate());
        let hosts = groups.into_iter().map(|(name, ranks)| Host { name, ranks }).collect_vec();
        let mut by_rank = vec![0; rank_hosts.len()];
        for (host, Host { ranks, .. }) in hosts.iter().enumerate() {
            ranks.iter().for_each(|&rank| by_rank[rank] = host);
        }
        Self { hosts, by_rank, by_address: HashMap::new() }
    }

    /// Adds each rank's addresses, so that that of a failed connection leads to its host. An address
    /// that several hosts have, such as a container bridge's, leads to none.
    pub fn with_addresses(self, addresses: impl Iterator<Item = (usize, Ipv4Addr)>) -> Self {
        let owners = addresses.map(|(rank, address)| (address, self.of(rank))).into_group_map();
        let sole = |(address, hosts): (_, Vec<usize>)| {
            Some((address, hosts.into_iter().all_equal_value().ok()?))
        };
        Self { by_address: owners.into_iter().filter_map(sole).collect(), ..self }
    }

    pub fn count(&self) -> usize {
        self.hosts.len()
    }

    pub(crate) fn rank_count(&self) -> usize {
        self.by_rank.len()
    }

    pub(crate) fn of(&self, rank: usize) -> usize {
        self.by_rank[rank]
    }

    pub(crate) fn at(&self, address: Ipv4Addr) -> Option<usize> {
        self.by_address.get(&address).copied()
    }

    pub(crate) fn name(&self, host: usize) -> &str {
        &self.hosts[host].name
    }

    pub(crate) fn ranks(&self, host: usize) -> &[usize] {
        &self.hosts[host].ranks
    }

    /// Such as `n1, n2 and n4`.
    pub(crate) fn list(&self, hosts: impl IntoIterator<Item = usize>) -> String {
        let names = hosts.into_iter().sorted().dedup().map(|host| self.name(host)).collect_vec();
        match &names[..] {
            all if all.len() > NAMES_SHOWN + 1 => {
                format!("{} and {} more", all[..NAMES_SHOWN].join(", "), all.len() - NAMES_SHOWN)
            }
            [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
            one => one.concat(),
        }
    }

    /// The suspect's ranks are those of `ranks` that are on `host`.
    pub(crate) fn suspect(
        &self,
        host: usize,
        ranks: impl IntoIterator<Item = usize>,
        why: String,
    ) -> Suspect {
        let ranks = ranks.into_iter().filter(|&rank| self.of(rank) == host).sorted().dedup();
        Suspect { host: self.name(host).into(), ranks: ranks.collect(), why }
    }
}
