//! The variables that the library needs in order to run GIN here.

use anyhow::{Result, ensure};
use gin_device::Vendor;
use gin_provider::{NicKind, SCRATCH_VARIABLE, Situation, Variables};

use crate::install::Install;

/// The variables that can name a network plugin.
const PLUGIN_VARIABLES: [&str; 3] = ["NCCL_NET_PLUGIN", "NCCL_GIN_PLUGIN", "NCCL_RMA_PLUGIN"];
/// RCCL runs GIN within one host only if this is on.
pub(crate) const INTRANET: &str = "RCCL_ENABLE_INTRANET";

/// Each plugin that `variables` name, with the variable that names it.
pub fn named_plugins(variables: &Variables) -> impl Iterator<Item = (&'static str, &str)> {
    let lists = PLUGIN_VARIABLES.into_iter().filter_map(|name| Some((name, variables.get(name)?)));
    let all = lists.flat_map(|(name, list)| list.split(',').map(move |plugin| (name, plugin)));
    all.filter(|(_, plugin)| !plugin.eq_ignore_ascii_case("none"))
}

/// Those that `situation` calls for and that the user has not set.
pub(crate) fn needed(install: &Install, situation: &Situation) -> Result<Variables> {
    let Situation { nic, nic_library, virtual_nodes, shares_gpus, one_host, is_set } = *situation;
    let (as_plugin, plugin_variable) = (nic == NicKind::Soft, install.release.plugin_variable());
    ensure!(
        !(as_plugin && is_set(plugin_variable)),
        "the soft NIC has to be named in {plugin_variable}, which is already set; unset it to use the soft NIC"
    );
    // This name makes the library look for the plugin in the program itself.
    let plugin = nic_library.map_or("STATIC_PLUGIN".into(), |path| path.to_string_lossy());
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
        (nic.is_soft() && one_host, "NCCL_SOCKET_IFNAME", "lo"),
        (as_plugin, "NCCL_GIN_TYPE", "2"),
        (as_plugin, plugin_variable, &plugin),
        // A plugin that is merely installed would take the place of the library's own code.
        (nic == NicKind::SoftIb, "NCCL_NET_PLUGIN", "none"),
    ];
    let applying = all.into_iter().filter(|(applies, name, _)| *applies && !is_set(name));
    // A site's choice among its adapters cannot hold here, where they are all hidden.
    let forced = (nic == NicKind::SoftIb).then_some((true, "NCCL_IB_HCA", gin_verbs::DEVICE_NAME));
    let applying = applying.chain(forced);
    Ok(applying.map(|(_, name, value)| (name.into(), value.into())).collect())
}
