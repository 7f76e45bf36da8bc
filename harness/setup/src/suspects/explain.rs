//! Culprits as suspects, with the evidence in words.

use gin_report::events::Suspect;
use gin_report::words::count;
use itertools::Itertools;

use crate::suspects::hosts::Hosts;
use crate::suspects::locate::{Culprit, Evidence, Place};
use crate::suspects::transfer::{Arrival, Transfer};

/// What is wrong with a culprit's transfers.
pub(crate) struct Symptom {
    /// Such as "large packets are lost".
    pub summary: &'static str,
    /// What the transfers did, such as "failed".
    pub detail: String,
}

/// The hosts that account for those of `transfers` that failed.
pub fn failing(hosts: &Hosts, transfers: &[Transfer]) -> Vec<Suspect> {
    // Two hosts have no third to compare with, so only a failure within each can clear their link.
    let local = transfers.iter().filter(|it| hosts.of(it.from) == hosts.of(it.to));
    let failing_alone = local.filter(|it| it.has_failed()).map(|it| hosts.of(it.from));
    if failing_alone.unique().count() == hosts.count() {
        return Vec::new();
    }
    let culprits = Evidence::new(hosts, transfers, Transfer::has_failed).culprits();
    culprits.iter().flat_map(|culprit| culprit.suspects(hosts, symptom(&culprit.bad))).collect()
}

/// That of the commonest outcome.
fn symptom(bad: &[&Transfer]) -> Symptom {
    let counts = bad.iter().counts_by(|it| it.outcome);
    let commonest = counts.into_iter().max_by_key(|&(outcome, times)| (times, outcome));
    let (summary, detail) = match commonest.map(|(outcome, _)| outcome) {
        Some(Arrival::Lost) => ("packets are lost", "failed, even with a small put"),
        Some(Arrival::LargeLost) => (
            "large packets are lost",
            "delivered a small put but not a large one, as with too low an MTU",
        ),
        Some(Arrival::Corrupt) => ("data is corrupted", "delivered wrong bytes"),
        _ => ("measurements fail", "hung, crashed or gave wrong data"),
    };
    Symptom { summary, detail: detail.into() }
}

impl Culprit<'_> {
    /// A link gives both of its hosts, the sender first.
    pub fn suspects(&self, hosts: &Hosts, Symptom { summary, detail }: Symptom) -> Vec<Suspect> {
        let ranks = || self.bad.iter().flat_map(|it| [it.from, it.to]);
        let transfers = count(self.bad.len(), "transfer");
        let sends = |host| self.bad.iter().any(|it| hosts.of(it.from) == host);
        match self.place {
            Place::Host(host) => {
                let receives = self.bad.iter().any(|it| hosts.of(it.to) == host);
                let (way, preposition) = match (sends(host), receives) {
                    (true, true) => ("in both directions", "with"),
                    (true, false) => ("on the way out", "to"),
                    (false, _) => ("on the way in", "from"),
                };
                let partners = hosts.list(ranks().map(|it| hosts.of(it)).filter(|it| *it != host));
                let why = format!(
                    "{summary} {way}: {transfers} {preposition} {partners} {detail}; \
                     those hosts work with other partners"
                );
                vec![hosts.suspect(host, ranks(), why)]
            }
            Place::Link(first, second) => {
                let ends = if sends(first) { [first, second] } else { [second, first] };
                let [from, to] = ends.map(|host| hosts.name(host));
                let link = if sends(ends[1]) {
                    format!("between {from} and {to}")
                } else {
                    format!("from {from} to {to}")
                };
                let doubt = if hosts.count() == 2 {
                    "; a third host would tell which end it is"
                } else {
                    ""
                };
                let why = format!("{summary} on the link {link}: {transfers} {detail}{doubt}");
                ends.map(|host| hosts.suspect(host, ranks(), why.clone())).into()
            }
        }
    }
}
