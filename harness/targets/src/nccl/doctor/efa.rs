//! AWS's Elastic Fabric Adapter, on which GIN runs through the aws-ofi-nccl plugin.

use gin_provider::doctor::Check;
use gin_provider::doctor::loader::{version_in_file, version_in_name};
use gin_provider::doctor::version::is_older;

use super::host::NcclHost;
use super::plugins::{self, Plugin};
use crate::nccl::release::Release;

const NAME: &str = "EFA";
const OLDEST_PLUGIN: &str = "1.21.0";
const OLDEST_NCCL: Release = Release(2, 31, 2);
const OLDEST_GDRCOPY: &str = "2.5";
/// The instance types on which the plugin sends and receives, and does not use RDMA.
const WITHOUT_RDMA: [&str; 6] =
    ["p3dn.24xlarge", "p4d.24xlarge", "p4de.24xlarge", "p5.4xlarge", "g5.48xlarge", "g7e.8xlarge"];

pub fn checks(host: &NcclHost) -> Vec<Check> {
    if !host.has_efa() || !host.is_nvidia() {
        return Vec::new();
    }
    let all =
        [Some(plugin(host)), release(host), network(host), protocol(host), Some(gdrcopy(host))];
    all.into_iter().flatten().collect()
}

pub fn instance_type(host: &NcclHost) -> Option<String> {
    host.read("sys/devices/virtual/dmi/id/product_name")
}

pub fn plugin_version(host: &NcclHost, plugin: &Plugin) -> Option<String> {
    version_in_file(plugin.path.as_ref().filter(|_| host.thorough)?, "aws-ofi-nccl ")
}

fn plugin(host: &NcclHost) -> Check {
    let remedy = format!(
        "install aws-ofi-nccl {OLDEST_PLUGIN} or later, put its folder on LD_LIBRARY_PATH, and set NCCL_NET_PLUGIN=ofi"
    );
    let Some(plugin) = plugins::network_plugin(host) else {
        return Check::blocker(
            NAME,
            "EFA needs its plugin, aws-ofi-nccl, and none was found",
            remedy,
        );
    };
    let version = plugin_version(host, &plugin);
    let described = version.as_ref().map_or(plugin.name.clone(), |it| format!("aws-ofi-nccl {it}"));
    match plugin.load(host) {
        Err(error) => Check::blocker(NAME, error, remedy),
        Ok(library) if plugins::offers_gin(host, &library) == Some(false) => Check::blocker(
            NAME,
            format!("{described} has no GIN interface that this NCCL loads"),
            remedy,
        ),
        Ok(_) if version.is_some_and(|it| is_older(&it, OLDEST_PLUGIN)) => {
            Check::warning(NAME, format!("{described} came before its support for GIN"), remedy)
        }
        Ok(_) => Check::ok(NAME, format!("the plugin is {described}")),
    }
}

fn release(host: &NcclHost) -> Option<Check> {
    let finding = format!("aws-ofi-nccl supports GIN from NCCL {OLDEST_NCCL}");
    host.is_nccl(..OLDEST_NCCL).then(|| Check::warning(NAME, finding, "upgrade NCCL"))
}

fn network(host: &NcclHost) -> Option<Check> {
    let name = plugins::own_network(host)?;
    let finding = format!("NCCL_NET={name} keeps the plugin from starting, and GIN with it");
    Some(Check::blocker(NAME, finding, host.undo("NCCL_NET")))
}

fn protocol(host: &NcclHost) -> Option<Check> {
    let (cause, remedy) = match host.environment.get("OFI_NCCL_PROTOCOL") {
        Some(name) if name.eq_ignore_ascii_case("sendrecv") => {
            (format!("OFI_NCCL_PROTOCOL is {name}"), "unset OFI_NCCL_PROTOCOL")
        }
        Some(_) => return None,
        None => {
            let kind = instance_type(host).filter(|it| WITHOUT_RDMA.contains(&it.as_str()))?;
            (format!("on {kind} it takes SENDRECV"), "use p5.48xlarge or a later type")
        }
    };
    Some(Check::blocker(NAME, format!("GIN needs the plugin's RDMA protocol, but {cause}"), remedy))
}

/// EFA has no atomics, so the plugin raises signals from the CPU.
fn gdrcopy(host: &NcclHost) -> Check {
    let too_old = |what: &str, version: Option<String>| {
        let version = version.filter(|it| it.contains('.') && is_older(it, OLDEST_GDRCOPY))?;
        Some(format!("{what} is {version}"))
    };
    let driver = host
        .objection_to_device("gdrdrv")
        .or_else(|| too_old("gdrdrv", host.read("sys/module/gdrdrv/version")));
    // The plugin opens it by this name only.
    let library = host.loader.open(&["libgdrapi.so"]);
    let library = library.map_or_else(Some, |it| too_old("libgdrapi", version_in_name(&it.path)));
    let lacks: Vec<_> = [driver, library].into_iter().flatten().collect();
    if lacks.is_empty() {
        return Check::ok("GDRCopy", "/dev/gdrdrv and libgdrapi.so are there");
    }
    Check::blocker(
        "GDRCopy",
        format!("EFA needs GDRCopy {OLDEST_GDRCOPY}, but {}", lacks.join(", and ")),
        format!(
            "load gdrdrv {OLDEST_GDRCOPY} or later, and install libgdrapi of that release; in a container, pass /dev/gdrdrv in"
        ),
    )
}
