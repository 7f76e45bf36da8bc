//! Choosing the address that each rank's soft NIC listens on.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use gin_provider::facts::{Interface, RankFacts};

/// Whether `filter` allows the interface. [`gin_provider::KnownVariables::interfaces`] has its form.
fn allowed(name: &str, filter: Option<&String>) -> bool {
    let Some(filter) = filter else { return true };
    let list = filter.trim_start_matches('^');
    let listed = match list.strip_prefix('=') {
        Some(names) => names.split(',').any(|listed| name == listed),
        None => list.split(',').any(|prefix| name.starts_with(prefix)),
    };
    listed != filter.starts_with('^')
}

/// Loopback for a job on one host. Otherwise an address that no other host has too, as a
/// container bridge's would be, in a subnet that all hosts share if there is one.
/// `variable` is the target's for choosing an interface.
pub fn soft_nic_addresses(facts: &[RankFacts], variable: Option<&str>) -> Result<Vec<IpAddr>> {
    let mut hosts: Vec<&RankFacts> = facts.iter().collect();
    hosts.sort_by_key(|rank| &rank.host);
    hosts.dedup_by_key(|rank| &rank.host);
    if hosts.len() == 1 {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(); facts.len()]);
    }
    let hosts_with = |test: &dyn Fn(&Interface) -> bool| {
        hosts.iter().filter(|host| host.interfaces.iter().any(test)).count()
    };
    let choose = |rank: &RankFacts| {
        let filter = variable.and_then(|name| rank.variables.get(name));
        let usable = rank.interfaces.iter().filter(|mine| allowed(&mine.name, filter));
        let unique = usable.filter(|mine| hosts_with(&|other| other.address == mine.address) == 1);
        let best = unique
            .max_by_key(|mine| (hosts_with(&|other| other.subnet == mine.subnet), mine.subnet));
        let missing = || {
            let hint = variable.map_or(String::new(), |name| format!("; {name} chooses one"));
            format!("{} has no IPv4 interface for the soft NIC{hint}", rank.host)
        };
        Ok(best.with_context(missing)?.address.into())
    };
    facts.iter().map(choose).collect()
}
