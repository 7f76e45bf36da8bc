//! The error when workers fail during the set-up.

use gin_api::Cause;
use gin_provider::Provider;
use gin_report::describe::quote_end;
use gin_runner::pool::group::TaskResult;

#[derive(Debug)]
pub struct WorkerFailure {
    /// A worker died by a signal. Unlike a refusal, that is never a way of saying that something is
    /// not available.
    pub has_crashed: bool,
    /// Our deadline has passed, or the library has given up waiting for a peer.
    pub has_timed_out: bool,
    message: String,
}

impl WorkerFailure {
    /// Fails with the first finding of `result` and the end of that rank's output, if it has one.
    pub(crate) fn check(result: &TaskResult, target: &dyn Provider) -> Result<(), Self> {
        let Some(first) = result.findings.first() else { return Ok(()) };
        let output = result.output.iter().find(|output| output.rank == first.rank);
        let output = output.map_or(String::new(), |it| format!("\n{}", quote_end(&it.text)));
        let message = format!("rank {}: {}{output}", first.rank, first.message);
        Err(Self {
            has_crashed: result.has_crashed(),
            has_timed_out: first.cause == Cause::Timeout || target.tells_of_timeout(&message),
            message,
        })
    }

    /// The library has refused, with these words.
    pub(crate) fn of_refusal(message: String, target: &dyn Provider) -> Self {
        Self { has_crashed: false, has_timed_out: target.tells_of_timeout(&message), message }
    }
}

impl std::fmt::Display for WorkerFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for WorkerFailure {}
