//! A target that moves nothing, and measures what one rank of a large job asks for.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use gin_api::target::{Address, Comm, DevCommId, Program, Target, WindowHandle};
use gin_api::{
    Condition, Connection, Finding, Job, Placement, PointerKind, Reduction, Resources, Team,
    WindowFlags,
};
use gin_kernels::abi::{Granted, Outcome, Properties, TeamShape};

/// A rank whose peers all say what it says.
pub struct Echo(pub Placement);

impl Job for Echo {
    fn placement(&self) -> &Placement {
        &self.0
    }
    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        vec![mine.to_vec(); self.0.ranks]
    }
    fn doing(&self, _: &str) {}
    fn record(&self, _: Finding) {}
    fn nic_registrations(&self) -> usize {
        0
    }
    fn set_nic_condition(&self, _: Condition) {}
}

#[derive(Default)]
pub struct Peaks {
    pub bytes: AtomicU64,
    pub queue_pairs: AtomicU64,
}

#[derive(Default)]
pub struct Meter(pub Arc<Peaks>);

impl Target for Meter {
    fn connect(&self, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        let (placement, peaks) = (job.placement().clone(), self.0.clone());
        Ok(Box::new(MeteredComm { placement, peaks, memory: HashMap::new(), serial: 0 }))
    }
    fn device_bytes(&self) -> Result<u64> {
        Ok(0)
    }
    fn time_copy(&self, _: u64) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
}

struct MeteredComm {
    placement: Placement,
    peaks: Arc<Peaks>,
    memory: HashMap<Address, Vec<u8>>,
    serial: u64,
}

impl MeteredComm {
    fn new_handle(&mut self) -> u64 {
        self.serial += 1;
        self.serial << 40
    }
}

impl Comm for MeteredComm {
    fn properties(&self) -> Result<Properties> {
        Ok(Properties::default())
    }
    fn team(&self, team: Team) -> TeamShape {
        let (ranks, node) = (self.placement.ranks as i32, self.placement.node_size as i32);
        let (size, stride) = match team {
            Team::World => (ranks, 1),
            Team::Lsa => (node, 1),
            Team::Rail => (ranks / node, node),
        };
        TeamShape { size, stride, ..TeamShape::default() }
    }
    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        let address = self.new_handle();
        self.memory.insert(address, vec![0; bytes as usize]);
        self.peaks.bytes.fetch_max(self.memory.values().map(|it| it.len() as u64).sum(), Relaxed);
        Ok(address)
    }
    fn free(&mut self, allocation: Address) -> Result<()> {
        self.memory.remove(&allocation);
        Ok(())
    }
    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        into.copy_from_slice(&self.memory[&allocation][offset as usize..][..into.len()]);
        Ok(())
    }
    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        let bytes = self.memory.get_mut(&allocation).unwrap();
        bytes[offset as usize..][..from.len()].copy_from_slice(from);
        Ok(())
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
    /// Counts as GDAKI would: one queue pair for each context and peer, or three with counters.
    fn create_dev_comm(&mut self, asked: &Resources) -> Result<(DevCommId, Granted)> {
        let Placement { ranks, node_size, .. } = self.placement;
        let peers = match asked.connection {
            Connection::None => 0,
            Connection::Neighbours => 2,
            Connection::Rail | Connection::Stride => ranks / node_size - 1,
            Connection::Full | Connection::Forced => ranks - 1,
        };
        let each = if asked.counters + asked.ownCounters > 0 { 3 } else { 1 };
        self.peaks.queue_pairs.fetch_max(asked.contexts as u64 * peers as u64 * each, Relaxed);
        let granted =
            Granted { contexts: asked.contexts, lsaSize: node_size as i32, ..Granted::default() };
        Ok((self.new_handle(), granted))
    }
    fn destroy_dev_comm(&mut self, _: DevCommId) -> Result<()> {
        Ok(())
    }
    unsafe fn launch(&mut self, _: DevCommId, program: &Program) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::default(); program.steps.len()])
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
    fn async_error(&self) -> Result<Option<String>> {
        Ok(None)
    }
    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
