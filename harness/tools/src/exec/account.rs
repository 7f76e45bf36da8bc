//! What one rank's NIC has refused, failed or not finished, and how that is told.

use gin_nic::core::{Failure, Violation};
use gin_nic::trace::{Recorder, TraceEvent};
use gin_report::words::count;

const SHOWN_FINDINGS: usize = 8;
const SHOWN_REQUESTS: usize = 16;

#[derive(Default)]
pub(crate) struct Account {
    findings: usize,
    /// The first that differ, and how often each has come.
    first_findings: Vec<(Violation, usize)>,
    failures: usize,
    first_failures: Vec<(TraceEvent, Failure)>,
    /// The finding is then the peer's, and the peer may be under another exec.
    was_refused_by_peer: bool,
    pub recorder: Option<&'static Recorder>,
    /// How many of the recorder's events have gone to the trace.
    pub traced: u64,
}

impl Account {
    pub fn add_finding(&mut self, finding: Violation) {
        self.findings += 1;
        if let Some((_, times)) = self.first_findings.iter_mut().find(|(it, _)| *it == finding) {
            *times += 1;
        } else if self.first_findings.len() < SHOWN_FINDINGS {
            self.first_findings.push((finding, 1));
        }
    }

    pub fn add_failure(&mut self, request: TraceEvent, failure: Failure) {
        self.failures += 1;
        self.was_refused_by_peer |= failure.is_peers_refusal();
        if self.first_failures.len() < SHOWN_REQUESTS {
            self.first_failures.push((request, failure));
        }
    }

    /// A request that has failed only because its peer had ended is no refusal.
    pub fn has_refusals(&self) -> bool {
        self.findings > 0 || self.was_refused_by_peer
    }

    /// The first of its findings that differ.
    pub fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.first_findings.iter().map(|(violation, _)| violation)
    }

    /// Its findings and failed requests.
    pub fn refusals(&self) -> String {
        self.summary(0, &[])
    }

    /// Those, and what the program may be waiting for.
    pub fn state(&self) -> String {
        let recorder = self.recorder.filter(|recorder| recorder.recorded() > 0);
        let (unfinished, oldest) =
            recorder.map(|it| it.unfinished(SHOWN_REQUESTS)).unwrap_or_default();
        if self.findings + self.failures > 0 || unfinished > 0 {
            self.summary(unfinished as usize, &oldest)
        } else if recorder.is_some() {
            "the soft NIC had finished every request".into()
        } else {
            "the soft NIC was given no request, and none reached it".into()
        }
    }

    fn summary(&self, unfinished: usize, oldest: &[TraceEvent]) -> String {
        let totals = [
            (self.findings, "finding"),
            (self.failures, "failed request"),
            (unfinished, "unfinished request"),
        ];
        let totals = totals.into_iter().filter(|(number, _)| *number > 0);
        let totals: Vec<_> = totals.map(|(number, noun)| count(number, noun)).collect();
        let mut lines = vec![format!("the soft NIC had {}", totals.join(" and "))];
        lines.extend(self.first_findings.iter().map(|(finding, times)| match times {
            1 => finding.to_string(),
            _ => format!("{finding} ({times} times)"),
        }));
        lines.extend(self.first_failures.iter().map(|(request, failure)| {
            let (pair, request) = (request.queue_pair, describe(request));
            match pair {
                0 => format!("{request}, has failed with {failure}"),
                _ => format!("queue pair {pair:#x} has failed with {failure}, at {request}"),
            }
        }));
        lines.extend(oldest.iter().map(|request| match request.queue_pair {
            0 => describe(request),
            pair => format!("{}, the oldest of queue pair {pair:#x}", describe(request)),
        }));
        lines.join("\n  ")
    }
}

fn describe(TraceEvent { what, seq, peer, bytes, .. }: &TraceEvent) -> String {
    format!("{what} #{seq} of {}, peer {peer}", count(*bytes as usize, "byte"))
}
