//! The faults that `--fault` plants in the reference. They are decorators around the clean
//! communicator and its relays, so the rest of the crate knows of none.

mod calls;
mod relay;
mod shmem;
mod windows;

use std::collections::HashSet;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::engine::Job;
use gin_api::kernel::DeviceCode;
use gin_api::target::stream_call::StreamCall;
use gin_api::target::{
    Address, AsyncError, Comm, DevCommId, GinHost, GraphId, KernelLaunch, NewDevComm, ShmemHost,
    WindowHandle,
};
use gin_api::{Backend, Connection, Fault, Log, Reduction, Refusal, Segment, Site, WindowFlags};
use gin_kernels::abi::{
    Defects, Granted, Outcome, PointerKind, Properties, Resources, Team, TeamShape, ncclDevComm,
    ncclWindow_vidmem,
};

use self::calls::{distorted, peers_of_puts};
use self::relay::FaultyRelay;
use crate::reference::comm::Communicator;
use crate::reference::dev_comm::DevComm;
use crate::reference::relay::Relay;
use crate::reference::requirements;
use crate::reference::settings::{COUNTER_POOL, POOL_SIZES, SIGNAL_POOL, number};

/// The release of NCCL whose API the reference offers.
const OWN_VERSION: u32 = 23207;
/// How many faulty communicators this process has destroyed.
static DESTROYED: AtomicUsize = AtomicUsize::new(0);

/// `clean` itself, unless its NIC has a fault that belongs here.
pub(crate) fn plant(clean: Communicator) -> Box<dyn Comm> {
    match clean.reference.nic.behaviour.fault {
        Some(fault) if fault.site() == Site::Reference => Box::new(FaultyComm::new(clean, fault)),
        _ => Box::new(clean),
    }
}

/// What the `PLANTED` lines of device code look at.
fn device_defects(fault: Fault) -> Defects {
    Defects {
        contextAlias: fault == Fault::ContextAlias,
        noopWait: fault == Fault::NoopWait,
        noopBarrier: fault == Fault::NoopBarrier,
        noopFence: fault == Fault::NoopFence,
        noopReset: fault == Fault::NoopReset,
        stuckShadow: fault == Fault::StuckShadow,
        ignoreBits: fault == Fault::IgnoreBits,
        hideTimeout: fault == Fault::HideTimeout,
        spillDescriptor: fault == Fault::SpillDescriptor,
        skewPointer: fault == Fault::SkewPointer,
        byteSymPtr: fault == Fault::ByteSymPtr,
        neverCombine: fault == Fault::NeverCombine,
        lostEntrySync: fault == Fault::LostEntrySync,
        lostExitSync: fault == Fault::LostExitSync,
        lostBarrierSync: fault == Fault::LostBarrierSync,
        relaxedWait: fault == Fault::RelaxedWait,
        narrowOffset: fault == Fault::NarrowOffset,
        alwaysCombine: fault == Fault::AlwaysCombine,
        emptyMovesByte: fault == Fault::EmptyMovesByte,
        cutAtEdge: fault == Fault::CutAtEdge,
        setAdds: fault == Fault::SetAdds,
        unitStride: fault == Fault::UnitStride,
        ignoreMask: fault == Fault::IgnoreMask,
        firstValue: fault == Fault::FirstValue,
        looseCompare: fault == Fault::LooseCompare,
        unsignedCompare: fault == Fault::UnsignedCompare,
        ignoreTeamStride: fault == Fault::IgnoreTeamStride,
        samePart: fault == Fault::SamePart,
        heapOverlap: fault == Fault::HeapOverlap,
        heapLeak: fault == Fault::HeapLeak,
        heapMisalign: fault == Fault::HeapMisalign,
    }
}

struct FaultyComm {
    clean: Communicator,
    fault: Fault,
    /// Kept only by the fault that hands its cells on.
    last_destroyed: Option<DevComm>,
    is_capturing: bool,
    /// How often the latest graph has been launched.
    launches: u64,
    /// The steps of the kernels that were queued and will not run.
    dropped_steps: usize,
    /// The peers of all host-side puts so far.
    put_to: HashSet<i32>,
}

impl FaultyComm {
    fn new(mut clean: Communicator, fault: Fault) -> Self {
        let settings = &mut clean.fabric.settings;
        for (variable, pool) in
            [(SIGNAL_POOL, &mut settings.signal_pool), (COUNTER_POOL, &mut settings.counter_pool)]
        {
            let oversized = number(variable).is_some_and(|size| !POOL_SIZES.contains(&size));
            if fault == Fault::UnclampedPool && oversized {
                *pool = 0;
            }
        }
        if fault == Fault::UnroundedContexts {
            settings.connections = 1;
        }
        if fault == Fault::IgnoreClass {
            clean.options.trafficClass = 0;
        }
        Self {
            clean,
            fault,
            last_destroyed: None,
            is_capturing: false,
            launches: 0,
            dropped_steps: 0,
            put_to: HashSet::new(),
        }
    }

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

    /// # Safety
    /// `window` must be live, with no kernel running.
    unsafe fn plant_in_window(&self, window: WindowHandle) -> Result<()> {
        let defects = device_defects(self.fault);
        let (device, at) = (&self.clean.fabric.device, offset_of!(ncclWindow_vidmem, defects));
        // SAFETY: a live window's handle is the address of its `ncclWindow_vidmem`.
        unsafe {
            device.write(window + at as u64, (&raw const defects).cast(), size_of::<Defects>())
        }
    }

    /// Hands the last devComm's signals on, as a library that forgets to clear them would.
    ///
    /// # Safety
    /// `heir` must be live, with no kernel running.
    unsafe fn hand_on_signals(&self, heir: &ncclDevComm) -> Result<()> {
        let Some(old) = self.last_destroyed.as_ref().map(|old| &old.kernel_comm.comm) else {
            return Ok(());
        };
        let bytes = |of: &ncclDevComm| 8 * of.ginContextCount as usize * of.ginSignalCount as usize;
        let (device, mut cells) = (&self.clean.fabric.device, vec![0; bytes(heir).min(bytes(old))]);
        // SAFETY: both are live, and hold at least that many bytes of signals.
        unsafe {
            device.read(old.signals as Address, &mut cells)?;
            device.write(heir.signals as Address, cells.as_ptr(), cells.len())
        }
    }
}

impl Comm for FaultyComm {
    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        self.clean.allocate(bytes)
    }

    fn free(&mut self, allocation: Address) -> Result<()> {
        self.clean.free(allocation)
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        self.clean.read(allocation, offset, into)
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        self.clean.write(allocation, offset, from)
    }

    fn prepare(&mut self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        self.clean.prepare(backend, code)
    }

    unsafe fn launch(&mut self, launch: &KernelLaunch) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.clean.launch(launch) }
    }

    fn async_error(&self) -> Result<Option<AsyncError>> {
        self.clean.async_error()
    }

    fn close(self: Box<Self>) -> Result<()> {
        if self.fault == Fault::HangAtClose {
            std::thread::sleep(Duration::MAX);
        }
        DESTROYED.fetch_add(1, Ordering::Relaxed);
        Box::new(self.clean).close()
    }

    fn gin(&mut self) -> Option<&mut dyn GinHost> {
        Some(self)
    }

    fn shmem(&mut self) -> Option<&mut dyn ShmemHost> {
        Some(self)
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
