//! The address, or GID, that the library takes on each RoCE port.

use std::net::{IpAddr, Ipv6Addr};

use gin_provider::doctor::{Check, NicPort};
use gin_provider::facts::names_in;
use ipnet::IpNet;
use itertools::Itertools;

use super::host::NcclHost;

const NAME: &str = "GID";
const INDEX: &str = "NCCL_IB_GID_INDEX";
const FAMILY: &str = "NCCL_IB_ADDR_FAMILY";
const RANGE: &str = "NCCL_IB_ADDR_RANGE";
const VERSION: &str = "NCCL_IB_ROCE_VERSION_NUM";

/// An entry of a port's table that is not empty.
struct Gid {
    address: IpAddr,
    /// That of RoCE, if sysfs tells it.
    version: Option<i64>,
}

impl Gid {
    fn read(host: &NcclHost, port: &NicPort, index: &str) -> Option<Self> {
        let address: Ipv6Addr = host.read_port(port, &format!("gids/{index}"))?.parse().ok()?;
        let address = Some(address).filter(|it| !it.is_unspecified())?.to_canonical();
        let kind = host.read_port(port, &format!("gid_attrs/types/{index}"));
        let version = kind.and_then(|it| it.rsplit_once('v')?.1.parse().ok());
        Some(Self { address, version })
    }

    fn is_link_local(&self) -> bool {
        matches!(self.address, IpAddr::V6(it) if it.is_unicast_link_local())
    }
}

fn indices(host: &NcclHost, port: &NicPort) -> Vec<String> {
    names_in(&host.port_file(port, "gids"))
}

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let mut ports = host.ports();
    ports.retain(|port| port.is_roce() && !indices(host, port).is_empty());
    if ports.is_empty() {
        return Vec::new();
    }
    match host.number(INDEX).filter(|index| *index >= 0) {
        Some(index) => Vec::from_iter(chosen_by_user(host, &ports, &index.to_string())),
        None => [ignored(host), chosen_by_library(host, &ports)].into_iter().flatten().collect(),
    }
}

fn chosen_by_user(host: &NcclHost, ports: &[NicPort], index: &str) -> Option<Check> {
    let remedy =
        format!("{}, and the library finds each port's RoCE v2 address itself", host.undo(INDEX));
    let empty = ports.iter().filter(|port| Gid::read(host, port, index).is_none()).collect_vec();
    if !empty.is_empty() {
        let finding = format!("{INDEX}={index} names no address of {}", empty.iter().join(", "));
        return Some(Check::new(NAME, host.level_for(empty.len()), finding, remedy));
    }
    let is_local = |port: &&NicPort| {
        Gid::read(host, port, index).is_some_and(|it| it.version == Some(1) || it.is_link_local())
    };
    let local = ports.iter().filter(is_local).join(", ");
    (!local.is_empty()).then(|| {
        let finding = format!("{INDEX}={index} names a RoCE v1 or link-local address of {local}, which no router forwards");
        Check::warning(NAME, finding, remedy)
    })
}

fn wants_ipv6(host: &NcclHost) -> bool {
    host.setting(FAMILY) == Some("AF_INET6")
}

/// `None` if it is not set, or if the library ignores it.
fn range(host: &NcclHost) -> Option<IpNet> {
    let range: IpNet = host.setting(RANGE)?.trim_end().parse().ok()?;
    (range.addr().is_ipv6() == wants_ipv6(host)).then_some(range)
}

fn ignored(host: &NcclHost) -> Option<Check> {
    if let Some(family) = host.setting(FAMILY).filter(|it| !["AF_INET", "AF_INET6"].contains(it)) {
        let finding = format!("the library ignores {FAMILY}={family}, and takes IPv4");
        return Some(Check::warning(NAME, finding, "write AF_INET or AF_INET6"));
    }
    let text = host.setting(RANGE).filter(|_| range(host).is_none())?;
    let family = if wants_ipv6(host) { "IPv6" } else { "IPv4" };
    let finding = format!("the library ignores {RANGE}={text}, which is no {family} range");
    Some(Check::warning(NAME, finding, format!("write ADDRESS/BITS, and set {FAMILY} to match")))
}

/// Where nothing fits, the library silently takes entry 0. That is link-local, and works only
/// without routers, so these are warnings.
fn chosen_by_library(host: &NcclHost, ports: &[NicPort]) -> Option<Check> {
    let routed = |port: &NicPort| {
        let all = indices(host, port).into_iter().filter_map(|it| Gid::read(host, port, &it));
        all.filter(|it| it.address.is_ipv6() == wants_ipv6(host) && !it.is_link_local()).collect()
    };
    let tables: Vec<(&NicPort, Vec<Gid>)> = ports.iter().map(|it| (it, routed(it))).collect();
    let ports_without = |fits: &dyn Fn(&Gid) -> bool| {
        let lacking = tables.iter().filter(|(_, gids)| !gids.iter().any(fits));
        Some(lacking.map(|(port, _)| port).join(", ")).filter(|names| !names.is_empty())
    };
    let is_in_range = |gid: &Gid| range(host).is_none_or(|it| it.contains(&gid.address));
    let (finding, remedy) = if let Some(bare) = ports_without(&|_| true) {
        let (lack, other) = match wants_ipv6(host) {
            true => ("routable IPv6", format!("on IPv4 set {FAMILY}=AF_INET")),
            false => ("IPv4", format!("on IPv6 set {FAMILY}=AF_INET6")),
        };
        let remedy = format!("give its interface one, leave it out with NCCL_IB_HCA, or {other}");
        (format!("there is no {lack} address on {bare}"), remedy)
    } else if let Some(outside) = ports_without(&is_in_range) {
        let own = tables.iter().flat_map(|(_, gids)| gids).find(|gid| !is_in_range(gid))?.address;
        let remedy = format!("name a range with one such as {own}, or {}", host.undo(RANGE));
        (format!("{RANGE}={} holds no address of {outside}", range(host)?), remedy)
    } else {
        let wanted = host.number(VERSION)?;
        let fits = |gid: &Gid| is_in_range(gid) && gid.version.is_none_or(|it| it == wanted);
        (
            format!("{VERSION}={wanted} fits no address of {}", ports_without(&fits)?),
            host.undo(VERSION),
        )
    };
    Some(Check::warning(NAME, finding, remedy))
}
