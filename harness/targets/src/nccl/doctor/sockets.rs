//! Settings that name the interfaces and addresses over which the library's ranks find each other.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use gin_provider::doctor::{Check, SETTINGS};
use gin_provider::facts::{Interface, names_in};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use itertools::Itertools;

use super::host::NcclHost;
use super::selection::Selection;

const INTERFACES: &str = "NCCL_SOCKET_IFNAME";
const FAMILY: &str = "NCCL_SOCKET_FAMILY";

pub fn checks(host: &NcclHost) -> Vec<Check> {
    [interface(host), meeting_point(host), status_address(host)].into_iter().flatten().collect()
}

struct Address {
    interface: String,
    network: IpNet,
}

/// `None` if they are not known.
fn ipv4_addresses(host: &NcclHost) -> Option<Vec<Address>> {
    let address = |it: &Interface| {
        let network = Ipv4Net::with_netmask(it.address, it.netmask).ok()?.into();
        // A further address of `eth0` may have a label such as `eth0:1`.
        Some(Address { interface: it.name.split(':').next()?.into(), network })
    };
    let loopback = Address { interface: "lo".into(), network: "127.0.0.1/8".parse().ok()? };
    Some(host.interfaces?.iter().filter_map(address).chain([loopback]).collect())
}

/// `None` if they are not known. A real host without the table has IPv6 turned off.
fn ipv6_addresses(host: &NcclHost) -> Option<Vec<Address>> {
    let table = host.read("proc/net/if_inet6").or(host.interfaces.map(|_| String::new()))?;
    let address = |line: &str| {
        let (digits, _, prefix, _, _, name) = line.split_whitespace().collect_tuple()?;
        let address = Ipv6Addr::from(u128::from_str_radix(digits, 16).ok()?);
        let network = Ipv6Net::new(address, u8::from_str_radix(prefix, 16).ok()?).ok()?.into();
        Some(Address { interface: name.into(), network })
    };
    Some(table.lines().filter_map(address).collect())
}

/// The interfaces with an address that the library would start from. `None` if that is not known.
fn addressed_interfaces(host: &NcclHost) -> Option<Vec<String>> {
    let family = host.setting(FAMILY);
    let mut addresses = Vec::new();
    if family != Some("AF_INET6") {
        addresses.extend(ipv4_addresses(host)?);
    }
    if family != Some("AF_INET") {
        addresses.extend(ipv6_addresses(host)?);
    }
    addresses.retain(|it| it.network.addr() != Ipv6Addr::LOCALHOST);
    Some(addresses.into_iter().map(|it| it.interface).collect())
}

fn interface(host: &NcclHost) -> Option<Check> {
    // The library ignores a list of one character.
    let list = host.setting(INTERFACES).filter(|list| list.len() > 1);
    let family = host.setting(FAMILY).filter(|it| ["AF_INET", "AF_INET6"].contains(it));
    let settings = [(INTERFACES, list), (FAMILY, family)].into_iter();
    let settings = settings.filter_map(|(name, value)| Some(format!("{name}={}", value?)));
    let settings = Some(settings.collect_vec().join(" with ")).filter(|it| !it.is_empty())?;

    let names = Some(names_in(&host.root.join("sys/class/net"))).filter(|it| !it.is_empty())?;
    let addressed = addressed_interfaces(host);
    let objection = |name: &String| {
        if host.is_down(name) {
            Some(format!("{name} is down"))
        } else {
            let lacks = addressed.as_ref().is_some_and(|all| !all.contains(name));
            lacks.then(|| format!("{name} has no {} address", family.unwrap_or("IP")))
        }
    };
    let selection = Selection::parse(list.unwrap_or_default());
    let chosen = names.iter().filter(|name| selection.takes(name, None));
    let objections = chosen.map(objection).collect::<Option<Vec<_>>>()?;
    let reasons = objections.iter().map(|it| format!("; {it}")).join("");
    let usable = names.iter().filter(|name| objection(name).is_none()).join(", ");
    let remedy = match (usable.is_empty(), family) {
        (true, Some(_)) => host.undo(FAMILY),
        (true, None) => "bring an interface up, and give it an address".into(),
        (false, _) => format!("name one of {usable} in {INTERFACES}"),
    };
    let finding = format!("{settings} leaves no interface to start over{reasons}");
    Some(Check::blocker(SETTINGS, finding, remedy))
}

/// The address in the variable `name`, and the host's own of that family. A host name gives `None`,
/// because to look it up could stall every job.
fn named_address(host: &NcclHost, name: &str) -> Option<(IpAddr, Vec<Address>)> {
    let address = host.setting(name)?.parse::<SocketAddr>().ok()?.ip();
    Some((address, if address.is_ipv4() { ipv4_addresses(host) } else { ipv6_addresses(host) }?))
}

/// The library listens on an interface in the same subnet, and takes no route.
fn meeting_point(host: &NcclHost) -> Option<Check> {
    const VARIABLE: &str = "NCCL_COMM_ID";
    let (address, own) = named_address(host, VARIABLE)?;
    (!own.iter().any(|it| it.network.contains(&address))).then(|| {
        let finding = format!("{VARIABLE} names {address}, and no interface is in its subnet");
        Check::blocker(SETTINGS, finding, host.undo(VARIABLE))
    })
}

fn status_address(host: &NcclHost) -> Option<Check> {
    const VARIABLE: &str = "NCCL_RAS_ADDR";
    let (address, own) = named_address(host, VARIABLE)?;
    let is_own = address.is_unspecified()
        || address.is_loopback()
        || own.iter().any(|it| it.network.addr() == address);
    (!is_own).then(|| {
        let finding =
            format!("{VARIABLE} names {address}, which this host lacks, so ncclras cannot ask it");
        Check::warning(SETTINGS, finding, host.undo(VARIABLE))
    })
}
