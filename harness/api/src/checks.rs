//! Counting a case's checks, and reporting those that fail.

use std::fmt::Debug;

use crate::engine::expect::Verdict;
use crate::engine::transcript::Action;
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
