//! Fitting a devComm's requirements to what the library supports here, and to the budget.

use anyhow::Result;
use gin_kernels::abi::{Connection, Resources};

use crate::{Test, budget};

impl Test<'_> {
    /// What to ask the library for in place of `wanted`. Skips the case if nothing would serve.
    pub(crate) fn fit(&self, wanted: Resources) -> Result<Resources> {
        let mut asked = wanted;
        if asked.connection == Connection::None {
            return Ok(asked);
        }
        asked.weakOnly |= !self.support.strong_signals;
        asked.noVaSignals |= !self.support.va_signals;
        if !self.support.full_connection && asked.connection != Connection::Rail {
            if asked.connection != Connection::Full || asked.worldBarriers > 0 {
                return self.skip("needs a full connection; only rails can be connected");
            }
            asked.connection = Connection::Rail;
        }
        let (peers, has_counters) =
            (self.peers(&asked), asked.counters > 0 || asked.ownCounters > 0);
        let needed = self.least_contexts.min(asked.contexts.max(0) as usize);
        if let Some(objection) = budget::objection_to(needed, peers, has_counters) {
            return self.skip(objection);
        }
        // The count is a hint, so a case copes with fewer unless it has said otherwise.
        asked.contexts = asked.contexts.min(budget::most_contexts(peers, has_counters) as i32);
        let all = self.dev_comms.iter().map(|live| &live.resources).chain([&asked]);
        let cells: u64 = all.map(|resources| self.cells_of(resources)).sum();
        match self.support.cells.filter(|&most| cells > most) {
            Some(most) => self.skip_unsupported(format!(
                "needs {cells} signals and counters; the backend has {most}"
            )),
            None => Ok(asked),
        }
    }

    /// How many other ranks this one is connected to.
    pub(crate) fn peers(&self, resources: &Resources) -> usize {
        let connected = match resources.connection {
            Connection::None => 1,
            Connection::Full | Connection::Forced => self.ranks(),
            Connection::Rail => self.ranks() / self.placement().node_size,
            Connection::Stride => self.ranks() / resources.stride.max(1) as usize,
            Connection::Neighbours => self.ranks().min(3),
        };
        connected.saturating_sub(1)
    }

    /// A network barrier takes up to two signals for each rank of its team.
    fn cells_of(&self, asked: &Resources) -> u64 {
        if asked.connection == Connection::None {
            return 0;
        }
        let sum = |counts: &[i32]| counts.iter().map(|&count| count as u64).sum::<u64>();
        let (world, rail) = (self.ranks(), self.ranks() / self.placement().node_size);
        let on_both = sum(&[asked.hybridBarriers, asked.ownBarriers]);
        let barriers = (on_both + asked.worldBarriers as u64) * world as u64
            + (on_both + asked.railBarriers as u64) * rail as u64;
        let plain = sum(&[asked.signals, asked.counters, asked.ownSignals, asked.ownCounters]);
        (plain + 2 * barriers).saturating_mul(asked.contexts.max(1) as u64)
    }
}
