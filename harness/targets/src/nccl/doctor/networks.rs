//! Settings that name a network, or some of its devices.

use gin_provider::doctor::loader::has_string;
use gin_provider::doctor::{Check, NicPort, SETTINGS};
use itertools::Itertools;

use super::host::NcclHost;
use super::plugins;
use super::selection::{Entry, Selection};

const NET: &str = "NCCL_NET";

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let all = [network, absent_adapters, forced_groups, start_up_device];
    all.into_iter().filter_map(|check| check(host)).collect()
}

fn network(host: &NcclHost) -> Option<Check> {
    // On EFA that check says what is missing.
    let name = host.setting(NET).filter(|_| !(host.has_efa() && host.is_nvidia()))?;
    if name.eq_ignore_ascii_case("socket") || plugins::is_built_into_program(host) {
        return None;
    }
    if name.eq_ignore_ascii_case("ib") {
        let finding = format!("{NET}={name} needs an RDMA port, so the library cannot start");
        return host.ports().is_empty().then(|| Check::blocker(SETTINGS, finding, host.undo(NET)));
    }
    // RCCL has further networks of its own, which change between its builds.
    let may_be_rccls = |library| !host.thorough || has_string(library, name);
    if !host.is_nvidia() && host.install.as_ref().ok().is_none_or(|it| may_be_rccls(&it.library)) {
        return None;
    }
    let remedy = format!(
        "put the folder of its plugin on LD_LIBRARY_PATH and name that in NCCL_NET_PLUGIN, or {}",
        host.undo(NET)
    );
    let files = plugins::network_plugins(host).filter_map(|plugin| plugin.path).collect_vec();
    if files.is_empty() {
        let finding = format!(
            "{NET}={name} names a network that nothing provides, so the library cannot start"
        );
        return Some(Check::blocker(SETTINGS, finding, remedy));
    }
    // Only a warning, because a plugin may take its name from another library.
    (!files.iter().any(|file| has_string(file, name))).then(|| {
        let files = files.iter().map(|file| file.display()).join(" or ");
        let finding = format!("{NET}={name} names a network that {files} does not seem to provide");
        Check::warning(SETTINGS, finding, remedy)
    })
}

/// A list may serve several kinds of host. So only an entry that would be one of a family that
/// this host has, as `mlx5_3` is beside `mlx5_0`, is taken for an adapter that has vanished.
fn absent_adapters(host: &NcclHost) -> Option<Check> {
    const VARIABLE: &str = "NCCL_IB_HCA";
    let selection = Selection::parse(host.setting(VARIABLE)?);
    if selection.excludes || host.chosen_ports().is_empty() {
        return None;
    }
    let family = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    let is_absent = |entry: &&Entry| {
        host.machine.rdma.iter().any(|nic| family(&nic.name) == family(entry.name))
            && !host.all_ports().any(|it| entry.matches(&it.nic.name, Some(&it.port.number)))
    };
    let absent = selection.entries.iter().filter(is_absent).map(|entry| entry.text).join(", ");
    (!absent.is_empty()).then(|| {
        let finding = format!("{VARIABLE} names {absent}, which this host lacks");
        let remedy = "look in dmesg for an adapter that has failed, or correct the list";
        Check::warning(SETTINGS, finding, remedy)
    })
}

/// Every name that the library may give its devices. `None` if they may be a plugin's, or sockets.
fn device_names(host: &NcclHost) -> Option<Vec<String>> {
    let is_infiniband = match host.setting(NET) {
        Some(name) => name.eq_ignore_ascii_case("ib"),
        None => plugins::network_plugin(host).is_none() && !plugins::is_built_into_program(host),
    };
    // An adapter with a direct path to the GPU is listed with this ending.
    let names = |port: &NicPort| [port.nic.name.clone(), format!("{}_dma", port.nic.name)];
    let names = host.ports().iter().flat_map(names).collect_vec();
    (is_infiniband && !names.is_empty()).then_some(names)
}

fn name_ports_in_use(host: &NcclHost, variable: &str) -> String {
    let names = host.ports().iter().map(|port| &port.nic.name).dedup().join(", ");
    format!("name some of {names}, or {}", host.undo(variable))
}

fn forced_groups(host: &NcclHost) -> Option<Check> {
    const VARIABLE: &str = "NCCL_NET_FORCE_MERGE";
    let (groups, names) = (host.setting(VARIABLE)?, device_names(host)?);
    let entries = groups.split(';').flat_map(|group| Entry::all_in(group, true));
    let absent = entries.filter(|entry| !names.iter().any(|name| entry.matches(name, None)));
    let absent = absent.map(|entry| entry.text).join(", ");
    (!absent.is_empty()).then(|| {
        let finding =
            format!("{VARIABLE} names {absent}, which is not in use, so the library cannot start");
        Check::blocker(SETTINGS, finding, name_ports_in_use(host, VARIABLE))
    })
}

fn start_up_device(host: &NcclHost) -> Option<Check> {
    const VARIABLE: &str = "NCCL_OOB_NET_IFNAME";
    let list = host.setting(VARIABLE).filter(|_| host.is_on("NCCL_OOB_NET_ENABLE"))?;
    let selection = Selection::parse(list);
    (!device_names(host)?.iter().any(|name| selection.takes(name, None))).then(|| {
        let finding = format!("{VARIABLE}={list} leaves no RDMA device to start over");
        Check::blocker(SETTINGS, finding, name_ports_in_use(host, VARIABLE))
    })
}
