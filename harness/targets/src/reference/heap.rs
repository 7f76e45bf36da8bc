//! The symmetric heap of one session of NVSHMEM's API, and the state that its kernels read.

use std::sync::Arc;

use anyhow::{Result, ensure};
use gin_api::target::{Address, DevCommId, HEAP_BYTES, HEAP_PART_BYTES, TeamHandle};
use gin_device::Buffer;
use gin_kernels::abi::{SHMEM_TEAMS, ShmemComm, ShmemState, ShmemTeamShape, ncclDevComm};
use gin_nic::core::Location;

use crate::reference::fabric::Fabric;
use crate::reference::window::Registration;

/// The first part holds what the teams' barriers keep.
const OWN_BYTES: u64 = HEAP_PART_BYTES;

pub(crate) struct Heap {
    /// The one whose ring and proxy its kernels use.
    pub dev_comm: DevCommId,
    pub kernel_comm: ShmemComm,
    registration: Registration,
    memory: Arc<dyn Buffer>,
    state: ShmemState,
    state_on_device: Arc<dyn Buffer>,
    teams: usize,
}

impl Heap {
    /// Collective. No rank returns before all have registered.
    pub fn new(fabric: &Fabric, dev_comm: DevCommId, comm: ncclDevComm) -> Result<Self> {
        let Fabric { job, device, endpoint, .. } = fabric;
        let memory = device.allocate(OWN_BYTES + HEAP_BYTES)?;
        let registration =
            Registration::new(endpoint, (&memory, device.memory()), 0, memory.bytes())?;
        let (heap, region) = (memory.address() as _, registration.region);
        let state = ShmemState { comm, heap, region, ..ShmemState::default() };
        let state_on_device = device.allocate(size_of::<ShmemState>() as u64)?;
        let kernel_comm = ShmemComm { state: state_on_device.address() as _ };
        let mut heap =
            Self { dev_comm, kernel_comm, registration, memory, state, state_on_device, teams: 0 };
        heap.add_team(fabric, ShmemTeamShape { start: 0, stride: 1, size: comm.nRanks })?;
        job.barrier();
        Ok(heap)
    }

    /// Where the part that a case may use starts.
    pub fn start(&self) -> Address {
        self.memory.address() + OWN_BYTES
    }

    /// `address`, if `bytes` bytes from there on are in the heap.
    pub fn range(&self, address: Address, bytes: u64) -> Result<Address> {
        self.memory.range(address.wrapping_sub(self.memory.address()), bytes)
    }

    /// The NIC's name for `address`, on any rank.
    pub fn location(&self, address: Address) -> Location {
        Location { key: self.registration.region, address: address - self.memory.address() }
    }

    /// No kernel may be running.
    pub fn add_team(&mut self, fabric: &Fabric, shape: ShmemTeamShape) -> Result<TeamHandle> {
        ensure!(self.teams < SHMEM_TEAMS as usize, "the reference has {SHMEM_TEAMS} teams at most");
        self.state.teams[self.teams] = shape;
        self.teams += 1;
        let (to, from) = (self.state_on_device.address(), (&raw const self.state).cast());
        // SAFETY: the buffer was allocated for one of these.
        unsafe { fabric.device.write(to, from, size_of::<ShmemState>()) }?;
        let is_member = |pe| shape.start + pe * shape.stride == self.state.comm.rank;
        Ok(if (0..shape.size).any(is_member) { self.teams as TeamHandle - 1 } else { -1 })
    }
}
