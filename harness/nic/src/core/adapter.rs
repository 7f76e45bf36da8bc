//! An adapter, as its front ends use it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::faults::{Condition, Fault};
use anyhow::{Result, ensure};

use crate::core::dialler::Dialler;
use crate::core::engine::Engine;
use crate::core::injection;
use crate::core::outstanding::OutstandingRequest;
use crate::core::shared::{Shared, Submission};
use crate::core::{
    Access, Address, Contact, Destination, Domain, Failure, Key, Listener, Nic, PostError,
    QueuePair, Ranks, Region, Request, Span, Status, Transition, Transport, WorkRequest,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// Without a list of peers, this many on the same host get shared memory, and the rest sockets.
const NEAR_PEERS: usize = 256;

pub struct Adapter {
    shared: Arc<Shared>,
    dialler: Dialler,
    pairs_made: AtomicU32,
    thread: Option<JoinHandle<()>>,
}

impl Adapter {
    /// Starts an adapter that peers reach through `listener`. With a `group`, it stops listening
    /// once each member has linked to it.
    pub fn start(listener: &Listener, address: Address, group: Option<&[Contact]>) -> Result<Self> {
        let nic = listener.nic().clone();
        let dialler = Dialler::new(&nic, address, group.map_or(NEAR_PEERS, <[_]>::len))?;
        let callers = group.map(|group| group.iter().map(|peer| dialler.rails_to(peer)).sum());
        let shared = Arc::new(Shared::new(nic, callers)?);
        shared.pins.note(&dialler.arena);
        let (arena, device) = (dialler.arena.clone(), dialler.device);
        let engine = Engine::new(shared.clone(), listener.duplicate()?, arena, device);
        let thread = crate::core::spawn("soft-nic", || engine.run())?;
        Ok(Self { shared, dialler, pairs_made: 0.into(), thread: Some(thread) })
    }

    pub fn nic(&self) -> &Nic {
        &self.shared.nic
    }

    /// Makes the way for requests to the adapter at `peer`, unless it is there already.
    pub fn link(&self, peer: Address, contact: &Contact, ranks: Ranks) -> Result<()> {
        self.nic().note_connection();
        let submit = |rails| self.shared.submit(Submission::Link(peer, rails));
        self.dialler.dial(peer, contact, ranks, CONNECT_TIMEOUT, submit)
    }

    /// Waits until every member of the group has linked to this adapter.
    pub fn await_group(&self) -> Result<()> {
        let mut due = self.shared.callers_due.lock();
        let is_waiting = |due: &mut Option<usize>| due.is_some_and(|it| it > 0);
        self.shared.caller_admitted.wait_while_for(&mut due, is_waiting, CONNECT_TIMEOUT);
        let missing = due.unwrap_or(0);
        ensure!(missing == 0, "{missing} connections did not reach the soft NIC");
        Ok(())
    }

    /// Opens `region` to the requests that name `key`, which must be new.
    ///
    /// # Safety
    /// The region must stay live memory of its kind until it is deregistered or the adapter is
    /// dropped, and Rust may hold no reference into it meanwhile, atomics apart.
    pub unsafe fn register(&self, key: Key, region: Region) {
        self.nic().registrations.fetch_add(1, Ordering::Relaxed);
        if region.memory.takes_pins() {
            self.shared.pins.pin_all(&region.memory);
        }
        // SAFETY: the caller's promise. The engine settles before it lets go of the tables, and
        // `drop` joins it.
        unsafe { self.shared.tables.write().regions.insert(key, region) }
    }

    /// Waits for accesses under way.
    pub fn deregister(&self, key: Key) {
        // Dropped outside the lock, because letting go of a GPU's memory may take long.
        let region = self.shared.tables.write().regions.remove(key);
        // A leaked registration is out of reach all the same, because its memory is about to go.
        if region.is_some() && self.nic().behaviour.fault != Some(Fault::LeakWindow) {
            self.nic().registrations.fetch_sub(1, Ordering::Relaxed);
        }
    }

    /// Completes every write that has reached this adapter, so that kernels can see them.
    pub fn settle(&self) -> Result<()> {
        self.shared.tables.read().regions.settle()
    }

    /// A copy of registered bytes, if they can be read.
    pub(crate) fn copy_of(&self, span: Span, domain: Domain) -> Option<Vec<u8>> {
        let regions = &self.shared.tables.read().regions;
        regions.check(span, domain, Access::empty()).ok()?;
        let mut copy = vec![0; span.bytes as usize];
        regions.gather(&[span], 0, &mut copy).ok().map(|()| copy)
    }

    /// A queue pair in state RESET. They are numbered from `first_number` on, and no number comes
    /// twice, so a request for one that is gone never reaches another.
    pub fn create_pair(
        &self,
        first_number: u32,
        domain: Domain,
        transport: Transport,
    ) -> Arc<QueuePair> {
        let number = first_number + self.pairs_made.fetch_add(1, Ordering::Relaxed);
        self.nic().pairs_made.fetch_add(1, Ordering::Relaxed);
        let pair = Arc::new(QueuePair::new(number, domain, transport));
        self.shared.tables.write().pairs.insert(number, pair.clone());
        pair
    }

    /// Its unfinished requests are dropped.
    pub fn destroy_pair(&self, pair: &QueuePair) {
        // Every state leads to RESET.
        let _ = self.change(pair, Transition::Reset);
        self.shared.tables.write().pairs.remove(&pair.number);
    }

    /// Once it is in RESET or ERR, its requests touch no more memory.
    pub fn change(&self, pair: &QueuePair, transition: Transition) -> Result<()> {
        let stops = matches!(transition, Transition::Reset | Transition::Error);
        // In mid-turn the engine would go on with old requests, even under the next connection's PSNs.
        let _between_turns = stops.then(|| self.shared.tables.write());
        pair.change(transition)?;
        if stops {
            self.shared.ring();
        }
        Ok(())
    }

    pub fn post(&self, pair: &Arc<QueuePair>, mut work: WorkRequest) -> Result<Request, PostError> {
        static POSTED: AtomicU64 = AtomicU64::new(0);
        // Held to the end, so that the engine gets a queue's requests in the order of their places.
        let connection = &mut *pair.lock();
        let place = pair.admit(connection)?;
        if let Some(Destination { target, .. }) = work.destination
            && connection.path.peer.replace(target) != Some(target)
        {
            connection.before_present_peer = place - 1;
        }
        let path = connection.path;
        let in_order = pair.queues().is_some();
        if path.peer.is_some_and(|peer| peer.address != self.dialler.address) {
            self.nic().note_request();
        }
        let number = POSTED.fetch_add(1, Ordering::Relaxed) + 1;
        let request = if in_order { Request::ignored() } else { Request::new(number) };
        let condition = self.nic().condition();
        let mut handling = injection::handle(self.nic(), &mut work, in_order);
        if let Condition::SlowLink { peer: slow, delay } = condition
            && path.peer.is_some_and(|peer| peer.address as usize == slow)
        {
            handling.delay += delay;
        }
        if condition == Condition::Broken && !in_order {
            request.end(Status::Failed);
            return Ok(request);
        }
        let mut outstanding =
            OutstandingRequest::new(work, handling, request.clone(), number, place, in_order);
        outstanding.follows = connection.before_present_peer;
        if condition == Condition::Broken {
            outstanding.fail(Failure::RetryExceeded);
        }
        self.shared.submit(Submission::Work(pair.clone(), path, outstanding));
        Ok(request)
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        self.shared.close();
        if let Some(thread) = self.thread.take() {
            // A panic there has ended the process.
            let _ = thread.join();
        }
    }
}
