//! GDAKI, the backend in which the GPU drives a ConnectX adapter itself.

use gin_api::Backend;
use gin_provider::doctor::{ALLOW_PEER_MAPPING, Check, Level, NicPort};
use gin_provider::facts::line_in;
use itertools::Itertools;

use super::host::NcclHost;
use super::port_limits::{FIRST_TO_ASK_THE_PORT, routing_header};
use super::remedies::USE_PROXY;
use crate::nccl::release::Release;

const NAME: &str = "GDAKI";
/// The PCI ids of the virtual functions of ConnectX-4 and later.
const VIRTUAL_FUNCTIONS: [&str; 6] = ["0x1014", "0x1016", "0x1018", "0x101a", "0x101c", "0x101e"];
/// The bit of `NCCL_GIN_GDAKI_NIC_HANDLER` that makes the GPU ring the adapter's doorbell.
const GPU_RINGS: i64 = 2;

pub fn checks(host: &NcclHost) -> Vec<Check> {
    if host.takes_gdaki() {
        let all = [doorbell, queue_depth, completion_queue, virtual_functions];
        return all.into_iter().filter_map(|check| check(host)).collect();
    }
    let is_asked = host.asked_backend() == Some(Backend::GDAKI);
    let finding = "it is asked for, but no ConnectX adapter is in use";
    Vec::from_iter(is_asked.then(|| Check::blocker(NAME, finding, USE_PROXY)))
}

/// Left to itself, NCCL lets the CPU ring the doorbell where the GPU cannot.
fn doorbell(host: &NcclHost) -> Option<Check> {
    let handler = host.number("NCCL_GIN_GDAKI_NIC_HANDLER")?;
    (handler & GPU_RINGS != 0 && host.has_peer_mapping() == Some(false)).then(|| {
        Check::warning(
            NAME,
            format!("NCCL_GIN_GDAKI_NIC_HANDLER={handler} makes the GPU ring the doorbell, but the driver lacks PeerMappingOverride=1"),
            format!("{}, or {ALLOW_PEER_MAPPING}", host.undo("NCCL_GIN_GDAKI_NIC_HANDLER")),
        )
    })
}

fn queue_depth(host: &NcclHost) -> Option<Check> {
    let depth = host.number("NCCL_GIN_GDAKI_QP_DEPTH").filter(|depth| *depth < 1)?;
    let finding = format!("no queue pair can be made with NCCL_GIN_GDAKI_QP_DEPTH={depth}");
    Some(Check::blocker(NAME, finding, host.undo("NCCL_GIN_GDAKI_QP_DEPTH")))
}

fn completion_queue(host: &NcclHost) -> Option<Check> {
    let kind =
        host.number("NCCL_GIN_GDAKI_CQ_TYPE").filter(|_| host.is_nccl(Release(2, 32, 0)..))?;
    let gpu_rings = host.has_peer_mapping() == Some(true)
        && host.number("NCCL_GIN_GDAKI_NIC_HANDLER") != Some(1);
    let effect = match kind {
        1 if !gpu_rings => "hangs a flush when the CPU rings the doorbell",
        1 => "lets a flush return before the last get has landed",
        0 | 2 => return None,
        _ => "is not one of 0, 1 and 2",
    };
    Some(Check::warning(
        NAME,
        format!("NCCL_GIN_GDAKI_CQ_TYPE={kind} {effect}"),
        host.undo("NCCL_GIN_GDAKI_CQ_TYPE"),
    ))
}

fn virtual_functions(host: &NcclHost) -> Option<Check> {
    let is_virtual = |port: &&NicPort| {
        let id = line_in(&host.nic_file(port.nic, "device/device")).unwrap_or_default();
        !port.is_roce() && VIRTUAL_FUNCTIONS.contains(&id.as_str())
    };
    let ports = host.ports().iter().filter(is_virtual).join(", ");
    (!ports.is_empty() && host.is_nccl(..FIRST_TO_ASK_THE_PORT)).then(|| {
        routing_header(
            Level::Warning,
            &format!("an InfiniBand virtual function ({ports}) may require"),
        )
    })
}
