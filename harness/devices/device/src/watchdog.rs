//! Asking the library for its asynchronous error while a kernel runs. A failed queue pair leaves a
//! kernel waiting for ever, and that error is the only sign of the cause.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use gin_api::Finding;
use gin_api::engine::Job;
use gin_api::target::AsyncError;
use gin_nic::trace::UnderWay;

/// Most kernels end sooner, so the library is never asked while they run. A standstill takes longer
/// to find, so its report has the error.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A kernel that ends this soon after an error leaves the error to its case, which may expect it.
const GRACE: Duration = Duration::from_secs(2);

/// Runs `kernel` while another thread calls `ask`, and records an error that the kernel outlasts.
/// Gives any error that was seen too, because some libraries tell of an error only once.
pub fn watch_kernel<T>(
    job: &dyn Job,
    ask: impl Fn() -> Option<AsyncError> + Send,
    kernel: impl FnOnce() -> T,
) -> (T, Option<AsyncError>) {
    let record = |error: &AsyncError| {
        let error = anyhow::Error::new(error.clone())
            .context("the communicator has an asynchronous error, and a kernel has not ended");
        job.record(Finding::of_error(job.placement().rank, &error));
    };
    watch([POLL_INTERVAL, GRACE], ask, record, kernel)
}

fn watch<T>(
    [interval, grace]: [Duration; 2],
    ask: impl Fn() -> Option<AsyncError> + Send,
    record: impl FnOnce(&AsyncError) + Send,
    kernel: impl FnOnce() -> T,
) -> (T, Option<AsyncError>) {
    thread::scope(|scope| {
        let (running, ended) = channel::<()>();
        let watchdog = scope.spawn(move || {
            let outlasts = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            let error = std::iter::from_fn(|| outlasts(interval).then(&ask)).flatten().next()?;
            let _under_way = UnderWay::begin();
            if outlasts(grace) {
                record(&error);
            }
            Some(error)
        });
        let result = kernel();
        drop(running);
        (result, watchdog.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    const SOON: Duration = Duration::from_millis(1);
    const NEVER: Duration = Duration::from_secs(3600);

    fn failure() -> AsyncError {
        AsyncError { reason: "failed".into(), connection: None }
    }

    #[test]
    fn an_error_that_comes_late_and_only_once_is_recorded() {
        let ((found, finding), asked) = (channel(), AtomicU32::new(0));
        let ask = || (asked.fetch_add(1, Ordering::Relaxed) == 3).then(failure);
        let record = |error: &AsyncError| found.send(error.clone()).unwrap();
        let (recorded, seen) = watch([SOON; 2], ask, record, || finding.recv().unwrap());
        assert_eq!((recorded, seen), (failure(), Some(failure())));
    }

    #[test]
    fn the_error_of_a_kernel_that_ends_is_handed_back_and_not_recorded() {
        let (asked, question) = channel();
        let ask = || asked.send(()).ok().map(|()| failure());
        let (_, seen) = watch([SOON, NEVER], ask, |_| panic!("recorded"), || question.recv());
        assert_eq!(seen, Some(failure()));
    }

    #[test]
    fn a_short_kernel_is_not_kept_waiting_and_nothing_is_asked() {
        assert_eq!(watch([NEVER; 2], || panic!("asked"), |_| (), || 7), (7, None));
    }
}
