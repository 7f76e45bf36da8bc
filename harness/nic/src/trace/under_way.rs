//! Work that no event shows, and that may yet end a kernel's wait or explain it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::trace::RECORDER;

/// While one of these lives, the supervisor does not take this process to be waiting in vain.
#[must_use]
pub struct UnderWay(Option<&'static AtomicU64>);

impl UnderWay {
    pub fn begin() -> Self {
        let count = RECORDER.get().map(|recorder| &recorder.under_way);
        Self(count.inspect(|count| _ = count.fetch_add(1, Relaxed)))
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.inspect(|count| _ = count.fetch_sub(1, Relaxed));
    }
}
