//! NVIDIA's driver.

mod context;
mod graph;
mod pointer;
mod query;
mod segments;
mod stream;

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result, bail};
use cust::device::Device;
use cust::module::Module;
use cust::{CudaFlags, sys};
use gin_api::Segment;
use gin_device::{Driver, IpcHandle, Stream};
use nvml_wrapper::Nvml;

use context::Context;
pub use pointer::{allocation_id, export_allocation, gpu_of};
pub use query::gpus;

fn check(call: &str, result: sys::CUresult) -> Result<()> {
    match result {
        sys::CUresult::CUDA_SUCCESS => Ok(()),
        error => bail!("{call} returned CUDA error {}", error as u32),
    }
}

fn start() -> Result<()> {
    cust::init(CudaFlags::empty()).context("the CUDA driver does not start")
}

struct Cuda {
    context: Context,
    nvml: OnceLock<Option<Nvml>>,
}

/// Makes GPU `index` this thread's, in the primary context that the library uses too.
pub fn open(index: usize) -> Result<Arc<dyn Driver>> {
    open_in(index, Context::primary)
}

/// GPU `index` in a context of its own. A program's `cudaMemcpy` or `cudaFree` locks the program's
/// context until its kernels end, and they may be waiting for copies that are made through this.
pub fn open_apart(index: usize) -> Result<Arc<dyn Driver>> {
    open_in(index, Context::separate)
}

fn open_in(index: usize, context: fn(Device) -> Result<Context>) -> Result<Arc<dyn Driver>> {
    start()?;
    let context = context(Device::get_device(index.try_into()?)?)?;
    Ok(Arc::new(Cuda { context, nvml: OnceLock::new() }))
}

impl Cuda {
    /// Releasing fails only in a context that is already broken, which other calls report.
    fn release(&self, call: impl FnOnce() -> sys::CUresult) {
        let _ = self.context.call("a release", (), |()| call());
    }
}

impl Driver for Cuda {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        // SAFETY: it only writes the address.
        self.context.call("cuMemAlloc", 0, |at| unsafe { sys::cuMemAlloc_v2(at, bytes as usize) })
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<u64> {
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: it only writes the address.
        let allocate = |at: &mut _| unsafe { sys::cuMemHostAlloc(at, bytes as usize, flags) };
        Ok(self.context.call("cuMemHostAlloc", std::ptr::null_mut(), allocate)? as u64)
    }

    fn allocate_segments(&self, wanted: &[Segment]) -> Result<u64> {
        segments::allocate(&self.context, wanted)
    }

    unsafe fn free_segments(&self, address: u64, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { segments::free(&self.context, address, count) }
    }

    fn export(&self, allocation: u64) -> Result<IpcHandle> {
        pointer::export(&self.context, allocation)
    }

    fn import(&self, handle: IpcHandle) -> Result<u64> {
        let handle = sys::CUipcMemHandle { reserved: handle.map(|byte| byte as _) };
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        // SAFETY: the driver checks the handle, and only writes the address.
        let import = |at: &mut _| unsafe { sys::cuIpcOpenMemHandle_v2(at, handle, flags) };
        self.context.call("cuIpcOpenMemHandle", 0, import)
    }

    unsafe fn pin(&self, address: u64, bytes: usize) -> Result<u64> {
        let (on_host, mapped) = (address as *mut c_void, sys::CU_MEMHOSTREGISTER_DEVICEMAP);
        // SAFETY: the caller's promise.
        unsafe {
            let register = |_: &mut _| sys::cuMemHostRegister_v2(on_host, bytes, mapped);
            self.context.call("cuMemHostRegister", (), register)?;
            let find = |at: &mut _| sys::cuMemHostGetDevicePointer_v2(at, on_host, 0);
            self.context.call("cuMemHostGetDevicePointer", 0, find)
        }
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller's promise.
        self.release(|| unsafe { sys::cuMemFree_v2(address) });
    }

    unsafe fn free_pinned(&self, address: u64) {
        // SAFETY: the caller's promise.
        self.release(|| unsafe { sys::cuMemFreeHost(address as *mut c_void) });
    }

    unsafe fn close_import(&self, address: u64) {
        // SAFETY: the caller's promise.
        self.release(|| unsafe { sys::cuIpcCloseMemHandle(address) });
    }

    fn unpin(&self, address: u64) {
        // SAFETY: the driver looks the address up, and the memory itself stays.
        self.release(|| unsafe { sys::cuMemHostUnregister(address as *mut c_void) });
    }

    fn enable_peer(&self, other: usize) -> Result<()> {
        let other = Context::primary(Device::get_device(other.try_into()?)?)?;
        // SAFETY: both contexts are live.
        let enable = |_: &mut _| unsafe { sys::cuCtxEnablePeerAccess(other.raw(), 0) };
        self.context.call("cuCtxEnablePeerAccess", (), enable)
    }

    fn stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::CudaStream::new(&self.context)?))
    }

    fn load(&self, image: &[u8], name: &str) -> Result<usize> {
        self.context.enter(|| {
            let module = Box::leak(Box::new(Module::from_cubin(image, &[])?));
            Ok(module.get_function(name)?.to_raw() as usize)
        })
    }

    fn used_bytes(&self) -> Result<u64> {
        let nvml = self.nvml.get_or_init(|| Nvml::init().ok());
        if let Some(own) = nvml.as_ref().and_then(query::own_bytes) {
            return Ok(own);
        }
        // In a container NVML may not know this process's id, which leaves the whole GPU's figure.
        let (free, total) = self.context.enter(|| Ok(cust::memory::mem_get_info()?))?;
        Ok((total - free) as u64)
    }
}
