//! A CUDA context that any thread may call into.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use cust::device::Device;
use cust::sys;

use crate::check;

#[derive(Clone)]
pub(crate) struct Context {
    raw: sys::CUcontext,
    /// Keeps a primary context alive. Any other lives as long as the process.
    primary: Option<Arc<cust::context::Context>>,
}

// SAFETY: the driver lets any number of threads use a context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// The one that the CUDA runtime uses. It becomes this thread's.
    pub fn primary(device: Device) -> Result<Self> {
        let primary =
            cust::context::Context::new(device).context("cannot create a CUDA context")?;
        Ok(Self { raw: primary.as_raw(), primary: Some(Arc::new(primary)) })
    }

    /// A new one. This thread's stays as it was.
    pub fn separate(device: Device) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: both only write the handle, and the second pops what the first has pushed.
        unsafe {
            check("cuCtxCreate", sys::cuCtxCreate_v2(&mut raw, 0, device.as_raw()))?;
            check("cuCtxPopCurrent", sys::cuCtxPopCurrent_v2(&mut raw))?;
        }
        Ok(Self { raw, primary: None })
    }

    /// # Safety
    /// The context must outlive this.
    pub unsafe fn borrowed(raw: sys::CUcontext) -> Self {
        Self { raw, primary: None }
    }

    pub fn raw(&self) -> sys::CUcontext {
        self.raw
    }

    /// Runs `work` in this context, and gives the thread its own back.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is live.
        check("cuCtxPushCurrent", unsafe { sys::cuCtxPushCurrent_v2(self.raw) })?;
        // In the default mode, waiting for any stream ends a capture that another thread has begun.
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        let is_guest = self.primary.is_none();
        // SAFETY: it swaps this thread's mode with that value.
        let mut swap_mode =
            || is_guest.then(|| unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) });
        swap_mode();
        let result = work();
        swap_mode();
        // SAFETY: it pops the context just pushed, and only writes the handle.
        unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
        result
    }

    /// Makes `call` in this context, and gives what it wrote.
    pub fn call<T>(
        &self,
        name: &str,
        mut result: T,
        call: impl FnOnce(&mut T) -> sys::CUresult,
    ) -> Result<T> {
        self.enter(|| check(name, call(&mut result))).map(|()| result)
    }
}
