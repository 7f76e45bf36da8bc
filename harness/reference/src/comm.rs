//! The reference's communicator: the host API over its windows and devComms.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use gin_api::target::{Address, Comm, DevCommId, Notes, Program, WindowHandle};
use gin_api::{Backend, Fault, Job, Reduction, WindowFlags};
use gin_kernels::abi::{Granted, Outcome, PointerKind, Properties, Resources, Team, TeamShape};
use gin_softnic::{Endpoint, HostMemory, Listener, Memory};

use crate::dev_comm::DevComm;
use crate::memory::SharedMemory;
use crate::settings::Settings;
use crate::window::Window;
use crate::{Reference, collective, exchange, invalid};

pub(crate) struct Communicator {
    job: Arc<dyn Job>,
    settings: Settings,
    notes: Notes,
    endpoint: Arc<Endpoint>,
    allocations: BTreeMap<Address, Arc<SharedMemory>>,
    windows: HashMap<WindowHandle, Window>,
    dev_comms: HashMap<DevCommId, DevComm>,
    dev_comms_made: u64,
    /// Kept only by the fault that hands its cells on.
    last_destroyed: Option<DevComm>,
}

impl Communicator {
    pub fn connect(reference: &Reference, job: Arc<dyn Job>) -> Result<Self> {
        let mut listener = Listener::new(&reference.nic)?;
        let peers = exchange(&*job, &listener.address())?;
        let endpoint = Arc::new(Endpoint::connect(&mut listener, job.placement().rank, &peers)?);
        Ok(Self {
            job,
            settings: Settings::new(reference.fault),
            notes: reference.notes,
            endpoint,
            allocations: BTreeMap::new(),
            windows: HashMap::new(),
            dev_comms: HashMap::new(),
            dev_comms_made: 0,
            last_destroyed: None,
        })
    }

    fn range(&self, allocation: Address, offset: u64, bytes: usize) -> Result<Address> {
        self.allocations.get(&allocation).context("no such allocation")?.range(offset, bytes as u64)
    }

    fn window_at(&self, address: Address) -> Result<&Window> {
        self.windows.values().find(|window| window.address == address).context("no window there")
    }
}

impl Comm for Communicator {
    fn properties(&self) -> Result<Properties> {
        let placement = self.job.placement();
        let Settings { gin_enabled, cross_nic, .. } = self.settings;
        let backend_if = |available| if available { Backend::PROXY.0 } else { Backend::NONE.0 };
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
        let placement = self.job.placement();
        let [rank, ranks, node] =
            [placement.rank, placement.ranks, placement.node_size].map(|n| n as i32);
        let (size, in_team, stride) = match team {
            Team::World => (ranks, rank, 1),
            Team::Lsa => (node, rank % node, 1),
            Team::Rail => {
                (ranks / node + i32::from(self.settings.has(Fault::WrongTeams)), rank / node, node)
            }
        };
        TeamShape {
            size,
            rank: in_team,
            stride,
            worldRankOfFirst: rank - in_team * stride,
            lsaRankOfSelf: rank % node,
        }
    }

    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        let memory = SharedMemory::new(bytes)?;
        let address = memory.address();
        self.allocations.insert(address, Arc::new(memory));
        Ok(address)
    }

    fn free(&mut self, allocation: Address) -> Result<()> {
        self.allocations.remove(&allocation).map(drop).context("no such allocation")
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: `range` has found the bytes inside a live allocation.
        unsafe { HostMemory.read(self.range(allocation, offset, into.len())?, into) }
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        unsafe { HostMemory.write(self.range(allocation, offset, from.len())?, from) }
    }

    fn register(&mut self, address: Address, bytes: u64, _: WindowFlags) -> Result<WindowHandle> {
        if bytes == 0 && self.settings.has(Fault::AcceptAnything) {
            return Ok(WindowHandle::MAX);
        }
        let found = self.allocations.range(..=address).next_back().filter(|_| bytes > 0);
        let (base, memory) =
            found.ok_or_else(|| invalid("ncclCommWindowRegister", "no memory to register"))?;
        let window = Window::new(
            &*self.job,
            &self.endpoint,
            memory,
            address - base,
            bytes,
            self.settings.device_defects(),
        )?;
        let handle = window.handle();
        self.windows.insert(handle, window);
        Ok(handle)
    }

    fn deregister(&mut self, window: WindowHandle) -> Result<()> {
        self.windows.remove(&window).map(drop).context("no such window")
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

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<(DevCommId, Granted)> {
        self.dev_comms_made += 1;
        let id = self.dev_comms_made;
        let dev_comm = DevComm::new(&*self.job, &self.endpoint, &self.settings, resources, id)?;
        self.last_destroyed.iter().try_for_each(|old| dev_comm.inherit(old))?;
        let granted = dev_comm.granted;
        self.dev_comms.insert(id, dev_comm);
        Ok((id, granted))
    }

    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()> {
        let destroyed = self.dev_comms.remove(&dev_comm).context("no such devComm")?;
        self.last_destroyed = self.settings.has(Fault::StaleCells).then_some(destroyed);
        Ok(())
    }

    unsafe fn launch(&mut self, dev_comm: DevCommId, program: &Program) -> Result<Vec<Outcome>> {
        let session = &self.dev_comms.get(&dev_comm).context("no such devComm")?.session;
        let (mut outcomes, mut finished) = (vec![Outcome::default(); program.steps.len()], 0u64);
        let launch = program.launch(
            program.steps.as_ptr() as Address,
            outcomes.as_mut_ptr() as Address,
            self.notes.as_ptr() as Address,
            &raw mut finished as Address,
        );
        // SAFETY: the arrays above and the devComm outlive the call, and the caller vouches for
        // what the steps name.
        unsafe { gin_kernels::gin_run_script_on_cpu(session, &launch, program.threads) };
        Ok(outcomes)
    }

    unsafe fn reduce_scatter(
        &mut self,
        src: Address,
        dst: Address,
        count: usize,
        op: Reduction,
    ) -> Result<()> {
        let windows = (self.window_at(src)?, self.window_at(dst)?);
        // SAFETY: the caller vouches for the windows' sizes.
        unsafe { collective::reduce_scatter(&*self.job, &self.endpoint, windows, count, op) }
    }

    fn async_error(&self) -> Result<Option<String>> {
        Ok(self.dev_comms.values().find_map(|dev_comm| dev_comm.proxy.error()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
