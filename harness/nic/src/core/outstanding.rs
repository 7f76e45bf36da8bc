//! A request from its posting to its last answer.

use std::time::Instant;

use crate::trace::{TraceEvent, Tracepoint, What};

use crate::core::injection::WRONG_BIT;
use crate::core::injection::{Completes, Handling};
use crate::core::location::pieces;
use crate::core::regions::Regions;
use crate::core::wire::{Body, Class, Disposition, Nak};
use crate::core::withheld::Withheld;
use crate::core::{
    Access, Change, Data, Domain, Failure, Flaw, Reason, Request, RequestPart, Signal, Span,
    Status, Verb, Work, WorkRequest,
};

/// A [`WorkRequest`] in the engine's hands, and how far it has got.
pub(crate) struct OutstandingRequest {
    pub work: WorkRequest,
    pub handling: Handling,
    /// The poster's view of it.
    pub handle: Request,
    /// Its place in its send queue.
    pub place: u64,
    /// How many of an initiator's requests must be complete before it starts.
    pub follows: u64,
    /// Its queue pair's peer, as of its posting.
    pub responder: u32,
    /// What every event about it says. Its `seq` and `bytes` are the request's.
    pub trace: TraceEvent,
    pub starts_at: Instant,
    /// Where the next frame begins. `None` once the last is out.
    pub position: Option<u64>,
    pub signal_unsent: Option<Signal>,
    /// Frames not yet answered, by [`Class`].
    pub unanswered: [u32; 2],
    pub failure: Option<Failure>,
    pub first_psn: u32,
    /// Whether any frame of it has ever gone out.
    pub has_been_sent: bool,
    /// Why the peer dropped it, until it is sent again.
    pub nak: Option<Nak>,
    pending: bool,
}

impl OutstandingRequest {
    /// `number` is unique in the process.
    pub fn new(
        work: WorkRequest,
        handling: Handling,
        handle: Request,
        number: u64,
        place: u64,
        in_order: bool,
    ) -> Self {
        if handling.completes == Completes::AtOnce {
            handle.finish(Status::Done);
        }
        Self {
            trace: TraceEvent {
                what: work.what(in_order),
                bytes: work.bytes(),
                request: number,
                ..TraceEvent::default()
            },
            signal_unsent: work.signal,
            work,
            handling,
            handle,
            place,
            follows: 0,
            responder: 0,
            starts_at: Instant::now() + handling.delay,
            position: Some(0),
            unanswered: [0; 2],
            failure: None,
            first_psn: 0,
            has_been_sent: false,
            nak: None,
            pending: false,
        }
    }

    /// Notes that the next `bytes` bytes are out.
    pub fn advance(&mut self, bytes: u64) {
        self.position = self.position.map(|it| it + bytes).filter(|&it| it < self.trace.bytes);
    }

    /// Whether a frame sent now on the first rail would arrive after this request's data.
    pub fn data_is_ahead(&self) -> bool {
        self.position.is_none() && self.unanswered[Class::Large as usize] == 0
    }

    pub fn holds_back_strong_signals(&self) -> bool {
        let data_behind = !self.data_is_ahead() && !self.handling.signal_overtakes;
        !self.work.fetches() && (data_behind || self.signal_unsent.is_some())
    }

    pub fn is_all_sent(&self) -> bool {
        self.position.is_none() && self.signal_unsent.is_none()
    }

    pub fn is_over(&self) -> bool {
        self.is_all_sent() && self.unanswered == [0; 2] && self.nak.is_none()
    }

    /// What its completion says it was.
    pub fn kind(&self) -> Work {
        match &self.work.verb {
            Verb::Write { .. } => Work::Write,
            Verb::Send { .. } => Work::Send,
            Verb::Read { .. } => Work::Read,
            Verb::Atomic { atomic, .. } => match atomic.change {
                Change::SetIfEqual | Change::MaskedSwap { .. } => Work::CompareSwap,
                _ => Work::FetchAdd,
            },
            Verb::Nothing(_) | Verb::Wait { .. } | Verb::Malformed(_) => Work::Other,
        }
    }

    /// Checks this adapter's side of the request, and reads the source if that is to be done ahead.
    /// A region can go between turns, so each turn that sends some of it starts with this.
    pub fn prepare(&mut self, regions: &Regions, domain: Domain) -> Result<(), Flaw> {
        let (read, write) = (Access::empty(), Access::LOCAL_WRITE);
        match &mut self.work.verb {
            _ if self.position.is_none() => {}
            Verb::Write { data, .. } | Verb::Send { data, .. } => {
                if let Data::Gather(spans) = data {
                    regions
                        .check_all(spans, domain, read)
                        .map_err(|it| it.in_part(RequestPart::Source))?;
                    if matches!(self.handling.completes, Completes::WhenRead(_)) {
                        let mut copy = vec![0; self.trace.bytes as usize];
                        regions.gather(spans, 0, &mut copy)?;
                        *data = Data::Inline(copy);
                    }
                }
            }
            Verb::Read { into, .. } => regions
                .check_all(into, domain, write)
                .map_err(|it| it.in_part(RequestPart::Destination))?,
            Verb::Atomic { into: Some(at), atomic, .. } => {
                let span = Span { at: *at, bytes: atomic.bytes() as u64 };
                regions.check(span, domain, write).map_err(|it| it.in_part(RequestPart::Result))?;
            }
            Verb::Nothing(spans) => regions.check_all(spans, domain, read)?,
            Verb::Atomic { into: None, .. } | Verb::Wait { .. } | Verb::Malformed(_) => {}
        }
        if let Completes::WhenRead(wait) = self.handling.completes {
            self.handle.finish(Status::Done);
            self.starts_at = Instant::now() + wait;
            self.handling.completes = Completes::WhenApplied;
        }
        Ok(())
    }

    /// Takes in the answer to one of its frames. Fails if what that brought has nowhere to go.
    pub fn answer(
        &mut self,
        body: Body,
        payload: &[u8],
        class: Class,
        rail: u16,
        regions: &Regions,
        withheld: &mut Withheld,
    ) -> Result<(), Reason> {
        let event = TraceEvent { rail, bytes: payload.len() as u64, ..self.trace };
        let ack = TraceEvent { what: What::Ack, ..event };
        match (body, &self.work.verb) {
            (Body::Ack { outcome: Disposition::Refused(failure), .. }, _) => self.fail(failure),
            (Body::Ack { outcome: Disposition::Dropped(nak), .. }, _) => {
                self.nak.get_or_insert(nak);
            }
            (Body::Reply { position }, Verb::Read { into, .. }) => {
                let mut land = |position, bytes: &[u8]| {
                    if !self.work.needs_flush {
                        return regions.scatter(into, position, bytes);
                    }
                    let parts = pieces(into, position, bytes.len());
                    parts.for_each(|(at, part)| withheld.push(at, &bytes[part]));
                    Ok(())
                };
                land(position, payload)?;
                let end = position.saturating_add(event.bytes);
                if let Some(last) =
                    payload.last().filter(|_| self.handling.corrupt && end == self.trace.bytes)
                {
                    land(end - 1, &[last ^ WRONG_BIT])?;
                }
                event.emit(Tracepoint::SegmentReceived);
            }
            (
                Body::Ack { outcome: Disposition::Applied { fetched }, .. },
                Verb::Atomic { into, atomic, .. },
            ) => {
                self.handle.set_fetched(fetched);
                // ConnectX gives only results of 8 bytes in the host's order.
                let (wide, narrow) = (fetched.to_le_bytes(), (fetched as u32).to_be_bytes());
                let result = if atomic.wide { &wide[..] } else { &narrow };
                into.map_or(Ok(()), |at| regions.write(at, result))?;
                ack.emit(Tracepoint::ControlReceived);
            }
            _ if class == Class::Large => event.emit(Tracepoint::SegmentCompleted),
            _ => ack.emit(Tracepoint::ControlReceived),
        }
        Ok(())
    }

    /// Sends nothing more; what is already out is still answered. The first failure stands.
    pub fn fail(&mut self, failure: Failure) {
        self.handle.finish(Status::Failed);
        self.failure.get_or_insert(failure);
        (self.position, self.signal_unsent, self.nak) = (None, None, None);
    }

    /// Traces whether it has to wait, after a round of sending.
    pub fn review(&mut self) {
        if self.pending == self.is_all_sent() {
            self.pending = !self.pending;
            self.trace.emit(if self.pending {
                Tracepoint::PendingInsert
            } else {
                Tracepoint::PendingRemove
            });
        }
    }

    /// Its last trace. Unless it has failed, it is done.
    pub fn end(&self) {
        self.trace.emit(Tracepoint::Completion);
        self.handle.end(Status::Done);
    }
}
