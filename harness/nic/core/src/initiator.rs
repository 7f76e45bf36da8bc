//! Carries this rank's requests to one peer, in an order that keeps the signals' promises.
//!
//! Small puts and signals share the first rail, so they arrive in the order sent. Large puts go in
//! segments over all rails, and a signal that must follow them waits for their acknowledgement.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use gin_trace::{TraceEvent, Tracepoint, What};

use crate::arena::Slot;
use crate::flight::Flight;
use crate::link::{Link, WRONG_BIT};
use crate::shared::Shared;
use crate::wire::{Class, EAGER_BYTES, Frame, SEGMENT_BYTES, SLOT_BYTES};
use crate::{Operation, Payload, Signal, Source, Status};

pub(crate) struct Initiator {
    /// The device, connection and peer of its events.
    route: TraceEvent,
    pub rails: Vec<Link>,
    /// The peer's credits on each rail, by [`Class`].
    credits: Vec<[u64; 2]>,
    /// The pending queue and what is under way, by sequence number.
    flights: BTreeMap<u64, Flight>,
    next_seq: u64,
    /// The slots that the peer is reading.
    lent: Vec<Slot>,
}

impl Initiator {
    pub fn new(route: TraceEvent, rails: Vec<Link>) -> Self {
        let credits = vec![[0; 2]; rails.len()];
        Self { route, rails, credits, flights: BTreeMap::new(), next_seq: 0, lent: Vec::new() }
    }

    pub fn enqueue(&mut self, mut flight: Flight) {
        let TraceEvent { device, connection, peer, .. } = self.route;
        flight.trace = TraceEvent { device, connection, peer, seq: self.next_seq, ..flight.trace };
        flight.trace.emit(Tracepoint::Send);
        self.flights.insert(self.next_seq, flight);
        self.next_seq += 1;
    }

    /// Sends what credits and ordering allow, retires what is over, and says when the next flight
    /// that has not started is due.
    pub fn advance(&mut self, shared: &Shared) -> Option<Instant> {
        if self.flights.is_empty() {
            self.rails.iter_mut().for_each(|rail| rail.transmit(shared));
            return None;
        }
        let now = Instant::now();
        let mut held_contexts = HashSet::new();
        let mut flights = std::mem::take(&mut self.flights);
        flights.retain(|&seq, flight| {
            if flight.starts_at <= now
                && let Err(error) = flight.prepare(&shared.regions)
            {
                shared.nic.report(&error.context(format!("a request to rank {}", self.route.peer)));
                flight.fail();
            }
            let started = flight.starts_at <= now;
            if started && !self.send_staged(seq, flight, shared) {
                self.send_data(seq, flight);
            }
            if started && flight.data_is_ahead() || flight.handling.signal_overtakes {
                self.send_signal(seq, flight, held_contexts.contains(&flight.context));
            }
            if flight.holds_back_strong_signals() {
                held_contexts.insert(flight.context);
            }
            !flight.review()
        });
        self.flights = flights;
        self.rails.iter_mut().for_each(|rail| rail.transmit(shared));
        if !self.rails.iter().all(Link::is_open) {
            for mut flight in std::mem::take(&mut self.flights).into_values() {
                flight.fail();
                flight.trace.emit(Tracepoint::Completion);
                flight.request.end(Status::Failed);
            }
            self.lent.clear();
        }
        self.flights.values().map(|flight| flight.starts_at).filter(|&due| due > now).min()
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

    /// Sends a large put through the staging slots, so that the peer reads one while the next is
    /// filled. Says whether that is the way for this flight.
    fn send_staged(&mut self, seq: u64, flight: &mut Flight, shared: &Shared) -> bool {
        let (Some(arena), Operation::Put { payload: Some(payload), .. }) =
            (self.rails[0].arena().cloned(), flight.operation)
        else {
            return false;
        };
        let Payload { from: Source::Region(from), to, bytes: total } = payload else {
            return false;
        };
        // Smaller puts are better read in batches.
        if total < SEGMENT_BYTES as u64 || flight.copy.is_some() {
            return false;
        }
        while flight.bytes_unsent() > 0 {
            // Slots that other peers hold may be long in coming back.
            let Some(mut slot) = arena.take_slot() else { return !self.lent.is_empty() };
            let Some(rail) = self.take_credit(Class::Large, flight) else { break };
            let (position, bytes) =
                (flight.bytes_sent, flight.bytes_unsent().min(SLOT_BYTES as u64));
            flight.bytes_sent += bytes;
            let staged = slot.bytes(bytes as usize);
            if let Err(error) = shared.regions.read_many(vec![(from.advanced(position), staged)]) {
                shared.nic.report(&error.context("a transfer whose source could not be read"));
                self.credits[rail][Class::Large as usize] += 1;
                flight.unanswered[Class::Large as usize] -= 1;
                flight.fail();
                break;
            }
            if flight.handling.corrupt && flight.bytes_unsent() == 0 {
                staged[staged.len() - 1] ^= WRONG_BIT;
            }
            let frame =
                Frame::Staged { seq, to, total, position, slot: slot.index, bytes: bytes as u32 };
            TraceEvent { bytes, ..flight.trace }.emit(Tracepoint::SegmentStarted);
            self.lent.push(slot);
            self.rails[rail].outbox.push(frame, &[]);
            self.rails[rail].transmit(shared);
        }
        true
    }

    fn send_data(&mut self, seq: u64, flight: &mut Flight) {
        let total = flight.operation.bytes();
        let class = if total <= EAGER_BYTES as u64 { Class::Small } else { Class::Large };
        while flight.bytes_unsent() > 0
            && let Some(rail) = self.take_credit(class, flight)
        {
            let (position, bytes) =
                (flight.bytes_sent, flight.bytes_unsent().min(SEGMENT_BYTES as u64));
            let event = TraceEvent { rail: rail as u16, bytes, ..flight.trace };
            let outbox = &mut self.rails[rail].outbox;
            flight.bytes_sent += bytes;
            match flight.operation {
                Operation::Put { payload: None, .. } => {}
                Operation::Atomic { cell, atomic } => {
                    outbox.push(Frame::Atomic { seq, cell, atomic }, &[]);
                    event.emit(Tracepoint::ControlSent);
                }
                Operation::Get { from, .. } => {
                    outbox.push(Frame::Read { seq, from, bytes, position, class }, &[]);
                    event.emit(Tracepoint::ControlSent);
                }
                Operation::Put { payload: Some(Payload { from, to, .. }), .. } => {
                    let frame = match class {
                        Class::Small => Frame::Eager { seq, to },
                        Class::Large => Frame::Segment { seq, to, total, position },
                    };
                    match (&flight.copy, from) {
                        (None, Source::Region(from)) => {
                            outbox.push_from(frame, from.advanced(position), bytes as usize)
                        }
                        (copy, _) => outbox.push(
                            frame,
                            &copy.as_deref().unwrap_or_default()[position as usize..]
                                [..bytes as usize],
                        ),
                    }
                    if flight.handling.corrupt && flight.bytes_unsent() == 0 {
                        outbox.corrupt_last_byte();
                    }
                    if class == Class::Large {
                        event.emit(Tracepoint::SegmentStarted);
                    }
                }
            }
        }
    }

    fn send_signal(&mut self, seq: u64, flight: &mut Flight, earlier_unsettled: bool) {
        if let Some(Signal { cell, addend, strong }) = flight.signal_unsent
            && !(strong && earlier_unsettled)
            && let Some(rail) = self.take_credit(Class::Small, flight)
        {
            self.rails[rail].outbox.push(Frame::Signal { seq, cell, addend }, &[]);
            flight.signal_unsent = None;
            TraceEvent { what: What::Signal, bytes: 0, ..flight.trace }
                .emit(Tracepoint::ControlSent);
        }
    }

    /// Takes in the peer's answers on `rail`.
    pub fn receive(&mut self, rail: usize, shared: &Shared) -> Result<()> {
        let (credits, flights, route) = (&mut self.credits[rail], &mut self.flights, self.route);
        let lent = &mut self.lent;
        self.rails[rail].receive(|frame, payload, _| {
            if let Frame::Ack { class: Class::Large, value, .. } = frame {
                lent.retain(|slot| u64::from(slot.index) + 1 != value);
            }
            let (seq, class) = match frame {
                Frame::Credit { small, large } => {
                    *credits = [small, large];
                    TraceEvent { what: What::Credit, rail: rail as u16, ..route }
                        .emit(Tracepoint::ControlReceived);
                    return Ok(());
                }
                Frame::Ack { seq, class, .. } | Frame::Reply { seq, class, .. } => (seq, class),
                request => bail!("{request:?} where an answer belongs"),
            };
            // Flights are dropped when another rail to the peer has closed.
            let Some(flight) = flights.get_mut(&seq) else { return Ok(()) };
            let unanswered = &mut flight.unanswered[class as usize];
            *unanswered = unanswered.checked_sub(1).context("an answer to nothing")?;
            credits[class as usize] += 1;
            let event =
                TraceEvent { rail: rail as u16, bytes: payload.len() as u64, ..flight.trace };
            match (frame, flight.operation) {
                (Frame::Ack { applied: false, .. }, _) => flight.fail(),
                (Frame::Reply { position, .. }, Operation::Get { to, bytes, .. }) => {
                    shared.regions.write(to.advanced(position), payload)?;
                    if let Some(last) = payload
                        .last()
                        .filter(|_| flight.handling.corrupt && position + event.bytes == bytes)
                    {
                        shared.regions.write(to.advanced(bytes - 1), &[last ^ WRONG_BIT])?;
                    }
                    event.emit(Tracepoint::SegmentReceived);
                }
                (Frame::Ack { value, .. }, Operation::Atomic { .. }) => {
                    flight.request.set_fetched(value);
                    TraceEvent { what: What::Ack, ..event }.emit(Tracepoint::ControlReceived);
                }
                _ if class == Class::Large => event.emit(Tracepoint::SegmentCompleted),
                _ => TraceEvent { what: What::Ack, ..event }.emit(Tracepoint::ControlReceived),
            }
            Ok(())
        })
    }
}
