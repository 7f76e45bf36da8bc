//! A non-blocking CUDA stream.

use std::ffi::c_void;
use std::time::Duration;

use anyhow::Result;
use cust::event::{Event, EventFlags};
use cust::stream::{Stream, StreamFlags};
use cust::sys;

use crate::Context;
use crate::graph::CudaGraph;

// The versions in `cust` work only with an option of the kernel module.
unsafe extern "C" {
    fn cuStreamWriteValue32_v2(on: sys::CUstream, to: u64, value: u32, flags: u32)
    -> sys::CUresult;
    fn cuStreamWriteValue64_v2(on: sys::CUstream, to: u64, value: u64, flags: u32)
    -> sys::CUresult;
}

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
        context.enter(|| {
            Ok(Self {
                stream: Stream::new(StreamFlags::NON_BLOCKING, None)?,
                clock: [Event::new(EventFlags::DEFAULT)?, Event::new(EventFlags::DEFAULT)?],
                context: context.clone(),
            })
        })
    }

    fn queue(&self, name: &str, call: impl FnOnce(sys::CUstream) -> sys::CUresult) -> Result<()> {
        self.context.call(name, (), |()| call(self.stream.as_inner()))
    }

    fn mark(&self, event: &Event) -> Result<()> {
        self.context.enter(|| Ok(event.record(&self.stream)?))
    }
}

impl gin_device::Stream for CudaStream {
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.queue("cuMemcpyAsync", |on| unsafe { sys::cuMemcpyAsync(to, from, bytes, on) })
    }

    unsafe fn copy_word(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.queue("cuStreamWriteValue", |on| unsafe {
            match bytes {
                4 => cuStreamWriteValue32_v2(on, to, (from as *const u32).read_unaligned(), 0),
                _ => cuStreamWriteValue64_v2(on, to, (from as *const u64).read_unaligned(), 0),
            }
        })
    }

    unsafe fn copy_rows(&self, to: u64, from: u64, width: usize, pitch: usize) -> Result<()> {
        let rows = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_HOST,
            srcHost: from as _,
            srcDevice: 0,
            srcArray: std::ptr::null_mut(),
            srcPitch: pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
            dstHost: std::ptr::null_mut(),
            dstDevice: to,
            dstArray: std::ptr::null_mut(),
            dstPitch: width,
            WidthInBytes: width,
            Height: 2,
        };
        // SAFETY: the caller's promise.
        self.queue("cuMemcpy2DAsync", |on| unsafe { sys::cuMemcpy2DAsync_v2(&rows, on) })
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
        self.context.enter(|| Ok(self.stream.synchronize()?))
    }

    fn start_clock(&self) -> Result<()> {
        self.mark(&self.clock[0])
    }

    fn stop_clock(&self) -> Result<()> {
        self.mark(&self.clock[1])
    }

    fn read_clock(&self) -> Result<Duration> {
        self.synchronize()?;
        let millis = self.context.enter(|| Ok(self.clock[1].elapsed_time_f32(&self.clock[0])?))?;
        Ok(Duration::from_secs_f32(millis / 1000.0))
    }

    fn begin_capture(&self) -> Result<()> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is live.
        self.queue("cuStreamBeginCapture", |on| unsafe { sys::cuStreamBeginCapture_v2(on, mode) })
    }

    fn end_capture(&self) -> Result<Box<dyn gin_device::Graph>> {
        Ok(Box::new(CudaGraph::captured_on(self.stream.as_inner(), &self.context)?))
    }

    fn raw(&self) -> *mut c_void {
        self.stream.as_inner().cast()
    }
}
