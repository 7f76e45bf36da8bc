//! What all of a process's endpoints share.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gin_faults::Condition;
use parking_lot::Mutex;

/// The job's secret. Only peers that present it are admitted.
pub type Token = [u8; 16];

pub struct Nic {
    pub(crate) address: IpAddr,
    pub(crate) token: Token,
    pub(crate) registrations: AtomicUsize,
    condition: Mutex<Condition>,
    on_violation: Box<dyn Fn(String) + Send + Sync>,
}

impl Nic {
    /// A NIC that listens on `address` and tells `on_violation` of every access that it refuses.
    pub fn new(
        address: IpAddr,
        token: Token,
        on_violation: impl Fn(String) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            address,
            token,
            registrations: AtomicUsize::new(0),
            condition: Mutex::default(),
            on_violation: Box::new(on_violation),
        })
    }

    /// How many regions have been registered and not deregistered.
    pub fn registrations(&self) -> usize {
        self.registrations.load(Ordering::Relaxed)
    }

    pub fn set_condition(&self, condition: Condition) {
        *self.condition.lock() = condition;
    }

    pub(crate) fn condition(&self) -> Condition {
        *self.condition.lock()
    }

    /// Reports a request that no NIC could carry out.
    pub fn report(&self, violation: &anyhow::Error) {
        (self.on_violation)(format!("the soft NIC refused {violation:#}"));
    }
}
