//! RoCE ports whose interface is a bond of several links.

use gin_provider::doctor::{Check, NicPort};
use itertools::Itertools;

use super::host::NcclHost;
use super::roce::interfaces;
use crate::nccl::release::Release;

const NAME: &str = "bond";
const FIRST_TO_SPREAD: Release = Release(2, 32, 0);
const DO_NOT_SPREAD: &str = "NCCL_GIN_GDAKI_LAG_AWARE_DISABLE";

struct Bond<'a> {
    port: NicPort<'a>,
    name: String,
    links: Vec<String>,
}

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let bond = |port| {
        // The port may have VLANs on top of its bond too.
        interfaces(host, &port).find_map(|name| {
            let links = host.read_interface(&name, "bonding/slaves")?;
            Some(Bond { port, name, links: links.split_whitespace().map(str::to_owned).collect() })
        })
    };
    let bonds = host.ports().into_iter().filter(NicPort::is_roce).filter_map(bond).collect_vec();
    [lost_links(host, &bonds), one_link(host, &bonds)].into_iter().flatten().collect()
}

/// The port stays active while it has any link.
fn lost_links(host: &NcclHost, bonds: &[Bond]) -> Option<Check> {
    let lost = |bond: &Bond| {
        let down = bond.links.iter().filter(|link| host.is_down(link)).join(" and ");
        (!down.is_empty()).then(|| format!("{} has lost its link {down}", bond.port))
    };
    let lost = bonds.iter().filter_map(lost).join("; ");
    (!lost.is_empty()).then(|| Check::warning(NAME, lost, "check the cable and the switch's port"))
}

/// By queue affinity the adapter deals queue pairs out to the links in turn, and the order in which
/// GIN makes them can put all the busy ones on one.
fn one_link(host: &NcclHost, bonds: &[Bond]) -> Option<Check> {
    let is_dealt = |bond: &&Bond| {
        let mode = host.read_interface(&bond.name, "bonding/mode").unwrap_or_default();
        let choice =
            |link: &String| host.read_interface(link, "compat/devlink/lag_port_select_mode");
        bond.links.len() > 1
            && !mode.starts_with("active-backup")
            && bond.links.iter().filter_map(choice).any(|it| it == "queue_affinity")
    };
    let ports = bonds.iter().filter(is_dealt).map(|bond| bond.port).join(", ");
    if ports.is_empty() {
        return None;
    }
    let (when, remedy) = if host.is_nccl(..FIRST_TO_SPREAD) {
        let remedy = "upgrade NCCL, or set each link's lag_port_select_mode to hash";
        ("before NCCL 2.32".to_owned(), remedy.into())
    } else if host.takes_gdaki() && host.is_on(DO_NOT_SPREAD) {
        (format!("with {DO_NOT_SPREAD}"), host.undo(DO_NOT_SPREAD))
    } else {
        return None;
    };
    let finding = format!("{when}, GIN may use only one link of the bond of {ports}");
    Some(Check::warning(NAME, finding, remedy))
}
