//! Running the selected cases on a testbed.

use anyhow::Result;
use gin_api::Case;
use gin_report::events::RunEvent;
use gin_report::known::KnownDefects;
use gin_runner::plan::plan;
use gin_runner::plan::select::Selection;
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
        let plan = plan(cases, selection, &self.capabilities);
        run_suite(&mut self.pool, &self.run, &plan, known, record)
    }
}
