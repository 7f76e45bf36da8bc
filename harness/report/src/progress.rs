//! Saying that kernels are being compiled.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(3);

/// Prints whole lines, because a launcher's terminal cannot rewrite one.
#[derive(Default)]
pub struct CompilerProgress {
    shown_at: Mutex<Option<Instant>>,
}

impl CompilerProgress {
    pub fn show(&self, done: usize, total: usize) {
        let Ok(mut shown_at) = self.shown_at.lock() else { return };
        if done < total && shown_at.is_none_or(|last| last.elapsed() >= PERIOD) {
            eprintln!("compiling kernels: {done} of {total} parts done");
            *shown_at = Some(Instant::now());
        }
    }
}
