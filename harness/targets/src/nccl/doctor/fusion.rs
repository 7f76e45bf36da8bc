//! Ports that NCCL fuses into one device, which turns GIN off in some releases.

use gin_provider::doctor::{Check, Level, NicPort};
use itertools::Itertools;

use super::host::NcclHost;
use crate::nccl::release::Release;

const FIRST: Release = Release(2, 29, 2);
const LAST: Release = Release(2, 30, 4);

pub fn checks(host: &NcclHost) -> Vec<Check> {
    if !host.is_nccl(FIRST..=LAST) || host.number("NCCL_IB_MERGE_NICS") == Some(0) {
        return Vec::new();
    }
    let report = |(level, cause): (Level, String)| {
        let finding = format!("{cause}, and fused ports turn GIN off from NCCL {FIRST} to {LAST}");
        let forced = host.setting("NCCL_NET_FORCE_MERGE");
        let undo = forced.map_or(String::new(), |_| host.undo("NCCL_NET_FORCE_MERGE") + " and ");
        let remedy = format!("{undo}set NCCL_IB_MERGE_NICS=0, or upgrade to NCCL 2.30.7 or later");
        Check::new("fused ports", level, finding, remedy)
    };
    cause(host).map(report).into_iter().collect()
}

fn cause(host: &NcclHost) -> Option<(Level, String)> {
    let ports = Some(host.ports()).filter(|ports| ports.len() > 1)?;
    if let Some(list) = host.setting("NCCL_NET_FORCE_MERGE").filter(|list| list.contains(',')) {
        return Some((Level::Blocker, format!("NCCL_NET_FORCE_MERGE fuses {list}")));
    }
    let reach = host.setting("NCCL_NET_MERGE_LEVEL").unwrap_or("PORT");
    let mut pairs = ports.iter().tuple_combinations();
    let shared =
        pairs.find(|(a, b)| adapter(host, a).is_some_and(|it| Some(it) == adapter(host, b)));
    match (reach, shared) {
        ("LOC", _) | ("PORT", None) => None,
        (_, Some((a, b))) => {
            Some((Level::Blocker, format!("NCCL fuses {a} and {b}, as ports of one adapter")))
        }
        (_, None) => Some((
            Level::Warning,
            format!("NCCL_NET_MERGE_LEVEL={reach} may fuse neighbouring adapters"),
        )),
    }
}

/// What NCCL compares of a PCI address: all but the function, and by default not the device either,
/// so that virtual functions count as their adapter.
fn adapter<'a>(host: &NcclHost, port: &NicPort<'a>) -> Option<&'a str> {
    let end = if host.number("NCCL_IB_MERGE_VFS") == Some(0) { '.' } else { ':' };
    Some(port.nic.bus_id.as_ref()?.rsplit_once(end)?.0)
}
