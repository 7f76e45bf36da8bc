//! What a script expects of a step.

use crate::{Data, Finding, Span};

#[derive(Clone, Debug)]
pub enum Expect {
    Nothing,
    Bytes(Span, Data),
    /// The cell is at or past this value, in rolling arithmetic.
    Reached(u64),
    Value(u64),
    Followed {
        before: u64,
        delta: u64,
    },
}

/// The result of one check: what was wrong, if anything.
pub(crate) type Verdict = Option<Finding>;
