//! Follows the steps of all parties, and enters what races in the ledger.

use std::collections::BTreeSet;
use std::rc::Rc;

use gin_preload::check::event::{AccessKind, Epoch};
use rustc_hash::FxHashMap;

use crate::check::analysis::cells::Cells;
use crate::check::analysis::conflict::Conflict;
use crate::check::analysis::flight::Flight;
use crate::check::analysis::ledger::{Ledger, Subject};
use crate::check::analysis::memory::{Memory, Visit};
use crate::check::analysis::news::{News, Tiding};
use crate::check::analysis::order::{Doubts, Knowledge, Mark, Timeline};
use crate::check::spans::{Bytes, bytes_at};
use crate::check::steps::{
    CELL_BYTES, CONSUMED_BYTES, Job, Key, POLLED_BYTES, Party, Repetition, Request, Step, Ticket,
    Touch,
};

pub struct PartyState {
    timeline: Timeline,
    pub memory: Memory,
    news: News,
    pub cells: Cells,
    /// Some of its kernels are not watched, so it may see any word at any time.
    is_unwatched: bool,
    /// The words that its streams have waited for, which it may likewise see at any time.
    seen_by_streams: BTreeSet<u64>,
}

impl PartyState {
    fn new(party: Party) -> Self {
        let (memory, news, cells, is_unwatched, seen_by_streams) = Default::default();
        Self { timeline: Timeline::new(party), memory, news, cells, is_unwatched, seen_by_streams }
    }
}

/// A request that has yet to complete or to be over.
struct Open {
    flight: Rc<Flight>,
    steps_left: u8,
}

#[derive(Default)]
pub struct Races {
    /// Whether the schedule keeps a put back until somebody waits for it.
    pub holds: bool,
    pub parties: Vec<PartyState>,
    pub ledger: Ledger,
    now: Epoch,
    issued: FxHashMap<Ticket, Knowledge>,
    open: FxHashMap<Key, Open>,
    /// What each party knew when its host last entered a call that involves others.
    told_by_hosts: FxHashMap<Party, Knowledge>,
}

impl Races {
    pub fn new(holds: bool) -> Self {
        Self { holds, ..Self::default() }
    }

    pub fn take(&mut self, step: &Step, epoch: Epoch, job: &Job) {
        self.now = self.now.max(epoch);
        self.parties.extend((self.parties.len()..job.processes.len()).map(PartyState::new));
        match step {
            Step::Touch(touch) => self.touch(touch, job),
            &Step::Issued { party, ticket, launch } => {
                let timeline = &mut self.parties[party].timeline;
                timeline.kernel(launch, epoch, self.now);
                self.issued.insert(ticket, timeline.send());
            }
            &Step::Polls(site) => _ = self.ledger.polling.insert(site),
            Step::Void(ticket) => _ = self.issued.remove(ticket),
            Step::Request(request) => self.request(request, job),
            &Step::Completed(key) => self.retire(key).iter().for_each(|it| self.completed(it)),
            Step::Delivered(key) => {
                if let Some(flight) = self.open.get(key).map(|it| it.flight.clone()) {
                    self.delivered(&flight);
                }
            }
            &Step::Over(key) => self.retire(key).iter().for_each(|it| self.fetch_knowledge(it)),
            Step::Flaw(finding) => {
                let subject = Subject::other(finding.mistake, finding.sides[0].site, None);
                self.ledger.enter(subject, Doubts::default(), || (**finding).clone());
            }
            &Step::KernelEnded { party, launch } => self.parties[party].timeline.end(launch, epoch),
            Step::Queued { party, bytes } => _ = self.parties[*party].cells.reset(bytes),
            Step::Freed { party, bytes } => {
                let PartyState { memory, news, cells, seen_by_streams, .. } =
                    &mut self.parties[*party];
                seen_by_streams.retain(|word| !bytes.contains(word));
                memory.forget(bytes);
                news.take(bytes);
                news.tidy();
                cells.forget(bytes);
            }
            &Step::Ended(party) => {
                self.open.retain(|key, _| key.0 != party);
                let state = &mut self.parties[party];
                (state.memory, state.news, state.cells) = Default::default();
            }
            &Step::HostWaits { party, call: Some(_) } => {
                self.told_by_hosts.insert(party, self.parties[party].timeline.send());
            }
            &Step::HostWaits { party, call: None } => {
                let knowledge = &mut self.parties[party].timeline.knowledge;
                self.told_by_hosts.values().for_each(|told| knowledge.learn(told));
            }
            &Step::StreamWaits { party, address } => self.stream_waits(party, address),
            Step::Foreign(_)
            | Step::Busy(_)
            | Step::Closing(_)
            | Step::HostInCuda(_)
            | Step::Second => {}
        }
    }

    fn retire(&mut self, key: Key) -> Option<Rc<Flight>> {
        let open = self.open.get_mut(&key)?;
        open.steps_left -= 1;
        if open.steps_left > 0 {
            Some(open.flight.clone())
        } else {
            Some(self.open.remove(&key)?.flight)
        }
    }

    fn touch(&mut self, touch: &Touch, job: &Job) {
        let Touch { party, mut kind, ref bytes, origin, epoch, repetition } = *touch;
        let PartyState { timeline, memory, news, cells, .. } = &mut self.parties[party];
        let mark = timeline.mark(origin, epoch, self.now);
        if repetition == Repetition::Spin && kind == AccessKind::Load {
            kind = AccessKind::StrongLoad;
        }
        let mut conflicts = Vec::new();
        memory.visit(
            &Visit { kind, bytes, mark: &mark, knowledge: &timeline.knowledge },
            self.holds,
            &mut conflicts,
        );
        let mut tidings = if kind == AccessKind::Store { Vec::new() } else { news.take(bytes) };
        if matches!(kind, AccessKind::StrongLoad | AccessKind::Atomic) {
            tidings.extend(memory.unannounced(bytes).into_iter().map(Tiding::Data));
        }
        let racing = if kind == AccessKind::Store { cells.reset(bytes) } else { Vec::new() };
        let reset = |(cell, flight)| Conflict::of_reset(cell, &mark, &flight, Doubts::default());
        conflicts.extend(racing.into_iter().map(reset));
        conflicts.into_iter().for_each(|conflict| self.report(party, conflict, job));
        self.learn(party, tidings, &mark);
    }

    fn stream_waits(&mut self, party: Party, address: u64) {
        let PartyState { timeline, memory, news, seen_by_streams, .. } = &mut self.parties[party];
        seen_by_streams.insert(address);
        let (word, mark) = (bytes_at(address, 1), timeline.mark_unseen(self.now));
        let mut tidings = news.take(&word);
        tidings.extend(memory.unannounced(&word).into_iter().map(Tiding::Data));
        self.learn(party, tidings, &mark);
    }

    fn learn(&mut self, party: Party, tidings: Vec<Tiding>, mark: &Rc<Mark>) {
        let PartyState { timeline, news, .. } = &mut self.parties[party];
        for tiding in tidings {
            news.learn(tiding, mark, &mut timeline.knowledge, &self.ledger.fencing);
        }
    }

    fn request(&mut self, request: &Rc<Request>, job: &Job) {
        let own = &mut self.parties[request.party()];
        let knowledge = request.issue.and_then(|issue| self.issued.remove(&issue.ticket));
        own.is_unwatched |= knowledge.is_none();
        let flight =
            Rc::new(Flight::new(request.clone(), knowledge.unwrap_or_else(|| own.timeline.send())));
        self.open.insert(request.key, Open { flight: flight.clone(), steps_left: 2 });
        let Some(issue) = request.issue else { return };
        // A barrier signals its own rank only if it fences puts.
        if request.peer == request.party() && request.signal.is_some_and(|signal| signal.is_barrier)
        {
            self.ledger.fencing.insert(issue.site);
        }
        self.claim(&flight, job);
        if let Some(counter) = request.counter {
            self.parties[request.party()].cells.expect(counter, &flight);
            self.check_reset(request.party(), counter, &flight, job);
        }
        if let Some(cell) = request.signal.and_then(|signal| signal.cell) {
            self.check_reset(request.peer, cell, &flight, job);
            if let Some(earlier) = self.parties[request.peer].cells.expect_signal(cell, &flight) {
                self.report(request.peer, Conflict::of_mixing(cell, &flight, &earlier), job);
            }
        }
    }

    fn claim(&mut self, flight: &Rc<Flight>, job: &Job) {
        let request = &flight.request;
        let source = request.source();
        let unchanged_since = source
            .map_or(u64::MAX, |(owner, bytes)| self.parties[owner].memory.unchanged_since(bytes));
        // A copy onto itself changes nothing.
        let destination = request.destination().filter(|&it| Some(it) != source);
        let mut conflicts = Vec::new();
        if let Some((owner, bytes)) = source {
            self.parties[owner].memory.claim_source(flight, bytes, &mut conflicts);
            conflicts.drain(..).for_each(|conflict| self.report(owner, conflict, job));
        }
        if let Some((owner, bytes)) = destination {
            let PartyState { memory, cells, .. } = &mut self.parties[owner];
            memory.claim_destination(flight, bytes, unchanged_since, self.holds, &mut conflicts);
            cells.reset(bytes);
            conflicts.drain(..).for_each(|conflict| self.report(owner, conflict, job));
        }
        if request.movement.is_some() && !request.is_get() {
            self.parties[request.peer].news.expect(flight);
        }
    }

    fn check_reset(&mut self, owner: Party, cell: u64, flight: &Rc<Flight>, job: &Job) {
        if let Some(reset) = self.parties[owner].memory.last_store(cell).cloned()
            && let Err(doubts) = flight.knowledge.follows(&reset)
        {
            self.report(owner, Conflict::of_reset(cell, &reset, flight, doubts), job);
        }
    }

    /// Rule 5.
    fn completed(&mut self, flight: &Rc<Flight>) {
        let (request, tiding) = (&flight.request, Tiding::Completion(flight.clone()));
        if let Some(counter) = request.counter {
            self.parties[request.party()].cells.raise(counter, request.key, 1);
            self.announce(request.party(), &bytes_at(counter, CELL_BYTES), tiding.clone());
        }
        self.announce(request.party(), &bytes_at(request.consumed, CONSUMED_BYTES), tiding);
    }

    fn delivered(&mut self, flight: &Rc<Flight>) {
        let request = &flight.request;
        flight.is_delivered.set(true);
        self.fetch_knowledge(flight);
        let data = Tiding::Data(flight.clone());
        let signal = request.signal.map(|_| Tiding::Signal(flight.clone()));
        if request.is_awaited_unseen() && !request.is_get() {
            let mark = self.parties[request.peer].timeline.mark_unseen(self.now);
            let is_cell_watched = request.signal.is_some_and(|it| it.cell.is_some());
            self.learn(
                request.peer,
                vec![signal.clone().filter(|_| !is_cell_watched).unwrap_or(data)],
                &mark,
            );
        } else if let Some((owner, bytes)) = request.destination() {
            self.announce(owner, bytes, data);
        }
        if let (Some(tiding), Some(it)) = (signal, request.signal)
            && let Some(cell) = it.cell
        {
            self.parties[request.peer].cells.raise(cell, request.key, it.addend.unwrap_or(1));
            self.announce(request.peer, &bytes_at(cell, CELL_BYTES), tiding);
        }
    }

    /// A get that may be a poll may tell of all that its peer has done.
    fn fetch_knowledge(&mut self, flight: &Flight) {
        if flight.request.may_poll_peer() {
            let knowledge = self.parties[flight.request.peer].timeline.send();
            self.parties[flight.request.party()].timeline.knowledge.learn(&knowledge);
        }
    }

    /// `bytes` of `party` are about to change. An access is told before it is made, so a running kernel
    /// that has loaded them may see that with no further load being told.
    fn announce(&mut self, party: Party, bytes: &Bytes, tiding: Tiding) {
        let PartyState { timeline, memory, news, is_unwatched, seen_by_streams, .. } =
            &mut self.parties[party];
        let may_see = *is_unwatched || seen_by_streams.range(bytes.clone()).next().is_some();
        let (tidings, mark) = match memory.watcher(bytes) {
            Some(load) => (vec![tiding], timeline.mark_in(load.kernel.clone(), load.site)),
            None if may_see => (vec![tiding], timeline.mark_unseen(self.now)),
            None if bytes.end - bytes.start > POLLED_BYTES => return,
            None => (news.leave(bytes, tiding), Mark::long_ago()),
        };
        self.learn(party, tidings, &mark);
    }

    fn report(&mut self, owner: Party, conflict: Conflict, job: &Job) {
        conflict.enter(&mut self.ledger, owner, &self.parties[owner].news, job);
    }
}
