//! A profiler plugin for NCCL. NCCL tells it of each new communicator, however the program was linked,
//! and so exec learns how many ranks and nodes there really are. Under `check` it also follows the
//! collectives' traffic, so that a long one is not taken for a deadlock.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::check::event::What;
use crate::check::link::Link;
use crate::journal::Communicator;
use crate::plugin;

/// Names the library that NCCL takes its profiler from.
pub const VARIABLE: &str = "NCCL_PROFILER_PLUGIN";
const SUCCESS: c_int = 0;
/// `ncclProfileProxyStep`: each piece of a collective that is sent or received.
const NETWORK_STEPS: c_int = 1 << 4;
/// `check` is told of those no more often.
const BUSY_INTERVAL: Duration = Duration::from_millis(200);

type Opaque = *mut c_void;
type Out<'a, T> = &'a mut MaybeUninit<T>;

/// Version 5 of the interface, which every release with GIN takes.
#[repr(C)]
struct Profiler {
    name: *const c_char,
    init: extern "C" fn(
        Out<Opaque>,
        u64,
        &AtomicI32,
        *const c_char,
        c_int,
        c_int,
        c_int,
        Opaque,
    ) -> c_int,
    start_event: extern "C" fn(Opaque, Out<Opaque>, Opaque) -> c_int,
    stop_event: extern "C" fn(Opaque) -> c_int,
    record_event_state: extern "C" fn(Opaque, c_int, Opaque) -> c_int,
    finalize: extern "C" fn(Opaque) -> c_int,
}

// SAFETY: its name points to a literal, which nothing writes.
unsafe impl Sync for Profiler {}

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static ncclProfiler_v5: Profiler = Profiler {
    name: c"gin-tests-exec".as_ptr(),
    init,
    start_event,
    stop_event: ignore,
    record_event_state,
    finalize: ignore,
};

extern "C" fn init(
    context: Out<Opaque>,
    _id: u64,
    wanted_events: &AtomicI32,
    _name: *const c_char,
    nodes: c_int,
    ranks: c_int,
    rank: c_int,
    _logger: Opaque,
) -> c_int {
    context.write(null_mut());
    if Link::inherited().is_some() {
        wanted_events.store(NETWORK_STEPS, Ordering::Relaxed);
    }
    if ranks > 1 {
        let [rank, ranks, nodes] = [rank, ranks, nodes].map(|number| number as usize);
        // The hook has printed a panic, and NCCL can go on.
        let _ = std::panic::catch_unwind(|| {
            plugin::note_communicator(Communicator { rank, ranks, nodes })
        });
    }
    SUCCESS
}

extern "C" fn start_event(_context: Opaque, event: Out<Opaque>, _description: Opaque) -> c_int {
    static TOLD_AT: Mutex<Option<Instant>> = Mutex::new(None);
    event.write(null_mut());
    let mut told_at = TOLD_AT.lock();
    if told_at.is_none_or(|it| it.elapsed() >= BUSY_INTERVAL) {
        *told_at = Some(Instant::now());
        Link::inherited().inspect(|link| link.send(What::Busy));
    }
    SUCCESS
}

extern "C" fn record_event_state(_event: Opaque, _state: c_int, _arguments: Opaque) -> c_int {
    SUCCESS
}

extern "C" fn ignore(_: Opaque) -> c_int {
    SUCCESS
}
