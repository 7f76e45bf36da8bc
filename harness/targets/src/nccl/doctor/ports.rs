//! The RDMA devices, and which of their ports the library may use.

use gin_provider::doctor::{Check, Level, NicPort};
use gin_provider::facts::names_in;
use itertools::Itertools;

use super::host::NcclHost;
use super::plugins;
use crate::nccl::release::Release;
use crate::nccl::variables::named_plugins;

const NAME: &str = "RDMA devices";
pub const FIRST_WITH_SOCKET_GIN: Release = Release(2, 32, 0);

/// How bad it is if RDMA cannot work. A plugin may not need it, and nor do NCCL's sockets.
pub fn without_rdma(host: &NcclHost) -> Level {
    let has_sockets = host.is_nccl(FIRST_WITH_SOCKET_GIN..) && host.machine.gdrcopy;
    // Images install a plugin for InfiniBand under the default name. So where there are RDMA
    // devices, only one that the user names is taken to do without them.
    let has_plugin = named_plugins(host.variables).next().is_some()
        || host.machine.rdma.is_empty()
            && plugins::all(host).iter().any(|it| it.load(host).is_ok());
    if !host.has_efa() && (has_plugin || has_sockets) { Level::Warning } else { Level::Blocker }
}

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let ports = host
        .all_ports()
        .filter(|port| port.has_driver("efa"))
        .chain(host.chosen_ports())
        .collect_vec();
    let (up, down): (Vec<NicPort>, Vec<NicPort>) = ports.iter().partition(|port| port.is_active());
    let unusable =
        |finding: String, remedy: &str| vec![Check::new(NAME, without_rdma(host), finding, remedy)];
    if host.machine.rdma.is_empty() {
        let ways = if host.is_nvidia() {
            "an RDMA NIC, a plugin, or from NCCL 2.32 GDRCopy"
        } else {
            "an RDMA NIC or a plugin"
        };
        let remedy = format!("GIN needs {ways}; --nic soft tests the library without any");
        return unusable("there are none".into(), &remedy);
    }
    if !names_in(&host.root.join("dev/infiniband")).iter().any(|name| name.starts_with("uverbs")) {
        let remedy = "load ib_uverbs; in a container, pass /dev/infiniband in";
        return unusable("/dev/infiniband has no uverbs device".into(), remedy);
    }
    if host.is_on("NCCL_IB_DISABLE") && !host.has_efa() {
        return unusable("NCCL_IB_DISABLE hides them all".into(), &host.undo("NCCL_IB_DISABLE"));
    }
    if let Some(list) = host.setting("NCCL_IB_HCA").filter(|_| ports.is_empty()) {
        let remedy = format!("name some of {}", host.all_ports().join(", "));
        return unusable(format!("NCCL_IB_HCA={list} leaves none"), &remedy);
    }
    let problems = [inactive(host, &up, &down), closed(host, &up), mixed(&up), too_old(host, &up)];
    let problems = problems.into_iter().flatten().collect_vec();
    if problems.is_empty() {
        vec![Check::ok(NAME, format!("active: {}", up.iter().join(", ")))]
    } else {
        problems
    }
}

fn inactive(host: &NcclHost, up: &[NicPort], down: &[NicPort]) -> Option<Check> {
    let state = |it: &NicPort| {
        let physical = host.physical_state(it).map(|state| format!(" ({state})"));
        format!("; {it} is {}{}", it.port.state, physical.unwrap_or_default())
    };
    let states = down.iter().map(state).join("");
    let level = if up.is_empty() { without_rdma(host) } else { Level::Warning };
    let remedy = "DOWN is a cable or a switch port, and INIT a missing subnet manager; NCCL_IB_HCA leaves ports out";
    (up.is_empty() || !down.is_empty())
        .then(|| Check::new(NAME, level, format!("{} active{states}", up.len()), remedy))
}

/// A container sees every device in sysfs, but can open only those that were passed in.
fn closed(host: &NcclHost, up: &[NicPort]) -> Option<Check> {
    let complaint = |port: &NicPort| {
        let file = names_in(&host.nic_file(port.nic, "device/infiniband_verbs")).pop()?;
        let objection = host.objection_to_device(&format!("infiniband/{file}"))?;
        Some(format!("{}: {objection}", port.nic.name))
    };
    let complaints = up.iter().filter_map(complaint).collect_vec();
    let level = if complaints.len() == up.len() { without_rdma(host) } else { Level::Warning };
    let remedy = "let this user read and write it, pass it into the container, or leave its device out with NCCL_IB_HCA";
    (!complaints.is_empty()).then(|| Check::new(NAME, level, complaints.join("; "), remedy))
}

fn mixed(up: &[NicPort]) -> Option<Check> {
    let roce = up.iter().filter(|it| it.is_roce()).join(", ");
    let infiniband = up.iter().filter(|it| it.is_infiniband()).join(", ");
    (!roce.is_empty() && !infiniband.is_empty()).then(|| {
        let finding = format!("GIN may try to connect InfiniBand ({infiniband}) to RoCE ({roce})");
        Check::warning(NAME, finding, "name those of one kind in NCCL_IB_HCA")
    })
}

fn too_old(host: &NcclHost, up: &[NicPort]) -> Option<Check> {
    let old = up.iter().filter(|port| port.has_driver("mlx4")).collect_vec();
    (host.is_nvidia() && !old.is_empty()).then(|| {
        let finding = format!("{}: ConnectX-3 or older", old.iter().join(", "));
        Check::new(NAME, host.level_for(old.len()), finding, "GIN needs ConnectX-4 or later")
    })
}
