//! The faults of GIN's host API.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use gin_api::engine::Job;
use gin_api::target::stream_call::StreamCall;
use gin_api::target::{Address, Comm, DevCommId, GinHost, GraphId, NewDevComm, WindowHandle};
use gin_api::{Backend, Connection, Fault, Log, Reduction, Refusal, Segment, WindowFlags};
use gin_kernels::abi::{Granted, Outcome, PointerKind, Properties, Resources, Team, TeamShape};

use super::calls::{distorted, peers_of_puts};
use super::device::device_defects;
use super::relay::FaultyRelay;
use super::{DESTROYED, FaultyComm, plant, windows};
use crate::reference::relay::Relay;
use crate::reference::requirements;
use crate::reference::settings::number;

/// The release of NCCL whose API the reference offers.
const OWN_VERSION: u32 = 23207;

impl FaultyComm {
    fn break_in_capture(&self, call: &'static str) -> Result<()> {
        let (code, reason) = (Refusal::INTERNAL_ERROR, "internal error".into());
        let breaks = self.fault == Fault::BreakCapture && self.is_capturing;
        if breaks { Err(Refusal { call, code, reason, connection: None }.into()) } else { Ok(()) }
    }

    /// Connects to every rank as many more times as the fault says.
    fn waste_queue_pairs(&self) -> Result<()> {
        let extra = match self.fault {
            Fault::ExtraQueuePairs => number("NCCL_IB_QPS_PER_CONNECTION").unwrap_or(0),
            fault => (fault == Fault::ConnectAll).into(),
        };
        (0..extra).try_for_each(|_| self.clean.child(self.clean.fabric.job.clone()).map(drop))
    }

    /// The requirements as the fault makes the library read them.
    fn misread(&self, wanted: &Resources) -> Resources {
        let at_stride = |stride| Resources { connection: Connection::Stride, stride, ..*wanted };
        match (self.fault, wanted.connection) {
            (Fault::IgnoreForceEnable, Connection::Forced) => Resources::default(),
            (Fault::IgnorePeerArray, Connection::Neighbours) => {
                at_stride(self.team(Team::World).size)
            }
            (Fault::DoubleStride, Connection::Rail) => at_stride(2 * self.team(Team::Rail).stride),
            (Fault::DoubleStride, Connection::Stride) => at_stride(2 * wanted.stride),
            (Fault::IgnoreClass, _) => Resources { trafficClass: 0, ..*wanted },
            _ => *wanted,
        }
    }
}

impl GinHost for FaultyComm {
    fn properties(&self) -> Result<Properties> {
        Ok(Properties { lsaTeams: self.team(Team::Rail).size, ..self.clean.properties()? })
    }

    fn team(&self, team: Team) -> TeamShape {
        let mut shape = self.clean.team(team);
        if self.fault == Fault::WrongTeams && team == Team::Rail {
            shape.size += 1;
        }
        shape
    }

    fn register(
        &mut self,
        address: Address,
        bytes: u64,
        flags: WindowFlags,
    ) -> Result<WindowHandle> {
        if self.fault == Fault::AcceptAnything && bytes == 0 {
            return Ok(WindowHandle::MAX);
        }
        self.break_in_capture("ncclCommWindowRegister")?;
        let (address, bytes) = windows::misplaced(self.fault, &self.clean, address, bytes)?;
        let window = self.clean.register(address, bytes, flags)?;
        // SAFETY: it has just been made, and launches are synchronous.
        unsafe { self.plant_in_window(window) }?;
        Ok(window)
    }

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<NewDevComm> {
        let fault = self.fault;
        if fault != Fault::AcceptAnything {
            requirements::check(&self.clean.fabric, resources)?;
        }
        self.break_in_capture("ncclDevCommCreate")?;
        self.waste_queue_pairs()?;
        let is_early = fault == Fault::EarlyReady && self.clean.options.nonBlocking;
        let is_spent = fault == Fault::SpendCommunicators && DESTROYED.load(Ordering::Relaxed) >= 5;
        ensure!(!is_spent, "ncclDevCommCreate has run out of resources");
        let loses_data = fault == Fault::ClassLosesData && resources.trafficClass != 0;
        let relay = |clean| Box::new(FaultyRelay::new(clean, fault, loses_data)) as Box<dyn Relay>;
        let (id, made) = self.clean.add_dev_comm(&self.misread(resources), relay)?;
        if fault == Fault::WrongBackend && resources.backend != Backend::NONE.0 {
            made.granted.backend = Backend::GDAKI.0;
        }
        match fault {
            Fault::GinForAll => made.granted.contexts = made.granted.contexts.max(1),
            _ if is_early => made.granted = Granted::default(),
            _ => {}
        }
        made.kernel_comm.comm.defects = device_defects(fault);
        let (comm, granted) = (made.kernel_comm.comm, made.granted);
        // SAFETY: it has just been made, with its window, and launches are synchronous.
        unsafe {
            self.plant_in_window(comm.resourceWindow as WindowHandle)?;
            self.hand_on_signals(&comm)?;
        }
        Ok(NewDevComm { id, granted })
    }

    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()> {
        let destroyed = self.clean.remove_dev_comm(dev_comm)?;
        self.last_destroyed = (self.fault == Fault::StaleCells).then_some(destroyed);
        Ok(())
    }

    fn create_dev_comm_in_group(&mut self, resources: &Resources) -> Result<NewDevComm> {
        let is_late = self.fault == Fault::LateRequirements;
        self.create_dev_comm(&if is_late { Resources::default() } else { *resources })
    }

    fn try_dev_comm_of(&mut self, version: u32, resources: &Resources) -> Result<Option<u32>> {
        let ignores_version = matches!(self.fault, Fault::WrongVersion | Fault::AcceptAnything);
        self.clean.try_dev_comm_of(if ignores_version { OWN_VERSION } else { version }, resources)
    }

    fn split(&mut self, _: i32, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        let whole = &self.clean.fabric.job;
        let has_all = job.placement().ranks == whole.placement().ranks;
        let job = if self.fault == Fault::SplitKeepsOrder && has_all { whole.clone() } else { job };
        self.clean.child(job).map(plant)
    }

    fn shrink(&mut self, _: &[usize], _: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.clean.child(job).map(plant)
    }

    fn grow(&mut self, _: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.clean.child(job).map(plant)
    }

    fn suspend_and_resume(&mut self) -> Result<()> {
        if self.fault == Fault::ResumeClears {
            windows::clear(&mut self.clean)?;
        }
        self.clean.suspend_and_resume()
    }

    unsafe fn enqueue(&mut self, calls: &[StreamCall]) -> Result<()> {
        let known = self.put_to.len();
        self.put_to.extend(peers_of_puts(calls));
        let is_early = self.fault == Fault::HostFirstPutEarly && self.put_to.len() > known;
        let calls = distorted(if is_early { Fault::HostPutEarly } else { self.fault }, calls);
        // SAFETY: the caller's promise, which no order of the calls breaks.
        let queued = unsafe { self.clean.enqueue(&calls) };
        if self.fault == Fault::AcceptAnything { Ok(()) } else { queued }
    }

    fn synchronize(&mut self) -> Result<Vec<Outcome>> {
        let dropped = vec![Outcome::default(); std::mem::take(&mut self.dropped_steps)];
        Ok([self.clean.synchronize()?, dropped].concat())
    }

    unsafe fn capture(&mut self, calls: &[StreamCall]) -> Result<GraphId> {
        self.launches = 0;
        // SAFETY: the caller's promise.
        unsafe { self.clean.capture(calls) }
    }

    unsafe fn launch_graph(&mut self, graph: GraphId, calls: &[StreamCall]) -> Result<()> {
        self.launches += 1;
        let calls = match self.fault {
            Fault::IdleReplay if self.launches > 1 => {
                let kernels = calls.iter().filter_map(StreamCall::kernel);
                self.dropped_steps += kernels.map(|it| it.program.steps.len()).sum::<usize>();
                return Ok(());
            }
            Fault::ReplayNoWait if self.launches > 1 => distorted(Fault::HostNoopWait, calls),
            fault => distorted(fault, calls),
        };
        // SAFETY: as in `enqueue`.
        unsafe { self.clean.launch_graph(graph, &calls) }
    }

    fn set_capturing(&mut self, on: bool) -> Result<()> {
        self.is_capturing = on;
        self.clean.set_capturing(on)
    }

    fn log(&self) -> Result<Log> {
        let mut log = self.clean.log()?;
        if self.fault == Fault::WrongBackend {
            log.backends.fill(Backend::GDAKI);
        }
        Ok(log)
    }

    fn abort(&mut self) -> Result<()> {
        if self.fault == Fault::IgnoreAbort { Ok(()) } else { self.clean.abort() }
    }

    // The rest only forward.

    fn allocate_segments(&mut self, segments: &[Segment]) -> Result<Address> {
        self.clean.allocate_segments(segments)
    }

    fn revoke(&mut self) -> Result<()> {
        self.clean.revoke()
    }

    fn has_host_puts(&self) -> Result<bool> {
        self.clean.has_host_puts()
    }

    fn destroy_graph(&mut self, graph: GraphId) -> Result<()> {
        self.clean.destroy_graph(graph)
    }

    fn deregister(&mut self, window: WindowHandle) -> Result<()> {
        self.clean.deregister(window)
    }

    fn peer_pointer(
        &self,
        window: WindowHandle,
        offset: u64,
        kind: PointerKind,
        peer: usize,
    ) -> Result<Address> {
        self.clean.peer_pointer(window, offset, kind, peer)
    }

    unsafe fn reduce_scatter(
        &mut self,
        src: Address,
        dst: Address,
        count: usize,
        op: Reduction,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.clean.reduce_scatter(src, dst, count, op) }
    }
}
