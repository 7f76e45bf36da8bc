//! Running the selected cases on a testbed, and following up their failures.

use crate::suspects::{Hosts, Round, investigate};
use anyhow::Result;
use gin_api::{Api, Case, Finding, Site};
use gin_report::events::{RunEvent, Status, Suspect};
use gin_report::known::KnownDefects;
use gin_runner::plan::plan;
use gin_runner::plan::select::Selection;
use gin_runner::process::halt::has_halted;
use gin_runner::suite::run_suite;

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
        let selection = &selection.for_apis(self.deployment.apis(), cases);
        let plan = plan(cases, selection, &self.capabilities);
        self.run = selection.describe(cases, std::mem::take(&mut self.run));
        self.compile(&plan)?;
        let mut unexcused: Vec<Finding> = Vec::new();
        let result = run_suite(&mut self.pool, &self.run, &plan, known, &mut |event| {
            if let RunEvent::CaseFinished { case, .. } = event
                && case.status == Status::Fail
                && case.known.is_none()
            {
                unexcused.extend(case.findings.iter().cloned());
            }
            record(event)
        });
        // Of the errors that end a run, only workers that fail to start leave evidence.
        if result.is_ok() || self.pool.has_broken_down() {
            let suspects = self.suspects(&unexcused)?;
            if !suspects.is_empty() {
                record(&RunEvent::SuspectsFound { suspects })?;
            }
        }
        result
    }

    /// The hosts that `findings` point at, after as many exchanges as it takes to tell.
    pub fn suspects(&mut self, findings: &[Finding]) -> Result<Vec<Suspect>> {
        // Only the faults of a worker are planted in one rank. The others explain any failure.
        if self.run.fault.is_some_and(|fault| fault.site() != Site::Worker) {
            return Ok(Vec::new());
        }
        // The exchanges that tell are made with GIN.
        if !self.deployment.apis().contains(&Api::Gin) {
            return Ok(Vec::new());
        }
        let (hosts, full_connection) = (self.hosts(), self.pool.support.full_connection);
        let findings = [findings, &self.pool.breakdown_findings].concat();
        let mut halt = None;
        let suspects = investigate(&hosts, &findings, full_connection, &mut |pairs| {
            self.exchange(pairs).unwrap_or_else(|error| {
                // The verdicts stand even if no more workers can be had.
                halt = Some(error).filter(has_halted);
                Round::Impossible
            })
        });
        halt.map_or(Ok(suspects), Err)
    }

    pub fn hosts(&self) -> Hosts {
        let addresses = self.deployment.facts.iter().enumerate().flat_map(|(rank, facts)| {
            facts.interfaces.iter().map(move |interface| (rank, interface.address))
        });
        Hosts::new(&self.run.rank_hosts).with_addresses(addresses)
    }
}
