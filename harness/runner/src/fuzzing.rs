//! `gin-tests fuzz`: running random programs until one fails, and shrinking that one.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use gin_api::{Fault, Finding};
use gin_fuzz::{Program, generate, shrink};
use gin_worker::protocol::Command;
use serde::Serialize;

use crate::events::Run;
use crate::plan::Capabilities;
use crate::report::SCHEMA;
use crate::rig::Rig;
use crate::roster::Booking;

/// After this long, shrinking settles for what it has.
const SHRINK_LIMIT: Duration = Duration::from_secs(120);

#[derive(Serialize)]
pub struct Failure {
    pub program: Program,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Campaign {
    pub schema: u32,
    pub kind: &'static str,
    pub run: Run,
    pub programs: u64,
    pub operations: u64,
    pub checks: u64,
    pub failure: Option<Failure>,
}

pub struct Fuzzer<'a, 'r> {
    pub rig: &'a mut Rig<'r>,
    pub capabilities: &'a Capabilities,
    pub fault: Option<Fault>,
    pub campaign: &'a mut Campaign,
}

impl Campaign {
    pub fn new(run: Run) -> Self {
        Self {
            schema: SCHEMA,
            kind: "fuzz",
            run,
            programs: 0,
            operations: 0,
            checks: 0,
            failure: None,
        }
    }
}

impl Fuzzer<'_, '_> {
    /// Runs `program`, and says whether it failed. The latest failure is kept.
    pub fn fails(&mut self, program: &Program) -> Result<bool> {
        let spec = self.capabilities.worker_for(&program.clone().into_case().needs);
        let spec = spec.map_err(|reason| anyhow!("the program cannot run here: {reason}"))?;
        let limit = self.rig.options.timeout;
        let (outcome, _) = self.rig.run(
            Command::Fuzz(program.clone()),
            Booking::shared(spec, self.fault),
            limit,
        )?;
        self.campaign.programs += 1;
        self.campaign.operations += program.ops.len() as u64;
        self.campaign.checks += outcome.score.checks;
        let failed = !outcome.findings.is_empty();
        if failed {
            self.campaign.failure =
                Some(Failure { program: program.clone(), findings: outcome.findings });
        }
        Ok(failed)
    }

    /// Tries programs of consecutive seeds for `duration`, or until one fails.
    pub fn search(&mut self, duration: Duration) -> Result<()> {
        let (start, capabilities) = (Instant::now(), self.capabilities);
        for offset in 0.. {
            let seed = self.rig.options.seed.wrapping_add(offset);
            let program = generate(seed, capabilities.topology.ranks(), |feature| {
                !capabilities.lacks.contains_key(&feature)
            });
            if self.fails(&program)? {
                let found = Instant::now();
                return shrink(program, |variant| {
                    Ok(found.elapsed() < SHRINK_LIMIT && self.fails(variant)?)
                })
                .map(drop);
            }
            if start.elapsed() >= duration {
                break;
            }
        }
        Ok(())
    }
}
