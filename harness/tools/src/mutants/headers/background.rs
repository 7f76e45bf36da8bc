//! Threads that compile while cases run.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow};
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::process::cpus::widen_affinity;
use parking_lot::Mutex;

/// The compilers get the CPUs that the workers and their NIC leave.
const NICENESS: i32 = 10;

type Job = Box<dyn FnOnce() + Send>;

/// Carries out jobs in the order in which they were given, one on each CPU.
pub struct Background(mpsc::Sender<Job>);

/// What a job is going to give.
pub struct Pending<T>(Arc<Mutex<Option<Result<T>>>>);

impl Background {
    pub fn start() -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        // The threads that this one starts inherit its CPUs and its niceness.
        thread::spawn(move || {
            widen_affinity();
            _ = rustix::process::nice(NICENESS);
            let next = || jobs.lock().recv().ok();
            let cpus = thread::available_parallelism().map_or(1, NonZero::get);
            let serve = || std::iter::from_fn(next).for_each(|job| job());
            thread::scope(|scope| (0..cpus).for_each(|_| _ = scope.spawn(serve)));
        });
        Self(sender)
    }

    pub fn give<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Pending<T>> {
        let pending = Pending(Arc::default());
        let slot = Arc::clone(&pending.0);
        let job = move || {
            let result = catch_unwind(AssertUnwindSafe(job));
            *slot.lock() = Some(result.unwrap_or_else(|_| Err(anyhow!("compiling failed"))));
        };
        self.0.send(Box::new(job)).ok().context("no thread is left to compile")?;
        Ok(pending)
    }
}

impl<T> Pending<T> {
    /// The other ranks take this one for lost unless `dispatcher` keeps answering.
    pub fn wait(self, dispatcher: &mut Dispatcher) -> Result<T> {
        loop {
            if let Some(result) = self.0.lock().take() {
                return result;
            }
            dispatcher.idle_until(|| self.0.lock().is_some())?;
        }
    }
}
