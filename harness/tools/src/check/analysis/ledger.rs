//! The findings so far: one for each pair of sites, with what may yet withdraw it.

use std::rc::Rc;

use gin_preload::check::event::{Epoch, Site};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::analysis::order::{Doubts, Kernel};
use crate::check::finding::{Finding, Mistake};
use crate::check::steps::Party;

/// What makes two findings the same mistake.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The lesser site first. Which side comes first in time varies, so the first race names it.
    Race([Option<Site>; 2]),
    Other(Mistake, [Option<Site>; 2]),
}

impl Subject {
    pub fn race(a: Option<Site>, b: Option<Site>) -> Self {
        Self::Race([a.min(b), a.max(b)])
    }

    pub fn other(mistake: Mistake, a: Option<Site>, b: Option<Site>) -> Self {
        Self::Other(mistake, [a.min(b), a.max(b)])
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Heading {
    subject: Subject,
    fences: Option<Site>,
    polls: Option<Site>,
    /// The party whose kernel may have ended in time.
    ends: Option<Party>,
}

struct Entry {
    number: u64,
    finding: Finding,
    ends_by: Option<(Rc<Kernel>, Epoch)>,
}

impl Entry {
    fn stands(&self) -> bool {
        self.ends_by.as_ref().is_none_or(|(kernel, epoch)| kernel.ran_after(*epoch))
    }
}

#[derive(Default)]
pub struct Ledger {
    entries: FxHashMap<Heading, Entry>,
    entered: u64,
    /// The sites of loads that poll, and of barriers that fence puts.
    pub polling: FxHashSet<Site>,
    pub fencing: FxHashSet<Site>,
}

impl Ledger {
    fn withdraws(&self, fences: Option<Site>, polls: Option<Site>) -> bool {
        fences.is_some_and(|it| self.fencing.contains(&it))
            || polls.is_some_and(|it| self.polling.contains(&it))
    }

    /// Says whether the finding may stand.
    pub fn enter(
        &mut self,
        subject: Subject,
        doubts: Doubts,
        finding: impl FnOnce() -> Finding,
    ) -> bool {
        let Doubts { ends_by, fences, polls } = doubts;
        if self.withdraws(fences, polls) {
            return false;
        }
        let heading = Heading {
            subject,
            fences,
            polls,
            ends: ends_by.as_ref().map(|(kernel, _)| kernel.party),
        };
        let is_same_doubt = |entry: &Entry| match (&entry.ends_by, &ends_by) {
            (Some((old, _)), Some((new, _))) => Rc::ptr_eq(old, new),
            _ => false,
        };
        match self.entries.get_mut(&heading) {
            Some(entry) if entry.stands() || is_same_doubt(entry) => entry.finding.times += 1,
            _ => {
                self.entered += 1;
                self.entries
                    .insert(heading, Entry { number: self.entered, finding: finding(), ends_by });
            }
        }
        true
    }

    /// Those that stand, in the order in which they were made.
    pub fn findings(&self) -> Vec<Finding> {
        let standing = self
            .entries
            .iter()
            .filter(|(it, entry)| entry.stands() && !self.withdraws(it.fences, it.polls));
        let mut findings: Vec<Finding> = Vec::new();
        let mut places = FxHashMap::default();
        for (heading, Entry { finding, .. }) in standing.sorted_by_key(|(_, entry)| entry.number) {
            let place = *places.entry(heading.subject).or_insert(findings.len());
            match findings.get_mut(place) {
                Some(first) => first.times += finding.times,
                None => findings.push(finding.clone()),
            }
        }
        findings
    }
}
