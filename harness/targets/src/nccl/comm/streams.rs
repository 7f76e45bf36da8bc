//! Queuing the library's host-side calls and our kernels on streams, at once or into a graph.

use std::collections::HashMap;
use std::ffi::c_void;

use anyhow::{Context, Result};
use gin_api::target::stream_call::{
    Collective, CollectiveKind, DataType, HostPut, HostSignal, Operation, StreamCall,
};
use gin_api::target::{GraphId, KernelLaunch};
use gin_device::{Graph, StagedKernel};
use gin_kernels::abi::Outcome;

use super::Communicator;

const SUM: i32 = 0;

struct Captured {
    graph: Box<dyn Graph>,
    kernels: Vec<StagedKernel>,
}

enum Pending {
    Kernel(Box<StagedKernel>),
    Graph(GraphId),
}

#[derive(Default)]
pub(super) struct Streams {
    graphs: HashMap<GraphId, Captured>,
    graphs_made: GraphId,
    /// What has outcomes to give at the next synchronisation, oldest first.
    pending: Vec<Pending>,
}

impl Streams {
    fn graph(&self, id: GraphId) -> Result<&Captured> {
        self.graphs.get(&id).context("no such graph")
    }

    pub fn remove_graph(&mut self, id: GraphId) -> Result<()> {
        self.graphs.remove(&id).map(drop).context("no such graph")
    }
}

impl Communicator {
    pub(super) fn takes_one_sided_calls(&self) -> bool {
        // SAFETY: the communicator is live.
        if let told @ 0.. = unsafe { (self.library.host_puts)(self.handle) } {
            return told > 0;
        }
        // A release with no such query says it when it refuses a call, here one with bad flags.
        let probe = Operation::Signal(HostSignal::of(0), u32::MAX);
        // SAFETY: a signal names no memory.
        let answer = unsafe { self.call(&probe, self.gpu.stream().raw()) };
        let is_unsupported = |error| format!("{error}").contains("supported in this communicator");
        self.library.one_sided.is_some() && !answer.is_err_and(is_unsupported)
    }

    /// # Safety
    /// As for [`gin_api::target::GinHost::enqueue`].
    pub(super) unsafe fn queue_now(&mut self, calls: &[StreamCall]) -> Result<()> {
        let kernels = self.stage(calls)?;
        // SAFETY: the caller's promise, and the kernels are kept until the streams are idle.
        let queued = unsafe { self.queue(calls, &kernels) };
        self.streams.pending.extend(kernels.into_iter().map(Box::new).map(Pending::Kernel));
        queued
    }

    /// # Safety
    /// As for [`gin_api::target::GinHost::capture`].
    pub(super) unsafe fn add_graph(&mut self, calls: &[StreamCall]) -> Result<GraphId> {
        let (kernels, stream) = (self.stage(calls)?, self.gpu.stream());
        stream.begin_capture()?;
        // SAFETY: the caller's promise, and the kernels are kept with the graph.
        let (queued, graph) = (unsafe { self.queue(calls, &kernels) }, stream.end_capture());
        let graph = queued.and(graph)?;
        self.streams.graphs_made += 1;
        self.streams.graphs.insert(self.streams.graphs_made, Captured { graph, kernels });
        Ok(self.streams.graphs_made)
    }

    /// # Safety
    /// As for [`gin_api::target::GinHost::launch_graph`].
    pub(super) unsafe fn queue_graph(&mut self, id: GraphId, calls: &[StreamCall]) -> Result<()> {
        let Captured { graph, kernels } = self.streams.graph(id)?;
        for (staged, launch) in kernels.iter().zip(calls.iter().filter_map(StreamCall::kernel)) {
            self.gpu.restage(staged, &launch.program)?;
        }
        // SAFETY: the caller's promise.
        unsafe { graph.launch(self.gpu.stream()) }?;
        self.streams.pending.push(Pending::Graph(id));
        Ok(())
    }

    pub(super) fn drain_streams(&mut self) -> Result<Vec<Outcome>> {
        self.watched(|| self.gpu.synchronize()).context("work on a stream failed")?;
        let mut outcomes = Vec::new();
        for pending in std::mem::take(&mut self.streams.pending) {
            match pending {
                Pending::Kernel(staged) => {
                    outcomes.extend(self.gpu.outcomes(&staged)?);
                    self.gpu.recycle(*staged);
                }
                Pending::Graph(id) => {
                    for staged in &self.streams.graph(id)?.kernels {
                        outcomes.extend(self.gpu.outcomes(staged)?);
                    }
                }
            }
        }
        Ok(outcomes)
    }

    fn stage(&self, calls: &[StreamCall]) -> Result<Vec<StagedKernel>> {
        calls.iter().try_for_each(|call| self.gpu.stream_at(call.stream).map(drop))?;
        let stage = |KernelLaunch { dev_comm, kernel, program }: &KernelLaunch| {
            let (kernel_comm, backend) = self.kernel_comm(*dev_comm)?;
            // SAFETY: the library has filled it in for that backend.
            unsafe { self.gpu.stage(kernel_comm, backend, *kernel, program) }
        };
        calls.iter().filter_map(StreamCall::kernel).map(stage).collect()
    }

    /// # Safety
    /// As for [`gin_api::target::GinHost::enqueue`], and `kernels` must be those of `calls`.
    unsafe fn queue(&self, calls: &[StreamCall], kernels: &[StagedKernel]) -> Result<()> {
        let mut kernels = kernels.iter();
        calls.iter().try_for_each(|call| {
            let stream = self.gpu.stream_at(call.stream)?;
            let Some(launch) = call.kernel() else {
                // SAFETY: the caller's promise.
                return unsafe { self.call(&call.operation, stream.raw()) };
            };
            let staged = kernels.next().context("a kernel was not staged")?;
            // SAFETY: the caller's promise.
            unsafe { self.gpu.start(staged, self.kernel_comm(launch.dev_comm)?.0, stream) }
        })
    }

    /// # Safety
    /// A collective's buffers must be large enough.
    unsafe fn call(&self, operation: &Operation, stream: *mut c_void) -> Result<()> {
        let (library, comm, float) = (&*self.library, self.handle, DataType::FLOAT32.0);
        let one_sided = || library.one_sided.as_ref().context("the library has no ncclPutSignal");
        // SAFETY: the communicator and the stream are live, the library looks up a put's memory among
        // its windows, and the caller vouches for a collective's.
        let (name, code) = unsafe {
            match *operation {
                Operation::GroupStart => ("ncclGroupStart", (library.group_start)()),
                Operation::GroupEnd => ("ncclGroupEnd", (library.group_end)()),
                Operation::Put(HostPut {
                    src,
                    count,
                    data_type,
                    window,
                    offset,
                    signal,
                    flags,
                }) => {
                    let (put, HostSignal { peer, index, context }) = (one_sided()?.put, signal);
                    let (count, kind, at) = (count as usize, data_type.0, offset as usize);
                    let code = put(
                        src, count, kind, peer, window, at, index, context, flags, comm, stream,
                    );
                    ("ncclPutSignal", code)
                }
                Operation::Signal(HostSignal { peer, index, context }, flags) => {
                    ("ncclSignal", (one_sided()?.signal)(peer, index, context, flags, comm, stream))
                }
                Operation::Wait(ref waits) => {
                    let (wait, mut waits) = (one_sided()?.wait, waits.clone());
                    ("ncclWaitSignal", wait(waits.len() as i32, waits.as_mut_ptr(), comm, stream))
                }
                Operation::Collective(Collective { kind, src, dst, count }) => {
                    let n = count as usize;
                    match kind {
                        CollectiveKind::AllGather => (
                            "ncclAllGather",
                            (library.all_gather)(src, dst, n, float, comm, stream),
                        ),
                        CollectiveKind::AllToAll => {
                            ("ncclAlltoAll", (library.all_to_all)(src, dst, n, float, comm, stream))
                        }
                        CollectiveKind::AllReduce => {
                            let code = (library.all_reduce)(src, dst, n, float, SUM, comm, stream);
                            ("ncclAllReduce", code)
                        }
                    }
                }
                Operation::Kernel(_) => unreachable!("a kernel is no call of the library"),
            }
        };
        self.check(name, code)
    }
}
