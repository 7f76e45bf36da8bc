//! Queuing NVSHMEM's host-side calls and our kernels on a stream, at once or into a graph.

use std::ffi::c_int;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use gin_api::engine::Job;
use gin_api::shmem::SignalOp;
use gin_api::target::{Address, GraphId, HostSignalUpdate, HostTransfer, KernelLaunch, ShmemCall};
use gin_device::{Gpu, Graph, StagedKernel};
use gin_kernels::abi::Outcome;

use crate::nvshmem::library::Library;
use crate::nvshmem::transport::{ANY_BACKEND, NO_COMM};

const CMP_GE: c_int = 5;

fn code_of(op: SignalOp) -> c_int {
    if op == SignalOp::Set { 9 } else { 10 }
}

struct Captured {
    graph: Box<dyn Graph>,
    kernels: Vec<StagedKernel>,
}

pub(super) struct Streams {
    library: Rc<Library>,
    gpu: Rc<Gpu>,
    job: Arc<dyn Job>,
    /// Three symmetric words that nothing else uses. `None` once the calls are warm.
    scratch: Option<Address>,
    graphs: Vec<Captured>,
}

impl Streams {
    pub fn new(library: Rc<Library>, gpu: Rc<Gpu>, job: Arc<dyn Job>, scratch: Address) -> Self {
        Self { library, gpu, job, scratch: Some(scratch), graphs: Vec::new() }
    }

    pub fn forget_graphs(&mut self) {
        self.graphs.clear();
    }

    /// # Safety
    /// As for [`gin_api::target::ShmemHost::run_on_stream`].
    pub unsafe fn run(&mut self, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        let kernels = self.stage(calls)?;
        // SAFETY: the caller's promise, and the kernels are kept until the stream is idle.
        let queued = unsafe { self.queue(calls, &kernels) };
        let outcomes = queued.and(self.finish(&kernels));
        kernels.into_iter().for_each(|kernel| self.gpu.recycle(kernel));
        outcomes
    }

    /// # Safety
    /// As for [`Streams::run`].
    pub unsafe fn capture(&mut self, calls: &[ShmemCall]) -> Result<GraphId> {
        let (kernels, stream) = (self.stage(calls)?, self.gpu.stream());
        stream.begin_capture()?;
        // SAFETY: the caller's promise, and the kernels are kept with the graph.
        let (queued, graph) = (unsafe { self.queue(calls, &kernels) }, stream.end_capture());
        self.graphs.push(Captured { graph: queued.and(graph)?, kernels });
        Ok(self.graphs.len() as GraphId - 1)
    }

    /// # Safety
    /// As for [`gin_api::target::ShmemHost::run_graph`].
    pub unsafe fn run_graph(&self, id: GraphId, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        let Captured { graph, kernels } = self.graphs.get(id as usize).context("no such graph")?;
        for (staged, launch) in kernels.iter().zip(calls.iter().filter_map(ShmemCall::kernel)) {
            self.gpu.restage(staged, &launch.program)?;
        }
        // SAFETY: the caller's promise.
        unsafe { graph.launch(self.gpu.stream()) }?;
        self.finish(kernels)
    }

    fn finish(&self, kernels: &[StagedKernel]) -> Result<Vec<Outcome>> {
        self.gpu.synchronize().context("work on a stream failed")?;
        let outcomes = kernels.iter().map(|kernel| self.gpu.outcomes(kernel));
        Ok(outcomes.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Collective.
    fn stage(&mut self, calls: &[ShmemCall]) -> Result<Vec<StagedKernel>> {
        if let Some(scratch) = self.scratch.take() {
            self.warm_up(scratch)?;
        }
        let stage = |KernelLaunch { kernel, program, .. }: &KernelLaunch| {
            // SAFETY: that is what its kernels take first.
            unsafe {
                self.gpu.stage(std::ptr::from_ref(NO_COMM).cast(), ANY_BACKEND, *kernel, program)
            }
        };
        calls.iter().filter_map(ShmemCall::kernel).map(stage).collect()
    }

    /// Makes each call once, by itself. The library's calls launch kernels of its own, and at a kernel's
    /// first launch the driver may wait for all queued work. It holds up the soft NIC's copies meanwhile,
    /// which that work may be waiting for.
    fn warm_up(&self, scratch: Address) -> Result<()> {
        let placement = self.job.placement();
        let (pe, signal) = (((placement.rank + 1) % placement.ranks) as i32, scratch + 16);
        let update = HostSignalUpdate { signal, value: 0, op: SignalOp::Set };
        let transfers = [false, true].into_iter().flat_map(|nbi| {
            let transfer = HostTransfer { dst: scratch, src: scratch + 8, bytes: 8, pe, nbi };
            [
                ShmemCall::Put(transfer, None),
                ShmemCall::Put(transfer, Some(update)),
                ShmemCall::Get(transfer),
            ]
        });
        let others = [
            ShmemCall::Signal { update, pe },
            ShmemCall::Wait { signal, at_least: 0 },
            ShmemCall::Quiet,
            ShmemCall::Barrier,
        ];
        for call in transfers.chain(others) {
            // SAFETY: the calls name only the scratch words.
            unsafe { self.queue(&[call], &[]) }?;
            self.finish(&[])?;
        }
        self.job.barrier();
        Ok(())
    }

    /// # Safety
    /// As for [`Streams::run`], and `kernels` must be those of `calls`.
    unsafe fn queue(&self, calls: &[ShmemCall], kernels: &[StagedKernel]) -> Result<()> {
        let (library, stream, mut kernels) =
            (&self.library.calls, self.gpu.stream(), kernels.iter());
        let on = stream.raw();
        for call in calls {
            // SAFETY: the library has started and the stream is live. The rest is the caller's promise.
            unsafe {
                match *call {
                    ShmemCall::Put(HostTransfer { dst, src, bytes, pe, nbi }, None) => {
                        let put = if nbi {
                            library.nvshmemx_putmem_nbi_on_stream
                        } else {
                            library.nvshmemx_putmem_on_stream
                        };
                        put(dst, src, bytes as usize, pe, on)
                    }
                    ShmemCall::Put(HostTransfer { dst, src, bytes, pe, nbi }, Some(update)) => {
                        let put = if nbi {
                            library.nvshmemx_putmem_signal_nbi_on_stream
                        } else {
                            library.nvshmemx_putmem_signal_on_stream
                        };
                        let HostSignalUpdate { signal, value, op } = update;
                        put(dst, src, bytes as usize, signal, value, code_of(op), pe, on)
                    }
                    ShmemCall::Get(HostTransfer { dst, src, bytes, pe, nbi }) => {
                        let get = if nbi {
                            library.nvshmemx_getmem_nbi_on_stream
                        } else {
                            library.nvshmemx_getmem_on_stream
                        };
                        get(dst, src, bytes as usize, pe, on)
                    }
                    ShmemCall::Signal { update: HostSignalUpdate { signal, value, op }, pe } => {
                        (library.nvshmemx_signal_op_on_stream)(signal, value, code_of(op), pe, on)
                    }
                    ShmemCall::Wait { signal, at_least } => {
                        (library.nvshmemx_signal_wait_until_on_stream)(signal, CMP_GE, at_least, on)
                    }
                    ShmemCall::Quiet => (library.nvshmemx_quiet_on_stream)(on),
                    ShmemCall::Barrier => (library.nvshmemx_barrier_all_on_stream)(on),
                    ShmemCall::Kernel(_) => {
                        let staged = kernels.next().context("a kernel was not staged")?;
                        self.gpu.start(staged, std::ptr::from_ref(NO_COMM).cast(), stream)?
                    }
                }
            }
        }
        Ok(())
    }
}
