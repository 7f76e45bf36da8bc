//! What early releases assume of a port: an MTU of 4096, and no need for a routing header. The words
//! are the same for a real port and for the software adapter's.

use gin_api::Backend;
use gin_nic::verbs::{DEVICE_NAME, Link, Port};
use gin_provider::doctor::{Check, Level};

use super::host::NcclHost;
use super::remedies::USE_PROXY;
use crate::nccl::release::Release;

/// From this release on, GDAKI asks the port.
pub const FIRST_TO_ASK_THE_PORT: Release = Release(2, 31, 2);
/// Up to this one, the rest of NCCL's InfiniBand code sends no routing header within a subnet either.
const LAST_WITH_NO_HEADER_AT_ALL: Release = Release(2, 30, 4);
const ASSUMED_MTU: u16 = 4096;

/// `ports` says which have what MTU, and `raise` how to raise it.
pub fn small_mtu(level: Level, ports: &str, raise: &str) -> Check {
    Check::new(
        "MTU",
        level,
        format!(
            "{ports}; GDAKI up to NCCL 2.30.7 assumes an MTU of {ASSUMED_MTU}, and hangs on large puts"
        ),
        format!("{raise}, upgrade to NCCL {FIRST_TO_ASK_THE_PORT}, or {USE_PROXY}"),
    )
}

/// `ports_require` names them, and says how sure the need is.
pub fn routing_header(level: Level, ports_require: &str) -> Check {
    Check::new(
        "GDAKI",
        level,
        format!(
            "{ports_require} a global routing header, which GDAKI up to NCCL 2.30.7 does not send"
        ),
        format!("if it stops with `DOCA failure 21`, upgrade NCCL or {USE_PROXY}"),
    )
}

/// The software adapter is the job's only one, and its port is known, so each of these is a blocker.
pub fn of_adapter(host: &NcclHost) -> Vec<Check> {
    let Some(Port { link, mtu }) = host.adapter else { return Vec::new() };
    let takes_early_gdaki = host.is_nccl(..FIRST_TO_ASK_THE_PORT)
        && host.asked_backend().is_none_or(|it| it == Backend::GDAKI);
    let mut checks = Vec::new();
    if takes_early_gdaki && mtu.bytes() < ASSUMED_MTU {
        let port = format!("{DEVICE_NAME}:1 has an MTU of {mtu}");
        checks.push(small_mtu(Level::Blocker, &port, &format!("pass --mtu {ASSUMED_MTU}")));
    }
    let requires = format!("{DEVICE_NAME}:1 requires");
    if link == Link::IbGrh && host.is_nccl(..=LAST_WITH_NO_HEADER_AT_ALL) {
        checks.push(Check::blocker(
            "RDMA devices",
            format!(
                "{requires} a global routing header, which NCCL up to {LAST_WITH_NO_HEADER_AT_ALL} does not send"
            ),
            format!("upgrade to NCCL {FIRST_TO_ASK_THE_PORT}"),
        ));
    } else if link == Link::IbGrh && takes_early_gdaki {
        checks.push(routing_header(Level::Blocker, &requires));
    }
    checks
}
