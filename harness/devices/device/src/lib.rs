//! Where kernels run: the CPU, or a GPU behind a vendor's [`Driver`].

mod builder;
mod cache;
mod compiler;
mod copier;
pub mod copies;
mod detour;
mod driver;
mod gpu;
mod headers;
mod held;
mod host;
mod images;
mod parallel;
mod staging;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::Backend;
use gin_api::target::{Address, Program};
use gin_kernels::abi::Outcome;
use gin_kernels::{DeviceCode, Kernel};
use gin_nic::core::Memory;

pub use builder::{Builder, EDITED_HEADERS};
pub use compiler::{Compiler, Vendor};
pub use copier::Copier;
pub use detour::Detour;
pub use driver::{Driver, GpuInfo, Graph, IpcHandle, PeerLink, Stream};
pub use gpu::{Gpu, StagedKernel};
pub use headers::{BackendHeaders, Edit, Headers};
pub use host::Host;
pub use images::{BuiltImages, Images};
pub use parallel::in_parallel;
pub use watchdog::watch_kernel;

const TIMED_COPIES: usize = 5;

/// Memory that kernels can reach for as long as this lives.
pub trait Buffer: Send + Sync {
    fn address(&self) -> Address;
    fn bytes(&self) -> u64;

    /// What another process of this host needs for [`Device::import`].
    fn key(&self) -> Result<String>;

    /// The address of `bytes` bytes at `offset`, if they are all inside.
    fn range(&self, offset: u64, bytes: u64) -> Result<Address> {
        let inside = offset.checked_add(bytes).is_some_and(|end| end <= self.bytes());
        ensure!(inside, "{bytes} bytes at offset {offset} are outside the allocation");
        Ok(self.address() + offset)
    }
}

pub trait Device {
    /// Zeroed device memory.
    fn allocate(&self, bytes: u64) -> Result<Arc<dyn Buffer>>;

    /// Zeroed, page-aligned host memory, which kernels reach at the same address.
    fn allocate_mailbox(&self, bytes: u64) -> Result<Arc<dyn Buffer>>;

    /// Maps another process's buffer, which must outlive the mapping.
    fn import(&self, key: &str) -> Result<Arc<dyn Buffer>>;

    /// The NIC's way into device memory.
    fn memory(&self) -> Arc<dyn Memory>;

    /// # Safety
    /// The range must be live device memory.
    unsafe fn read(&self, address: Address, into: &mut [u8]) -> Result<()>;

    /// # Safety
    /// `bytes` bytes at `from` must be readable, and as many at `address` live device memory.
    unsafe fn write(&self, address: Address, from: *const u8, bytes: usize) -> Result<()>;

    /// As [`gin_api::target::Comm::prepare`].
    fn prepare(&self, backend: Backend, code: &[DeviceCode]) -> Result<()>;

    /// Runs a case's own `kernel`, or else the interpreter, to its end.
    ///
    /// # Safety
    /// `kernel_comm` must point to a `KernelComm` of `backend`, as this device's kernels take it. Every
    /// window, range, context and cell that `program` names must exist, and its steps must be the
    /// arguments of `kernel` if there is one.
    unsafe fn launch(
        &self,
        kernel_comm: *const u8,
        backend: Backend,
        kernel: Option<&'static Kernel>,
        program: &Program,
    ) -> Result<Vec<Outcome>>;

    /// Bytes of device memory in use.
    fn used_bytes(&self) -> Result<u64>;

    /// The shortest of a few plain copies of `bytes` bytes from pinned host memory.
    fn time_copy(&self, bytes: u64) -> Result<Duration>;
}
