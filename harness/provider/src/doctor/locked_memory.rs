//! The limit on locked memory, which registering memory with an adapter counts against.

use crate::doctor::check::Check;
use crate::doctor::host::Host;

/// Below this, registering the library's own buffers can fail.
const ENOUGH_LOCKED_BYTES: u64 = 1 << 30;
const CAP_IPC_LOCK: u64 = 1 << 14;

/// A capability counts only in the first user namespace, which maps every user.
fn may_lock_any_amount(host: &Host) -> bool {
    let capabilities =
        host.read_own("status", "CapEff:").and_then(|it| u64::from_str_radix(&it, 16).ok());
    capabilities.is_some_and(|all| all & CAP_IPC_LOCK != 0)
        && host.read("proc/self/uid_map").is_none_or(|map| map.ends_with(&u32::MAX.to_string()))
}

pub fn check(host: &Host) -> Option<Check> {
    const NAME: &str = "locked memory";
    let limit = host.read_own("limits", "Max locked memory")?.parse::<u64>().ok();
    let remedy = "RDMA registration fails at the limit; set `ulimit -l unlimited`, or Docker's --ulimit memlock=-1";
    Some(match limit.filter(|_| !may_lock_any_amount(host)) {
        None => Check::ok(NAME, "unlimited"),
        Some(bytes @ ENOUGH_LOCKED_BYTES..) => Check::ok(NAME, format!("{} MiB", bytes >> 20)),
        Some(bytes) => Check::warning(NAME, format!("limited to {} KiB", bytes >> 10), remedy),
    })
}
