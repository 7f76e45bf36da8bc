//! The values of the user's `NCCL_*` settings.

use gin_api::number_in;
use gin_provider::doctor::{Check, Level, SETTINGS};

use super::host::NcclHost;
use super::{paths, plugins, sockets, spelling};
use crate::nccl::release::Release;

const FIRST_WITH_RAILS: Release = Release(2, 29, 7);

/// For a target that is part of the suite, and reads only these.
pub fn switches(host: &NcclHost) -> Vec<Check> {
    let mut checks = each_setting(host, switch);
    checks.extend(rails(host));
    checks
}

pub fn of_library(host: &NcclHost) -> Vec<Check> {
    let mut checks = each_setting(host, |name, value| {
        switch(name, value).or_else(|| library_value(host, name, value))
    });
    checks.extend([rails(host), amd_virtual_memory(host)].into_iter().flatten());
    checks.extend(sockets::checks(host));
    checks.extend(paths::checks(host));
    checks.extend(plugins::missing_helpers(host));
    checks.extend(spelling::checks(host));
    checks
}

/// How bad a value is, and what it does.
type Objection = Option<(Level, &'static str)>;

fn each_setting(host: &NcclHost, objection: impl Fn(&str, Option<i64>) -> Objection) -> Vec<Check> {
    let check = |(name, value): (&String, &String)| {
        let (level, effect) = objection(name, number_in(value))?;
        Some(Check::new(SETTINGS, level, format!("{name}={value} {effect}"), host.undo(name)))
    };
    host.variables.iter().filter_map(check).collect()
}

/// Those that every target obeys.
fn switch(name: &str, value: Option<i64>) -> Objection {
    Some(match (name, value) {
        ("NCCL_GIN_ENABLE", Some(0)) => (Level::Blocker, "turns GIN off"),
        ("NCCL_CUMEM_ENABLE", Some(0)) => (Level::Blocker, "turns symmetric memory off"),
        ("NCCL_GIN_ENABLE" | "NCCL_CUMEM_ENABLE" | "NCCL_GIN_TYPE", None) => {
            (Level::Warning, "is not a number")
        }
        _ => return None,
    })
}

fn library_value(host: &NcclHost, name: &str, value: Option<i64>) -> Objection {
    let lacks_backend =
        |number| host.install.as_ref().is_ok_and(|it| !it.backends().contains_key(&number));
    Some(match (name, value?) {
        ("NCCL_WIN_ENABLE", 0) => (Level::Blocker, "turns symmetric memory off"),
        ("NCCL_GIN_TYPE", number @ 0..) if lacks_backend(number) => {
            (Level::Blocker, "names no backend of this release")
        }
        // The default is -2.
        ("NCCL_GIN_NCONNECTIONS", count @ ..=0)
            if count != -2 && host.is_nccl(Release(2, 29, 7)..) =>
        {
            (Level::Blocker, "leaves GIN no connection")
        }
        ("RCCL_ENABLE_INTRANET", 0) if !host.is_nvidia() => {
            (Level::Warning, "turns GIN off within a host")
        }
        _ => return None,
    })
}

/// A site sets this because its rails are not joined, so to unset it is never the remedy.
fn rails(host: &NcclHost) -> Option<Check> {
    host.number("NCCL_CROSS_NIC").filter(|value| *value == 0)?;
    Some(if host.is_nccl(..FIRST_WITH_RAILS) {
        let finding = format!(
            "NCCL_CROSS_NIC=0 allows only rail connections, which GIN has from NCCL {FIRST_WITH_RAILS}"
        );
        Check::blocker(SETTINGS, finding, "upgrade NCCL")
    } else {
        Check::ok(SETTINGS, "NCCL_CROSS_NIC=0 makes GIN connect along rails only")
    })
}

/// gin-tests turns it on for its own workers, so its cases can pass where the user's program fails.
fn amd_virtual_memory(host: &NcclHost) -> Option<Check> {
    let finding = "RCCL has symmetric memory off by default";
    (!host.is_nvidia() && host.setting("NCCL_CUMEM_ENABLE").is_none())
        .then(|| Check::warning(SETTINGS, finding, "set NCCL_CUMEM_ENABLE=1 for your own programs"))
}
