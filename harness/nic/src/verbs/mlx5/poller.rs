//! The thread that watches the doorbell pages, and moves entries between the rings and the core.

use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::{Condvar, MutexGuard};

use crate::verbs::hca::Hca;
use crate::verbs::mlx5::auditor;
use crate::verbs::mlx5::queues::QUEUES;

/// How long it spins after the last work, where it may, and how long it naps otherwise.
const SPIN: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(30);

static NEW_QUEUE: Condvar = Condvar::new();

/// Makes the poller look at a new send queue.
pub fn wake(hca: &'static Hca) -> Result<()> {
    static STARTED: Once = Once::new();
    let mut started = Ok(());
    STARTED.call_once(|| started = start(hca));
    NEW_QUEUE.notify_one();
    started
}

fn start(hca: &'static Hca) -> Result<()> {
    crate::core::spawn("soft-nic-mlx5", || run(hca))?;
    auditor::start(hca)
}

fn run(hca: &Hca) {
    let mut queues = QUEUES.lock();
    loop {
        NEW_QUEUE.wait_while(&mut queues, |queues| queues.send_rings.is_empty());
        if queues.answer_doorbells(hca) | queues.deliver(hca) {
            queues.worked_at = Some(Instant::now());
        } else if !hca.nic().behaviour.spin || queues.worked_at.is_none_or(|at| at.elapsed() > SPIN)
        {
            NEW_QUEUE.wait_for(&mut queues, NAP);
        }
        MutexGuard::bump(&mut queues);
    }
}
