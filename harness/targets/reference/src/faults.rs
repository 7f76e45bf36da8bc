//! The faults that `--fault` plants in the reference. They are decorators around the clean
//! communicator and its relays, so the rest of the crate knows of none.

use std::mem::offset_of;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use gin_api::kernel::{DeviceCode, Kernel};
use gin_api::target::{Address, Comm, DevCommId, Program, WindowHandle};
use gin_api::{Backend, Connection, Fault, Reduction, Site, WindowFlags};
use gin_kernels::abi::{
    AtomicOp, Defects, Granted, OFFSET_BITS, Operand, Outcome, PointerKind, Properties,
    Request as Asked, Resources, Team, TeamShape, ncclDevComm, ncclWindow_vidmem,
};
use gin_softnic::{Behaviour, Request, Status};

use crate::comm::Communicator;
use crate::dev_comm::DevComm;
use crate::mailbox::Descriptor;
use crate::relay::{Direct, Relay};
use crate::requirements;
use crate::settings::{COUNTER_POOL, POOL_SIZES, SIGNAL_POOL, number};

/// How many faulty communicators this process has destroyed.
static DESTROYED: AtomicUsize = AtomicUsize::new(0);

/// `clean` itself, unless `behaviour` has a fault that belongs here.
pub(crate) fn plant(clean: Communicator, behaviour: Behaviour) -> Box<dyn Comm> {
    match behaviour.fault {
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
        Self { clean, fault, last_destroyed: None }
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
        let window = self.clean.register(address, bytes, flags)?;
        // SAFETY: it has just been made, and launches are synchronous.
        unsafe { self.plant_in_window(window) }?;
        Ok(window)
    }

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<(DevCommId, Granted)> {
        let fault = self.fault;
        if fault != Fault::AcceptAnything {
            requirements::check(&self.clean.fabric, resources)?;
        }
        let is_spent = fault == Fault::SpendCommunicators && DESTROYED.load(Ordering::Relaxed) >= 5;
        ensure!(!is_spent, "ncclDevCommCreate has run out of resources");
        let loses_data = fault == Fault::ClassLosesData && resources.trafficClass != 0;
        let relay = |clean| Box::new(FaultyRelay::new(clean, fault, loses_data)) as Box<dyn Relay>;
        let (id, made) = self.clean.add_dev_comm(&self.misread(resources), relay)?;
        if fault == Fault::WrongBackend && resources.backend != Backend::NONE.0 {
            made.granted.backend = Backend::GDAKI.0;
        }
        made.kernel_comm.comm.defects = device_defects(fault);
        let (comm, granted) = (made.kernel_comm.comm, made.granted);
        // SAFETY: it has just been made, with its window, and launches are synchronous.
        unsafe {
            self.plant_in_window(comm.resourceWindow as WindowHandle)?;
            self.hand_on_signals(&comm)?;
        }
        Ok((id, granted))
    }

    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()> {
        let destroyed = self.clean.remove_dev_comm(dev_comm)?;
        self.last_destroyed = (self.fault == Fault::StaleCells).then_some(destroyed);
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        DESTROYED.fetch_add(1, Ordering::Relaxed);
        Box::new(self.clean).close()
    }

    // The rest only forward.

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

    unsafe fn launch(&mut self, dev_comm: DevCommId, program: &Program) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.clean.launch(dev_comm, program) }
    }

    fn prepare(&mut self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        self.clean.prepare(backend, code)
    }

    unsafe fn launch_kernel(
        &mut self,
        dev_comm: DevCommId,
        kernel: &'static Kernel,
        program: &Program,
    ) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.clean.launch_kernel(dev_comm, kernel, program) }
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

    fn async_error(&self) -> Result<Option<String>> {
        self.clean.async_error()
    }
}

struct FaultyRelay {
    clean: Direct,
    fault: Fault,
    loses_data: bool,
}

impl FaultyRelay {
    fn new(mut clean: Direct, fault: Fault, loses_data: bool) -> Self {
        if fault == Fault::ContextAlias {
            // Every context's cells then start where the first one's do.
            (clean.routes.signals_per_context, clean.routes.counters_per_context) = (0, 0);
        }
        Self { clean, fault, loses_data }
    }
}

/// Keeps 16 bits of the id in `operand`, which is an id plus 1, or 0 for none.
fn shorten_id(operand: &mut u64) {
    *operand = operand.checked_sub(1).map_or(0, |id| (id & 0xffff) + 1);
}

impl Relay for FaultyRelay {
    fn waits_for_earlier(&self, d: &Descriptor) -> bool {
        match (self.fault, d.request) {
            (Fault::NoopOrder, Asked::Fence) | (Fault::NoopQuiet, Asked::Quiet) => false,
            _ => self.clean.waits_for_earlier(d),
        }
    }

    fn post(&self, d: &mut Descriptor) -> Result<Option<Request>> {
        let signal_is_numbered = d[Operand::Cell] >> OFFSET_BITS == 0;
        match (self.fault, d.request) {
            (_, Asked::Put) if self.loses_data => d.request = Asked::Signal,
            (Fault::ShortSignalId, _) if signal_is_numbered => shorten_id(&mut d[Operand::Cell]),
            (Fault::ShortCounterId, Asked::Put) => shorten_id(&mut d[Operand::Notify]),
            (Fault::TruncateInline, Asked::PutInline) => {
                d[Operand::Local] &= (1 << (4 * d.width)) - 1
            }
            (Fault::LoseAtomic, Asked::Atomic) => {
                (d.atomic, d[Operand::Local]) = (AtomicOp::Add, 0)
            }
            _ => {}
        }
        let request = self.clean.post(d)?;
        if (self.fault, d.request) == (Fault::EarlyCounter, Asked::Put) {
            self.clean.notify(d, &[]);
            d[Operand::Notify] = 0;
        }
        Ok(request)
    }

    fn post_exit(&self, peer: usize, status: u64) -> Option<Request> {
        if self.fault == Fault::LocalExit && peer != self.clean.routes.rank {
            return None;
        }
        self.clean.post_exit(peer, status)
    }

    fn answers(&self, d: &Descriptor, status: Status, fetched: u64) -> Result<Vec<u64>> {
        let answers = |status, fetched| self.clean.answers(d, status, fetched);
        match (self.fault, d.request) {
            (Fault::SwallowError, _) => answers(Status::Done, fetched),
            (Fault::FetchNew, Asked::Atomic) => {
                answers(status, self.clean.routes.atomic(d).applied_to(fetched))
            }
            (Fault::SwapReplies, Asked::GetScalars) => {
                Ok(answers(status, fetched)?.into_iter().rev().collect())
            }
            _ => answers(status, fetched),
        }
    }

    fn notify(&self, d: &Descriptor, answers: &[u64]) {
        self.clean.notify(d, answers);
    }
}
