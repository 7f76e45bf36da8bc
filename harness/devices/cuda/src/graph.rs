//! An instantiated CUDA graph.

use std::ptr::null_mut;

use anyhow::Result;
use cust::sys;
use gin_device::{Graph, Stream};

use crate::Context;

pub(crate) struct CudaGraph {
    graph: sys::CUgraph,
    executable: sys::CUgraphExec,
    context: Context,
}

impl CudaGraph {
    /// Ends the capture of `stream`.
    pub fn captured_on(stream: sys::CUstream, context: &Context) -> Result<Self> {
        // SAFETY: it only writes the handle, and fails for a stream that is not being captured.
        let end = |graph: &mut _| unsafe { sys::cuStreamEndCapture(stream, graph) };
        let graph = context.call("cuStreamEndCapture", null_mut(), end)?;
        let mut made = Self { graph, executable: null_mut(), context: context.clone() };
        // SAFETY: the graph is live, and it only writes the handle.
        made.executable = context.call("cuGraphInstantiate", null_mut(), |executable| unsafe {
            sys::cuGraphInstantiateWithFlags(executable, graph, 0)
        })?;
        Ok(made)
    }
}

impl Graph for CudaGraph {
    unsafe fn launch(&self, stream: &dyn Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        self.context.call("cuGraphLaunch", (), |()| unsafe {
            sys::cuGraphLaunch(self.executable, stream.raw().cast())
        })
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        // It fails only on a broken device, which the next call reports.
        let _ = self.context.enter(|| {
            // SAFETY: this is their only holder, and the driver refuses a null handle.
            unsafe { [sys::cuGraphExecDestroy(self.executable), sys::cuGraphDestroy(self.graph)] };
            Ok(())
        });
    }
}
