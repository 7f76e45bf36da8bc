//! One rank's end of a fully connected group.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use gin_faults::{Condition, Fault};

use crate::engine::Engine;
use crate::flight::Flight;
use crate::mischief::{self, Handling};
use crate::regions::Regions;
use crate::responder::Arrivals;
use crate::shared::Shared;
use crate::wiring::{Wiring, wire};
use crate::{Behaviour, Contact, Listener, Memory, Operation, RegionId, Request, Status};

pub struct Endpoint {
    shared: Arc<Shared>,
    ranks: usize,
    thread: Option<JoinHandle<()>>,
}

impl Endpoint {
    /// Connects to every listener in `peers`, of which `peers[rank]` is `listener`. Every rank
    /// must call this.
    pub fn connect(listener: &mut Listener, rank: usize, peers: &[Contact]) -> Result<Self> {
        let nic = listener.nic.clone();
        let Wiring { initiators, responders, arenas } = wire(listener, rank, peers)?;
        let shared = Arc::new(Shared::new(nic, Regions::new(arenas))?);
        let engine =
            Engine { shared: shared.clone(), initiators, responders, arrivals: Arrivals::new() };
        let thread = thread::Builder::new().name("soft-nic".into()).spawn(|| engine.run())?;
        Ok(Self { shared, ranks: peers.len(), thread: Some(thread) })
    }

    /// Opens `bytes` bytes at `address` to this rank's requests and its peers'.
    ///
    /// # Safety
    /// The range must stay live memory of `memory`'s kind until it is deregistered or the endpoint
    /// is dropped, and Rust may hold no reference into it meanwhile, atomics apart.
    pub unsafe fn register(&self, address: u64, bytes: u64, memory: Arc<dyn Memory>) -> RegionId {
        self.shared.nic.registrations.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise, and `drop` joins the only thread that uses the regions.
        unsafe { self.shared.regions.insert(address, bytes, memory) }
    }

    pub fn deregister(&self, region: RegionId) -> Result<()> {
        let nic = &self.shared.nic;
        // A leaked registration is out of reach all the same, because its memory is about to go.
        if self.shared.regions.remove(region)? && nic.behaviour.fault != Some(Fault::LeakWindow) {
            nic.registrations.fetch_sub(1, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Completes every write that has reached this rank, so that its kernels can see them.
    pub fn settle(&self) -> Result<()> {
        self.shared.regions.settle()
    }

    /// Queues `operation`. Only strong signals order requests, and only within `context`.
    #[inline]
    pub fn post(&self, peer: usize, context: u64, operation: Operation) -> Request {
        if self.shared.nic.behaviour.inert {
            return Request::ignored();
        }
        self.launch(peer, context, operation)
    }

    fn launch(&self, peer: usize, context: u64, mut operation: Operation) -> Request {
        let nic = &self.shared.nic;
        let Behaviour { fault, chaos, .. } = nic.behaviour;
        let (request, condition) = (Request::new(), nic.condition());
        let mut handling = if chaos {
            mischief::chaos(&mut nic.dice.lock(), &operation)
        } else {
            Handling::default()
        };
        if let Condition::SlowLink { peer: slow, delay } = condition
            && slow == peer
        {
            handling.delay += delay;
        }
        if let Some(fault) = fault {
            mischief::sabotage(fault, &mut operation, &mut handling);
        }
        if peer >= self.ranks {
            nic.report(&anyhow!("a request to rank {peer} in a group of {}", self.ranks));
            request.end(Status::Failed);
        } else if condition == Condition::Broken {
            request.end(Status::Failed);
        } else {
            let peer = (peer + usize::from(fault == Some(Fault::WrongPeer))) % self.ranks;
            self.shared.submit(peer, Flight::new(context, operation, handling, request.clone()));
        }
        request
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.shared.close();
        if let Some(thread) = self.thread.take() {
            // A panic there has already been printed.
            let _ = thread.join();
        }
    }
}
