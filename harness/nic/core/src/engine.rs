//! The thread that makes an endpoint's progress.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_faults::Condition;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::initiator::Initiator;
use crate::link::Link;
use crate::responder::{Arrivals, Responder};
use crate::shared::Shared;

/// How often a stalled NIC looks whether it still is.
const STALL_CHECK: Duration = Duration::from_millis(1);
/// How long the thread spins for more work, where it may.
const SPIN: Duration = Duration::from_millis(5);

pub(crate) struct Engine {
    pub shared: Arc<Shared>,
    pub initiators: Vec<Initiator>,
    pub responders: Vec<Responder>,
    pub arrivals: Arrivals,
}

impl Engine {
    pub fn run(mut self) {
        loop {
            self.shared.called.store(false, Ordering::SeqCst);
            if self.shared.closing.load(Ordering::SeqCst) {
                return;
            }
            let wake_at = self.send();
            self.wait(wake_at);
            self.receive();
        }
    }

    /// Sends what can be sent, and says when more will be due without anything arriving.
    fn send(&mut self) -> Option<Instant> {
        let shared = &*self.shared;
        for (peer, flight) in std::mem::take(&mut *shared.submitted.lock()) {
            self.initiators[peer].enqueue(flight);
        }
        self.responders.iter_mut().for_each(|responder| responder.link.transmit(shared));
        if shared.nic.condition() == Condition::Stalled {
            return Some(Instant::now() + STALL_CHECK);
        }
        self.initiators.iter_mut().filter_map(|initiator| initiator.advance(shared)).min()
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        let rails = self.initiators.iter().flat_map(|initiator| &initiator.rails);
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
        if self.links().all(|link| link.arena().is_some() || !link.is_open()) {
            let spin = if self.shared.nic.behaviour.spin { SPIN } else { Duration::ZERO };
            let end = Instant::now() + spin;
            while !self.has_news() && Instant::now() < until.map_or(end, |until| until.min(end)) {
                std::hint::spin_loop();
            }
            if self.has_news() {
                return;
            }
        }
        self.set_asleep(true);
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        let ready = self.poll(if self.has_news() { Some(Duration::ZERO) } else { left });
        self.set_asleep(false);
        let rails = self.initiators.iter_mut().flat_map(|initiator| &mut initiator.rails);
        let links = rails.chain(self.responders.iter_mut().map(|responder| &mut responder.link));
        links.filter(|link| link.is_open()).zip(ready).for_each(|(link, it)| link.polled = it);
    }

    /// Says of each open link whether its socket is readable.
    fn poll(&self, limit: Option<Duration>) -> Vec<bool> {
        let mut interests: Vec<_> = self.links().filter_map(Link::interest).collect();
        interests.push(PollFd::new(&self.shared.doorbell, PollFlags::IN));
        let timeout = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // An interrupted poll reports nothing ready, and the loop comes round again.
        let _ = poll(&mut interests, timeout.as_ref());
        if interests.pop().is_some_and(|doorbell| !doorbell.revents().is_empty()) {
            let _ = rustix::io::read(&self.shared.doorbell, &mut [0; 8]);
        }
        interests.iter().map(|interest| !(interest.revents() - PollFlags::OUT).is_empty()).collect()
    }

    fn receive(&mut self) {
        let shared = &*self.shared;
        let report = |result: Result<()>| result.unwrap_or_else(|error| shared.nic.report(&error));
        for initiator in &mut self.initiators {
            (0..initiator.rails.len()).for_each(|rail| report(initiator.receive(rail, shared)));
        }
        for responder in &mut self.responders {
            report(responder.receive(shared, &mut self.arrivals));
        }
        // Answers go out, and gets complete, only after this.
        report(shared.regions.settle());
    }
}
