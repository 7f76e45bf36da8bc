//! Counting a case's checks, reporting those that fail, and skipping where none can be made.

use std::fmt::Debug;

use anyhow::Result;

use crate::expect::Verdict;
use crate::model::transcript::Action;
use crate::skip::Skip;
use crate::{Finding, Kind, Resource, Test};

impl Test<'_> {
    fn tally_own(&mut self, verdict: Verdict) {
        self.transcribe(|| Action::Other("makes checks of its own on the host"));
        self.tally(verdict);
    }

    /// Records `wrong` unless `ok`, and goes on.
    pub fn check(&mut self, ok: bool, wrong: impl Into<String>) {
        self.tally_own((!ok).then(|| Finding::mismatch(Kind::Check, wrong)));
    }

    pub fn check_eq<T: PartialEq + Debug>(&mut self, what: &str, seen: T, expected: T) {
        self.tally_own((seen != expected).then(|| {
            let wrong = format!("{what} is {seen:?}, expected {expected:?}");
            Finding::mismatch(Kind::Check, wrong).with("what", what)
        }));
    }

    /// As [`Test::check`], with a leak of `resource` as the cause.
    pub fn check_no_leak(&mut self, resource: Resource, ok: bool, wrong: String) {
        let leak = Finding::new(0, Kind::Leak, wrong).with("resource", resource.to_string());
        self.tally_own((!ok).then_some(leak));
    }
}

impl Test<'_> {
    /// An error that makes the case a skip when its body returns it. Every rank must do so at the
    /// same point.
    pub fn skip<T>(&self, reason: impl Into<String>) -> Result<T> {
        Err(Skip::of_job(reason).into())
    }

    /// As [`Test::skip`], where it is the release or the backend that lacks something. A run that
    /// requires a whole set of cases still passes.
    pub fn skip_unsupported<T>(&self, reason: impl Into<String>) -> Result<T> {
        Err(Skip::of_library(reason).into())
    }
}
