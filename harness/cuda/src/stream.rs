//! A non-blocking CUDA stream.

use std::ffi::c_void;
use std::time::Duration;

use anyhow::Result;
use cust::context::{Context, CurrentContext};
use cust::event::{Event, EventFlags};
use cust::stream::{Stream, StreamFlags};
use cust::sys;

use crate::within;

pub(crate) struct CudaStream {
    stream: Stream,
    clock: [Event; 2],
    context: Context,
}

// SAFETY: the driver lets any thread use a stream and its events once their context is current,
// which every method sees to.
unsafe impl Send for CudaStream {}

impl CudaStream {
    pub fn new(context: &Context) -> Result<Self> {
        CurrentContext::set_current(context)?;
        Ok(Self {
            stream: Stream::new(StreamFlags::NON_BLOCKING, None)?,
            clock: [Event::new(EventFlags::DEFAULT)?, Event::new(EventFlags::DEFAULT)?],
            context: context.clone(),
        })
    }

    fn queue(&self, name: &str, call: impl FnOnce(sys::CUstream) -> sys::CUresult) -> Result<()> {
        within(&self.context, name, (), |()| call(self.stream.as_inner()))
    }

    fn mark(&self, event: &Event) -> Result<()> {
        CurrentContext::set_current(&self.context)?;
        Ok(event.record(&self.stream)?)
    }
}

impl gin_device::Stream for CudaStream {
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.queue("cuMemcpyAsync", |on| unsafe { sys::cuMemcpyAsync(to, from, bytes, on) })
    }

    unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.queue("cuMemsetD8Async", |on| unsafe { sys::cuMemsetD8Async(address, 0, bytes, on) })
    }

    unsafe fn launch(
        &self,
        kernel: usize,
        blocks: u32,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let (arguments, extra) = (arguments.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: the caller's promise.
        self.queue("cuLaunchKernel", |on| unsafe {
            sys::cuLaunchKernel(kernel as _, blocks, 1, 1, threads, 1, 1, 0, on, arguments, extra)
        })
    }

    fn synchronize(&self) -> Result<()> {
        CurrentContext::set_current(&self.context)?;
        Ok(self.stream.synchronize()?)
    }

    fn start_clock(&self) -> Result<()> {
        self.mark(&self.clock[0])
    }

    fn stop_clock(&self) -> Result<()> {
        self.mark(&self.clock[1])
    }

    fn read_clock(&self) -> Result<Duration> {
        self.synchronize()?;
        Ok(Duration::from_secs_f32(self.clock[1].elapsed_time_f32(&self.clock[0])? / 1000.0))
    }

    fn raw(&self) -> *mut c_void {
        self.stream.as_inner().cast()
    }
}
