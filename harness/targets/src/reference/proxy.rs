//! The thread that drains a devComm's ring into the soft NIC and tells kernels what is complete.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gin_kernels::abi::{Operand, Request as Asked};
use gin_nic::core::{Request, Status};
use gin_nic::trace::{TraceEvent, Tracepoint, What};

use crate::reference::mailbox::{Descriptor, Mailbox};
use crate::reference::relay::Relay;

/// Past this many unfinished requests the ring is left to fill, and producers wait.
const MAX_IN_FLIGHT: usize = 512;
/// Producers hear of room after at most this many requests.
const BATCH: usize = 64;
const SPIN: Duration = Duration::from_millis(50);
/// Each sleep is longer than the last, so this is reached after 1.6 s with nothing to do.
const LONGEST_SLEEP: Duration = Duration::from_millis(4);

#[derive(Default)]
struct Control {
    stop: AtomicBool,
    error: OnceLock<String>,
}

struct InFlight {
    descriptor: Descriptor,
    /// `None` if the NIC has no part in it.
    request: Option<Request>,
    complete: bool,
}

impl InFlight {
    fn trace(&self, kind: Tracepoint) {
        let d = &self.descriptor;
        TraceEvent {
            what: What::Descriptor,
            connection: d.context,
            peer: d.peer as u32,
            seq: d.end,
            bytes: d.bytes(),
            request: self.request.as_ref().map_or(0, Request::id),
            ..TraceEvent::default()
        }
        .emit(kind);
    }

    /// Tells the kernel if this has just completed, and says whether it has.
    fn poll(&mut self, relay: &dyn Relay) -> Result<bool> {
        let status = self.request.as_ref().map_or(Status::Done, Request::status);
        if self.complete || status == Status::Pending {
            return Ok(false);
        }
        let fetched = self.request.as_ref().map_or(0, Request::fetched);
        relay.notify(&self.descriptor, &relay.answers(&self.descriptor, status, fetched)?);
        self.complete = true;
        self.trace(Tracepoint::Completion);
        Ok(true)
    }
}

struct Progress {
    mailbox: Mailbox,
    relay: Box<dyn Relay>,
    /// For each rank, whether requests may go to it.
    connected: Vec<bool>,
    position: u64,
    /// For each context and peer, oldest first.
    lanes: Vec<VecDeque<InFlight>>,
    busy_lanes: Vec<usize>,
    in_flight: usize,
    /// Requests that are complete here and may not have reached their peer.
    unapplied: Vec<Request>,
}

impl Progress {
    fn new(mailbox: Mailbox, relay: Box<dyn Relay>, connected: Vec<bool>, contexts: usize) -> Self {
        Self {
            mailbox,
            relay,
            lanes: (0..contexts * connected.len()).map(|_| VecDeque::new()).collect(),
            connected,
            position: 0,
            busy_lanes: Vec::new(),
            in_flight: 0,
            unapplied: Vec::new(),
        }
    }

    fn run(mut self, control: &Control, spin: Duration) -> Result<()> {
        let (mut idle_since, mut naps) = (None, 0u32);
        while !control.stop.load(Ordering::Acquire) {
            if self.submit()? | self.retire()? {
                (idle_since, naps) = (None, 0);
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() >= spin {
                naps = naps.saturating_add(1);
                thread::sleep((Duration::from_micros(5) * naps).min(LONGEST_SLEEP));
            }
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<bool> {
        let first = self.position;
        for _ in 0..BATCH.min(MAX_IN_FLIGHT - self.in_flight) {
            let Some(descriptor) = self.mailbox.read(self.position)? else { break };
            let all_applied = self.in_flight == 0 && self.unapplied.is_empty();
            if !all_applied && self.relay.waits_for_earlier(&descriptor) {
                break;
            }
            self.start(descriptor)?;
            self.position = descriptor.end;
        }
        if self.position > first {
            self.mailbox.consume(self.position);
        }
        Ok(self.position > first)
    }

    fn start(&mut self, mut descriptor: Descriptor) -> Result<()> {
        let (Descriptor { context, peer, .. }, ranks) = (descriptor, self.connected.len());
        let lane = context as usize * ranks + peer;
        ensure!(
            self.connected.get(peer) == Some(&true) && lane < self.lanes.len(),
            "a request to rank {peer} on context {context}, which is not connected"
        );
        let request = self.relay.post(&mut descriptor)?;
        if descriptor.request == Asked::Exit {
            let status = descriptor[Operand::Local];
            self.unapplied.extend((0..ranks).filter_map(|rank| self.relay.post_exit(rank, status)));
        }
        let flight = InFlight { descriptor, request, complete: false };
        flight.trace(Tracepoint::Send);
        if self.lanes[lane].is_empty() {
            self.busy_lanes.push(lane);
        }
        self.lanes[lane].push_back(flight);
        self.in_flight += 1;
        Ok(())
    }

    /// Requests complete in any order, and retire in their lane's, which is what a flush awaits.
    fn retire(&mut self) -> Result<bool> {
        self.unapplied.retain(|request| !request.is_over());
        let mut progressed = false;
        for &lane in &self.busy_lanes {
            let flights = &mut self.lanes[lane];
            for flight in flights.iter_mut() {
                progressed |= flight.poll(&*self.relay)?;
            }
            let retired = flights.iter().take_while(|flight| flight.complete).count();
            if let Some(last) = retired.checked_sub(1).map(|last| &flights[last]) {
                self.mailbox.retire(lane, last.descriptor.end);
                last.trace(Tracepoint::Flush);
            }
            let requests = flights.drain(..retired).filter_map(|flight| flight.request);
            self.unapplied.extend(requests.filter(|request| !request.is_over()));
            self.in_flight -= retired;
        }
        self.busy_lanes.retain(|&lane| !self.lanes[lane].is_empty());
        Ok(progressed)
    }
}

pub(crate) struct Proxy {
    pub mailbox: Mailbox,
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    /// With `spin`, it stays awake for a while after each request.
    pub fn start(
        mailbox: Mailbox,
        relay: Box<dyn Relay>,
        connected: Vec<bool>,
        contexts: usize,
        spin: bool,
    ) -> Result<Self> {
        let progress = Progress::new(mailbox.clone(), relay, connected, contexts);
        let control = Arc::<Control>::default();
        let shared = control.clone();
        let thread = thread::Builder::new().name("proxy".into()).spawn(move || {
            if let Err(error) = progress.run(&shared, if spin { SPIN } else { Duration::ZERO }) {
                shared.error.get_or_init(|| format!("{error:#}"));
            }
        })?;
        Ok(Self { mailbox, control, thread: Some(thread) })
    }

    /// Why the proxy has stopped, or the global exit that it has heard of.
    pub fn error(&self) -> Option<String> {
        self.control.error.get().cloned().or_else(|| {
            let (rank, status) = self.mailbox.exit()?;
            Some(format!("rank {rank} asked for a global exit with status {status}"))
        })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.control.stop.store(true, Ordering::Release);
        if let Some(thread) = self.thread.take() {
            // A panic there has already been printed.
            let _ = thread.join();
        }
    }
}
