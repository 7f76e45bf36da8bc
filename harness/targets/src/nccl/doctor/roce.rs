//! RDMA over Ethernet: each port's MTU and traffic class.

use gin_provider::doctor::{Check, NicPort};
use gin_provider::facts::{line_in, names_in};
use itertools::Itertools;

use super::host::NcclHost;
use super::port_limits::{FIRST_TO_ASK_THE_PORT, small_mtu};
use crate::nccl::release::Release;

/// Linux gives a port an RDMA MTU of 4096 only if its interface has room for 96 bytes of headers too.
pub const INTERFACE_MTU_FOR_4096: u32 = 4096 + 96;

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let ports = host.ports().into_iter().filter(NicPort::is_roce).collect_vec();
    let all = [mtu, traffic_class];
    all.into_iter().filter_map(|check| check(host, &ports)).collect()
}

/// The names of the interfaces that carry a port, with that of the user's GID first.
pub fn interfaces(host: &NcclHost, port: &NicPort) -> impl Iterator<Item = String> + use<> {
    let of_gids = host.port_file(port, "gid_attrs/ndevs");
    let chosen = host.number("NCCL_IB_GID_INDEX").map(|index| index.to_string());
    let indices = chosen.into_iter().chain(names_in(&of_gids));
    let own = names_in(&host.nic_file(port.nic, "device/net")).pop();
    indices.filter_map(move |index| line_in(&of_gids.join(index))).chain(own)
}

/// The name and the MTU of the first of them.
pub fn interface(host: &NcclHost, port: &NicPort) -> Option<(String, u32)> {
    let name = interfaces(host, port).next()?;
    let own = || line_in(&host.nic_file(port.nic, &format!("device/net/{name}/mtu")));
    let mtu = host.read_interface(&name, "mtu").or_else(own)?.parse().ok()?;
    Some((name, mtu))
}

fn mtu(host: &NcclHost, ports: &[NicPort]) -> Option<Check> {
    if !host.takes_gdaki() || !host.is_nccl(..FIRST_TO_ASK_THE_PORT) {
        return None;
    }
    let small = |port: &NicPort| {
        let (name, mtu) = interface(host, port)?;
        (mtu < INTERFACE_MTU_FOR_4096).then(|| format!("{name} of {port} has an MTU of {mtu}"))
    };
    let small = ports.iter().filter_map(small).collect_vec();
    (!small.is_empty()).then(|| {
        let raise = "raise the MTU to 4200 or more on every host and switch";
        small_mtu(host.level_for(small.len()), &small.join(", "), raise)
    })
}

/// The driver forces an adapter's class on ordinary queue pairs, but not on those that GDAKI makes.
fn traffic_class(host: &NcclHost, ports: &[NicPort]) -> Option<Check> {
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
