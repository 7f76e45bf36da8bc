//! What an adapter's users and its engine both touch.

use std::cell::Cell;
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::{Condvar, Mutex, RwLock};
use rustix::event::{EventfdFlags, eventfd};

use crate::core::outstanding::OutstandingRequest;
use crate::core::pair::Path;
use crate::core::pins::Pins;
use crate::core::rails::Rails;
use crate::core::regions::Regions;
use crate::core::{Address, Nic, QueuePair};

/// The engine reads these for a whole turn, so nothing goes away in the middle of one.
#[derive(Default)]
pub(crate) struct Tables {
    pub regions: Regions,
    pub pairs: HashMap<u32, Arc<QueuePair>>,
}

/// What the engine's parts see during one turn.
pub(crate) struct Turn<'a> {
    pub nic: &'a Nic,
    pub regions: &'a Regions,
    pub pairs: &'a HashMap<u32, Arc<QueuePair>>,
    /// With both of these set, another turn is due at once.
    pub has_completed: Cell<bool>,
    pub awaits_completion: Cell<bool>,
}

impl Tables {
    pub fn turn<'a>(&'a self, nic: &'a Nic) -> Turn<'a> {
        Turn {
            nic,
            regions: &self.regions,
            pairs: &self.pairs,
            has_completed: Cell::new(false),
            awaits_completion: Cell::new(false),
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly all are of the large kind")]
pub(crate) enum Submission {
    /// New rails to a peer.
    Link(Address, Rails),
    Work(Arc<QueuePair>, Path, OutstandingRequest),
}

pub(crate) struct Shared {
    pub nic: Arc<Nic>,
    pub tables: RwLock<Tables>,
    pub pins: Pins,
    pub submitted: Mutex<Vec<Submission>>,
    /// How many rails from peers are still to come, if that is known.
    pub callers_due: Mutex<Option<usize>>,
    pub caller_admitted: Condvar,
    /// Whether there is something new since the engine last looked.
    pub called: AtomicBool,
    /// Whether the engine needs the doorbell to notice that.
    pub asleep: AtomicBool,
    pub doorbell: OwnedFd,
    pub closing: AtomicBool,
}

impl Shared {
    pub fn new(nic: Arc<Nic>, callers_due: Option<usize>) -> Result<Self> {
        Ok(Self {
            nic,
            tables: RwLock::default(),
            pins: Pins::default(),
            submitted: Mutex::default(),
            callers_due: Mutex::new(callers_due),
            caller_admitted: Condvar::new(),
            called: AtomicBool::new(false),
            asleep: AtomicBool::new(false),
            doorbell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            closing: AtomicBool::new(false),
        })
    }

    pub fn submit(&self, submission: Submission) {
        self.submitted.lock().push(submission);
        self.ring();
    }

    pub fn close(&self) {
        self.closing.store(true, Ordering::SeqCst);
        self.ring();
    }

    pub fn ring(&self) {
        self.called.store(true, Ordering::SeqCst);
        if self.asleep.swap(false, Ordering::SeqCst) {
            // It fails only when it is already ringing.
            let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
        }
    }
}
