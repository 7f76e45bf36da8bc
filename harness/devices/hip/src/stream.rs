//! A non-blocking HIP stream.

use std::ffi::c_void;
use std::time::Duration;

use anyhow::Result;

use crate::graph::HipGraph;
use crate::{Hip, sys};

pub(crate) struct HipStream {
    gpu: Hip,
    stream: sys::hipStream_t,
    clock: [sys::hipEvent_t; 2],
}

// SAFETY: the runtime lets any thread use a stream and its events.
unsafe impl Send for HipStream {}

impl HipStream {
    pub fn new(gpu: Hip) -> Result<Self> {
        // SAFETY: each only writes its handle.
        unsafe {
            let create = |it: &mut _| sys::hipStreamCreateWithFlags(it, sys::hipStreamNonBlocking);
            let event = || gpu.make("hipEventCreate", |it| sys::hipEventCreate(it));
            let stream = gpu.make("hipStreamCreateWithFlags", create)?;
            Ok(Self { gpu, stream, clock: [event()?, event()?] })
        }
    }

    fn mark(&self, end: usize) -> Result<()> {
        // SAFETY: the event and the stream are this value's own.
        self.gpu
            .call("hipEventRecord", || unsafe { sys::hipEventRecord(self.clock[end], self.stream) })
    }
}

impl Drop for HipStream {
    fn drop(&mut self) {
        // SAFETY: these are the last uses of this value's own handles.
        unsafe {
            self.clock.iter().for_each(|&event| self.gpu.release(|| sys::hipEventDestroy(event)));
            self.gpu.release(|| sys::hipStreamDestroy(self.stream));
        }
    }
}

impl gin_device::Stream for HipStream {
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        let kind = sys::hipMemcpyKind::hipMemcpyDefault;
        // SAFETY: the caller's promise.
        self.gpu.call("hipMemcpyAsync", || unsafe {
            sys::hipMemcpyAsync(to as _, from as _, bytes, kind, self.stream)
        })
    }

    unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.gpu.call("hipMemsetAsync", || unsafe {
            sys::hipMemsetAsync(address as _, 0, bytes, self.stream)
        })
    }

    unsafe fn launch(
        &self,
        kernel: usize,
        blocks: u32,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let (on, arguments, extra) = (self.stream, arguments.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: the caller's promise.
        self.gpu.call("hipModuleLaunchKernel", || unsafe {
            sys::hipModuleLaunchKernel(
                kernel as _,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                on,
                arguments,
                extra,
            )
        })
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is this value's own.
        self.gpu.call("hipStreamSynchronize", || unsafe { sys::hipStreamSynchronize(self.stream) })
    }

    fn start_clock(&self) -> Result<()> {
        self.mark(0)
    }

    fn stop_clock(&self) -> Result<()> {
        self.mark(1)
    }

    fn read_clock(&self) -> Result<Duration> {
        self.synchronize()?;
        let ([start, stop], mut millis) = (self.clock, 0.0);
        // SAFETY: it only writes `millis`.
        self.gpu.call("hipEventElapsedTime", || unsafe {
            sys::hipEventElapsedTime(&mut millis, start, stop)
        })?;
        Ok(Duration::from_secs_f32(millis / 1000.0))
    }

    fn begin_capture(&self) -> Result<()> {
        let mode = sys::hipStreamCaptureMode::hipStreamCaptureModeThreadLocal;
        // SAFETY: the stream is this value's own.
        let begin = || unsafe { sys::hipStreamBeginCapture(self.stream, mode) };
        self.gpu.call("hipStreamBeginCapture", begin)
    }

    fn end_capture(&self) -> Result<Box<dyn gin_device::Graph>> {
        Ok(Box::new(HipGraph::captured_on(self.stream, self.gpu)?))
    }

    fn raw(&self) -> *mut c_void {
        self.stream.cast()
    }
}
