//! What an endpoint's users and its thread both touch.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use crate::Nic;
use crate::flight::Flight;
use crate::regions::Regions;

pub(crate) struct Shared {
    pub nic: Arc<Nic>,
    pub regions: Regions,
    pub submitted: Mutex<Vec<(usize, Flight)>>,
    /// Whether something was submitted since the thread last looked.
    pub called: AtomicBool,
    /// Whether the thread needs the doorbell to notice that.
    pub asleep: AtomicBool,
    pub doorbell: OwnedFd,
    pub closing: AtomicBool,
}

impl Shared {
    pub fn new(nic: Arc<Nic>, regions: Regions) -> Result<Self> {
        Ok(Self {
            nic,
            regions,
            called: AtomicBool::new(false),
            asleep: AtomicBool::new(false),
            submitted: Mutex::default(),
            doorbell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            closing: AtomicBool::new(false),
        })
    }

    pub fn submit(&self, peer: usize, flight: Flight) {
        self.submitted.lock().push((peer, flight));
        self.ring();
    }

    pub fn close(&self) {
        self.closing.store(true, Ordering::SeqCst);
        self.ring();
    }

    fn ring(&self) {
        self.called.store(true, Ordering::SeqCst);
        if self.asleep.swap(false, Ordering::SeqCst) {
            // It fails only when it is already ringing.
            let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
        }
    }
}
