//! The error when workers fail during the set-up.

use gin_api::Cause;
use gin_provider::Provider;
use gin_report::describe::quote_end;
use gin_report::words::AboutRanks;
use gin_runner::pool::group::TaskResult;

#[derive(Debug)]
pub struct WorkerFailure {
    /// A worker died by a signal. Unlike a refusal, that is never a way of saying that something is
    /// not available.
    pub has_crashed: bool,
    /// Our deadline has passed, or the library has given up waiting for a peer.
    pub has_timed_out: bool,
    about: AboutRanks,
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
            about: AboutRanks { ranks: vec![first.rank], message },
        })
    }

    /// The library has refused, with these words.
    pub(crate) fn of_refusal(message: String, target: &dyn Provider) -> Self {
        let has_timed_out = target.tells_of_timeout(&message);
        Self { has_crashed: false, has_timed_out, about: AboutRanks { ranks: Vec::new(), message } }
    }
}

impl std::fmt::Display for WorkerFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.about.fmt(f)
    }
}

impl std::error::Error for WorkerFailure {}

/// The ranks that `error` names without their hosts.
pub fn ranks_named_in(error: &anyhow::Error) -> Vec<usize> {
    let of_workers = error.downcast_ref().map(|failure: &WorkerFailure| &failure.about);
    of_workers.or(error.downcast_ref()).map_or(Vec::new(), |about| about.ranks.clone())
}

#[cfg(test)]
mod tests {
    use gin_runner::process::halt::Halt;

    use super::*;

    #[test]
    fn ranks_are_found_beneath_a_context_unless_their_hosts_are_named() {
        let about = AboutRanks { ranks: vec![2], message: "no GPU".into() };
        let failure = WorkerFailure { has_crashed: true, has_timed_out: false, about };
        assert_eq!(ranks_named_in(&anyhow::Error::new(failure).context("it does not start")), [2]);
        assert!(ranks_named_in(&Halt::SpawnerDied(0).error(&["n1".into()])).is_empty());
    }
}
