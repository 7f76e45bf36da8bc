//! The limits of the process.

use gin_provider::doctor::{Check, locked_memory};

use super::host::NcclHost;

/// NCCL's guide gives 32K descriptors for 144 ranks with 16 contexts.
const FILES_FOR_EACH_RANK: u64 = 32 * 1024 / 144;

pub fn checks(host: &NcclHost) -> Vec<Check> {
    [locked_memory::check(host), open_files(host)].into_iter().flatten().collect()
}

fn open_files(host: &NcclHost) -> Option<Check> {
    let limit: u64 = host.read_own("limits", "Max open files")?.parse().ok()?;
    let (ranks, needed) = (host.ranks, FILES_FOR_EACH_RANK * host.ranks as u64);
    (limit < needed).then(|| {
        let finding =
            format!("limited to {limit}, and {ranks} ranks with 16 contexts may need {needed}");
        Check::warning(
            "open files",
            finding,
            "raise it with `ulimit -n`, or Docker's --ulimit nofile",
        )
    })
}
