//! One rank's end of a fully connected group.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use gin_faults::{Condition, Fault};
use gin_trace::Event;

use crate::engine::{Engine, Shared};
use crate::flight::Flight;
use crate::initiator::Initiator;
use crate::link::Link;
use crate::mischief::{self, Handling};
use crate::responder::{Arrivals, Responder};
use crate::{Admission, Behaviour, Caller, Listener, Memory, Operation, RegionId, Request, Status};

const RAILS: usize = 2;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Endpoint {
    shared: Arc<Shared>,
    ranks: usize,
    thread: Option<JoinHandle<()>>,
}

impl Endpoint {
    /// Connects to every listener in `peers`, of which `peers[rank]` is `listener`. Every rank
    /// must call this.
    pub fn connect(listener: &mut Listener, rank: usize, peers: &[SocketAddr]) -> Result<Self> {
        let nic = listener.nic.clone();
        let device = nic.endpoints_made.fetch_add(1, Ordering::Relaxed);
        let dial = |(peer, address): (usize, &SocketAddr)| {
            let caller = Caller { rank: rank as u32, connection: fastrand::u32(..), rail: 0 };
            let rails = (0..RAILS as u32)
                .map(|rail| Ok(Link::new(nic.dial(*address, Caller { rail, ..caller })?)?));
            let route = Event {
                device,
                connection: caller.connection,
                peer: peer as u32,
                ..Event::default()
            };
            Ok(Initiator::new(route, rails.collect::<Result<_>>()?))
        };
        // Dialling and admitting overlap, or a large job would fill the listeners' backlogs.
        let (initiators, responders) = thread::scope(|scope| {
            let dialler = scope.spawn(|| peers.iter().enumerate().map(dial).collect::<Result<_>>());
            let responders = admit_all(listener, peers.len(), device);
            let initiators = dialler.join().map_err(|_| anyhow!("the dialling thread panicked"))?;
            anyhow::Ok((initiators?, responders?))
        })?;
        let shared = Arc::new(Shared::new(nic)?);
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

    /// Queues `operation`. Only strong signals order requests, and only within `context`.
    pub fn post(&self, peer: usize, context: u64, mut operation: Operation) -> Request {
        let (request, nic) = (Request::new(), &self.shared.nic);
        let (condition, Behaviour { fault, chaos }) = (nic.condition(), nic.behaviour);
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
            request.finish(Status::Failed);
        } else if condition == Condition::Broken {
            request.finish(Status::Failed);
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

fn admit_all(listener: &mut Listener, ranks: usize, device: u32) -> Result<Vec<Responder>> {
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    let mut responders = Vec::new();
    while responders.len() < ranks * RAILS {
        if let Some(Admission { socket, caller: Caller { rank, connection, rail } }) =
            listener.admit()?
        {
            let route =
                Event { device, rail: rail as u16, connection, peer: rank, ..Event::default() };
            responders.push(Responder::new(route, Link::new(socket)?));
            continue;
        }
        ensure!(
            Instant::now() < deadline,
            "only {} of {} connections reached the soft NIC at {}",
            responders.len(),
            ranks * RAILS,
            listener.address()
        );
        thread::sleep(Duration::from_micros(200));
    }
    Ok(responders)
}
