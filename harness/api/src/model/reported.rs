//! How many findings a rank reports. Those that it leaves out must not hide one fault behind another.

use crate::{Finding, Kind};

/// Up to here, everything is reported.
const IN_FULL: usize = 8;
/// Up to here, whatever is not a repeat. After that, only the first of each kind.
const DISTINCT: usize = 16;

#[derive(Default)]
pub(crate) struct Reported(Vec<Finding>);

/// A race that is lost shows other bytes in each round, but is the same thing each time.
fn repeats(old: &Finding, new: &Finding) -> bool {
    (old.kind, &old.fields) == (new.kind, &new.fields)
        && (old.message == new.message || new.kind == Kind::StaleBytes)
}

impl Reported {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What to report for `found`: itself, nothing, or once that there is more.
    pub fn admit(&mut self, found: Finding) -> Option<Finding> {
        let has = |kind| self.0.iter().any(|old| old.kind == kind);
        if self.0.len() >= IN_FULL && self.0.iter().any(|old| repeats(old, &found)) {
            return None;
        }
        let report = if self.0.len() < DISTINCT || !has(found.kind) {
            found
        } else if !has(Kind::Unlisted) {
            let message = "more checks failed than are listed";
            Finding { cause: found.cause, ..Finding::new(0, Kind::Unlisted, message) }
        } else {
            return None;
        };
        self.0.push(report.clone());
        Some(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds_reported(found: impl Iterator<Item = (Kind, u64)>) -> Vec<Kind> {
        let mut reported = Reported::default();
        let found = found.map(|(kind, at)| Finding::mismatch(kind, "").with("index", at));
        found.filter_map(|it| Some(reported.admit(it)?.kind)).collect()
    }

    #[test]
    fn repeats_do_not_crowd_out_another_fault() {
        let found = std::iter::repeat_n((Kind::WrongCell, 1), 100).chain([(Kind::WrongCell, 2)]);
        assert_eq!(kinds_reported(found), [Kind::WrongCell; IN_FULL + 1]);
    }

    #[test]
    fn what_is_left_out_is_owned_up_to_and_a_new_kind_still_shows() {
        let found = (0..100).map(|at| (Kind::WrongCell, at)).chain([(Kind::WrongBytes, 0)]);
        assert_eq!(kinds_reported(found)[DISTINCT..], [Kind::Unlisted, Kind::WrongBytes]);
    }
}
