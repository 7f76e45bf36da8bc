//! The thread that stands in for the adapter's doorbell page: it watches the doorbell records.

use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

use crate::core::{Memory, Refused, State};
use anyhow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::verbs::hca::Hca;
use crate::verbs::mlx5::queues::Queues;
use crate::verbs::mlx5::wqe::BLOCK_BYTES;

/// How long it spins after the last work, where it may, and how long it naps otherwise.
const SPIN: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(30);

/// The poller holds the lock for a whole round, so nothing goes away in the middle of one.
pub static QUEUES: LazyLock<Mutex<Queues>> = LazyLock::new(Mutex::default);
static NEW_QUEUE: Condvar = Condvar::new();

/// Makes the poller look at a new send queue.
pub fn wake(hca: &'static Hca) -> Result<()> {
    static STARTED: Once = Once::new();
    let mut started = Ok(());
    STARTED.call_once(|| {
        started = crate::core::spawn("soft-nic-mlx5", || run(hca)).map(drop);
    });
    NEW_QUEUE.notify_one();
    Ok(started?)
}

fn run(hca: &Hca) {
    let (mut queues, mut worked_at) = (QUEUES.lock(), Instant::now());
    loop {
        NEW_QUEUE.wait_while(&mut queues, |queues| queues.send_rings.is_empty());
        if fetch(hca, &mut queues) | deliver(hca, &mut queues) {
            worked_at = Instant::now();
        } else if !hca.nic().behaviour.spin || worked_at.elapsed() > SPIN {
            NEW_QUEUE.wait_for(&mut queues, NAP);
        }
        MutexGuard::bump(&mut queues);
    }
}

/// Posts what the doorbells have announced, and says whether there was any.
fn fetch(hca: &Hca, Queues { send_rings, completion_rings, .. }: &mut Queues) -> bool {
    // One copy from a GPU costs as much as many, so all rings in one kind of memory go together.
    let (mut memory, mut rung) = (None::<Arc<dyn Memory>>, Vec::new());
    for ring in send_rings.values_mut() {
        let announced = ring.announced();
        // A driver clears the record only after it has reset the queue pair.
        if announced == 0 || ring.pair.state() == State::Reset {
            continue;
        }
        let own = &ring.ring.umem.memory;
        match ring.check_room(announced) {
            Err(error) => ring.refuse(hca, announced, error),
            Ok(()) if Arc::ptr_eq(memory.get_or_insert_with(|| own.clone()), own) => {
                rung.push((ring, vec![0; usize::from(announced) * BLOCK_BYTES]));
            }
            Ok(()) => {}
        }
    }
    let Some(memory) = memory else { return false };
    let mut reads: Vec<_> = rung.iter_mut().flat_map(|(ring, blocks)| ring.reads(blocks)).collect();
    // SAFETY: each is part of a ring, which creation checked and which stays registered.
    let read = unsafe { memory.read_many(&mut reads) };
    for (ring, blocks) in rung {
        match &read {
            Ok(()) => ring.post(hca, &blocks, completion_rings),
            Err(error) => {
                let announced = (blocks.len() / BLOCK_BYTES) as u16;
                ring.refuse(hca, announced, anyhow::anyhow!("it cannot be read: {error:#}"));
            }
        }
    }
    true
}

/// Writes the completions that have come, and says whether there were any.
fn deliver(hca: &Hca, Queues { send_rings, completion_rings, .. }: &mut Queues) -> bool {
    let report = |result: Result<()>| {
        result.unwrap_or_else(|error| hca.nic().report(Refused::CompletionMemory, error))
    };
    let mut written = Vec::new();
    for (&number, ring) in completion_rings.iter_mut().filter(|(_, ring)| !ring.queue.is_empty()) {
        report(ring.deliver(hca, number, send_rings));
        written.push(ring);
    }
    for ring in &mut written {
        report(ring.ring.umem.memory.settle());
        ring.announce();
    }
    !written.is_empty()
}
