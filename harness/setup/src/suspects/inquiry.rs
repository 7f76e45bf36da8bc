//! Following up failed cases with exchanges between chosen ranks, until the evidence suffices.
//!
//! Most cases send around a ring, where a rank that gets nothing cannot tell whose fault that is.

use gin_api::{Cause, Finding, Kind};
use gin_report::events::Suspect;

use crate::suspects::explain::failing;
use crate::suspects::findings::{sole_breaker, unreachable};
use crate::suspects::hosts::Hosts;
use crate::suspects::locate::{Evidence, Place};
use crate::suspects::rounds::{Pair, across_hosts, one_round};
use crate::suspects::speed::slow;
use crate::suspects::transfer::Transfer;

/// The exchanges are timed briefly, and only gross slowness makes a case miss its deadline.
const SLOW: f64 = 3.0;
/// Each round that breaks may take a whole deadline, and a second shows whether it was chance.
const BROKEN_ROUNDS: usize = 2;

/// What came of one round of exchanges.
pub enum Round {
    /// A transfer in each direction for every pair.
    Finished(Vec<Transfer>),
    /// The workers did not start, or one crashed, hung or had an error.
    Broken(Vec<Finding>),
    /// No exchange can be made any more.
    Impossible,
}

/// The suspects for `findings`, which are those of the cases that failed. `exchange` has the ranks
/// of each pair send to each other. Without `full_connection`, pairs keep to their rails.
pub fn investigate(
    hosts: &Hosts,
    findings: &[Finding],
    full_connection: bool,
    exchange: &mut dyn FnMut(&[Pair]) -> Round,
) -> Vec<Suspect> {
    if hosts.count() < 2 || findings.is_empty() {
        return Vec::new();
    }
    let mut inquiry = Inquiry { hosts, exchange, transfers: Vec::new(), broken: Vec::new() };
    let named = findings.iter().filter_map(|it| Some((it.peer?, it.rank)));
    let named = named.filter(|&(peer, rank)| {
        full_connection && peer < hosts.rank_count() && hosts.of(peer) != hosts.of(rank)
    });
    inquiry.gather(one_round(named));

    let Inquiry { transfers, broken, .. } = &inquiry;
    let mut suspects = failing(hosts, transfers);
    if suspects.is_empty() {
        suspects = unreachable(hosts, findings.iter().chain(broken.iter().flatten()));
    }
    if suspects.is_empty() && broken.len() == BROKEN_ROUNDS {
        suspects.extend(sole_breaker(hosts, broken));
    }
    if findings.iter().any(may_be_lateness) {
        suspects.extend(slow(hosts, transfers, SLOW));
    }
    suspects
}

/// Slowness explains a missed deadline, and data or signals that a case gave up waiting for.
fn may_be_lateness(finding: &Finding) -> bool {
    finding.cause == Cause::Timeout || matches!(finding.kind, Kind::StaleBytes | Kind::WrongCell)
}

struct Inquiry<'a> {
    hosts: &'a Hosts,
    exchange: &'a mut dyn FnMut(&[Pair]) -> Round,
    transfers: Vec<Transfer>,
    /// The findings of each round that broke.
    broken: Vec<Vec<Finding>>,
}

impl Inquiry<'_> {
    /// Starts with the `named` pairs. `None` if it had to give up.
    fn gather(&mut self, named: Vec<Pair>) -> Option<()> {
        for pairs in [named].into_iter().chain(across_hosts(self.hosts)) {
            self.try_round(&pairs)?;
            if self.failures_beyond_hosts().is_empty() && self.has_failure() {
                return Some(());
            }
        }
        // What is left is a link's fault if it happens again, and the library's if it happens even
        // from a rank to itself.
        let again = one_round(self.failures_beyond_hosts().into_iter());
        self.try_round(&again)?;
        if self.hosts.count() == 2 && !again.is_empty() {
            self.try_round(&Vec::from_iter((0..self.hosts.rank_count()).map(|rank| (rank, rank))))?;
        }
        Some(())
    }

    fn try_round(&mut self, pairs: &[Pair]) -> Option<()> {
        while !pairs.is_empty() {
            match (self.exchange)(pairs) {
                Round::Finished(transfers) => {
                    self.transfers.extend(transfers);
                    break;
                }
                Round::Broken(findings) => self.broken.push(findings),
                Round::Impossible => return None,
            }
            if self.broken.len() == BROKEN_ROUNDS {
                return None;
            }
        }
        Some(())
    }

    fn has_failure(&self) -> bool {
        self.transfers.iter().any(Transfer::has_failed)
    }

    /// The pairs that failed for no reason that one host accounts for.
    fn failures_beyond_hosts(&self) -> Vec<Pair> {
        let evidence = Evidence::new(self.hosts, &self.transfers, Transfer::has_failed);
        let mut culprits = evidence.culprits();
        culprits.retain(|culprit| matches!(culprit.place, Place::Host(_)));
        evidence.beyond(&culprits).iter().map(|it| (it.from, it.to)).collect()
    }
}
