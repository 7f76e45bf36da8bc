//! The thread that makes an endpoint's progress.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_faults::Condition;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use crate::Nic;
use crate::flight::Flight;
use crate::initiator::Initiator;
use crate::memory::Regions;
use crate::responder::{Arrivals, Responder};

/// How often a stalled NIC looks whether it still is.
const STALL_CHECK: Duration = Duration::from_millis(1);

/// What the endpoint's users and its thread both touch.
pub(crate) struct Shared {
    pub nic: Arc<Nic>,
    pub regions: Regions,
    submitted: Mutex<Vec<(usize, Flight)>>,
    doorbell: OwnedFd,
    closing: AtomicBool,
}

impl Shared {
    pub fn new(nic: Arc<Nic>) -> Result<Self> {
        Ok(Self {
            nic,
            regions: Regions::default(),
            submitted: Mutex::default(),
            doorbell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            closing: AtomicBool::new(false),
        })
    }

    pub fn submit(&self, peer: usize, flight: Flight) {
        let mut submitted = self.submitted.lock();
        submitted.push((peer, flight));
        if submitted.len() == 1 {
            drop(submitted);
            self.ring();
        }
    }

    pub fn close(&self) {
        self.closing.store(true, Ordering::Release);
        self.ring();
    }

    fn ring(&self) {
        // It fails only when it is already ringing.
        let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
    }
}

pub(crate) struct Engine {
    pub shared: Arc<Shared>,
    pub initiators: Vec<Initiator>,
    pub responders: Vec<Responder>,
    pub arrivals: Arrivals,
}

impl Engine {
    pub fn run(mut self) {
        while !self.shared.closing.load(Ordering::Acquire) {
            let wake_at = self.send();
            let ready = self.wait(wake_at);
            self.receive(ready);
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

    /// Sleeps until something happens, and says of each open link whether it was there.
    fn wait(&self, until: Option<Instant>) -> Vec<bool> {
        let links = self.initiators.iter().flat_map(|initiator| &initiator.rails);
        let links = links.chain(self.responders.iter().map(|responder| &responder.link));
        let mut interests: Vec<_> = links.filter_map(|link| link.interest()).collect();
        interests.push(PollFd::new(&self.shared.doorbell, PollFlags::IN));
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        // An interrupted poll reports nothing ready, and the loop comes round again.
        let _ = poll(&mut interests, timeout.as_ref());
        if interests.pop().is_some_and(|doorbell| !doorbell.revents().is_empty()) {
            let _ = rustix::io::read(&self.shared.doorbell, &mut [0; 8]);
        }
        interests.iter().map(|interest| !(interest.revents() - PollFlags::OUT).is_empty()).collect()
    }

    fn receive(&mut self, ready: Vec<bool>) {
        let shared = &*self.shared;
        let mut ready = ready.into_iter();
        let report = |result: Result<()>| result.unwrap_or_else(|error| shared.nic.report(&error));
        for initiator in &mut self.initiators {
            for rail in 0..initiator.rails.len() {
                if initiator.rails[rail].is_open() && ready.next() == Some(true) {
                    report(initiator.receive(rail, shared));
                }
            }
        }
        for responder in &mut self.responders {
            if responder.link.is_open() && ready.next() == Some(true) {
                report(responder.receive(shared, &mut self.arrivals));
            }
        }
        // Answers go out, and gets complete, only after this.
        report(shared.regions.settle());
    }
}
