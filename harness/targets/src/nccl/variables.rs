//! The variables that the library needs in order to run GIN here.

use std::path::Path;

use gin_device::Vendor;
use gin_provider::{NicKind, Situation, Variables};

use crate::nccl::install::Install;
use crate::nccl::known_variables::{BACKEND_VARIABLE, INTRANET, SCRATCH_VARIABLE};

/// The variables that can name a network plugin.
const PLUGIN_VARIABLES: [&str; 3] = ["NCCL_NET_PLUGIN", "NCCL_GIN_PLUGIN", "NCCL_RMA_PLUGIN"];
/// What the soft NIC's plugin calls its network.
const PLUGINS_NETWORK: &str = "gin-tests-soft";

/// What a site says of its own network, each with a value that undoes it.
///
/// To unset one would not do, since the library would then take it from a configuration file. An
/// empty value hides the file's, and for most variables means the default. The library would try to
/// open an empty path, though.
const OF_A_SITES_NETWORK: [(&str, &str); 16] = [
    // Where its adapters are in the machine.
    ("NCCL_TOPO_FILE", "/dev/null"),
    ("NCCL_GRAPH_FILE", "/dev/null"),
    // Its adapters' names.
    ("NCCL_NET_FORCE_MERGE", ""),
    ("NCCL_OOB_NET_IFNAME", ""),
    // Its build of the verbs. The software adapter answers to the usual name.
    ("NCCL_IBVERBS_LIB", "libibverbs.so.1"),
    // Its partition.
    ("NCCL_IB_PKEY", ""),
    ("NCCL_IB_PKEY_VALUE", ""),
    // Which of a port's addresses to use.
    ("NCCL_IB_GID_INDEX", ""),
    ("NCCL_IB_ROUTABLE_FLID_GID_INDEX", ""),
    ("NCCL_IB_ROCE_VERSION_NUM", ""),
    ("NCCL_IB_ADDR_FAMILY", ""),
    ("NCCL_IB_ADDR_RANGE", ""),
    ("NCCL_IB_SUBNET_AWARE_ROUTING", ""),
    // What its adapters have and ours has not: receives out of order, and a second port.
    ("NCCL_IB_OOO_RQ", ""),
    ("NCCL_IB_RESILIENCY_PORT_FAILOVER", ""),
    ("NCCL_IB_RESILIENCY_PORT_RECOVERY", ""),
];

/// Each plugin that `variables` name, with the variable that names it.
pub(crate) fn named_plugins(variables: &Variables) -> impl Iterator<Item = (&'static str, &str)> {
    let lists = PLUGIN_VARIABLES.into_iter().filter_map(|name| Some((name, variables.get(name)?)));
    let all = lists.flat_map(|(name, list)| list.split(',').map(move |plugin| (name, plugin)));
    all.filter(|(_, plugin)| !plugin.eq_ignore_ascii_case("none"))
}

/// Those that `situation` calls for.
pub(crate) fn needed(install: &Install, situation: &Situation) -> Variables {
    let mut variables = defaults(install, situation);
    if situation.nic.is_soft() {
        variables.extend(for_soft_nic(install, situation));
        variables.extend(against_site(install, situation));
    }
    variables
}

fn variable(name: &str, value: &str) -> (String, String) {
    (name.into(), value.into())
}

/// Those that the user may set otherwise, and has not.
fn defaults(install: &Install, situation: &Situation) -> Variables {
    let Situation { nic, virtual_nodes, shares_gpus, one_host, is_set, .. } = *situation;
    let is_rccl = install.vendor == Vendor::Amd;
    let all = [
        (true, "NCCL_CUMEM_ENABLE", "1"),
        (true, "NCCL_DEBUG", "WARN"),
        // Its one port per host would be fought over by virtual nodes.
        (virtual_nodes, "NCCL_RAS_ENABLE", "0"),
        // An NVLink domain would make one local team of many nodes, and leave the network idle.
        (install.vendor == Vendor::Nvidia, "NCCL_MNNVL_ENABLE", "0"),
        (shares_gpus, "NCCL_MULTI_RANK_GPU_ENABLE", "1"),
        (one_host && is_rccl, INTRANET, "1"),
        // RCCL's own tests of GIN run with these.
        (is_rccl, "NCCL_DMABUF_ENABLE", "1"),
        (is_rccl, SCRATCH_VARIABLE, "1"),
        // Fused ports turn its GIN off.
        (is_rccl, "NCCL_IB_MERGE_NICS", "0"),
        (nic == NicKind::Soft, BACKEND_VARIABLE, "2"),
    ];
    let applying = all.into_iter().filter(|(applies, name, _)| *applies && !is_set(name));
    applying.map(|(_, name, value)| variable(name, value)).collect()
}

/// Those that make the soft NIC the library's only way to another node, whatever the user has set.
fn for_soft_nic(install: &Install, situation: &Situation) -> Variables {
    // A plugin that is merely installed is loaded too. One for the environment can set any variable.
    let plugins = PLUGIN_VARIABLES.into_iter().chain(["NCCL_ENV_PLUGIN"]);
    let mut variables: Variables = plugins.map(|name| variable(name, "none")).collect();
    if situation.nic == NicKind::Soft {
        // This name makes the library look for the plugin in the program itself.
        let plugin = situation.nic_library.map_or("STATIC_PLUGIN".into(), Path::to_string_lossy);
        variables.extend([
            variable(install.release.plugin_variable(), &plugin),
            // The machine's adapters would carry collectives, and GIN too if the plugin were lost.
            variable("NCCL_IB_DISABLE", "1"),
        ]);
    } else {
        variables.extend([
            variable("NCCL_IB_HCA", gin_nic::verbs::DEVICE_NAME),
            variable("NCCL_IB_DISABLE", "0"),
        ]);
    }
    // Between hosts, the site's interface is the one that the soft NIC uses too.
    if situation.one_host {
        variables.extend([variable("NCCL_SOCKET_IFNAME", "lo")]);
    }
    variables
}

/// Undoes each setting that describes the site's network, which the soft NIC is no part of.
fn against_site(install: &Install, situation: &Situation) -> Variables {
    // The library takes an empty name for a network's, so this must name the right one.
    let network = match situation.nic {
        NicKind::SoftIb => "IB",
        _ if install.release.plugin_variable() == "NCCL_NET_PLUGIN" => PLUGINS_NETWORK,
        _ => "Socket",
    };
    // Loopback may have no address of the site's family.
    let family = situation.one_host.then_some(("NCCL_SOCKET_FAMILY", ""));
    let all = OF_A_SITES_NETWORK.into_iter().chain([("NCCL_NET", network)]).chain(family);
    let set = all.filter(|(name, _)| (situation.is_set)(name));
    set.map(|(name, value)| variable(name, value)).collect()
}

#[cfg(test)]
mod tests {
    use std::ffi::{CStr, c_char};

    use super::*;
    use crate::nccl::Release;

    const NEWEST: Release = Release::NEWEST_KNOWN;
    const SITE: [&str; 9] = [
        "NCCL_NET",
        "NCCL_NET_PLUGIN",
        "NCCL_RMA_PLUGIN",
        "NCCL_IB_HCA",
        "NCCL_IB_PKEY",
        "NCCL_IB_DISABLE",
        "NCCL_GRAPH_FILE",
        "NCCL_SOCKET_IFNAME",
        "NCCL_SOCKET_FAMILY",
    ];

    /// What NCCL needs where the user has set the variables in `set`.
    fn needed_on(nic: NicKind, release: Release, one_host: bool, set: &[&str]) -> Variables {
        let install = Install {
            vendor: Vendor::Nvidia,
            library: "libnccl.so.2".into(),
            header: "nccl.h".into(),
            include: "include".into(),
            release,
        };
        let situation = Situation {
            nic,
            nic_library: Some(Path::new("/ours")),
            virtual_nodes: true,
            shares_gpus: true,
            one_host,
            is_set: &|name| set.contains(&name),
        };
        needed(&install, &situation)
    }

    fn values_of_site(nic: NicKind, one_host: bool) -> String {
        let variables = needed_on(nic, NEWEST, one_host, &SITE);
        SITE.map(|name| variables.get(name).map_or("kept", String::as_str)).join(",")
    }

    #[test]
    fn a_sites_network_gives_way_to_a_soft_nic_and_to_no_other() {
        assert_eq!(values_of_site(NicKind::Soft, true), "Socket,none,/ours,kept,,1,/dev/null,lo,");
        assert_eq!(
            values_of_site(NicKind::SoftIb, true),
            "IB,none,none,mlx5_soft,,0,/dev/null,lo,"
        );
        assert_eq!(values_of_site(NicKind::System, true), ["kept"; 9].join(","));
    }

    #[test]
    fn between_hosts_the_sites_interface_stays() {
        for nic in [NicKind::Soft, NicKind::SoftIb] {
            assert!(values_of_site(nic, false).ends_with("/dev/null,kept,kept"), "{nic}");
        }
    }

    #[test]
    fn gates_and_tuning_stay_and_nothing_is_undone_that_was_not_set() {
        let users = [
            "NCCL_CUMEM_ENABLE",
            "NCCL_GIN_TYPE",
            "NCCL_CROSS_NIC",
            "NCCL_IB_TC",
            "NCCL_IB_QPS_PER_CONNECTION",
            "NCCL_NET_GDR_LEVEL",
            "NCCL_TUNER_PLUGIN",
        ];
        for nic in [NicKind::Soft, NicKind::SoftIb] {
            let variables = needed_on(nic, NEWEST, true, &users);
            for name in users.into_iter().chain(["NCCL_NET", "NCCL_TOPO_FILE"]) {
                assert_eq!(variables.get(name), None, "{name} on {nic}");
            }
        }
    }

    #[test]
    fn a_release_whose_gin_is_in_the_network_plugin_is_told_that_plugins_network() {
        let variables = needed_on(NicKind::Soft, Release(2, 29, 3), true, &SITE);
        let table = &raw const gin_nic::plugin::ncclNetPlugin_v11;
        // SAFETY: a plugin's table begins with its name, which is a constant C string.
        let name = unsafe { CStr::from_ptr(*table.cast::<*const c_char>()) };
        assert_eq!(variables["NCCL_NET"], name.to_str().unwrap());
        assert_eq!(variables["NCCL_NET_PLUGIN"], "/ours");
    }
}
