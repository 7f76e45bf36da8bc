//! The limits of the process.

use crate::doctor::check::Check;
use crate::doctor::host::Host;

/// Below this, registering the library's own buffers can fail.
const ENOUGH_LOCKED_BYTES: u64 = 1 << 30;
/// NCCL's guide gives 32K descriptors for 144 ranks with 16 contexts.
const FILES_FOR_EACH_RANK: u64 = 32 * 1024 / 144;
const CAP_IPC_LOCK: u64 = 1 << 14;

pub fn checks(host: &Host) -> Vec<Check> {
    [locked_memory(host), open_files(host)].into_iter().flatten().collect()
}

/// The first word after `label` in a table of `/proc/self`.
fn entry(host: &Host, table: &str, label: &str) -> Option<String> {
    let table = host.read(&format!("proc/self/{table}"))?;
    Some(table.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.into())
}

/// A capability counts only in the first user namespace, which maps every user.
fn may_lock_any_amount(host: &Host) -> bool {
    let capabilities =
        entry(host, "status", "CapEff:").and_then(|it| u64::from_str_radix(&it, 16).ok());
    capabilities.is_some_and(|all| all & CAP_IPC_LOCK != 0)
        && host.read("proc/self/uid_map").is_none_or(|map| map.ends_with(&u32::MAX.to_string()))
}

fn locked_memory(host: &Host) -> Option<Check> {
    const NAME: &str = "locked memory";
    let limit = entry(host, "limits", "Max locked memory")?.parse::<u64>().ok();
    let remedy = "RDMA registration fails at the limit; set `ulimit -l unlimited`, or Docker's --ulimit memlock=-1";
    Some(match limit.filter(|_| !may_lock_any_amount(host)) {
        None => Check::ok(NAME, "unlimited"),
        Some(bytes @ ENOUGH_LOCKED_BYTES..) => Check::ok(NAME, format!("{} MiB", bytes >> 20)),
        Some(bytes) => Check::warning(NAME, format!("limited to {} KiB", bytes >> 10), remedy),
    })
}

fn open_files(host: &Host) -> Option<Check> {
    let limit: u64 = entry(host, "limits", "Max open files")?.parse().ok()?;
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
