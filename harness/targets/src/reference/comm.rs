//! The reference's communicator: the host API over its windows and devComms.

mod shmem;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gin_api::engine::Job;
use gin_api::kernel::DeviceCode;
use gin_api::target::stream_call::{Operation, StreamCall};
use gin_api::target::{
    Address, AsyncError, Comm, DevCommId, GinHost, GraphId, KernelLaunch, NewDevComm, ShmemHost,
    WindowHandle,
};
use gin_api::{Backend, CommOptions, Log, Reduction, SEGMENT_BYTES, Segment, WindowFlags};
use gin_device::Buffer;
use gin_kernels::abi::{Outcome, PointerKind, Properties, Resources, Team, TeamShape};
use gin_nic::core::Listener;
use gin_nic::gin::Endpoint;

use crate::reference::dev_comm::DevComm;
use crate::reference::fabric::{Fabric, exchange, invalid, unsupported};
use crate::reference::heap::Heap;
use crate::reference::host_puts::HostPuts;
use crate::reference::proxy::Proxy;
use crate::reference::relay::{Direct, Relay};
use crate::reference::settings::Settings;
use crate::reference::window::{Window, Windows};
use crate::reference::{Reference, collective, requirements};

pub(crate) struct Communicator {
    pub reference: Reference,
    pub options: CommOptions,
    pub fabric: Fabric,
    /// Shared with the communicators that are split from it.
    pub log: Rc<RefCell<Log>>,
    pub allocations: BTreeMap<Address, Arc<dyn Buffer>>,
    windows: Windows,
    dev_comms: HashMap<DevCommId, DevComm>,
    dev_comms_made: u64,
    host_puts: HostPuts,
    /// The calls of all streams. They are carried out one by one, once the host waits for them.
    queued: Vec<StreamCall>,
    /// Set while a case uses NVSHMEM's API.
    heap: Option<Heap>,
}

impl Communicator {
    pub fn connect(reference: &Reference, job: Arc<dyn Job>, options: CommOptions) -> Result<Self> {
        let listener = Listener::new(&reference.nic)?;
        let peers = exchange(&*job, &listener.contact())?;
        let endpoint = Arc::new(Endpoint::connect(&listener, job.placement().rank, &peers)?);
        let Reference { nic, device, emulation } = reference;
        let settings = Settings::new(nic.behaviour.spin, *emulation, job.placement());
        let fabric = Fabric { job, device: device.clone(), endpoint, settings };
        Ok(Self {
            reference: reference.clone(),
            options,
            host_puts: HostPuts::new(&fabric, &options)?,
            fabric,
            log: Rc::default(),
            allocations: BTreeMap::new(),
            windows: HashMap::new(),
            dev_comms: HashMap::new(),
            dev_comms_made: 0,
            queued: Vec::new(),
            heap: None,
        })
    }

    /// What a split gives. It shares nothing but the log, which is always allowed.
    pub fn child(&self, job: Arc<dyn Job>) -> Result<Self> {
        Ok(Self { log: self.log.clone(), ..Self::connect(&self.reference, job, self.options)? })
    }

    /// Collective. `relay` gives the new proxy its way to the NIC.
    pub fn add_dev_comm(
        &mut self,
        resources: &Resources,
        relay: impl FnOnce(Direct) -> Box<dyn Relay>,
    ) -> Result<(DevCommId, &mut DevComm)> {
        self.dev_comms_made += 1;
        let id = self.dev_comms_made;
        let dev_comm = DevComm::new(&self.fabric, resources, id, relay)?;
        let backend = Some(Backend(dev_comm.granted.backend)).filter(|it| *it != Backend::NONE);
        self.log.borrow_mut().backends.extend(backend);
        if backend.is_some() {
            let class =
                [resources.trafficClass, self.options.trafficClass].into_iter().find(|it| *it > 0);
            self.reference.nic.note_traffic_class(class.unwrap_or(0) as u32);
        }
        Ok((id, self.dev_comms.entry(id).or_insert(dev_comm)))
    }

    /// Collective.
    pub fn remove_dev_comm(&mut self, id: DevCommId) -> Result<DevComm> {
        let mut dev_comm = self.dev_comms.remove(&id).context("no such devComm")?;
        dev_comm.resource_window.unmap(&self.fabric);
        Ok(dev_comm)
    }

    fn range(&self, allocation: Address, offset: u64, bytes: usize) -> Result<Address> {
        match (self.allocations.get(&allocation), &self.heap) {
            (Some(memory), _) => memory.range(offset, bytes as u64),
            (None, Some(heap)) => heap.range(allocation + offset, bytes as u64),
            (None, None) => bail!("no such allocation"),
        }
    }

    /// # Safety
    /// As for [`Comm::launch`].
    unsafe fn run(&self, launch: &KernelLaunch) -> Result<Vec<Outcome>> {
        let KernelLaunch { dev_comm, kernel, program } = launch;
        let DevComm { kernel_comm, proxy, .. } =
            self.dev_comms.get(dev_comm).context("no such devComm")?;
        let kernel_comm = match self.heap.as_ref().filter(|heap| heap.dev_comm == *dev_comm) {
            Some(heap) => std::ptr::from_ref(&heap.kernel_comm).cast(),
            None => std::ptr::from_ref(kernel_comm).cast(),
        };
        // SAFETY: the device's kernels are built against the reference's header, from which
        // `KernelComm` and `ShmemComm` come too. The rest is the caller's promise.
        let run =
            || unsafe { self.fabric.device.launch(kernel_comm, Backend::PROXY, *kernel, program) };
        gin_device::watch_kernel(&*self.fabric.job, || error_of(proxy), run).0
    }
}

/// The proxy has no connections of its own: the NIC reports those.
fn error_of(proxy: &Proxy) -> Option<AsyncError> {
    proxy.error().map(|reason| AsyncError { reason, connection: None })
}

impl Comm for Communicator {
    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        let memory = self.fabric.device.allocate(bytes)?;
        let address = memory.address();
        self.allocations.insert(address, memory);
        Ok(address)
    }

    fn free(&mut self, allocation: Address) -> Result<()> {
        self.allocations.remove(&allocation).map(drop).context("no such allocation")
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: `range` has found the bytes inside a live allocation.
        unsafe { self.fabric.device.read(self.range(allocation, offset, into.len())?, into) }
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        unsafe {
            self.fabric.device.write(
                self.range(allocation, offset, from.len())?,
                from.as_ptr(),
                from.len(),
            )
        }
    }

    fn prepare(&mut self, _: Backend, code: &[DeviceCode]) -> Result<()> {
        self.fabric.device.prepare(Backend::PROXY, code)
    }

    unsafe fn launch(&mut self, launch: &KernelLaunch) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.run(launch) }
    }

    fn async_error(&self) -> Result<Option<AsyncError>> {
        Ok(self.dev_comms.values().find_map(|dev_comm| error_of(&dev_comm.proxy)))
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

impl GinHost for Communicator {
    fn properties(&self) -> Result<Properties> {
        let placement = self.fabric.teams();
        let Settings { gin_enabled, cross_nic, backend, .. } = self.fabric.settings;
        let backend_if = |available| if available { backend.0 } else { Backend::NONE.0 };
        Ok(Properties {
            rank: placement.rank as i32,
            ranks: placement.ranks as i32,
            deviceApi: 1,
            backend: backend_if(gin_enabled && cross_nic),
            railBackend: backend_if(gin_enabled),
            lsaTeams: self.team(Team::Rail).size,
            minStride: if cross_nic { 1 } else { placement.node_size as i32 },
            fullyConnectable: (gin_enabled && cross_nic).into(),
            backendListed: gin_enabled.into(),
        })
    }

    fn team(&self, team: Team) -> TeamShape {
        let placement = self.fabric.teams();
        let [rank, ranks, node] =
            [placement.rank, placement.ranks, placement.node_size].map(|n| n as i32);
        let (size, in_team, stride) = match team {
            Team::World => (ranks, rank, 1),
            Team::Lsa => (node, rank % node, 1),
            Team::Rail => (ranks / node, rank / node, node),
        };
        TeamShape {
            size,
            rank: in_team,
            stride,
            worldRankOfFirst: rank - in_team * stride,
            lsaRankOfSelf: rank % node,
        }
    }

    /// Its NIC reaches any range of addresses, so it has no use for the edges.
    fn allocate_segments(&mut self, segments: &[Segment]) -> Result<Address> {
        self.allocate(SEGMENT_BYTES * segments.len() as u64)
    }

    fn register(
        &mut self,
        address: Address,
        bytes: u64,
        flags: WindowFlags,
    ) -> Result<WindowHandle> {
        let settings = &self.fabric.settings;
        let is_for_gin_collectives = flags == WindowFlags::Symmetric
            && settings.gin_collectives
            && self.team(Team::Rail).size > 1;
        if is_for_gin_collectives && settings.gin_enabled && settings.is_efa() {
            let reason = "collectives need strong signals; set NCCL_SYM_GIN_KERNELS_ENABLE=0";
            return Err(unsupported("ncclCommWindowRegister", reason));
        }
        let found = self.allocations.range(..=address).next_back().filter(|_| bytes > 0);
        let (base, memory) =
            found.ok_or_else(|| invalid("ncclCommWindowRegister", "no memory to register"))?;
        let window = Window::new(&self.fabric, memory, address - base, bytes)?;
        let handle = window.handle();
        self.windows.insert(handle, window);
        Ok(handle)
    }

    fn deregister(&mut self, window: WindowHandle) -> Result<()> {
        self.windows.remove(&window).context("no such window")?.unmap(&self.fabric);
        Ok(())
    }

    fn peer_pointer(
        &self,
        window: WindowHandle,
        offset: u64,
        kind: PointerKind,
        peer: usize,
    ) -> Result<Address> {
        let window = self.windows.get(&window).context("no such window")?;
        let first =
            if kind == PointerKind::Lsa { 0 } else { self.team(Team::Lsa).worldRankOfFirst };
        let base = peer.checked_sub(first as usize).and_then(|peer| window.lsa_bases.get(peer));
        Ok(base.map_or(0, |base| base + offset))
    }

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<NewDevComm> {
        requirements::check(&self.fabric, resources)?;
        let (id, dev_comm) = self.add_dev_comm(resources, |direct| Box::new(direct))?;
        Ok(NewDevComm { id, granted: dev_comm.granted })
    }

    /// A set-up call takes effect at once, in a group too.
    fn create_dev_comm_in_group(&mut self, resources: &Resources) -> Result<NewDevComm> {
        self.create_dev_comm(resources)
    }

    fn try_dev_comm_of(&mut self, version: u32, resources: &Resources) -> Result<Option<u32>> {
        let stamp = requirements::check_version(version, resources)?;
        let id = self.create_dev_comm(resources)?.id;
        self.destroy_dev_comm(id).map(|()| stamp)
    }

    fn split(&mut self, _: i32, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        Ok(Box::new(self.child(job)?))
    }

    fn shrink(&mut self, _: &[usize], _: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.split(0, job)
    }

    fn grow(&mut self, _: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.split(0, job)
    }

    fn revoke(&mut self) -> Result<()> {
        self.abort()
    }

    /// It has no memory that it could do without.
    fn suspend_and_resume(&mut self) -> Result<()> {
        Ok(())
    }

    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()> {
        self.remove_dev_comm(dev_comm).map(drop)
    }

    unsafe fn reduce_scatter(
        &mut self,
        src: Address,
        dst: Address,
        count: usize,
        op: Reduction,
    ) -> Result<()> {
        collective::reduce_scatter(&self.fabric, &self.windows, [src, dst], count, op)
    }

    fn has_host_puts(&self) -> Result<bool> {
        Ok(true)
    }

    unsafe fn enqueue(&mut self, calls: &[StreamCall]) -> Result<()> {
        for call in calls {
            self.host_puts.check(&self.fabric, &self.windows, &call.operation)?;
            self.queued.push(call.clone());
        }
        Ok(())
    }

    fn synchronize(&mut self) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for call in std::mem::take(&mut self.queued) {
            match &call.operation {
                Operation::Kernel(launch) => {
                    // SAFETY: the caller of `enqueue` has vouched for it until now.
                    outcomes.extend(unsafe { self.run(launch) }?);
                }
                Operation::Collective(call) => {
                    collective::run(&self.fabric, &self.windows, call)?;
                    let crosses_nodes = self.team(Team::Rail).size > 1;
                    self.log.borrow_mut().gin_collectives += usize::from(crosses_nodes);
                }
                other => self.host_puts.run(&self.fabric, &self.windows, other)?,
            }
        }
        Ok(outcomes)
    }

    // Every launch of a graph names its calls again, so a capture has nothing to keep.

    unsafe fn capture(&mut self, calls: &[StreamCall]) -> Result<GraphId> {
        let check =
            |it: &StreamCall| self.host_puts.check(&self.fabric, &self.windows, &it.operation);
        calls.iter().try_for_each(check).map(|()| 0)
    }

    unsafe fn launch_graph(&mut self, _: GraphId, calls: &[StreamCall]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.enqueue(calls) }
    }

    fn destroy_graph(&mut self, _: GraphId) -> Result<()> {
        Ok(())
    }

    fn set_capturing(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn log(&self) -> Result<Log> {
        Ok(self.log.borrow().clone())
    }

    fn abort(&mut self) -> Result<()> {
        self.dev_comms.values().for_each(|it| it.proxy.mailbox.abort(self.fabric.teams().rank));
        Ok(())
    }
}
