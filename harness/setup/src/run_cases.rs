//! Running the selected cases on a testbed, and following up their failures.

use anyhow::Result;
use gin_api::{Case, DetailedFinding, Site};
use gin_report::events::{RunEvent, Status};
use gin_report::known::KnownDefects;
use gin_runner::plan::plan;
use gin_runner::plan::select::Selection;
use gin_runner::process::halt::has_halted;
use gin_runner::suite::run_suite;
use gin_suspects::{Hosts, Round, investigate};

use crate::testbed::Testbed;

impl Testbed<'_> {
    /// Plans the selected cases and runs them, giving each event to `record`.
    pub fn run_cases(
        &mut self,
        cases: &[Case],
        selection: &Selection,
        known: &KnownDefects,
        record: &mut dyn FnMut(&RunEvent) -> Result<()>,
    ) -> Result<()> {
        let plan = plan(cases, selection, &self.capabilities);
        let mut unexcused: Vec<DetailedFinding> = Vec::new();
        let mut recorded = true;
        let mut result = run_suite(&mut self.pool, &self.run, &plan, known, &mut |event| {
            if let RunEvent::CaseFinished { case, .. } = event
                && case.status == Status::Fail
                && case.known.is_none()
            {
                unexcused.extend(case.findings.iter().cloned());
            }
            record(event).inspect_err(|_| recorded = false)
        });
        // Only the faults of a worker are planted in one rank. The others explain any failure.
        let planted_everywhere = self.run.fault.is_some_and(|fault| fault.site() != Site::Worker);
        if planted_everywhere || !recorded || result.as_ref().is_err_and(has_halted) {
            return result;
        }
        let (hosts, full_connection) = (self.hosts(), self.pool.support.full_connection);
        let suspects = investigate(&hosts, &unexcused, full_connection, &mut |pairs| {
            if result.is_err() {
                return Round::Impossible;
            }
            self.exchange(pairs).unwrap_or_else(|error| {
                // The verdicts stand even if no more workers can be had.
                if has_halted(&error) {
                    result = Err(error);
                }
                Round::Impossible
            })
        });
        if !suspects.is_empty() {
            record(&RunEvent::SuspectsFound { suspects })?;
        }
        result
    }

    pub fn hosts(&self) -> Hosts {
        let addresses = self.deployment.facts.iter().enumerate().flat_map(|(rank, facts)| {
            facts.interfaces.iter().map(move |interface| (rank, interface.address))
        });
        Hosts::new(&self.run.rank_hosts).with_addresses(addresses)
    }
}
