//! Tracepoints. Events go into a [`Recorder`], which the supervisor reads for the last events of a
//! hang and for `--trace`, and with the `lttng` feature to LTTng-UST as well.

mod event;
mod recorder;
mod under_way;

use std::sync::OnceLock;
use std::time::SystemTime;

pub use event::{TraceEvent, Tracepoint, What};
pub use recorder::Recorder;
pub use under_way::UnderWay;

static RECORDER: OnceLock<&'static Recorder> = OnceLock::new();

/// Makes `recorder` the one that this process's events go to.
pub fn install(recorder: &'static Recorder) {
    RECORDER.get_or_init(|| recorder);
}

/// The wall clock, which hosts roughly share, in nanoseconds.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}

impl TraceEvent {
    /// Records this event as one of `kind`, now.
    #[inline]
    pub fn emit(self, kind: Tracepoint) {
        if RECORDER.get().is_some() || cfg!(feature = "lttng") {
            self.record(kind);
        }
    }

    /// Notes that this request is now the oldest unfinished one of its queue pair, if it has one.
    pub fn note_oldest(self) {
        if let Some(recorder) = RECORDER.get().filter(|_| self.queue_pair != 0) {
            recorder.note_oldest(self);
        }
    }

    fn record(self, kind: Tracepoint) {
        let event = Self { kind, time: now(), ..self };
        if let Some(recorder) = RECORDER.get() {
            recorder.record(event);
        }
        #[cfg(feature = "lttng")]
        to_lttng(event);
    }
}

#[cfg(feature = "lttng")]
fn to_lttng(event: TraceEvent) {
    unsafe extern "C" {
        fn gin_tests_tracepoint(kind: u32, what: *const u8, numbers: &[u64; 8]);
    }
    let TraceEvent { device, rail, connection, peer, seq, bytes, request, queue_pair, .. } = event;
    let numbers = [
        device.into(),
        rail.into(),
        connection.into(),
        peer.into(),
        seq,
        bytes,
        request,
        queue_pair.into(),
    ];
    let mut what = [0; 32];
    let name: &str = event.what.into();
    what[..name.len()].copy_from_slice(name.as_bytes());
    // SAFETY: `what` is terminated, and the provider reads eight numbers.
    unsafe { gin_tests_tracepoint(event.kind as u32, what.as_ptr(), &numbers) }
}
