//! A **rehearsal** runs a case's body against a target that does nothing. That tells which device code
//! the case needs before any is compiled, and what it does for `repro` to write down.

mod idle;

use std::sync::Arc;

use anyhow::{Context, Result};
use gin_api::engine::Engine;
use gin_api::engine::transcript::Action;
use gin_api::kernel::DeviceCode;
use gin_api::target::Target;
use gin_api::{Case, CommOptions, Layout, Placement, Support};
pub use idle::{FIRST_OWN_CELL, FIRST_QUEUE_PAIR};

use crate::rehearsal::idle::{Echo, Idle};

/// What one rank did.
pub struct Rehearsal {
    pub actions: Vec<Action>,
    /// Why the case found that it cannot run, if it did.
    pub skipped: Option<String>,
}

impl Rehearsal {
    pub fn of(case: &Case, placement: Placement, support: Support) -> Result<Self> {
        Self::with_seed(case, placement, support, 0)
    }

    fn with_seed(case: &Case, placement: Placement, support: Support, seed: u64) -> Result<Self> {
        let job = Arc::new(Echo(placement));
        let target = Idle::default();
        let mut comm = Some(target.connect(job.clone(), &CommOptions::default())?);
        let mut engine = Engine::new(&target, job, &mut comm, seed);
        engine.limit_to(support);
        let actions =
            engine.rehearse(case).with_context(|| format!("cannot rehearse {}", case.id))?;
        Ok(Self { actions, skipped: engine.skipped().map(ToString::to_string) })
    }

    /// Of every rank of a job on one host, with the nodes that the case asks for.
    pub fn of_job(case: &Case, ranks: usize, seed: u64) -> Result<Vec<Self>> {
        let node_size = node_size(case, ranks);
        let placement = |rank| Placement { rank, ranks, node_size, host_stride: 1 };
        let of_rank = |rank| Self::with_seed(case, placement(rank), Support::default(), seed);
        (0..ranks).map(of_rank).collect()
    }

    /// Adds the device code that it ran, unless that is there already.
    pub fn add_code_to(&self, code: &mut Vec<DeviceCode>) {
        for action in &self.actions {
            let Action::Launch(launch) = action else { continue };
            for part in launch.device_code() {
                if !code.contains(&part) {
                    code.push(part);
                }
            }
        }
    }
}

/// How many ranks each node has in [`Rehearsal::of_job`].
pub fn node_size(case: &Case, ranks: usize) -> usize {
    match case.needs.layout {
        Layout::Packed => ranks,
        Layout::Grid | Layout::Mixed if ranks >= 4 && ranks.is_multiple_of(2) => 2,
        _ => 1,
    }
}
