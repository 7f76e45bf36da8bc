//! Finding out which backend NVSHMEM has really taken. If the one that was asked for does not start, it
//! carries on with another, and at most prints a line.

use std::ffi::c_void;

use anyhow::{Context, Result, bail};
use gin_api::Api;
use gin_api::kernel::Kernel;
use gin_api::target::{Program, Transport};
use gin_device::{Device, Gpu};
use gin_kernels::abi::{ShmemComm, Step, WIDEST_WARP};
use strum::VariantArray;

use crate::nvshmem::backend::Backend;
use crate::nvshmem::install::plugin_name;

/// One kernel serves every backend, so all are compiled and loaded under this one.
pub(super) const ANY_BACKEND: gin_api::Backend = gin_api::Backend::NONE;
/// NVSHMEM's kernels make no use of their first argument.
pub(super) const NO_COMM: &ShmemComm = &ShmemComm { state: std::ptr::null() };
/// The proxy's ring has 4 MiB, and a scalar put takes 24 bytes.
const PROXY_DEPTH: u64 = (4 << 20) / 24;
/// By default the GPU has two queue pairs of 1024 requests for each peer.
const GPU_DEPTH: u64 = 2 * 1024;

extern "C" fn not_for_the_cpu(_: *const c_void, _: *const c_void, _: u32) {}

pub(super) static PROBE: Kernel = Kernel {
    name: "probe_transport",
    api: Api::Shmem,
    file: "probe.cu",
    source: include_str!("probe.cu"),
    parameters: &[],
    entry: "",
    symbol: "gin_probe_transport",
    batch: "",
    on_cpu: not_for_the_cpu,
};

/// Fails unless the library has taken the backend that its variables ask for, or needs none.
pub(super) fn ask(gpu: &Gpu, local_pes: usize, ranks: usize) -> Result<Transport> {
    let taken = if local_pes == ranks {
        Backend::P2p
    } else {
        let program =
            Program { steps: vec![Step::default()], block_ends: vec![1], threads: WIDEST_WARP };
        let comm = std::ptr::from_ref(NO_COMM).cast();
        // SAFETY: the kernel reads only its one step, and writes only that step's outcome.
        let outcomes = unsafe { gpu.launch(comm, ANY_BACKEND, Some(&PROBE), &program) }?;
        let maps = std::fs::read_to_string("/proc/self/maps")?;
        settle(Backend::asked_by(|name| std::env::var(name).ok()), outcomes[0].value, &maps)?
    };
    Ok(Transport {
        backend: gin_api::Backend(taken.number() as i32),
        local_pes,
        queue_depth: if taken.has_proxy() { PROXY_DEPTH } else { GPU_DEPTH },
    })
}

/// `probed` is the probe's answer, and `maps` lists the process's files. The library unloads a plugin that
/// does not start.
fn settle(asked: Option<Backend>, probed: u64, maps: &str) -> Result<Backend> {
    let is_loaded = |it: &&Backend| it.has_proxy() && maps.contains(&plugin_name(&it.transport()));
    let taken = match probed {
        0 => *Backend::VARIANTS
            .iter()
            .find(is_loaded)
            .context("NVSHMEM has no transport to other nodes")?,
        1 => Backend::Ibgda,
        2 => Backend::GpunetioGdaki,
        other => {
            bail!("NVSHMEM's kernels use a transport that the suite does not know, number {other}")
        }
    };
    match asked.filter(|asked| *asked != taken) {
        Some(asked) => bail!("NVSHMEM was asked for {asked}, but has fallen back to {taken}"),
        None => Ok(taken),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fall_back_is_an_error_that_names_both_backends() {
        let ibrc = "7f00-7f01 r-xp 0 0:1 2 /lib/nvshmem_transport_ibrc.so.7";
        let both = format!("{ibrc}\n/lib/nvshmem_transport_ibgda.so.7");
        let gpunetio = "/lib/nvshmem_transport_gpunetio.so.7";
        assert_eq!(settle(Some(Backend::Ibrc), 0, ibrc).unwrap(), Backend::Ibrc);
        assert_eq!(settle(Some(Backend::Ibgda), 1, &both).unwrap(), Backend::Ibgda);
        let error = |asked, maps| settle(Some(asked), 0, maps).unwrap_err().to_string();
        assert!(error(Backend::Ibgda, &both).ends_with("for ibgda, but has fallen back to ibrc"));
        assert!(error(Backend::GpunetioGdaki, gpunetio).ends_with("fallen back to gpunetio"));
        assert!(error(Backend::Ibdevx, "").contains("no transport"));
    }
}
