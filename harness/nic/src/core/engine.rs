//! The thread that makes an adapter's progress.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::faults::Condition;
use crate::trace::TraceEvent;
use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::core::arena::Arena;
use crate::core::arrivals::Arrivals;
use crate::core::link::Link;
use crate::core::rails::Rails;
use crate::core::requester::Requester;
use crate::core::responder::Responder;
use crate::core::shared::{Shared, Submission};
use crate::core::turn::Turn;
use crate::core::{Address, Caller, Listener, Refused, dialler};

/// How often a stalled NIC looks whether it still is.
const STALL_CHECK: Duration = Duration::from_millis(1);
/// How long the thread spins for more work, where it may.
const SPIN: Duration = Duration::from_millis(5);
/// How long traffic in shared memory may keep it from looking at its sockets.
const SOCKET_CHECK: Duration = Duration::from_millis(2);

pub(crate) struct Engine {
    shared: Arc<Shared>,
    /// `None` once nobody else is expected.
    listener: Option<Listener>,
    has_callers: bool,
    arena: Arc<Arena>,
    device: u32,
    requesters: BTreeMap<Address, Requester>,
    responders: Vec<Responder>,
    arrivals: Arrivals,
    polled_at: Instant,
}

impl Engine {
    pub fn new(shared: Arc<Shared>, listener: Listener, arena: Arc<Arena>, device: u32) -> Self {
        Self {
            shared,
            listener: Some(listener),
            has_callers: false,
            arena,
            device,
            requesters: BTreeMap::new(),
            responders: Vec::new(),
            arrivals: Arrivals::default(),
            polled_at: Instant::now(),
        }
    }

    pub fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            shared.called.store(false, Ordering::SeqCst);
            if shared.closing.load(Ordering::SeqCst) {
                return;
            }
            if std::mem::take(&mut self.has_callers) {
                self.admit().unwrap_or_else(|error| shared.nic.report(Refused::Caller, error));
            }
            let tables = shared.tables.read();
            let turn = tables.turn(&shared.nic);
            self.receive(&turn);
            let wake_at = self.send(&turn);
            drop(tables);
            self.wait(wake_at);
        }
    }

    fn admit(&mut self) -> Result<()> {
        self.responders.retain(|responder| responder.link.is_open());
        while let Some(listener) = &mut self.listener
            && let Some(admission) = listener.admit()?
        {
            let Caller { address, rank: peer, connection, rail, .. } = admission.caller;
            let (device, rail) = (self.device, rail as u16);
            let link = dialler::answer(admission, &self.arena)?;
            link.arena().iter().for_each(|arena| self.shared.pins.note(arena));
            let route = TraceEvent { device, rail, connection, peer, ..TraceEvent::default() };
            self.responders.push(Responder::new(address, route, link));
            if let Some(due) = &mut *self.shared.callers_due.lock() {
                *due = due.saturating_sub(1);
                self.listener.take_if(|_| *due == 0);
                self.shared.caller_admitted.notify_all();
            }
        }
        Ok(())
    }

    fn receive(&mut self, turn: &Turn) {
        let report = |result: Result<()>| {
            result.unwrap_or_else(|error| turn.nic.report(Refused::Frame, error))
        };
        self.requesters.values_mut().for_each(|requester| report(requester.receive(turn)));
        for responder in &mut self.responders {
            report(responder.receive(turn, &mut self.arrivals));
        }
        // Answers go out, and reads and receives complete, only after this.
        if let Err(error) = turn.regions.end_writes()
            && self.fail_writers(turn)
        {
            turn.nic.report(Refused::UnsettledWrites, error);
        }
        self.arrivals.deliver();
        self.responders.iter_mut().for_each(|responder| responder.link.transmit(turn));
    }

    /// Fails every request that has written in this turn, and says whether there was any.
    fn fail_writers(&mut self, turn: &Turn) -> bool {
        let mut has_failed = false;
        for requester in self.requesters.values_mut() {
            has_failed |= requester.fail_fetched();
        }
        for responder in &mut self.responders {
            has_failed |= responder.refuse_applied(turn, &mut self.arrivals);
        }
        self.arrivals.fail_received();
        has_failed
    }

    /// Sends what can be sent, and says when more will be due without anything arriving.
    fn send(&mut self, turn: &Turn) -> Option<Instant> {
        let submitted = std::mem::take(&mut *self.shared.submitted.lock());
        for submission in submitted {
            match submission {
                Submission::Link(peer, rails) => self.requester(peer).relink(rails, turn),
                Submission::Work(pair, path, request) => {
                    let peer = path.peer.map_or(Address::MAX, |peer| peer.address);
                    self.requester(peer).enqueue(pair, path, request);
                }
            }
        }
        if turn.nic.condition() == Condition::Stalled {
            return Some(Instant::now() + STALL_CHECK);
        }
        let due = self.requesters.values_mut().filter_map(|it| it.advance(turn)).min();
        if turn.has_completed.get() && turn.awaits_completion.get() {
            Some(Instant::now())
        } else {
            due
        }
    }

    /// One that has not been linked has no rails, and fails its requests.
    fn requester(&mut self, peer: Address) -> &mut Requester {
        let route = TraceEvent { device: self.device, peer, ..TraceEvent::default() };
        self.requesters.entry(peer).or_insert_with(|| Requester::new(Rails::new(route, Vec::new())))
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        let rails = self.requesters.values().flat_map(|requester| &requester.rails.links);
        rails.chain(self.responders.iter().map(|responder| &responder.link))
    }

    fn has_news(&self) -> bool {
        self.shared.called.load(Ordering::SeqCst) || self.links().any(Link::has_news)
    }

    fn set_asleep(&self, asleep: bool) {
        self.shared.asleep.store(asleep, Ordering::SeqCst);
        self.links().for_each(|link| link.set_asleep(asleep));
    }

    /// Returns when something has happened, or at `until`.
    fn wait(&mut self, until: Option<Instant>) {
        let is_gathering = self.listener.is_some() && self.shared.callers_due.lock().is_some();
        if !is_gathering && self.links().all(|link| link.arena().is_some() || !link.is_open()) {
            let spin = if self.shared.nic.behaviour.spin { SPIN } else { Duration::ZERO };
            let end = Instant::now() + spin;
            while !self.has_news() && Instant::now() < until.map_or(end, |until| until.min(end)) {
                std::hint::spin_loop();
            }
            if self.has_news() && self.polled_at.elapsed() < SOCKET_CHECK {
                return;
            }
        }
        self.set_asleep(true);
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        let mut ready = self.poll(if self.has_news() { Some(Duration::ZERO) } else { left });
        self.set_asleep(false);
        self.polled_at = Instant::now();
        let rails = self.requesters.values_mut().flat_map(|requester| &mut requester.rails.links);
        let links = rails.chain(self.responders.iter_mut().map(|responder| &mut responder.link));
        links.filter(|link| link.is_open()).zip(&mut ready).for_each(|(link, it)| link.polled = it);
        self.has_callers = ready.any(|it| it);
    }

    /// Says of each open link, and then of the listener's sockets, whether it is readable.
    fn poll(&self, limit: Option<Duration>) -> std::vec::IntoIter<bool> {
        let mut interests: Vec<_> = self.links().filter_map(Link::interest).collect();
        interests.extend(self.listener.iter().flat_map(Listener::interests));
        interests.push(PollFd::new(&self.shared.doorbell, PollFlags::IN));
        let timeout = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // An interrupted poll reports nothing ready, and the loop comes round again.
        let _ = poll(&mut interests, timeout.as_ref());
        if interests.pop().is_some_and(|doorbell| !doorbell.revents().is_empty()) {
            let _ = rustix::io::read(&self.shared.doorbell, &mut [0; 8]);
        }
        let is_readable = |interest: &PollFd| !(interest.revents() - PollFlags::OUT).is_empty();
        interests.iter().map(is_readable).collect::<Vec<_>>().into_iter()
    }
}
