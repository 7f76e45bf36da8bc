//! The thread that drains a devComm's ring into the soft NIC and tells kernels what is complete.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use gin_api::Fault;
use gin_kernels::abi::{Operand, Request as Asked};
use gin_softnic::{Atomic, Change, Endpoint, Location, Operation, Request, Status};
use gin_trace::{TraceEvent, Tracepoint, What};

use crate::mailbox::{Descriptor, EXIT, Mailbox};
use crate::routes::Routes;

/// Past this many unfinished requests the ring is left to fill, and producers wait.
const MAX_IN_FLIGHT: usize = 512;
/// Producers hear of room after at most this many requests.
const BATCH: usize = 64;
const SPIN: Duration = Duration::from_millis(50);
const LONGEST_SLEEP: Duration = Duration::from_micros(400);

#[derive(Default)]
struct Control {
    stop: AtomicBool,
    error: OnceLock<String>,
}

struct InFlight {
    /// `None` once it is complete.
    request: Option<Request>,
    /// Kept only if it has a counter to raise or tickets to answer.
    descriptor: Option<Box<Descriptor>>,
    mark: Mark,
}

/// What names a request in traces.
#[derive(Clone, Copy)]
struct Mark {
    /// The ring's position after it.
    end: u64,
    bytes: u64,
    request: u64,
}

impl Mark {
    #[inline]
    fn trace(self, context: u32, peer: usize, kind: Tracepoint) {
        let Self { end: seq, bytes, request } = self;
        let (what, connection, peer) = (What::Descriptor, context, peer as u32);
        TraceEvent { what, connection, peer, seq, bytes, request, ..TraceEvent::default() }
            .emit(kind);
    }
}

struct Progress {
    mailbox: Mailbox,
    routes: Routes,
    endpoint: Arc<Endpoint>,
    position: u64,
    /// For each context and peer, oldest first.
    lanes: Vec<VecDeque<InFlight>>,
    busy_lanes: Vec<usize>,
    in_flight: usize,
    /// Requests that are complete here and may not have reached their peer.
    unapplied: Vec<Request>,
}

impl Progress {
    fn new(mailbox: Mailbox, routes: Routes, contexts: usize, endpoint: Arc<Endpoint>) -> Self {
        Self {
            mailbox,
            lanes: (0..contexts * routes.connected.len()).map(|_| VecDeque::new()).collect(),
            routes,
            endpoint,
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
            if self.holds_up_the_ring(&descriptor) {
                break;
            }
            self.start(&descriptor)?;
            self.position = descriptor.end;
        }
        if self.position > first {
            self.mailbox.consume(self.position);
        }
        Ok(self.position > first)
    }

    /// A fence or a quiet stays in the ring until everything before it has been applied.
    fn holds_up_the_ring(&self, d: &Descriptor) -> bool {
        let waits = match d.request {
            Asked::Fence => !self.routes.has(Fault::NoopOrder),
            Asked::Quiet => !self.routes.has(Fault::NoopQuiet),
            _ => false,
        };
        waits && (self.in_flight > 0 || !self.unapplied.is_empty())
    }

    #[inline(always)]
    fn start(&mut self, d: &Descriptor) -> Result<()> {
        let lane = d.context as usize * self.routes.connected.len() + d.peer;
        ensure!(
            self.routes.connected.get(d.peer) == Some(&true) && lane < self.lanes.len(),
            "a request to rank {} on context {}, which is not connected",
            d.peer,
            d.context
        );
        let operation = self.routes.operation(d);
        let bytes = operation.map_or(0, |operation| operation.bytes());
        let context = self.routes.first_context + u64::from(d.context);
        let request = operation.map(|operation| self.endpoint.post(d.peer, context, operation));
        match d.request {
            Asked::MakeVisible => self.endpoint.settle()?,
            Asked::Exit => self.announce_exit(d[Operand::Local]),
            _ => {}
        }
        let early = d.request == Asked::Put && self.routes.has(Fault::EarlyCounter);
        let mut descriptor = None;
        if d[Operand::Notify] != 0 {
            if request.is_none() || early {
                self.notify(d, 0);
            } else {
                descriptor = Some(Box::new(*d));
            }
        }
        let mark = Mark { end: d.end, bytes, request: request.as_ref().map_or(0, Request::id) };
        mark.trace(d.context, d.peer, Tracepoint::Send);
        // With nothing to wait for, it need not be queued.
        let is_applied = |request: &Request| request.is_over() && request.status() == Status::Done;
        if self.lanes[lane].is_empty()
            && descriptor.is_none()
            && request.as_ref().is_none_or(is_applied)
        {
            mark.trace(d.context, d.peer, Tracepoint::Completion);
            self.mailbox.retire(lane, d.end);
            return Ok(());
        }
        if self.lanes[lane].is_empty() {
            self.busy_lanes.push(lane);
        }
        self.lanes[lane].push_back(InFlight { request, descriptor, mark });
        self.in_flight += 1;
        Ok(())
    }

    /// The first exit to reach a rank is the one that it keeps.
    fn announce_exit(&mut self, status: u64) {
        let Routes { rank, mailbox_region, first_context, .. } = self.routes;
        let operand = Mailbox::exit_word(rank, status);
        let operation = Operation::Atomic {
            cell: Location { region: mailbox_region, offset: EXIT },
            atomic: Atomic { change: Change::SetIfEqual, wide: true, operand, expected: 0 },
        };
        let told = (0..self.routes.connected.len())
            .filter(|&peer| peer == rank || !self.routes.has(Fault::LocalExit));
        self.unapplied.extend(told.map(|peer| self.endpoint.post(peer, first_context, operation)));
    }

    /// Raises the request's counter or answers its tickets.
    fn notify(&self, d: &Descriptor, fetched: u64) {
        let id = d[Operand::Notify] - 1;
        match d.request {
            Asked::Put => self.mailbox.raise_counter(self.routes.counter(d, id)),
            Asked::GetScalars => {
                // A slot that is answered may be used again at once, and its landing place with it.
                let count = d[Operand::Size];
                let mut values: Vec<_> =
                    (0..count).map(|i| self.mailbox.scalar(id, i, d.width)).collect();
                if self.routes.has(Fault::SwapReplies) {
                    values.reverse();
                }
                (id..).zip(values).for_each(|(id, value)| self.mailbox.reply(id, value, count));
            }
            Asked::Atomic if self.routes.has(Fault::FetchNew) => {
                self.mailbox.reply(id, self.routes.atomic(d).applied_to(fetched), 1)
            }
            _ => self.mailbox.reply(id, fetched, 1),
        }
    }

    fn retire(&mut self) -> Result<bool> {
        self.unapplied.retain(|request| !request.is_over());
        let mut progressed = false;
        for index in 0..self.busy_lanes.len() {
            let lane = self.busy_lanes[index];
            let mut flights = std::mem::take(&mut self.lanes[lane]);
            let ranks = self.routes.connected.len();
            let (context, peer) = ((lane / ranks) as u32, lane % ranks);
            for flight in &mut flights {
                if self.complete(flight)? {
                    flight.mark.trace(context, peer, Tracepoint::Completion);
                    progressed = true;
                }
            }
            let retired = flights.iter().take_while(|flight| flight.request.is_none()).count();
            if let Some(last) = retired.checked_sub(1).map(|last| flights[last].mark) {
                self.mailbox.retire(lane, last.end);
                last.trace(context, peer, Tracepoint::Flush);
            }
            flights.drain(..retired);
            self.in_flight -= retired;
            self.lanes[lane] = flights;
        }
        self.busy_lanes.retain(|&lane| !self.lanes[lane].is_empty());
        Ok(progressed)
    }

    /// Says whether `flight` has just completed.
    fn complete(&mut self, flight: &mut InFlight) -> Result<bool> {
        let Some(request) = flight.request.take_if(|it| it.status() != Status::Pending) else {
            return Ok(false);
        };
        if request.status() == Status::Failed && !self.routes.has(Fault::SwallowError) {
            bail!("a request failed in the NIC");
        }
        if let Some(descriptor) = &flight.descriptor {
            self.notify(descriptor, request.fetched());
        }
        if !request.is_over() {
            self.unapplied.push(request);
        }
        Ok(true)
    }
}

pub(crate) struct Proxy {
    mailbox: Mailbox,
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    /// With `spin`, it stays awake for a while after each request.
    pub fn start(
        mailbox: Mailbox,
        routes: Routes,
        contexts: usize,
        endpoint: Arc<Endpoint>,
        spin: bool,
    ) -> Result<Self> {
        let progress = Progress::new(mailbox.clone(), routes, contexts, endpoint);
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
