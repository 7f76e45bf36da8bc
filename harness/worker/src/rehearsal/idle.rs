//! A job and a target that grant everything and do nothing.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gin_api::engine::{Activity, Job};
use gin_api::kernel::DeviceCode;
use gin_api::target::stream_call::StreamCall;
use gin_api::target::{
    Address, AsyncError, Comm, DevCommId, GinHost, GraphId, KernelLaunch, NewDevComm, QUEUE_PAIRS,
    Segment, Session, ShmemCall, ShmemHost, Target, TeamHandle, Transport, WindowHandle,
};
use gin_api::{
    Backend, CommOptions, Condition, Finding, Log, Placement, PointerKind, Reduction, Resources,
    Team, WindowFlags,
};
use gin_kernels::abi::{Granted, Outcome, Properties, ShmemTeamShape, TeamShape};

/// Stands for the first id that the library gives to the cells of the resource list.
pub const FIRST_OWN_CELL: u32 = 1 << 30;

/// Stands for the handle of the first queue pair that the library makes. The others follow it.
pub const FIRST_QUEUE_PAIR: i32 = 0x51C0_FFE0;

/// A rank whose peers all say what it says.
pub struct Echo(pub Placement);

impl Job for Echo {
    fn placement(&self) -> &Placement {
        &self.0
    }

    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        vec![mine.to_vec(); self.0.ranks]
    }

    fn doing(&self, _: Activity) {}
    fn launching(&self) {}
    fn communicating(&self) {}
    fn compiling(&self, _: usize, _: usize) {}
    fn ask_for_chaos(&self, _: bool) {}
    fn nic_queue_pairs_made(&self) -> usize {
        0
    }
    fn record(&self, _: Finding) {}
    fn nic_registrations(&self) -> usize {
        0
    }

    fn set_nic_condition(&self, _: Condition) {}
}

#[derive(Default)]
pub struct Idle {
    handles_made: Rc<Cell<u64>>,
}

impl Target for Idle {
    fn connect(&self, job: Arc<dyn Job>, _: &CommOptions) -> Result<Box<dyn Comm>> {
        Ok(IdleComm::of(&*job, &self.handles_made))
    }

    fn device_bytes(&self) -> Result<u64> {
        Ok(0)
    }

    fn time_copy(&self, _: u64) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
}

struct Write {
    start: u64,
    bytes: Vec<u8>,
}

struct IdleComm {
    /// By allocation, oldest first.
    written: HashMap<Address, Vec<Write>>,
    placement: Placement,
    handles_made: Rc<Cell<u64>>,
    queued_steps: usize,
}

impl IdleComm {
    fn of(job: &dyn Job, handles_made: &Rc<Cell<u64>>) -> Box<Self> {
        let (placement, handles_made) = (job.placement().clone(), handles_made.clone());
        Box::new(Self { written: HashMap::new(), placement, handles_made, queued_steps: 0 })
    }

    fn queue(&mut self, calls: &[StreamCall]) -> Result<()> {
        let kernels = calls.iter().filter_map(StreamCall::kernel);
        self.queued_steps += kernels.map(|launch| launch.program.steps.len()).sum::<usize>();
        Ok(())
    }

    fn new_handle(&mut self) -> u64 {
        self.handles_made.update(|count| count + 1);
        self.handles_made.get() << 40
    }
}

impl Comm for IdleComm {
    fn allocate(&mut self, _: u64) -> Result<Address> {
        Ok(self.new_handle())
    }

    fn free(&mut self, allocation: Address) -> Result<()> {
        self.written.remove(&allocation);
        Ok(())
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        into.fill(0);
        for Write { start, bytes } in self.written.get(&allocation).into_iter().flatten() {
            let old = bytes.iter().skip(offset.saturating_sub(*start) as usize);
            let new = into.iter_mut().skip(start.saturating_sub(offset) as usize);
            new.zip(old).for_each(|(new, old)| *new = *old);
        }
        Ok(())
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        self.written
            .entry(allocation)
            .or_default()
            .push(Write { start: offset, bytes: from.into() });
        Ok(())
    }

    fn prepare(&mut self, _: Backend, _: &[DeviceCode]) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&mut self, launch: &KernelLaunch) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::default(); launch.program.steps.len()])
    }

    fn async_error(&self) -> Result<Option<AsyncError>> {
        Ok(None)
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    fn gin(&mut self) -> Option<&mut dyn GinHost> {
        Some(self)
    }

    fn shmem(&mut self) -> Option<&mut dyn ShmemHost> {
        Some(self)
    }
}

impl GinHost for IdleComm {
    fn properties(&self) -> Result<Properties> {
        Ok(Properties::default())
    }

    fn team(&self, team: Team) -> TeamShape {
        let Placement { rank, ranks, node_size, .. } = self.placement;
        let [own, ranks, node] = [rank, ranks, node_size].map(|it| it as i32);
        let (size, rank, stride) = match team {
            Team::World => (ranks, own, 1),
            Team::Lsa => (node, own % node, 1),
            Team::Rail => (ranks / node, own / node, node),
        };
        TeamShape {
            size,
            rank,
            stride,
            worldRankOfFirst: own - rank * stride,
            lsaRankOfSelf: own % node,
        }
    }

    fn register(&mut self, _: Address, _: u64, _: WindowFlags) -> Result<WindowHandle> {
        Ok(self.new_handle())
    }

    fn deregister(&mut self, _: WindowHandle) -> Result<()> {
        Ok(())
    }

    fn peer_pointer(&self, _: WindowHandle, _: u64, _: PointerKind, _: usize) -> Result<Address> {
        Ok(0)
    }

    fn create_dev_comm(&mut self, asked: &Resources) -> Result<NewDevComm> {
        let granted = Granted {
            contexts: asked.contexts.max(1),
            lsaSize: self.placement.node_size as i32,
            backend: asked.backend,
            firstOwnSignal: FIRST_OWN_CELL,
            firstOwnCounter: FIRST_OWN_CELL,
        };
        Ok(NewDevComm { id: self.new_handle(), granted })
    }

    fn destroy_dev_comm(&mut self, _: DevCommId) -> Result<()> {
        Ok(())
    }

    unsafe fn reduce_scatter(
        &mut self,
        _: Address,
        _: Address,
        _: usize,
        _: Reduction,
    ) -> Result<()> {
        Ok(())
    }

    fn create_dev_comm_in_group(&mut self, asked: &Resources) -> Result<NewDevComm> {
        self.create_dev_comm(asked)
    }

    fn try_dev_comm_of(&mut self, version: u32, _: &Resources) -> Result<Option<u32>> {
        Ok(Some(version))
    }

    fn split(&mut self, _: i32, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        Ok(Self::of(&*job, &self.handles_made))
    }

    fn shrink(&mut self, _: &[usize], _: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.split(0, job)
    }

    fn grow(&mut self, _: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.split(0, job)
    }

    fn allocate_segments(&mut self, _: &[Segment]) -> Result<Address> {
        Ok(self.new_handle())
    }

    fn revoke(&mut self) -> Result<()> {
        Ok(())
    }

    fn suspend_and_resume(&mut self) -> Result<()> {
        Ok(())
    }

    fn has_host_puts(&self) -> Result<bool> {
        Ok(true)
    }

    unsafe fn enqueue(&mut self, calls: &[StreamCall]) -> Result<()> {
        self.queue(calls)
    }

    fn synchronize(&mut self) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::default(); std::mem::take(&mut self.queued_steps)])
    }

    unsafe fn capture(&mut self, _: &[StreamCall]) -> Result<GraphId> {
        Ok(self.new_handle())
    }

    unsafe fn launch_graph(&mut self, _: GraphId, calls: &[StreamCall]) -> Result<()> {
        self.queue(calls)
    }

    fn destroy_graph(&mut self, _: GraphId) -> Result<()> {
        Ok(())
    }

    fn set_capturing(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn log(&self) -> Result<Log> {
        Ok(Log::default())
    }

    fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

impl ShmemHost for IdleComm {
    fn transport(&self) -> Transport {
        Transport { backend: Backend::NONE, local_pes: self.placement.node_size, queue_depth: 1024 }
    }

    fn begin_session(&mut self) -> Result<Session> {
        Ok(Session { id: self.new_handle(), heap: self.new_handle() })
    }

    fn end_session(&mut self) -> Result<()> {
        Ok(())
    }

    fn split_team(&mut self, _: ShmemTeamShape) -> Result<TeamHandle> {
        Ok(1)
    }

    fn queue_pairs(&mut self) -> Result<[i32; QUEUE_PAIRS]> {
        Ok(std::array::from_fn(|index| FIRST_QUEUE_PAIR + index as i32))
    }

    unsafe fn run_on_stream(&mut self, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        let kernels = calls.iter().filter_map(ShmemCall::kernel);
        Ok(vec![Outcome::default(); kernels.map(|launch| launch.program.steps.len()).sum()])
    }

    unsafe fn capture_graph(&mut self, _: &[ShmemCall]) -> Result<GraphId> {
        Ok(self.new_handle())
    }

    unsafe fn run_graph(&mut self, _: GraphId, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        // SAFETY: it runs nothing.
        unsafe { self.run_on_stream(calls) }
    }
}
