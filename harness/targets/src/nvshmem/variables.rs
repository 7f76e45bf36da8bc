//! NVSHMEM's variables: those that the harness must know of, and those that it needs set.

use gin_provider::{Effect, Gate, KnownVariables, Preset, Situation, Variables};

use crate::nvshmem::host_name;

pub(super) const ADAPTERS: &str = "NVSHMEM_HCA_LIST";
pub(super) const NO_GDRCOPY: &str = "NVSHMEM_DISABLE_GDRCOPY";
pub(super) const PART_BYTES: &str = "NVSHMEM_CUMEM_GRANULARITY";
const INTERFACES: &str = "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME";

pub(super) static VARIABLES: KnownVariables = KnownVariables {
    prefixes: &["NVSHMEM_"],
    others: &[host_name::VARIABLE],
    // At 0 IBGDA has only DC's queue pairs, which no other variable would tell a report's reader.
    gates: &[Gate { name: "NVSHMEM_IBGDA_NUM_RC_PER_PE", effect: Effect::None }],
    host_id: Some(host_name::VARIABLE),
    interfaces: Some(INTERFACES),
    verbose: Some(Preset { name: "NVSHMEM_DEBUG", value: "INFO" }),
    ..KnownVariables::NONE
};

/// Those that `situation` calls for. `NVSHMEM_DEBUG` is not among them: with any value, the bootstrap
/// prints hundreds of lines, which bury the errors that the library prints in any case.
pub(super) fn needed(situation: &Situation) -> Variables {
    let (is_soft, is_set) = (situation.nic.is_soft(), situation.is_set);
    let is_worker = situation.nic_library.is_none();
    let unless_set = [
        // Its collectives on the host would otherwise be NCCL's, if that is installed.
        (true, "NVSHMEM_DISABLE_NCCL", "1"),
        // An NVLink domain would join the nodes, and leave the network idle.
        (true, "NVSHMEM_DISABLE_MNNVL", "1"),
        // At the start, one thread clears 5 MB for each team, while all other ranks of its GPU wait.
        (is_worker && situation.shares_gpus, "NVSHMEM_MAX_TEAMS", "32"),
    ];
    let whatever_is_set = [
        (is_soft && situation.one_host, INTERFACES, "lo"),
        (is_soft && situation.one_host, "NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY", "AF_INET"),
        // The software adapter does not share GPU memory with another mapping of it.
        (is_soft, NO_GDRCOPY, "1"),
        // The rest undo what a site says of its own network.
        (is_soft && is_set(ADAPTERS), ADAPTERS, gin_nic::verbs::DEVICE_NAME),
        (is_soft && is_set("NVSHMEM_HCA_PREFIX"), "NVSHMEM_HCA_PREFIX", "mlx5"),
        (is_soft && is_set("NVSHMEM_IB_GID_INDEX"), "NVSHMEM_IB_GID_INDEX", "-1"),
        (is_soft && is_set("NVSHMEM_IB_PKEY_INDEX"), "NVSHMEM_IB_PKEY_INDEX", "0"),
    ];
    let all = unless_set.into_iter().filter(|(_, name, _)| !is_set(name)).chain(whatever_is_set);
    let applying = all.filter(|(applies, ..)| *applies);
    applying.map(|(_, name, value)| (name.into(), value.into())).collect()
}
