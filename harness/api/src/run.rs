//! Running a script on all ranks, with the checks that every launch gets.

use std::time::Duration;

use anyhow::Result;

use crate::{DevComm, Script, Test};

/// How long the host waits for data that nothing announces.
const ARRIVAL_PATIENCE: Duration = Duration::from_secs(3);

impl Test<'_> {
    pub fn script(&self, gin: DevComm) -> Script {
        Script::new(gin, self.seed, self.rank(), self.prev())
    }

    /// Runs each rank's script, then checks all cells and all memory. Collective. A rank whose
    /// script has no steps launches no kernel.
    pub fn run(&mut self, script: Script) -> Result<()> {
        let gin = script.dev_comm;
        let patience = if script.unannounced { ARRIVAL_PATIENCE } else { Duration::ZERO };
        self.run_without_audit(script)?;
        self.audit(&[gin], patience)
    }

    /// Runs each rank's script with only the checks that it states itself, and does not wait for
    /// other ranks to finish.
    pub fn run_without_audit(&mut self, script: Script) -> Result<()> {
        self.poison_destinations(&script.writes)?;
        self.prepare(&script)?;
        self.host_barrier();
        let outcomes = self.launch(&script)?;
        self.judge(script, &outcomes)
    }
}
