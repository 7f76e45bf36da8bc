//! Counting a case's checks, and reporting those that fail.

use std::fmt::Debug;

use crate::expect::Verdict;
use crate::{Cause, Finding, Test};

const MAX_FINDINGS: usize = 8;

impl Test<'_> {
    pub(crate) fn tally(&mut self, verdict: Verdict) {
        self.score.checks += 1;
        if let Some((message, peer)) = verdict {
            self.record(Cause::Mismatch, message, peer);
        }
    }

    fn record(&mut self, cause: Cause, message: String, peer: Option<usize>) {
        self.findings += 1;
        if self.findings <= MAX_FINDINGS {
            self.job.record(Finding {
                rank: self.rank(),
                cause,
                message,
                peer,
                params: self.params(),
            });
        }
    }

    /// Records `wrong` unless `ok`, and goes on.
    pub fn check(&mut self, ok: bool, wrong: impl Into<String>) {
        self.tally((!ok).then(|| (wrong.into(), None)));
    }

    pub fn check_eq<T: PartialEq + Debug>(&mut self, what: &str, seen: T, expected: T) {
        self.check(seen == expected, format!("{what} is {seen:?}, expected {expected:?}"));
    }

    /// As [`Test::check`], with a leak as the cause.
    pub fn check_no_leak(&mut self, ok: bool, wrong: String) {
        self.score.checks += 1;
        if !ok {
            self.record(Cause::Leak, wrong, None);
        }
    }
}
