//! One queue pair's unfinished requests, and the order in which they are sent and complete.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::core::injection::Completes;
use crate::core::outstanding::OutstandingRequest;
use crate::core::pair::Path;
use crate::core::rails::{Origin, Rails};
use crate::core::turn::Turn;
use crate::core::wire::{Body, Disposition, Frame, NakCause, psns_between};
use crate::core::withheld::Withheld;
use crate::core::{
    Failure, Flaw, QueuePair, Reason, Refused, RequestPart, Role, State, Verb, WorkRequest,
};

/// The bounds of the pause before a dropped request is sent again.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// The request that the peer keeps dropping.
struct Stuck {
    seq: u64,
    since: Instant,
    times_without_receive: u32,
}

pub(crate) struct SendQueue {
    pair: Arc<QueuePair>,
    path: Path,
    /// In the order of posting.
    requests: VecDeque<OutstandingRequest>,
    /// On the reliable transport: how many from the front are all sent, and how many are complete.
    sent: usize,
    completed: usize,
    /// The peer has dropped a frame, and so drops all that follow it.
    must_go_back: bool,
    stuck: Option<Stuck>,
    withheld: Withheld,
}

impl SendQueue {
    pub fn new(pair: Arc<QueuePair>, path: Path) -> Self {
        Self {
            pair,
            path,
            requests: VecDeque::new(),
            sent: 0,
            completed: 0,
            must_go_back: false,
            stuck: None,
            withheld: Withheld::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.withheld.is_empty()
    }

    pub fn push(&mut self, path: Path, mut request: OutstandingRequest) {
        if path.epoch != self.path.epoch {
            self.clear();
        }
        self.path = path;
        request.responder = path.peer.map_or(0, |peer| peer.pair);
        if self.requests.is_empty() {
            request.trace.note_oldest();
        }
        self.requests.push_back(request);
    }

    fn clear(&mut self) {
        self.requests.drain(..).for_each(|request| request.end());
        (self.sent, self.completed, self.must_go_back) = (0, 0, false);
    }

    fn report(&self, turn: &Turn, request: &OutstandingRequest, flaw: Flaw) {
        let (what, peer) = (request.trace.what, request.trace.peer);
        let refused = match self.pair.queues() {
            Some(_) => Refused::ReliableRequest { what, peer, queue_pair: self.pair.number },
            None => Refused::RelaxedRequest { peer: peer as usize },
        };
        turn.nic.report(refused, flaw);
    }

    /// If not, the program may already have taken back the memory that its requests name.
    fn is_live(&self) -> bool {
        let connection = self.pair.lock();
        connection.path.epoch == self.path.epoch && connection.state != State::Error
    }

    /// Sends what it can, retires what is over, and says when a request that waits for time is due.
    pub fn advance(&mut self, rails: &mut Rails, turn: &Turn) -> Option<Instant> {
        let now = Instant::now();
        if self.pair.queues().is_none() {
            return self.advance_relaxed(rails, turn, now);
        }
        let is_live = self.is_live();
        if is_live && self.must_go_back {
            self.go_back(turn, now);
        }
        let due = (is_live && !self.must_go_back).then(|| self.send_in_order(rails, turn, now));
        self.complete_in_order(turn);
        // The program may have taken back the memory of a queue pair that it has stopped.
        if !self.withheld.is_empty() && !self.is_live() {
            self.withheld = Withheld::default();
        }
        if let Err(error) = self.withheld.land_due(turn.regions, now) {
            turn.nic.report(Refused::UnsettledWrites, error);
        }
        due.flatten().into_iter().chain(self.withheld.due()).min()
    }

    /// Sends the data of request `index`, if its own side is in order and it is still due then.
    fn start(&mut self, index: usize, rails: &mut Rails, turn: &Turn, now: Instant) {
        let Path { mtu: path_mtu, port_mtu, .. } = self.path;
        if path_mtu > port_mtu && self.requests[index].trace.bytes > port_mtu.into() {
            let reason = Reason::PacketTooLong { path_mtu, port_mtu };
            self.report(turn, &self.requests[index], reason.into());
            return self.requests[index].fail(Failure::RetryExceeded);
        }
        if let Err(flaw) = self.requests[index].prepare(turn.regions, self.pair.domain) {
            self.report(turn, &self.requests[index], flaw);
            self.requests[index].fail(Failure::LocalProtection);
        }
        let connects = self.pair.role() == Role::Initiator
            && self.requests.range(..index).all(OutstandingRequest::is_over);
        let request = &mut self.requests[index];
        if request.starts_at <= now && request.position.is_some() {
            if request.work.flushes()
                && let Err(error) = self.withheld.land_all(turn.regions)
            {
                turn.nic.report(Refused::UnsettledWrites, error);
                return request.fail(Failure::LocalProtection);
            }
            let origin = Origin { requester: &self.pair, mtu: self.path.mtu, connects };
            rails.send(request, origin, turn);
        }
    }

    /// A signal that must follow large data waits for its acknowledgement, since that may have
    /// taken another rail.
    fn advance_relaxed(&mut self, rails: &mut Rails, turn: &Turn, now: Instant) -> Option<Instant> {
        let mut held_streams = HashSet::new();
        for index in 0..self.requests.len() {
            if self.requests[index].is_all_sent() && self.requests[index].data_is_ahead() {
                continue;
            }
            if self.requests[index].starts_at <= now {
                self.start(index, rails, turn, now);
            }
            let request = &mut self.requests[index];
            let is_strong = request.signal_unsent.is_some_and(|signal| signal.strong);
            let is_held = is_strong && held_streams.contains(&request.work.stream);
            if !is_held && (request.data_is_ahead() || request.handling.signal_overtakes) {
                let origin = Origin { requester: &self.pair, mtu: self.path.mtu, connects: false };
                rails.send_signal(request, origin);
            }
            if request.holds_back_strong_signals() {
                held_streams.insert(request.work.stream);
            }
            request.review();
        }
        self.requests.iter().filter(|request| request.is_over()).for_each(OutstandingRequest::end);
        self.requests.retain(|request| !request.is_over());
        self.requests.iter().map(|request| request.starts_at).filter(|&due| due > now).min()
    }

    fn send_in_order(&mut self, rails: &mut Rails, turn: &Turn, now: Instant) -> Option<Instant> {
        let (mut due, mut has_passed_a_write) = (None, false);
        for index in self.sent..self.requests.len() {
            let request = &self.requests[index];
            let (is_late, is_unordered) = (request.starts_at > now, request.work.is_unordered());
            if has_passed_a_write && !is_unordered {
                break;
            }
            // After going back, the late request is the one that the peer expects first.
            let may_be_passed = is_late && is_unordered && !request.has_been_sent;
            has_passed_a_write |= may_be_passed;
            if is_late {
                due = due.into_iter().chain([request.starts_at]).min();
            } else if self.may_start(index, turn) {
                self.start(index, rails, turn, now);
            }
            let request = &mut self.requests[index];
            request.review();
            let blocks =
                !request.is_all_sent() && !request.handling.signal_overtakes && !may_be_passed;
            if blocks || request.failure.is_some() {
                break;
            }
            self.sent += usize::from(index == self.sent && request.is_all_sent());
        }
        due
    }

    fn may_start(&self, index: usize, turn: &Turn) -> bool {
        let OutstandingRequest { work, follows, .. } = &self.requests[index];
        if matches!(&work.verb, Verb::Wait { queue, count } if queue.produced() < *count)
            || *follows > 0 && self.pair.lock().completed < *follows
        {
            turn.awaits_completion.set(true);
            return false;
        }
        let waits_for = |earlier: &OutstandingRequest| {
            let is_fenced = work.fenced || work.flushes() && earlier.work.needs_flush;
            is_fenced && earlier.work.fetches() && !earlier.is_over()
        };
        !((work.fenced || work.flushes()) && self.requests.range(..index).any(waits_for))
    }

    /// Once all frames are answered, makes the dropped requests start again, or gives up on them.
    fn go_back(&mut self, turn: &Turn, now: Instant) {
        if self.requests.iter().any(|request| request.unanswered != [0; 2]) {
            return;
        }
        self.must_go_back = false;
        let mut naks = self.requests.iter().enumerate().filter_map(|(i, it)| Some((i, it.nak?)));
        let Some((first, nak)) = naks.next() else { return };
        let seq = self.requests[first].trace.seq;
        self.stuck.take_if(|stuck| stuck.seq != seq);
        let stuck = self.stuck.get_or_insert(Stuck { seq, since: now, times_without_receive: 0 });
        let (waited, retries) = (now - stuck.since, self.path.retries);
        let (pause, failure) = if nak.cause == NakCause::NoReceive {
            // A request may be offered for ever.
            stuck.times_without_receive = stuck.times_without_receive.saturating_add(1);
            let is_spent =
                retries.without_receive.is_some_and(|it| stuck.times_without_receive > it);
            (Duration::from_micros(nak.rnr_micros), is_spent.then_some(Failure::ReceiverNotReady))
        } else {
            let is_spent = retries.patience.is_some_and(|patience| waited >= patience);
            ((waited / 4).min(LONGEST_PAUSE), is_spent.then_some(Failure::RetryExceeded))
        };
        // Writes may have gone out of order, so the first to be dropped is not always `first`.
        let next_psn = self.pair.next_psn.load(Relaxed);
        let dropped = self.requests.iter().filter(|request| request.nak.is_some());
        let oldest = dropped.map(|it| it.first_psn).max_by_key(|&it| psns_between(it, next_psn));
        let expected_psn = oldest.unwrap_or(next_psn);
        for request in self.requests.iter_mut().filter(|request| request.nak.is_some()) {
            (request.position, request.nak) = (Some(0), None);
        }
        self.sent = self.sent.min(first);
        self.pair.next_psn.store(expected_psn, Relaxed);
        self.requests[first].starts_at = now + pause.max(SHORTEST_PAUSE);
        if let Some(failure) = failure {
            self.report(turn, &self.requests[first], Reason::RetriesSpent(nak.cause).into());
            self.requests[first].fail(failure);
        }
    }

    fn complete_in_order(&mut self, turn: &Turn) {
        let pair = self.pair.clone();
        let connection = &mut *pair.lock();
        if connection.path.epoch != self.path.epoch {
            return self.clear();
        }
        let mut is_flushing = false;
        while let Some(request) = self.requests.get(self.completed) {
            // An initiator's earlier requests may lie in the queue to another adapter.
            if connection.completed < request.follows {
                turn.awaits_completion.set(true);
                break;
            }
            let failure = match request.failure {
                _ if is_flushing => Some(Failure::Flushed),
                None if request.is_over() || request.handling.completes == Completes::AtOnce => {
                    None
                }
                _ if connection.state == State::Error => request.failure.or(Some(Failure::Flushed)),
                None => break,
                failure => failure,
            };
            is_flushing = failure.is_some();
            if is_flushing {
                connection.state = State::Error;
            }
            if let Some(cause) = failure.filter(|&it| it != Failure::Flushed) {
                turn.nic.note_failure(request.trace, cause);
            }
            if request.work.signalled || is_flushing {
                pair.complete(connection, request, failure);
            }
            turn.has_completed.set(true);
            connection.completed = request.place;
            self.completed += 1;
        }
        if connection.state == State::Error {
            pair.fail(connection);
            if self.completed == self.requests.len() {
                return self.clear();
            }
        }
        while self.completed > 0
            && let Some(request) = self.requests.pop_front_if(|request| request.is_over())
        {
            request.end();
            (self.sent, self.completed) = (self.sent.saturating_sub(1), self.completed - 1);
        }
        self.requests.front().iter().for_each(|request| request.trace.note_oldest());
    }

    /// Fails those unfinished requests of which `is_lost` holds, because the peer cannot be reached.
    pub fn give_up(&mut self, turn: &Turn, is_lost: fn(&WorkRequest) -> bool) {
        let mut first_lost = None;
        for request in self.requests.iter_mut().filter(|it| !it.is_over() && is_lost(&it.work)) {
            first_lost.get_or_insert(request.trace);
            request.fail(Failure::RetryExceeded);
        }
        if self.pair.queues().is_some() {
            return self.complete_in_order(turn);
        }
        if let Some(request) = first_lost {
            turn.nic.note_failure(request, Failure::RetryExceeded);
        }
        self.clear();
    }

    /// Fails request `seq` if it has fetched something, and says whether it has.
    pub fn fail_fetch(&mut self, seq: u64) -> bool {
        let index = self.requests.binary_search_by_key(&seq, |request| request.trace.seq).ok();
        let fetch = index.map(|index| &mut self.requests[index]).filter(|it| it.work.fetches());
        fetch.map(|request| request.fail(Failure::LocalProtection)).is_some()
    }

    pub fn answer(&mut self, frame: Frame, payload: &[u8], rail: u16, turn: &Turn) -> Result<()> {
        let (seq, class) = (frame.envelope.seq, frame.envelope.class);
        let index = self.requests.binary_search_by_key(&seq, |request| request.trace.seq).ok();
        let Some(index) = index.filter(|_| self.is_live()) else { return Ok(()) };
        let request = &mut self.requests[index];
        let unanswered = &mut request.unanswered[class as usize];
        *unanswered = unanswered.checked_sub(1).context("an answer to nothing")?;
        // Told before the poster can see it, and end. A reliable queue tells of it in its turn.
        if let Body::Ack { outcome: Disposition::Refused(failure), .. } = frame.body
            && self.pair.queues().is_none()
            && request.failure.is_none()
        {
            turn.nic.note_failure(request.trace, failure);
        }
        let landed =
            request.answer(frame.body, payload, class, rail, turn.regions, &mut self.withheld);
        match request.nak {
            Some(_) if self.pair.queues().is_none() => request.fail(Failure::RetryExceeded),
            Some(_) => self.must_go_back = true,
            None => {}
        }
        if let Err(reason) = landed {
            self.report(turn, &self.requests[index], reason.in_part(RequestPart::Destination));
            self.requests[index].fail(Failure::LocalProtection);
        }
        Ok(())
    }
}
