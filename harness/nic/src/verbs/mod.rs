//! The soft NIC as an InfiniBand adapter: the functions of `libibverbs` and `libmlx5`.
//!
//! A process preloads `gin-tests-verbs`, which exports those functions and [`preload::route`]s each
//! call. Whatever holds the NIC calls [`install`], and exports [`gin_tests_verbs`] so that it is found.

#[cfg(rdma_core)]
mod boundary;
pub mod cuda_hooks;
#[cfg(rdma_core)]
mod dma_buf;
#[cfg(rdma_core)]
mod error;
#[cfg(rdma_core)]
mod events;
mod fork;
mod handles;
#[cfg(rdma_core)]
mod hca;
#[cfg(rdma_core)]
mod host_memory;
#[cfg(rdma_core)]
mod ibv;
pub mod mapping_hooks;
#[cfg(rdma_core)]
pub mod mlx5;
pub mod port;
pub mod preload;
pub mod refusals;
mod subnet;
pub mod sysfs;
#[cfg(rdma_core)]
mod table;

/// rdma-core's layouts and constants.
#[cfg(rdma_core)]
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/sys.rs"));
}

use std::ffi::{CStr, c_char, c_int};

use crate::core::GpuMemory;
use anyhow::Result;
use parking_lot::Mutex;

pub use port::{Link, Mtu, Port};
pub use subnet::Subnet;

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

/// The name under which programs find the adapter.
pub const DEVICE_NAME: &str = "mlx5_soft";

/// What the adapter is made from.
pub struct Setup {
    pub subnet: Subnet,
    pub port: Port,
    pub gpu_memory: GpuMemory,
    /// Whether the library has been told that the GPU needs a flush. What a DevX queue reads into
    /// the GPU then stays out of sight until that queue flushes.
    pub gpu_needs_flush: bool,
    /// Whether faults leave alone what does not land in a GPU, such as NCCL's own messages.
    pub spares_host_memory: bool,
}

type Start = Box<dyn FnOnce() -> Result<Setup> + Send>;

static START: Mutex<Option<Start>> = Mutex::new(None);

/// `start` runs when the program first asks for its devices. Until this call, it has none.
pub fn install(start: impl FnOnce() -> Result<Setup> + Send + 'static) {
    *START.lock() = Some(Box::new(start));
}

/// What `gin-tests-verbs` asks of whatever holds the NIC.
#[repr(C)]
pub struct Implementation {
    /// The function of that name, which may only refuse. 0 if the name is not exported.
    pub function: unsafe extern "C" fn(name: *const c_char) -> usize,
    /// Whether a pointer is one that the adapter has handed out.
    pub owns: extern "C" fn(handle: usize) -> bool,
    pub is_in_doorbell_page: extern "C" fn(address: usize) -> bool,
    /// Is told that a DMA-BUF stands for a range of the program's addresses.
    pub note_dma_buf: extern "C" fn(descriptor: c_int, address: u64, bytes: u64),
}

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static gin_tests_verbs: Implementation = IMPLEMENTATION;

const IMPLEMENTATION: Implementation =
    Implementation { function, owns: handles::is_live, is_in_doorbell_page, note_dma_buf };

extern "C" fn is_in_doorbell_page(_address: usize) -> bool {
    #[cfg(rdma_core)]
    return mlx5::doorbell::is_in_page(_address);
    #[cfg(not(rdma_core))]
    false
}

extern "C" fn note_dma_buf(_descriptor: c_int, _address: u64, _bytes: u64) {
    #[cfg(rdma_core)]
    dma_buf::note_export(_descriptor, _address, _bytes);
}

/// # Safety
/// `name` must be a C string.
unsafe extern "C" fn function(name: *const c_char) -> usize {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default();
    #[cfg(rdma_core)]
    if let Some(function) = table::function(name) {
        return function as usize;
    }
    refusals::function(name).map_or(0, |function| function as usize)
}
