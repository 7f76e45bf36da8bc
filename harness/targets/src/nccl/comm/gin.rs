//! GIN's host API, as calls of the library.

use std::sync::Arc;

use anyhow::{Context, Result};
use gin_api::engine::Job;
use gin_api::target::stream_call::{DataType, StreamCall};
use gin_api::target::{Address, Comm, DevCommId, GinHost, GraphId, NewDevComm, WindowHandle};
use gin_api::{Backend, Connection, Log, Reduction, SEGMENT_BYTES, Segment, WindowFlags};
use gin_kernels::abi::{Granted, Outcome, PointerKind, Properties, Resources, Team, TeamShape};

use super::{Allocation, Communicator, KernelComm, log};

impl Communicator {
    fn add_dev_comm(&mut self, wanted: &Resources, in_group: bool) -> Result<NewDevComm> {
        let mut kernel_comm = vec![0; (self.library.kernel_comm_bytes)().div_ceil(8)];
        let (create, mut granted) = (self.library.create_kernel_comm, Granted::default());
        // SAFETY: `kernel_comm` has the size that the host calls asked for.
        self.check("ncclDevCommCreate", unsafe {
            create(
                self.handle,
                wanted,
                in_group,
                self.options.alwaysAsks,
                kernel_comm.as_mut_ptr(),
                &mut granted,
            )
        })?;
        self.library.install.check_taken(Backend(granted.backend))?;
        granted.contexts =
            self.library.install.distinct_contexts(Backend(granted.backend), granted.contexts);
        self.kernel_comms_made += 1;
        let has_gin = wanted.connection != Connection::None;
        let backend = if has_gin { Backend(granted.backend) } else { Backend::NONE };
        self.kernel_comms
            .insert(self.kernel_comms_made, KernelComm { words: kernel_comm, backend });
        Ok(NewDevComm { id: self.kernel_comms_made, granted })
    }
}

impl GinHost for Communicator {
    fn properties(&self) -> Result<Properties> {
        let mut properties = Properties::default();
        // SAFETY: the communicator is live.
        let code = unsafe { (self.library.properties)(self.handle, &mut properties) };
        self.check("ncclCommQueryProperties", code).map(|()| properties)
    }

    fn team(&self, team: Team) -> TeamShape {
        let mut shape = TeamShape::default();
        // SAFETY: the communicator is live.
        unsafe { (self.library.team)(self.handle, team, &mut shape) };
        shape
    }

    fn allocate_segments(&mut self, segments: &[Segment]) -> Result<Address> {
        let address = self.gpu.driver().allocate_segments(segments)?;
        let bytes = SEGMENT_BYTES * segments.len() as u64;
        self.allocations.insert(address, Allocation { bytes, has_segments: true });
        Ok(address)
    }

    fn register(
        &mut self,
        address: Address,
        bytes: u64,
        flags: WindowFlags,
    ) -> Result<WindowHandle> {
        let mut window = 0;
        // SAFETY: the library asks the driver about the range before it uses it.
        let code = unsafe {
            (self.library.register)(self.handle, address, bytes as usize, &mut window, flags as i32)
        };
        self.check("ncclCommWindowRegister", code).map(|()| window)
    }

    fn deregister(&mut self, window: WindowHandle) -> Result<()> {
        // SAFETY: the library looks the handle up before it uses it.
        self.check("ncclCommWindowDeregister", unsafe {
            (self.library.deregister)(self.handle, window)
        })
    }

    fn peer_pointer(
        &self,
        window: WindowHandle,
        offset: u64,
        kind: PointerKind,
        peer: usize,
    ) -> Result<Address> {
        let (name, query) = match kind {
            PointerKind::Lsa => ("ncclGetLsaDevicePointer", self.library.lsa_pointer),
            _ => ("ncclGetPeerDevicePointer", self.library.peer_pointer),
        };
        let query = query.with_context(|| format!("the library has no {name}"))?;
        let mut address = 0;
        // SAFETY: the library looks the handle up before it uses it.
        self.check(name, unsafe { query(window, offset as usize, peer as i32, &mut address) })?;
        Ok(address)
    }

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<NewDevComm> {
        self.add_dev_comm(resources, false)
    }

    fn create_dev_comm_in_group(&mut self, resources: &Resources) -> Result<NewDevComm> {
        self.add_dev_comm(resources, true)
    }

    fn try_dev_comm_of(&mut self, version: u32, resources: &Resources) -> Result<Option<u32>> {
        let mut stamp = 0;
        // SAFETY: the communicator is live.
        self.check("ncclDevCommCreate", unsafe {
            (self.library.try_dev_comm_of)(self.handle, version, resources, &mut stamp)
        })?;
        Ok((stamp != 0).then_some(stamp))
    }

    fn split(&mut self, colour: i32, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        Ok(Box::new(self.split_off(colour, job)?))
    }

    fn shrink(
        &mut self,
        excluded: &[usize],
        aborts: bool,
        job: Arc<dyn Job>,
    ) -> Result<Box<dyn Comm>> {
        Ok(Box::new(self.shrunk(excluded, aborts, job)?))
    }

    fn grow(&mut self, is_new: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        Ok(Box::new(self.grown(is_new, job)?))
    }

    fn revoke(&mut self) -> Result<()> {
        self.revoke_now()
    }

    fn suspend_and_resume(&mut self) -> Result<()> {
        self.suspend_briefly()
    }

    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()> {
        let kernel_comm = self.kernel_comms.remove(&dev_comm).context("no such devComm")?;
        // SAFETY: the `KernelComm` was live until the line above, and launches are synchronous.
        self.check("ncclDevCommDestroy", unsafe {
            (self.library.destroy_kernel_comm)(self.handle, kernel_comm.words.as_ptr())
        })
    }

    unsafe fn reduce_scatter(
        &mut self,
        src: Address,
        dst: Address,
        count: usize,
        op: Reduction,
    ) -> Result<()> {
        let op = match op {
            Reduction::Sum => 0,
            Reduction::Average => 4,
        };
        // SAFETY: the caller vouches for the buffers.
        let code = unsafe {
            (self.library.reduce_scatter)(
                src,
                dst,
                count,
                DataType::FLOAT32.0,
                op,
                self.handle,
                self.gpu.stream().raw(),
            )
        };
        self.check("ncclReduceScatter", code)?;
        self.watched(|| self.gpu.stream().synchronize())
    }

    fn has_host_puts(&self) -> Result<bool> {
        Ok(self.takes_one_sided_calls())
    }

    unsafe fn enqueue(&mut self, calls: &[StreamCall]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue_now(calls) }
    }

    fn synchronize(&mut self) -> Result<Vec<Outcome>> {
        self.drain_streams()
    }

    unsafe fn capture(&mut self, calls: &[StreamCall]) -> Result<GraphId> {
        // SAFETY: the caller's promise.
        unsafe { self.add_graph(calls) }
    }

    unsafe fn launch_graph(&mut self, graph: GraphId, calls: &[StreamCall]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue_graph(graph, calls) }
    }

    fn destroy_graph(&mut self, graph: GraphId) -> Result<()> {
        self.streams.remove_graph(graph)
    }

    fn set_capturing(&mut self, on: bool) -> Result<()> {
        let stream = self.gpu.stream();
        if on { stream.begin_capture() } else { stream.end_capture().map(drop) }
    }

    fn log(&self) -> Result<Log> {
        log::read()
    }

    fn abort(&mut self) -> Result<()> {
        let handle = std::mem::take(&mut self.handle);
        // SAFETY: that was the only holder of the handle.
        self.check("ncclCommAbort", unsafe { (self.library.abort)(handle) })
    }
}
