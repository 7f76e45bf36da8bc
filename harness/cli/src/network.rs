//! Choosing the address that each rank's soft NIC listens on.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use if_addrs::IfAddr;
use serde::{Deserialize, Serialize};

use crate::probe::Probe;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    name: String,
    address: Ipv4Addr,
    subnet: Ipv4Addr,
}

pub fn interfaces() -> Vec<Interface> {
    let all = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let describe = |interface: if_addrs::Interface| match interface.addr {
        IfAddr::V4(v4) if !v4.is_loopback() => {
            Some(Interface { name: interface.name, address: v4.ip, subnet: v4.ip & v4.netmask })
        }
        _ => None,
    };
    all.filter_map(describe).collect()
}

/// Whether `NCCL_SOCKET_IFNAME` allows the interface: a list of prefixes, or of whole names after
/// `=`, and the opposite after `^`.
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
pub fn soft_nic_addresses(probes: &[Probe]) -> Result<Vec<IpAddr>> {
    let mut hosts: Vec<&Probe> = probes.iter().collect();
    hosts.sort_by_key(|probe| &probe.host);
    hosts.dedup_by_key(|probe| &probe.host);
    if hosts.len() == 1 {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(); probes.len()]);
    }
    let hosts_with = |test: &dyn Fn(&Interface) -> bool| {
        hosts.iter().filter(|host| host.interfaces.iter().any(test)).count()
    };
    let choose = |probe: &Probe| {
        let filter = probe.variables.get("NCCL_SOCKET_IFNAME");
        let usable = probe.interfaces.iter().filter(|mine| allowed(&mine.name, filter));
        let unique = usable.filter(|mine| hosts_with(&|other| other.address == mine.address) == 1);
        let best = unique
            .max_by_key(|mine| (hosts_with(&|other| other.subnet == mine.subnet), mine.subnet));
        let missing = || {
            format!(
                "{} has no IPv4 interface for the soft NIC; NCCL_SOCKET_IFNAME chooses one",
                probe.host
            )
        };
        Ok(best.with_context(missing)?.address.into())
    };
    probes.iter().map(choose).collect()
}
