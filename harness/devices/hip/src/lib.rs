//! AMD's runtime.

mod clock;
mod graph;
#[cfg(test)]
mod header_check;
mod query;
mod queues;
mod stream;
mod sys;

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Result, bail};
use gin_device::{Driver, IpcHandle, Stream};

pub use query::gpus;

fn check(call: &str, result: sys::hipError_t) -> Result<()> {
    if result == sys::hipError_t::hipSuccess {
        return Ok(());
    }
    // SAFETY: the name is a constant of the runtime's.
    let name = unsafe { CStr::from_ptr(sys::hipGetErrorName(result)) };
    bail!("{call} returned {}", name.to_string_lossy())
}

/// A GPU, by its index.
#[derive(Clone, Copy)]
struct Hip(c_int);

/// Makes GPU `index` this thread's.
pub fn open(index: usize) -> Result<Arc<dyn Driver>> {
    let gpu = Hip(index.try_into()?);
    gpu.enter()?;
    Ok(Arc::new(gpu))
}

impl Hip {
    fn enter(self) -> Result<()> {
        // SAFETY: the runtime checks the index.
        check("hipSetDevice", unsafe { sys::hipSetDevice(self.0) })
    }

    /// Makes a call on this GPU, and gives the pointer that it wrote.
    fn make<T>(
        self,
        name: &str,
        call: impl FnOnce(&mut *mut T) -> sys::hipError_t,
    ) -> Result<*mut T> {
        self.enter()?;
        let mut made = null_mut();
        check(name, call(&mut made)).map(|()| made)
    }

    fn call(self, name: &str, call: impl FnOnce() -> sys::hipError_t) -> Result<()> {
        self.enter().and_then(|()| check(name, call()))
    }

    /// Releasing fails only on a device that is already broken, which other calls report.
    fn release(self, call: impl FnOnce() -> sys::hipError_t) {
        let _ = self.call("a release", call);
    }
}

impl Driver for Hip {
    /// Fine-grained, or a running kernel would not see what copies and peers write.
    fn allocate(&self, bytes: u64) -> Result<u64> {
        // SAFETY: it only writes the address.
        let allocate = |at: &mut _| unsafe {
            sys::hipExtMallocWithFlags(at, bytes as usize, sys::hipDeviceMallocFinegrained)
        };
        Ok(self.make("hipExtMallocWithFlags", allocate)? as u64)
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<u64> {
        let flags =
            sys::hipHostMallocPortable | sys::hipHostMallocMapped | sys::hipHostMallocCoherent;
        // SAFETY: it only writes the address.
        let allocate = |at: &mut _| unsafe { sys::hipHostMalloc(at, bytes as usize, flags) };
        Ok(self.make("hipHostMalloc", allocate)? as u64)
    }

    fn export(&self, allocation: u64) -> Result<IpcHandle> {
        let mut handle = sys::hipIpcMemHandle_t { reserved: [0; 64] };
        // SAFETY: the runtime looks the address up, and only writes the handle.
        self.call("hipIpcGetMemHandle", || unsafe {
            sys::hipIpcGetMemHandle(&mut handle, allocation as _)
        })?;
        Ok(handle.reserved.map(|byte| byte as u8))
    }

    fn import(&self, handle: IpcHandle) -> Result<u64> {
        let handle = sys::hipIpcMemHandle_t { reserved: handle.map(|byte| byte as _) };
        // SAFETY: the runtime checks the handle, and only writes the address.
        let import = |at: &mut _| unsafe {
            sys::hipIpcOpenMemHandle(at, handle, sys::hipIpcMemLazyEnablePeerAccess)
        };
        Ok(self.make("hipIpcOpenMemHandle", import)? as u64)
    }

    unsafe fn pin(&self, address: u64, bytes: usize) -> Result<u64> {
        let on_host = address as *mut c_void;
        // SAFETY: the caller's promise.
        unsafe {
            self.call("hipHostRegister", || {
                sys::hipHostRegister(on_host, bytes, sys::hipHostRegisterMapped)
            })?;
            Ok(self.make("hipHostGetDevicePointer", |at| {
                sys::hipHostGetDevicePointer(at, on_host, 0)
            })? as u64)
        }
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller's promise.
        self.release(|| unsafe { sys::hipFree(address as _) });
    }

    unsafe fn free_pinned(&self, address: u64) {
        // SAFETY: the caller's promise.
        self.release(|| unsafe { sys::hipHostFree(address as _) });
    }

    unsafe fn close_import(&self, address: u64) {
        // SAFETY: the caller's promise.
        self.release(|| unsafe { sys::hipIpcCloseMemHandle(address as _) });
    }

    fn unpin(&self, address: u64) {
        // SAFETY: the runtime looks the address up, and the memory itself stays.
        self.release(|| unsafe { sys::hipHostUnregister(address as _) });
    }

    fn enable_peer(&self, other: usize) -> Result<()> {
        // SAFETY: the runtime checks the index.
        self.call("hipDeviceEnablePeerAccess", || unsafe {
            sys::hipDeviceEnablePeerAccess(other as c_int, 0)
        })
    }

    fn stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::HipStream::new(*self)?))
    }

    fn load(&self, image: &[u8], name: &str) -> Result<usize> {
        // The runtime may load lazily, so the image stays as long as the module.
        let (image, name) = (image.to_vec().leak(), CString::new(name)?);
        // SAFETY: the image is the compiler's, the name is terminated, and the module is new.
        unsafe {
            let module = self.make("hipModuleLoadData", |it| {
                sys::hipModuleLoadData(it, image.as_ptr().cast())
            })?;
            clock::calibrate(*self, module)?;
            let find = |it: &mut _| sys::hipModuleGetFunction(it, module, name.as_ptr());
            Ok(self.make("hipModuleGetFunction", find)? as usize)
        }
    }

    fn used_bytes(&self) -> Result<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: it only writes the two sizes.
        self.call("hipMemGetInfo", || unsafe { sys::hipMemGetInfo(&mut free, &mut total) })?;
        Ok((total - free) as u64)
    }
}
