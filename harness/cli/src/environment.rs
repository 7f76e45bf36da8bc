//! The variables that a vendor's library needs in order to run GIN here.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gin_api::number_in;
use gin_device::Vendor;
use gin_nccl::Install;

pub const HOST_ID: &str = "NCCL_HOSTID";

#[derive(Clone, Copy)]
pub struct Situation {
    pub soft_nic: bool,
    pub virtual_nodes: bool,
    pub shares_gpus: bool,
    pub one_host: bool,
}

pub fn node_name(node: usize) -> String {
    format!("gin-tests-node-{node}")
}

/// Each applies unless the user has set it.
pub fn defaults(
    install: &Install,
    situation: Situation,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    let Situation { soft_nic, virtual_nodes, shares_gpus, one_host } = situation;
    let all = [
        (true, "NCCL_CUMEM_ENABLE", "1"),
        (true, "NCCL_DEBUG", "WARN"),
        // Its one port per host would be fought over by virtual nodes.
        (virtual_nodes, "NCCL_RAS_ENABLE", "0"),
        (shares_gpus, "NCCL_MULTI_RANK_GPU_ENABLE", "1"),
        (one_host && install.vendor == Vendor::Amd, "RCCL_ENABLE_INTRANET", "1"),
        (soft_nic && one_host, "NCCL_SOCKET_IFNAME", "lo"),
        (soft_nic, "NCCL_GIN_TYPE", "2"),
        (soft_nic, install.release.plugin_variable(), "STATIC_PLUGIN"),
    ];
    all.into_iter().filter(|(applies, ..)| *applies).map(|(_, name, value)| (name, value))
}

pub fn ensure_plugin_is_free(install: &Install, is_set: impl Fn(&str) -> bool) -> Result<()> {
    let ours = install.release.plugin_variable();
    ensure!(
        !is_set(ours),
        "the soft NIC has to be named in {ours}, which is already set; unset it to use the soft NIC"
    );
    Ok(())
}

/// The soft NIC follows the library's switch.
pub fn forbids_shared_memory(variables: &BTreeMap<String, String>) -> bool {
    variables.get("NCCL_SHM_DISABLE").and_then(|text| number_in(text)) == Some(1)
}
