//! EFA-GDA, the backend in which the GPU drives an Elastic Fabric Adapter itself.

use gin_api::{Backend, number_in};
use gin_provider::doctor::version::is_older;
use gin_provider::doctor::{ALLOW_PEER_MAPPING, Check};

use super::efa::{instance_type, plugin_version};
use super::host::NcclHost;
use super::plugins::network_plugin;
use crate::nccl::release::Release;

const NAME: &str = "EFA-GDA";
const OLDEST_DRIVER: &str = "3.3.0";
const INSTANCE_TYPES: [&str; 3] = ["p5en", "p6-b200", "p6-b300"];
const INSTALL: &str = "run the EFA installer 1.50.0 or later";

pub fn checks(host: &NcclHost) -> Vec<Check> {
    if host.asked_backend() != Some(Backend::EFA_GDA) {
        return Vec::new();
    }
    if !host.has_efa() {
        return vec![Check::blocker(
            NAME,
            "it is asked for, but there is no EFA device",
            host.undo_backend(),
        )];
    }
    let all = [instance, driver, peer_mapping, dma_buf, libraries, queue_layout, collectives];
    all.into_iter().filter_map(|check| check(host)).collect()
}

fn use_proxy(host: &NcclHost) -> String {
    format!("{}, to use the proxy", host.undo_backend())
}

fn instance(host: &NcclHost) -> Option<Check> {
    let kind =
        instance_type(host).filter(|it| !INSTANCE_TYPES.iter().any(|able| it.starts_with(able)))?;
    let finding = format!("it is supported on {}, and this is {kind}", INSTANCE_TYPES.join(", "));
    Some(Check::warning(NAME, finding, use_proxy(host)))
}

fn driver(host: &NcclHost) -> Option<Check> {
    let needs = format!("it needs the kernel driver efa {OLDEST_DRIVER}");
    match host.read("sys/module/efa/version") {
        Some(version) => is_older(&version, OLDEST_DRIVER)
            .then(|| Check::blocker(NAME, format!("{needs}, and this is {version}"), INSTALL)),
        None => {
            Some(Check::warning(NAME, format!("{needs}, and this one states no version"), INSTALL))
        }
    }
}

fn peer_mapping(host: &NcclHost) -> Option<Check> {
    let finding = "it needs NVIDIA's driver to be loaded with PeerMappingOverride=1";
    (!host.has_peer_mapping()?).then(|| Check::blocker(NAME, finding, ALLOW_PEER_MAPPING))
}

fn dma_buf(host: &NcclHost) -> Option<Check> {
    let switch = host.environment.get("OFI_NCCL_DISABLE_DMABUF");
    let (cause, remedy) =
        if switch.is_some_and(|it| number_in(it) == Some(1) || it.eq_ignore_ascii_case("true")) {
            ("OFI_NCCL_DISABLE_DMABUF turns that off", "unset OFI_NCCL_DISABLE_DMABUF")
        } else if host.gpus().iter().any(|gpu| gpu.dma_buf == Some(false)) {
            ("the GPU's driver lacks it", "use NVIDIA's open kernel driver")
        } else if is_older(&host.kernel(), "5.12") {
            ("Linux has that for RDMA from 5.12", "upgrade the kernel")
        } else {
            return None;
        };
    Some(Check::blocker(NAME, format!("it needs DMA-BUF, but {cause}"), remedy))
}

/// The libfabric and the rdma-core that the plugin itself loads.
fn libraries(host: &NcclHost) -> Option<Check> {
    let plugin = network_plugin(host)?.load(host).ok()?;
    let (major, minor) = plugin.libfabric_version()?;
    let finding = if (major, minor) < (2, 6) {
        format!("it needs libfabric 2.6, and the plugin loads {major}.{minor}")
    } else if !plugin.has("efadv_create_comp_cntr")? {
        "it needs the completion counters of rdma-core 64, which the plugin's libefa lacks".into()
    } else {
        return None;
    };
    Some(Check::blocker(NAME, finding, INSTALL))
}

fn queue_layout(host: &NcclHost) -> Option<Check> {
    let version = plugin_version(host, &network_plugin(host)?)?;
    (host.is_nccl(Release(2, 32, 0)..) && !is_older("1.21.1", &version)).then(|| {
        let finding =
            format!("aws-ofi-nccl {version} refuses the layout of queues that NCCL 2.32 asks for");
        Check::blocker(
            NAME,
            finding,
            format!("upgrade the plugin, use NCCL 2.31, or {}", use_proxy(host)),
        )
    })
}

fn collectives(host: &NcclHost) -> Option<Check> {
    let finding = "NCCL's own GIN collectives need kinds of signal that it lacks";
    (host.number("NCCL_SYM_GIN_KERNELS_ENABLE") != Some(0))
        .then(|| Check::warning(NAME, finding, "set NCCL_SYM_GIN_KERNELS_ENABLE=0"))
}
