//! What differs between the kernels of GIN and those of NVSHMEM's API.

use anyhow::{Result, ensure};

pub struct KernelApi {
    /// Its variant of `gin_kernels::Api`.
    pub name: &'static str,
    /// What a kernel's definition starts with.
    pub opening: &'static str,
    /// What its kernels are written with.
    pub headers: &'static [&'static str],
    /// The types of parameter in those, which have the same names in `gin_api::kernel`.
    pub types: &'static [&'static str],
    /// More of them, which are in `gin_api::shmem`.
    pub shmem_types: &'static [&'static str],
    /// The type of a launch's first argument.
    pub comm: &'static str,
    /// A call that is left open for the body of a lambda. That gets the index `first`.
    pub runner: &'static str,
    /// What a kernel is given before its own parameters.
    pub implied: &'static [&'static str],
    /// How many kernels share one run of a GPU's compiler.
    pub batch: usize,
}

pub const GIN: KernelApi = KernelApi {
    name: "Gin",
    opening: "\nCASE_KERNEL(",
    headers: &["case_kernel.h", "uneven.h"],
    types: &[
        "Span",
        "Written",
        "Holds",
        "Arrives",
        "Peer",
        "Awaited",
        "Completion",
        "Barrier",
        "Answer",
        "Form",
    ],
    shmem_types: &[],
    comm: "KernelComm",
    runner: "runCaseKernel(kernelComm.comm, launch, [&](int context, uint32_t first)",
    implied: &["kernelComm.comm", "context"],
    // The compiler takes a second to read the headers.
    batch: 4,
};

const SHMEM: KernelApi = KernelApi {
    name: "Shmem",
    opening: "\nSHMEM_KERNEL(",
    headers: &["shmem_kernel.h"],
    types: &[
        "Span",
        "Written",
        "Holds",
        "Arrives",
        "Peer",
        "Completion",
        "Answer",
        "Coop",
        "ValueType",
        "AtomicOp",
        "SignalOp",
        "Order",
        "Comparison",
        "Quorum",
    ],
    shmem_types: &["Flags", "Pieces", "ShmemTeam"],
    comm: "ShmemComm",
    runner: "runShmemKernel(kernelComm, launch, [&](uint32_t first)",
    implied: &[],
    // The headers take several seconds, and each batch is linked with the library as well.
    batch: usize::MAX,
};

/// The API of the kernels in `source`.
pub fn api_of(source: &str) -> Result<&'static KernelApi> {
    let [has_gin, has_shmem] = [GIN.opening, SHMEM.opening].map(|it| source.contains(it));
    ensure!(!(has_gin && has_shmem), "a file cannot have both CASE_KERNEL and SHMEM_KERNEL");
    Ok(if has_shmem { &SHMEM } else { &GIN })
}
