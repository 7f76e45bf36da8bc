//! Carries this rank's requests to one peer, in an order that keeps the signals' promises.
//!
//! Small puts and signals share the first rail, so they arrive in the order sent. Large puts go in
//! segments over all rails, and a signal that must follow them waits for their acknowledgement.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::engine::Shared;
use crate::link::Link;
use crate::wire::{Class, EAGER_BYTES, Frame, SEGMENT_BYTES};
use crate::{Operation, Payload, Request, Signal, Source, Status};

/// A request from its posting to its last answer.
pub(crate) struct Flight {
    context: u64,
    operation: Operation,
    request: Request,
    starts_at: Instant,
    bytes_sent: u64,
    signal_unsent: Option<Signal>,
    /// Frames not yet answered, by [`Class`].
    unanswered: [u32; 2],
}

impl Flight {
    pub fn new(context: u64, operation: Operation, request: Request, starts_at: Instant) -> Self {
        let signal_unsent = match operation {
            Operation::Put { signal, .. } => signal,
            Operation::Get { .. } => None,
        };
        Self {
            context,
            operation,
            request,
            starts_at,
            bytes_sent: 0,
            signal_unsent,
            unanswered: [0; 2],
        }
    }

    fn bytes_unsent(&self) -> u64 {
        let total = match self.operation {
            Operation::Put { payload, .. } => payload.map_or(0, |payload| payload.bytes),
            Operation::Get { bytes, .. } => bytes,
        };
        total - self.bytes_sent
    }

    /// Whether a frame sent now on the first rail would arrive after this flight's data.
    fn data_is_ahead(&self) -> bool {
        self.bytes_unsent() == 0 && self.unanswered[Class::Large as usize] == 0
    }

    fn holds_back_strong_signals(&self) -> bool {
        matches!(self.operation, Operation::Put { .. })
            && (!self.data_is_ahead() || self.signal_unsent.is_some())
    }

    fn is_over(&self) -> bool {
        self.bytes_unsent() == 0 && self.signal_unsent.is_none() && self.unanswered == [0; 2]
    }

    /// Sends nothing more; what is already out is still answered.
    fn fail(&mut self) {
        self.request.finish(Status::Failed);
        self.bytes_sent += self.bytes_unsent();
        self.signal_unsent = None;
    }
}

pub(crate) struct Initiator {
    peer: usize,
    pub rails: Vec<Link>,
    /// The peer's credits on each rail, by [`Class`].
    credits: Vec<[u64; 2]>,
    /// The pending queue and what is under way, by sequence number.
    flights: BTreeMap<u64, Flight>,
    next_seq: u64,
}

impl Initiator {
    pub fn new(peer: usize, rails: Vec<Link>) -> Self {
        let credits = vec![[0; 2]; rails.len()];
        Self { peer, rails, credits, flights: BTreeMap::new(), next_seq: 0 }
    }

    pub fn enqueue(&mut self, flight: Flight) {
        self.flights.insert(self.next_seq, flight);
        self.next_seq += 1;
    }

    /// Sends what credits and ordering allow, retires what is over, and says when the next flight
    /// that has not started is due.
    pub fn advance(&mut self, shared: &Shared) -> Option<Instant> {
        let now = Instant::now();
        let mut next_due: Option<Instant> = None;
        let mut held_contexts = HashSet::new();
        let mut flights = std::mem::take(&mut self.flights);
        flights.retain(|&seq, flight| {
            if flight.starts_at > now {
                next_due = Some(next_due.map_or(flight.starts_at, |due| due.min(flight.starts_at)));
            } else if let Err(error) = self.send_data(seq, flight, shared) {
                shared.nic.report(&error.context(format!("a request to rank {}", self.peer)));
                flight.fail();
            } else {
                self.send_signal(seq, flight, held_contexts.contains(&flight.context));
            }
            if flight.holds_back_strong_signals() {
                held_contexts.insert(flight.context);
            }
            if flight.is_over() {
                flight.request.finish(Status::Done);
            }
            !flight.is_over()
        });
        self.flights = flights;
        self.rails.iter_mut().for_each(Link::transmit);
        if !self.rails.iter().all(Link::is_open) {
            std::mem::take(&mut self.flights).values_mut().for_each(Flight::fail);
        }
        next_due
    }

    /// Takes a credit of `class` for `flight`, and says on which rail.
    fn take_credit(&mut self, class: Class, flight: &mut Flight) -> Option<usize> {
        let usable = if class == Class::Small { 1 } else { self.rails.len() };
        let rail = (0..usable).max_by_key(|&rail| self.credits[rail][class as usize])?;
        let credit = &mut self.credits[rail][class as usize];
        *credit = credit.checked_sub(1)?;
        flight.unanswered[class as usize] += 1;
        Some(rail)
    }

    fn send_data(&mut self, seq: u64, flight: &mut Flight, shared: &Shared) -> Result<()> {
        while flight.bytes_unsent() > 0 {
            let position = flight.bytes_sent;
            let bytes = flight.bytes_unsent().min(SEGMENT_BYTES as u64);
            let (class, frame, payload) = match flight.operation {
                Operation::Get { from, to, bytes: total } => {
                    shared.regions.check(to, total)?;
                    (Class::Large, Frame::Read { seq, from, bytes, position }, None)
                }
                Operation::Put { payload: None, .. } => break,
                Operation::Put { payload: Some(payload), .. } => {
                    let Payload { to, bytes: total, .. } = payload;
                    check_source(payload, shared)?;
                    if total <= EAGER_BYTES as u64 {
                        (Class::Small, Frame::Eager { seq, to }, Some(payload))
                    } else {
                        (Class::Large, Frame::Segment { seq, to, total, position }, Some(payload))
                    }
                }
            };
            let Some(rail) = self.take_credit(class, flight) else { break };
            let outbox = &mut self.rails[rail].outbox;
            match payload {
                None => outbox.push(frame),
                Some(payload) => outbox.push_with(frame, bytes as usize, |into| {
                    read_source(payload.from, position, into, shared)
                })?,
            }
            flight.bytes_sent += bytes;
        }
        Ok(())
    }

    fn send_signal(&mut self, seq: u64, flight: &mut Flight, earlier_unsettled: bool) {
        if let Some(Signal { cell, addend, strong }) = flight.signal_unsent
            && flight.data_is_ahead()
            && !(strong && earlier_unsettled)
            && let Some(rail) = self.take_credit(Class::Small, flight)
        {
            self.rails[rail].outbox.push(Frame::Signal { seq, cell, addend });
            flight.signal_unsent = None;
        }
    }

    /// Takes in the peer's answers on `rail`.
    pub fn receive(&mut self, rail: usize, shared: &Shared) -> Result<()> {
        let (credits, flights) = (&mut self.credits[rail], &mut self.flights);
        self.rails[rail].receive(|frame, payload, _| {
            let (seq, class) = match frame {
                Frame::Credit { small, large } => {
                    *credits = [small, large];
                    return Ok(());
                }
                Frame::Ack { seq, class, .. } => (seq, class),
                Frame::Reply { seq, .. } => (seq, Class::Large),
                request => bail!("{request:?} where an answer belongs"),
            };
            // Flights are dropped when another rail to the peer has closed.
            let Some(flight) = flights.get_mut(&seq) else { return Ok(()) };
            let unanswered = &mut flight.unanswered[class as usize];
            *unanswered = unanswered.checked_sub(1).context("an answer to nothing")?;
            credits[class as usize] += 1;
            match (frame, flight.operation) {
                (Frame::Ack { applied: false, .. }, _) => flight.fail(),
                (Frame::Reply { position, .. }, Operation::Get { to, .. }) => {
                    shared.regions.write(to.advanced(position), payload)?;
                }
                _ => {}
            }
            Ok(())
        })
    }
}

fn check_source(payload: Payload, shared: &Shared) -> Result<()> {
    match payload.from {
        Source::Region(from) => shared.regions.check(from, payload.bytes).context("its source"),
        Source::Inline(_) => {
            ensure!(payload.bytes <= 8, "an inline value of {} bytes", payload.bytes);
            Ok(())
        }
    }
}

fn read_source(source: Source, position: u64, into: &mut [u8], shared: &Shared) -> Result<()> {
    match source {
        Source::Region(from) => shared.regions.read(from.advanced(position), into),
        Source::Inline(value) => {
            into.copy_from_slice(&value.to_le_bytes()[..into.len()]);
            Ok(())
        }
    }
}
