//! RDMA over Ethernet: each port's MTU, addresses and traffic class.

use std::net::Ipv6Addr;

use gin_nccl::Release;
use gin_setup::facts::{line_in, names_in};
use itertools::Itertools;

use super::gdaki::{FIRST_TO_ASK_THE_PORT, USE_PROXY};
use crate::check::Check;
use crate::host::{Host, NicPort};

/// Linux gives a port an RDMA MTU of 4096 only if its interface has room for 96 bytes of headers too.
const INTERFACE_MTU_FOR_4096: u32 = 4096 + 96;

pub fn checks(host: &Host) -> Vec<Check> {
    let ports = host.ports().into_iter().filter(NicPort::is_roce).collect_vec();
    let all = [mtu, gid_index, address, traffic_class];
    all.into_iter().filter_map(|check| check(host, &ports)).collect()
}

fn port_file(host: &Host, port: &NicPort, file: &str) -> std::path::PathBuf {
    host.nic_file(port.nic, &format!("ports/{}/{file}", port.port.number))
}

/// The name and the MTU of the interface that carries a port.
fn interface(host: &Host, port: &NicPort) -> Option<(String, u32)> {
    let (of_gids, own) =
        (port_file(host, port, "gid_attrs/ndevs"), host.nic_file(port.nic, "device/net"));
    let chosen = host.number("NCCL_IB_GID_INDEX").map(|index| index.to_string());
    let mut indices = chosen.into_iter().chain(names_in(&of_gids));
    let name = indices.find_map(|index| line_in(&of_gids.join(index))).or(names_in(&own).pop())?;
    let mtu =
        host.read(&format!("sys/class/net/{name}/mtu")).or(line_in(&own.join(&name).join("mtu")));
    Some((name, mtu?.parse().ok()?))
}

fn mtu(host: &Host, ports: &[NicPort]) -> Option<Check> {
    if !host.takes_gdaki() || !host.is_nccl(..FIRST_TO_ASK_THE_PORT) {
        return None;
    }
    let small = |port: &NicPort| {
        let (name, mtu) = interface(host, port)?;
        (mtu < INTERFACE_MTU_FOR_4096).then(|| format!("{name} of {port} has an MTU of {mtu}"))
    };
    let small = ports.iter().filter_map(small).collect_vec();
    (!small.is_empty()).then(|| {
        Check::new(
            "MTU",
            host.level_for(small.len()),
            format!("{}; GDAKI up to NCCL 2.30.7 assumes an MTU of 4096, and hangs on large puts", small.join(", ")),
            format!("raise the MTU to 4200 or more on every host and switch, upgrade to NCCL {FIRST_TO_ASK_THE_PORT}, or {USE_PROXY}"),
        )
    })
}

/// An entry of a port's table of addresses. `None` if it is empty.
fn gid(host: &Host, port: &NicPort, index: &str) -> Option<Ipv6Addr> {
    let address: Ipv6Addr = line_in(&port_file(host, port, "gids").join(index))?.parse().ok()?;
    (!address.is_unspecified()).then_some(address)
}

fn gid_indices(host: &Host, port: &NicPort) -> Vec<String> {
    names_in(&port_file(host, port, "gids"))
}

fn gid_index(host: &Host, ports: &[NicPort]) -> Option<Check> {
    let index = host.number("NCCL_IB_GID_INDEX").filter(|index| *index >= 0)?.to_string();
    let remedy =
        "unset NCCL_IB_GID_INDEX, and the library finds each port's RoCE v2 address itself";
    let is_empty =
        |port: &&NicPort| gid(host, port, &index).is_none() && !gid_indices(host, port).is_empty();
    let empty = ports.iter().filter(is_empty).collect_vec();
    if !empty.is_empty() {
        let finding =
            format!("NCCL_IB_GID_INDEX={index} names no address of {}", empty.iter().join(", "));
        return Some(Check::new("GID", host.level_for(empty.len()), finding, remedy));
    }
    let is_local = |port: &&NicPort| {
        let version = line_in(&port_file(host, port, "gid_attrs/types").join(&index));
        version.is_some_and(|it| it.ends_with("v1"))
            || gid(host, port, &index).is_some_and(|it| it.is_unicast_link_local())
    };
    let local = ports.iter().filter(is_local).join(", ");
    (!local.is_empty()).then(|| {
        let finding = format!("NCCL_IB_GID_INDEX={index} names a RoCE v1 or link-local address of {local}, which no router forwards");
        Check::warning("GID", finding, remedy)
    })
}

fn address(host: &Host, ports: &[NicPort]) -> Option<Check> {
    let is_chosen = host.number("NCCL_IB_GID_INDEX").is_some_and(|index| index >= 0);
    if is_chosen || host.setting("NCCL_IB_ADDR_FAMILY") == Some("AF_INET6") {
        return None;
    }
    let lacks = |port: &&NicPort| {
        let indices = gid_indices(host, port);
        let is_ipv4 =
            |index: &String| gid(host, port, index).is_some_and(|it| it.to_ipv4_mapped().is_some());
        !indices.is_empty() && !indices.iter().any(is_ipv4)
    };
    let bare = ports.iter().filter(lacks).join(", ");
    let remedy = "give its interface one, leave it out with NCCL_IB_HCA, or on IPv6 set NCCL_IB_ADDR_FAMILY=AF_INET6";
    (!bare.is_empty())
        .then(|| Check::warning("GID", format!("there is no IPv4 address on {bare}"), remedy))
}

/// The driver forces an adapter's class on ordinary queue pairs, but not on those that GDAKI makes.
fn traffic_class(host: &Host, ports: &[NicPort]) -> Option<Check> {
    let own = host.number("NCCL_GIN_IB_TC").filter(|_| host.is_nccl(Release(2, 30, 7)..));
    let used = [own, host.number("NCCL_IB_TC")].into_iter().flatten().find(|class| *class >= 0);
    let forced = |port: &NicPort| {
        let text =
            line_in(&host.nic_file(port.nic, &format!("tc/{}/traffic_class", port.port.number)))?;
        let class = text.lines().find_map(|line| line.strip_prefix("Global tclass="))?;
        Some((port.to_string(), class.trim().parse::<i64>().ok()?))
    };
    // The lowest two bits are for congestion marks, and do not choose the priority.
    let differs = |(_, class): &(String, i64)| *class >= 0 && class >> 2 != used.unwrap_or(0) >> 2;
    let (port, class) =
        ports.iter().filter_map(forced).find(differs).filter(|_| host.takes_gdaki())?;
    Some(Check::warning(
        "traffic class",
        format!(
            "{port} gives its traffic class {class}, but GDAKI sends in class {}, where lost packets can hang a kernel",
            used.unwrap_or(0)
        ),
        format!("set {}={class}", if own.is_some() { "NCCL_GIN_IB_TC" } else { "NCCL_IB_TC" }),
    ))
}
