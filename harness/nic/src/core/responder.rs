//! Takes one peer's requests from one rail, hands each to its queue pair, and answers it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::core::arena::Arena;
use crate::core::arrivals::{Arrivals, Violated};
use crate::core::incoming::{Incoming, fails_with_its_peer};
use crate::core::link::Link;
use crate::core::turn::Turn;
use crate::core::wire::{Body, Disposition, Envelope, Frame, Nak, NakCause};
use crate::core::{Address, Failure, State};
use crate::trace::{TraceEvent, Tracepoint, What};

/// How many frames of each class a peer may have unanswered, per rail.
const CREDIT: Body = Body::Credit { small: 512, large: 8 };

pub(crate) struct Responder {
    requester: Address,
    /// The device, rail, connection and peer of its events.
    route: TraceEvent,
    pub link: Link,
    arena: Option<Arc<Arena>>,
    promises: Vec<Promise>,
}

/// An acknowledgement of success from this turn, which waits in the outbox for memory to be settled.
struct Promise {
    position: usize,
    envelope: Envelope,
    slot: Option<u8>,
}

impl Responder {
    pub fn new(requester: Address, route: TraceEvent, mut link: Link) -> Self {
        link.outbox.push(Frame { envelope: Envelope::default(), body: CREDIT }, &[]);
        TraceEvent { what: What::Credit, ..route }.emit(Tracepoint::ControlSent);
        Self { requester, route, arena: link.arena().cloned(), link, promises: Vec::new() }
    }

    pub fn receive(&mut self, turn: &Turn, arrivals: &mut Arrivals) -> Result<()> {
        let (route, arena, promises) = (self.route, &self.arena, &mut self.promises);
        let requester = self.requester;
        promises.clear();
        self.link.receive(|frame, mut payload, outbox| {
            let staged = match frame.body {
                Body::Data(part) => part.staged,
                Body::Read { .. } | Body::Atomic { .. } | Body::Signal { .. } => None,
                answer => bail!("{answer:?} from rank {} where a request belongs", route.peer),
            };
            if let Some(staged) = staged {
                let arena = arena.as_ref().context("a staged put without shared memory")?;
                // SAFETY: the sender leaves the slot alone until this frame is answered.
                payload = unsafe { &*arena.slot(staged.slot, staged.bytes as usize) };
            }
            let outcome = match turn.pairs.get(&frame.envelope.responder) {
                None => Disposition::Dropped(Nak { cause: NakCause::NoPair, rnr_micros: 0 }),
                Some(pair) => {
                    let connection = &mut *pair.lock();
                    let mut incoming =
                        Incoming { turn, requester, route, pair, connection, arrivals };
                    let Some(answer) = incoming.take(frame, payload, outbox) else { return Ok(()) };
                    answer
                }
            };
            let slot = staged.map(|staged| staged.slot);
            if matches!(outcome, Disposition::Applied { .. }) {
                promises.push(Promise { position: outbox.end(), envelope: frame.envelope, slot });
            }
            outbox.push(Frame { body: Body::Ack { outcome, slot }, ..frame }, &[]);
            Ok(())
        })
    }

    /// Refuses after all what it has applied in this turn, and says whether there was any.
    pub fn refuse_applied(&mut self, turn: &Turn, arrivals: &mut Arrivals) -> bool {
        let outcome = Disposition::Refused(Failure::RemoteOperation);
        for &Promise { position, envelope, slot } in &self.promises {
            let body = Body::Ack { outcome, slot };
            self.link.outbox.replace(position, Frame { envelope, body });
            let pair = turn.pairs.get(&envelope.responder);
            if let Some(pair) = pair.filter(|pair| fails_with_its_peer(pair))
                && std::mem::replace(&mut pair.lock().state, State::Error) != State::Error
            {
                let failure = Failure::RemoteOperation;
                arrivals.violated.push(Violated { pair: pair.clone(), failure });
            }
        }
        !self.promises.is_empty()
    }
}
