//! An instantiated HIP graph.

use std::ptr::null_mut;

use anyhow::Result;
use gin_device::{Graph, Stream};

use crate::{Hip, sys};

pub(crate) struct HipGraph {
    gpu: Hip,
    graph: sys::hipGraph_t,
    executable: sys::hipGraphExec_t,
}

impl HipGraph {
    /// Ends the capture of `stream`.
    pub fn captured_on(stream: sys::hipStream_t, gpu: Hip) -> Result<Self> {
        // SAFETY: it only writes the handle, and fails for a stream that is not being captured.
        let end = |graph: &mut _| unsafe { sys::hipStreamEndCapture(stream, graph) };
        let graph = gpu.make("hipStreamEndCapture", end)?;
        let mut made = Self { gpu, graph, executable: null_mut() };
        // SAFETY: the graph is live, and it only writes the handle.
        made.executable = gpu.make("hipGraphInstantiate", |executable| unsafe {
            sys::hipGraphInstantiate(executable, graph, null_mut(), null_mut(), 0)
        })?;
        Ok(made)
    }
}

impl Graph for HipGraph {
    unsafe fn launch(&self, stream: &dyn Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        let launch = || unsafe { sys::hipGraphLaunch(self.executable, stream.raw().cast()) };
        self.gpu.call("hipGraphLaunch", launch)
    }
}

impl Drop for HipGraph {
    fn drop(&mut self) {
        // SAFETY: this is their only holder, and the runtime refuses a null handle.
        unsafe {
            self.gpu.release(|| sys::hipGraphExecDestroy(self.executable));
            self.gpu.release(|| sys::hipGraphDestroy(self.graph));
        }
    }
}
