//! The thread that watches the doorbell pages, and moves entries between the rings and the core.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::verbs::hca::Hca;
use crate::verbs::mlx5::queues::Queues;

/// How long it spins after the last work, where it may, and how long it naps otherwise.
const SPIN: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(30);
/// How long it is idle between two looks for a doorbell that is never rung.
const AUDIT_PERIOD: Duration = Duration::from_millis(500);

/// The poller holds the lock for a whole round, so nothing goes away in the middle of one.
pub static QUEUES: LazyLock<Mutex<Queues>> = LazyLock::new(Mutex::default);
static NEW_QUEUE: Condvar = Condvar::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Makes the poller look at a new send queue.
pub fn wake(hca: &'static Hca) -> Result<()> {
    static STARTED: Once = Once::new();
    let mut started = Ok(());
    STARTED.call_once(|| {
        // SAFETY: the library that holds the function is never unloaded.
        unsafe { libc::atexit(end_audits) };
        started = crate::core::spawn("soft-nic-mlx5", || run(hca)).map(drop);
    });
    NEW_QUEUE.notify_one();
    Ok(started?)
}

/// An audit may call the GPU's driver, which is taken apart after this.
extern "C" fn end_audits() {
    IS_EXITING.store(true, Ordering::SeqCst);
    // Waits for one that is under way. In a forked child, the lock may never be free.
    drop(QUEUES.try_lock_for(AUDIT_PERIOD));
}

fn run(hca: &Hca) {
    let mut queues = QUEUES.lock();
    let (mut worked_at, mut audited_at) = (Instant::now(), Instant::now());
    loop {
        NEW_QUEUE.wait_while(&mut queues, |queues| queues.send_rings.is_empty());
        if queues.answer_doorbells(hca) | queues.deliver(hca) {
            worked_at = Instant::now();
        } else if worked_at.max(audited_at).elapsed() > AUDIT_PERIOD
            && !IS_EXITING.load(Ordering::SeqCst)
        {
            queues.audit(hca);
            audited_at = Instant::now();
        } else if !hca.nic().behaviour.spin || worked_at.elapsed() > SPIN {
            NEW_QUEUE.wait_for(&mut queues, NAP);
        }
        MutexGuard::bump(&mut queues);
    }
}
