//! What all of a process's adapters share.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};

use crate::faults::{Condition, Fault};
use crate::trace::TraceEvent;
use fastrand::Rng;
use parking_lot::Mutex;
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

use crate::core::{Activity, Failure, Flaw, Observer, Refused, Violation};

/// The job's secret. Only peers that present it are admitted.
pub type Token = [u8; 16];

pub fn new_token() -> anyhow::Result<Token> {
    let mut token = Token::default();
    getrandom(&mut token, GetRandomFlags::empty())?;
    Ok(token)
}

/// How the NIC departs from doing everything at once and right.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Behaviour {
    pub fault: Option<Fault>,
    /// Whether to use all the freedom that the contract allows.
    pub chaos: bool,
    /// Every request completes at once and moves nothing, which leaves the library's own cost.
    pub inert: bool,
    /// No shared memory, even within a host.
    pub sockets_only: bool,
    /// There are CPUs to spare, so threads spin for a while before they sleep.
    pub spin: bool,
}

pub struct Nic {
    pub behaviour: Behaviour,
    pub(crate) dice: Mutex<Rng>,
    pub(crate) adapters_made: AtomicU32,
    pub(crate) address: IpAddr,
    pub(crate) token: Token,
    pub(crate) registrations: AtomicUsize,
    pub(crate) pairs_made: AtomicUsize,
    traffic_classes: Mutex<BTreeSet<u32>>,
    condition: Mutex<Condition>,
    /// Whether the running case has asked for chaos.
    is_asked_for_chaos: AtomicBool,
    on_violation: Box<dyn Fn(Violation) + Send + Sync>,
    observer: OnceLock<Observer>,
    first_connection: Once,
    first_request: Once,
}

impl Nic {
    /// A NIC that listens on `address` and tells `on_violation` of every access that it refuses.
    pub fn new(
        address: IpAddr,
        token: Token,
        behaviour: Behaviour,
        on_violation: impl Fn(Violation) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            address,
            token,
            behaviour,
            dice: Mutex::new(Rng::with_seed(0)),
            adapters_made: AtomicU32::new(0),
            registrations: AtomicUsize::new(0),
            pairs_made: AtomicUsize::new(0),
            traffic_classes: Mutex::default(),
            condition: Mutex::default(),
            is_asked_for_chaos: AtomicBool::new(false),
            on_violation: Box::new(on_violation),
            observer: OnceLock::new(),
            first_connection: Once::new(),
            first_request: Once::new(),
        })
    }

    /// How many regions have been registered and not deregistered.
    pub fn registrations(&self) -> usize {
        self.registrations.load(Ordering::Relaxed)
    }

    /// How many queue pairs its adapters have ever made.
    pub fn pairs_made(&self) -> usize {
        self.pairs_made.load(Ordering::Relaxed)
    }

    /// Notes a connection in `class`. The NIC treats all classes alike.
    pub fn note_traffic_class(&self, class: u32) {
        self.traffic_classes.lock().insert(class);
    }

    /// Those that have been noted since the last call.
    pub fn take_traffic_classes(&self) -> BTreeSet<u32> {
        std::mem::take(&mut self.traffic_classes.lock())
    }

    /// Restarts the random choices of chaos.
    pub fn seed(&self, seed: u64) {
        self.dice.lock().seed(seed);
    }

    pub fn ask_for_chaos(&self, wanted: bool) {
        self.is_asked_for_chaos.store(wanted, Ordering::Relaxed);
    }

    pub(crate) fn has_chaos(&self) -> bool {
        self.behaviour.chaos || self.is_asked_for_chaos.load(Ordering::Relaxed)
    }

    pub fn set_condition(&self, condition: Condition) {
        *self.condition.lock() = condition;
    }

    pub(crate) fn condition(&self) -> Condition {
        *self.condition.lock()
    }

    /// Tells `observer` of all activity from now on. Only the first call counts.
    pub fn observe(&self, observer: Observer) {
        self.observer.get_or_init(|| observer);
    }

    fn tell(&self, activity: Activity) {
        self.observer.get().iter().for_each(|observer| observer(activity));
    }

    /// Notes a connection that is about to be made.
    pub fn note_connection(&self) {
        self.first_connection.call_once(|| self.tell(Activity::Connected));
    }

    /// Notes a request for another process.
    pub fn note_request(&self) {
        self.first_request.call_once(|| self.tell(Activity::Posted));
    }

    pub(crate) fn note_failure(&self, request: TraceEvent, failure: Failure) {
        self.tell(Activity::Failed { request, failure });
    }

    /// Makes a finding of something that no NIC could carry out.
    pub(crate) fn report(&self, refused: Refused, flaw: impl Into<Flaw>) {
        let Flaw { part, reason } = flaw.into();
        (self.on_violation)(Violation { refused, part, reason });
    }
}
