//! The GPUs and their driver.

use gin_device::GpuInfo;
use gin_provider::doctor::version::is_older;
use gin_provider::doctor::{Check, Level};
use itertools::Itertools;

use super::host::NcclHost;
use super::ports::without_rdma;
use crate::nccl::release::Release;

const OLDEST_DRIVER: &str = "510.40.3";

pub fn driver(host: &NcclHost) -> Vec<Check> {
    const NAME: &str = "GPU and driver";
    let gpu = match &host.toolkit.gpus {
        Ok(gpus) => &gpus[0],
        Err(missing) => {
            let remedy = format!("{} runs the suite on the CPU", host.cpu_flag);
            return vec![Check::blocker(NAME, missing, remedy)];
        }
    };
    let kernel_driver = host.machine.kernel_driver.as_deref();
    let found = format!(
        "{} x {} ({}), {} {}{}",
        host.gpus().len(),
        gpu.model,
        gpu.architecture,
        host.toolkit.vendor.device().to_uppercase(),
        gpu.driver_version,
        kernel_driver.map_or(String::new(), |it| format!(", kernel driver {it}"))
    );
    vec![if gpu.architecture.strip_prefix("sm_").is_some_and(|it| is_older(it, "70")) {
        Check::blocker(NAME, found, "GIN needs sm_70 or later")
    } else if host.is_nvidia() && kernel_driver.is_some_and(|it| is_older(it, OLDEST_DRIVER)) {
        Check::blocker(NAME, found, format!("GIN needs driver {OLDEST_DRIVER} or later"))
    } else {
        Check::ok(NAME, found)
    }]
}

/// What the library asks of a GPU before it gives a communicator symmetric memory.
pub fn abilities(host: &NcclHost) -> Vec<Check> {
    // From this release the library asks for it whatever the network is.
    let always_needed = host.is_nccl(Release(2, 29, 7)..);
    let without_direct = if always_needed { Level::Blocker } else { without_rdma(host) };
    [
        support(host, "virtual memory", Level::Blocker, |gpu| gpu.virtual_memory),
        amd_kernel(host),
        support(host, "GPUDirect RDMA", without_direct, |gpu| gpu.gpu_direct),
        peer_access(host),
        partitions(host),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// `None` if no driver could be asked.
fn support(
    host: &NcclHost,
    name: &str,
    level: Level,
    has: fn(&GpuInfo) -> Option<bool>,
) -> Option<Check> {
    host.gpus().iter().find_map(has)?;
    let remedy = "use a data-centre GPU that is passed through whole, with a current driver";
    Some(match host.gpus().iter().position(|gpu| has(gpu) == Some(false)) {
        None => Check::ok(name, "supported"),
        Some(index) => Check::new(name, level, format!("gpu{index} lacks it"), remedy),
    })
}

fn amd_kernel(host: &NcclHost) -> Option<Check> {
    let kernel = host.kernel();
    (!host.is_nvidia() && is_older(&kernel, "6.8")).then(|| {
        let finding = format!("RCCL wants Linux 6.8 for it, and this is {kernel}");
        Check::warning("virtual memory", finding, "upgrade the kernel")
    })
}

fn peer_access(host: &NcclHost) -> Option<Check> {
    let gpus = host.gpus();
    let mut pairs = (0..gpus.len()).tuple_combinations();
    let (from, to) = pairs.find(|&(from, to)| !gpus[from].reaches.contains(&to))?;
    Some(Check::warning(
        "peer access",
        format!(
            "gpu{from} cannot reach the memory of gpu{to}, so a job that uses both gets no symmetric memory"
        ),
        "use only GPUs that reach each other, or run one rank on each host",
    ))
}

fn partitions(host: &NcclHost) -> Option<Check> {
    let index = host.gpus().iter().position(|gpu| gpu.model.contains("MLOPart"))?;
    host.is_nccl(Release(2, 30, 7)..Release(2, 31, 0)).then(|| {
        let finding =
            format!("gpu{index} is an MLOPart partition, and NCCL 2.30.7 turns GIN off on those");
        Check::blocker("partitions", finding, "use whole GPUs")
    })
}
