//! The thread that drains a devComm's ring into the soft NIC and tells kernels what is complete.

use std::cell::UnsafeCell;
use std::collections::{HashMap, VecDeque};
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use gin_api::Fault;
use gin_kernels::abi::{self, Descriptor, RING_SLOTS, ncclDevComm};
use gin_softnic::{
    Endpoint, Location, Operation, Payload, RegionId, Request, Signal, Source, Status,
};
use gin_trace::{Event, Kind, What};

/// Past this many unfinished requests the ring is left to fill, and producers wait.
const MAX_IN_FLIGHT: usize = 512;
const LONGEST_SLEEP: Duration = Duration::from_micros(400);

#[repr(C)]
struct Slot {
    turn: AtomicU64,
    descriptor: UnsafeCell<Descriptor>,
}

// SAFETY: `turn` says who may touch the descriptor, and is passed on with release and acquire.
unsafe impl Sync for Slot {}

#[repr(C)]
struct Ring {
    next_ticket: AtomicU64,
    slots: [Slot; RING_SLOTS as usize],
}

#[repr(C)]
#[derive(Default)]
struct Lane {
    last_posted: AtomicU64,
    retired: AtomicU64,
}

const _: () = assert!(
    size_of::<Ring>() == size_of::<abi::Ring>()
        && offset_of!(Ring, slots) == offset_of!(abi::Ring, slots)
        && offset_of!(Lane, retired) == offset_of!(abi::Lane, retired)
);

/// What kernels and the proxy share.
pub(crate) struct Channel {
    ring: Ring,
    lanes: Vec<Lane>,
    counters: Vec<AtomicU64>,
    stop: AtomicBool,
    error: OnceLock<String>,
}

impl Channel {
    /// A channel of the size that `comm` describes, with `comm` pointed at it.
    pub fn new(comm: &mut ncclDevComm) -> Arc<Self> {
        let contexts = comm.ginContextCount as usize;
        let slot = |ticket| Slot {
            turn: AtomicU64::new(ticket as u64),
            descriptor: UnsafeCell::default(),
        };
        let channel = Arc::new(Self {
            ring: Ring { next_ticket: AtomicU64::new(0), slots: std::array::from_fn(slot) },
            lanes: (0..contexts * comm.nRanks as usize).map(|_| Lane::default()).collect(),
            counters: (0..contexts * comm.ginCounterCount as usize).map(|_| 0.into()).collect(),
            stop: AtomicBool::new(false),
            error: OnceLock::new(),
        });
        comm.ring = std::ptr::from_ref(&channel.ring) as _;
        comm.lanes = channel.lanes.as_ptr() as _;
        comm.counters = channel.counters.as_ptr() as _;
        channel
    }

    fn raise(&self, counter: Option<usize>) {
        if let Some(counter) = counter {
            self.counters[counter].fetch_add(1, Ordering::AcqRel);
        }
    }

    fn take(&self, ticket: u64) -> Option<Descriptor> {
        let slot = &self.ring.slots[(ticket % RING_SLOTS) as usize];
        (slot.turn.load(Ordering::Acquire) == ticket + 1).then(|| {
            // SAFETY: it is the proxy's turn, so no producer writes the slot until the store below.
            let descriptor = unsafe { *slot.descriptor.get() };
            slot.turn.store(ticket + RING_SLOTS, Ordering::Release);
            descriptor
        })
    }
}

/// How a descriptor's numbers become the NIC's.
pub(crate) struct Routes {
    pub fault: Option<Fault>,
    pub ranks: usize,
    pub connected: Vec<bool>,
    pub first_context: u64,
    pub signal_region: RegionId,
    pub signals_per_context: u64,
    pub counters_per_context: usize,
}

impl Routes {
    /// The descriptor as the planted fault leaves it.
    fn distort(&self, mut d: Descriptor) -> Descriptor {
        match self.fault {
            Some(Fault::TruncateInline) if d.request == abi::Request::PutInline => {
                d.localOffset &= (1 << (4 * d.bytes)) - 1
            }
            Some(Fault::ShortSignalId) if d.indexed => d.signalOffset &= 0xffff,
            Some(Fault::ShortCounterId) => d.counter &= 0xffff,
            _ => {}
        }
        d
    }

    fn cell_row(&self, d: &Descriptor) -> u32 {
        if self.fault == Some(Fault::ContextAlias) { 0 } else { d.context }
    }

    fn operation(&self, d: &Descriptor) -> Operation {
        let local = Location { region: d.localRegion, offset: d.localOffset };
        let remote = Location { region: d.remoteRegion, offset: d.remoteOffset };
        let from = match d.request {
            abi::Request::Get => return Operation::Get { from: remote, to: local, bytes: d.bytes },
            abi::Request::Put => Some(Source::Region(local)),
            abi::Request::PutInline => Some(Source::Inline(d.localOffset)),
            abi::Request::Signal => None,
        };
        let cell = if d.indexed {
            let index = u64::from(self.cell_row(d)) * self.signals_per_context + d.signalOffset;
            Location { region: self.signal_region, offset: 8 * index }
        } else {
            Location { region: d.signalRegion, offset: d.signalOffset }
        };
        Operation::Put {
            payload: from.map(|from| Payload { from, to: remote, bytes: d.bytes }),
            signal: d.hasSignal.then_some(Signal { cell, addend: d.addend, strong: d.strong }),
        }
    }

    fn counter(&self, d: &Descriptor) -> Option<usize> {
        d.hasCounter
            .then(|| self.cell_row(d) as usize * self.counters_per_context + d.counter as usize)
    }
}

struct InFlight {
    /// Its `seq` is the ticket.
    trace: Event,
    request: Request,
    /// The counter still to be raised.
    counter: Option<usize>,
    done: bool,
}

struct Progress {
    channel: Arc<Channel>,
    routes: Routes,
    endpoint: Arc<Endpoint>,
    next_ticket: u64,
    /// By lane, oldest first.
    in_flight: HashMap<usize, VecDeque<InFlight>>,
}

impl Progress {
    fn run(mut self) {
        let mut idle_rounds = 0;
        while !self.channel.stop.load(Ordering::Acquire) {
            match self.submit().and_then(|submitted| Ok(submitted | self.retire()?)) {
                Ok(true) => idle_rounds = 0,
                Ok(false) => {
                    idle_rounds = u32::saturating_add(idle_rounds, 1);
                    thread::sleep((Duration::from_micros(5) * idle_rounds).min(LONGEST_SLEEP));
                }
                Err(error) => return drop(self.channel.error.set(error)),
            }
        }
    }

    fn submit(&mut self) -> Result<bool, String> {
        let first = self.next_ticket;
        for _ in self.in_flight.values().map(VecDeque::len).sum()..MAX_IN_FLIGHT {
            let Some(descriptor) = self.channel.take(self.next_ticket) else { break };
            let descriptor = self.routes.distort(descriptor);
            let (peer, context) = (descriptor.peer as usize, descriptor.context);
            if self.routes.connected.get(peer) != Some(&true) {
                return Err(format!("a request to rank {peer}, which is not connected"));
            }
            let operation = self.routes.operation(&descriptor);
            let request =
                self.endpoint.post(peer, self.routes.first_context + u64::from(context), operation);
            let mut counter = self.routes.counter(&descriptor);
            if self.routes.fault == Some(Fault::EarlyCounter) {
                self.channel.raise(counter.take());
            }
            let (what, seq, bytes) = (What::Descriptor, self.next_ticket, descriptor.bytes);
            let trace = Event {
                what,
                connection: context,
                peer: descriptor.peer,
                seq,
                bytes,
                request: request.id(),
                ..Event::default()
            };
            trace.emit(Kind::Send);
            let lane = self.in_flight.entry(context as usize * self.routes.ranks + peer);
            lane.or_default().push_back(InFlight { trace, request, counter, done: false });
            self.next_ticket += 1;
        }
        Ok(self.next_ticket > first)
    }

    fn retire(&mut self) -> Result<bool, String> {
        let mut progressed = false;
        for (&lane, requests) in &mut self.in_flight {
            for flight in requests.iter_mut().filter(|flight| !flight.done) {
                match flight.request.status() {
                    Status::Pending => continue,
                    Status::Failed if self.routes.fault != Some(Fault::SwallowError) => {
                        return Err("a request failed in the NIC".into());
                    }
                    Status::Done | Status::Failed => (flight.done, progressed) = (true, true),
                }
                flight.trace.emit(Kind::Completion);
                self.channel.raise(flight.counter);
            }
            while let Some(flight) = requests.front().filter(|flight| flight.done) {
                self.channel.lanes[lane].retired.store(flight.trace.seq + 1, Ordering::Release);
                flight.trace.emit(Kind::Flush);
                requests.pop_front();
            }
        }
        self.in_flight.retain(|_, requests| !requests.is_empty());
        Ok(progressed)
    }
}

pub(crate) struct Proxy {
    channel: Arc<Channel>,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    pub fn start(channel: Arc<Channel>, routes: Routes, endpoint: Arc<Endpoint>) -> Result<Self> {
        let in_flight = HashMap::new();
        let progress =
            Progress { channel: channel.clone(), routes, endpoint, next_ticket: 0, in_flight };
        let thread = thread::Builder::new().name("proxy".into()).spawn(|| progress.run())?;
        Ok(Self { channel, thread: Some(thread) })
    }

    /// Why the proxy has stopped, if it has.
    pub fn error(&self) -> Option<String> {
        self.channel.error.get().cloned()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.channel.stop.store(true, Ordering::Release);
        if let Some(thread) = self.thread.take() {
            // A panic there has already been printed.
            let _ = thread.join();
        }
    }
}
