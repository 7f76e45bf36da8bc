//! The host's IPv4 interfaces, loopback apart.

use std::net::Ipv4Addr;

use if_addrs::IfAddr;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub address: Ipv4Addr,
    pub netmask: Ipv4Addr,
    pub subnet: Ipv4Addr,
}

pub fn interfaces() -> Vec<Interface> {
    let all = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let describe = |interface: if_addrs::Interface| match interface.addr {
        IfAddr::V4(v4) if !v4.is_loopback() => Some(Interface {
            name: interface.name,
            address: v4.ip,
            netmask: v4.netmask,
            subnet: v4.ip & v4.netmask,
        }),
        _ => None,
    };
    all.filter_map(describe).collect()
}
