//! What an adapter's users and its engine both touch.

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
use crate::core::turn::Tables;
use crate::core::{Address, Nic, QueuePair};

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
