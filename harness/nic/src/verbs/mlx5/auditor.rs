//! The thread that looks for entries which a doorbell record announces, and which nobody rings for.
//!
//! It is not the poller, because reading a record can take as long as a kernel runs: a library that
//! frees GPU memory waits for its kernels, and holds up every copy meanwhile.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use crate::verbs::hca::Hca;
use crate::verbs::mlx5::queues::{QUEUES, read_records};

/// How long the adapter is idle before each audit.
const PERIOD: Duration = Duration::from_millis(500);

/// Held while records are read. It is taken under [`QUEUES`], and outlasts that.
static READING: Mutex<()> = Mutex::new(());
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub fn start(hca: &'static Hca) -> Result<()> {
    // SAFETY: the library that holds the function is never unloaded.
    unsafe { libc::atexit(end_audits) };
    Ok(crate::core::spawn("soft-nic-audit", || run(hca)).map(drop)?)
}

/// Waits until no audit can read the record of a send ring that has left [`QUEUES`].
pub fn await_reading() {
    drop(READING.lock());
}

/// An audit may call the GPU's driver, which is taken apart after this.
extern "C" fn end_audits() {
    IS_EXITING.store(true, Ordering::SeqCst);
    // Waits for one that is under way. In a forked child, the lock may never be free.
    drop(READING.try_lock_for(PERIOD));
}

fn run(hca: &Hca) {
    let mut pause = PERIOD;
    loop {
        sleep(pause);
        let queues = QUEUES.lock();
        pause = queues.worked_at.map_or(Duration::ZERO, |at| PERIOD.saturating_sub(at.elapsed()));
        if !pause.is_zero() {
            continue;
        }
        let (records, reading) = (queues.records(queues.send_rings.keys()), READING.lock());
        drop(queues);
        if IS_EXITING.load(Ordering::SeqCst) {
            return;
        }
        // SAFETY: destroying a queue pair waits for `reading`.
        let counts = unsafe { read_records(records) };
        drop(reading);
        let mut queues = QUEUES.lock();
        for (pair, count) in counts {
            queues.send_rings.entry(pair).and_modify(|ring| ring.audit(hca, count));
        }
        pause = PERIOD;
    }
}
