//! How a NIC, or the CPU, reaches GPU memory.

use gin_device::GpuInfo;
use gin_provider::doctor::version::is_older;
use gin_provider::doctor::{Check, Level};

use super::host::NcclHost;
use super::ports::{FIRST_WITH_SOCKET_GIN, without_rdma};
use crate::nccl::release::Release;

const NAME: &str = "peer memory or DMA-BUF";
/// What a GPU has without a large BAR.
const SMALL_APERTURE: u64 = 256 << 20;

pub fn checks(host: &NcclHost) -> Vec<Check> {
    if host.has_efa() {
        return Vec::new();
    }
    let has_nic = !host.machine.rdma.is_empty();
    [has_nic.then(|| nic_access(host)), aperture(host), gdrcopy(host)]
        .into_iter()
        .flatten()
        .collect()
}

/// The kernel module that gives NICs this vendor's memory.
fn peer_memory<'a>(host: &NcclHost<'a>) -> Option<&'a str> {
    host.machine.peer_memory.as_deref().filter(|module| (*module == "amdkfd") != host.is_nvidia())
}

fn nic_access(host: &NcclHost) -> Check {
    // NCCL has DMA-BUF on by default, and RCCL off.
    let is_allowed = host.number("NCCL_DMABUF_ENABLE").map_or(host.is_nvidia(), |value| value != 0);
    let dma_buf = is_allowed && host.gpus().iter().any(|gpu| gpu.dma_buf == Some(true));
    let remedy = if host.is_nvidia() {
        "modprobe nvidia_peermem; or for DMA-BUF use the open kernel driver, and have NCCL_DMABUF_ENABLE=1"
    } else {
        "install ROCm's amdgpu driver after the NIC's, or set NCCL_DMABUF_ENABLE=1"
    };
    let (kernel, gpu_was_asked) =
        (host.kernel(), host.gpus().iter().any(|gpu| gpu.dma_buf.is_some()));
    let oldest_kernel = if host.takes_gdaki() { "6.1" } else { "5.12" };
    match (peer_memory(host), dma_buf) {
        (Some("nv_peer_mem"), false) if host.takes_gdaki() => {
            // Later releases notice, and take the proxy unless they are told not to.
            let falls_back = host.asked_backend().is_none() && host.is_nccl(Release(2, 29, 7)..);
            let level = if falls_back { Level::Warning } else { Level::Blocker };
            Check::new(
                NAME,
                level,
                "there is only the old nv_peer_mem, which GDAKI cannot use",
                remedy,
            )
        }
        (Some(module), true) => Check::ok(NAME, format!("{module} and DMA-BUF")),
        (Some(module), false) => Check::ok(NAME, module),
        (None, true) if is_older(&kernel, oldest_kernel) => {
            let finding = format!(
                "there is only DMA-BUF, for which this backend needs Linux {oldest_kernel}, and this is {kernel}"
            );
            let module = if host.is_nvidia() {
                "modprobe nvidia_peermem"
            } else {
                "load amdgpu's peer memory"
            };
            Check::warning(NAME, finding, format!("upgrade the kernel, or {module}"))
        }
        (None, true) => Check::ok(NAME, "DMA-BUF"),
        (None, false) if is_allowed && !gpu_was_asked => Check::warning(
            NAME,
            "there is no peer memory, and no GPU could be asked about DMA-BUF",
            remedy,
        ),
        (None, false) => {
            let level = if gpu_was_asked { without_rdma(host) } else { Level::Warning };
            Check::new(NAME, level, "neither was found, so no NIC can reach GPU memory", remedy)
        }
    }
}

/// A NIC reaches GPU memory only through this aperture, so all windows together must fit in it.
fn aperture(host: &NcclHost) -> Option<Check> {
    let is_small = |bytes: &u64| (1..=SMALL_APERTURE).contains(bytes) && !host.ports().is_empty();
    let small = |(index, gpu): (usize, &GpuInfo)| Some((index, gpu.bar_bytes.filter(is_small)?));
    let (index, bytes) = host.gpus().iter().enumerate().find_map(small)?;
    let finding = format!("a NIC can map only {} MiB of the memory of gpu{index}", bytes >> 20);
    Some(Check::warning(
        "PCI aperture",
        finding,
        "keep windows small, or turn resizable BAR on in the firmware's settings",
    ))
}

/// Of the library's own backends, only the proxy over sockets needs it.
fn gdrcopy(host: &NcclHost) -> Option<Check> {
    const NAME: &str = "GDRCopy";
    let needs_it = host.ports().is_empty() && host.is_nccl(FIRST_WITH_SOCKET_GIN..);
    let absent = host.objection_to_device("gdrdrv");
    if !needs_it {
        let found = if absent.is_some() {
            "absent; InfiniBand and RoCE do not need it"
        } else {
            "/dev/gdrdrv is there"
        };
        return (host.is_nvidia() && !host.ports().is_empty()).then(|| Check::ok(NAME, found));
    }
    Some(match absent.or_else(|| host.loader.open(&["libgdrapi.so.2", "libgdrapi.so"]).err()) {
        Some(lack) => {
            let remedy = "without RDMA, NCCL runs GIN over sockets, which needs it; install GDRCopy and load gdrdrv";
            Check::warning(NAME, lack, remedy)
        }
        None => Check::ok(NAME, "/dev/gdrdrv and libgdrapi are there"),
    })
}
