//! A second communicator, beside a case's first.

use std::sync::Arc;

use anyhow::Result;
use gin_nic::faults::Condition;

use crate::job::{Activity, Job};
use crate::model::transcript::Action;
use crate::skip::Skip;
use crate::target::Comm;
use crate::{CommOptions, Finding, Placement, Test};

/// The second communicator's patterns start here, so that they differ from the first's.
const FIRST_ALLOCATION: u64 = 1 << 20;

/// How `ncclCommSplit` is asked to arrange the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// All ranks, in their order.
    Same,
    /// All ranks, the last first.
    Reversed,
    /// The even ranks in one communicator, and the odd ones in another.
    Alternate,
    /// A communicator for each node.
    ByNode,
}

/// Some of a job's ranks, numbered from 0. The others must make as many collective calls.
struct Subset {
    whole: Arc<dyn Job>,
    /// Each one's rank in the whole job.
    members: Vec<usize>,
    placement: Placement,
}

impl Test<'_> {
    /// Gives `body` this test, and one on a communicator that is split from this one's. Collective.
    pub fn with_split(
        &mut self,
        split: Split,
        body: impl FnOnce(&mut Self, &mut Test) -> Result<()>,
    ) -> Result<()> {
        let Placement { rank, ranks, mut node_size, .. } = *self.placement();
        let mut members = Vec::from_iter(0..ranks);
        let mut colour = 0;
        match split {
            Split::Same => {}
            Split::Reversed => members.reverse(),
            Split::ByNode => {
                colour = rank / node_size;
                members.retain(|member| member / node_size == colour);
            }
            Split::Alternate if node_size > 1 && node_size % 2 == 1 => {
                return self.skip(format!("needs nodes that can be halved; they have {node_size}"));
            }
            Split::Alternate => {
                (colour, node_size) = (rank % 2, node_size.div_ceil(2));
                members.retain(|member| member % 2 == colour);
            }
        }
        let rank = members.iter().take_while(|&&member| member != rank).count();
        let placement = Placement { rank, ranks: members.len(), node_size, host_stride: 1 };
        let job = Arc::new(Subset { whole: self.job.clone(), members, placement });
        self.doing("splitting the communicator");
        let comm = self.gin_host()?.split(colour as i32, job.clone())?;
        self.beside(comm, job, body)
    }

    /// Gives `body` this test, and one on a new communicator of all ranks. Collective.
    pub fn with_second_communicator(
        &mut self,
        body: impl FnOnce(&mut Self, &mut Test) -> Result<()>,
    ) -> Result<()> {
        self.doing("creating a second communicator");
        let comm = self.target.connect(self.job.clone(), &CommOptions::default())?;
        self.beside(comm, self.job.clone(), body)
    }

    fn beside(
        &mut self,
        comm: Box<dyn Comm>,
        job: Arc<dyn Job>,
        body: impl FnOnce(&mut Self, &mut Test) -> Result<()>,
    ) -> Result<()> {
        self.transcribe(|| Action::Other("makes a second communicator"));
        let mut comm = Some(comm);
        let mut second = Test::new(self.target, job, &mut comm, self.seed);
        second.allocations_made = FIRST_ALLOCATION + self.allocations_made;
        (second.support, second.point) = (self.support, self.point.clone());
        second.transcript = self.transcript.clone();
        let result = body(self, &mut second);
        self.score += std::mem::take(&mut second.score);
        self.reach = self.reach.max(second.reach);
        if result.as_ref().is_err_and(|error| !error.is::<Skip>()) {
            return result;
        }
        second.release_all()?;
        self.doing("destroying the second communicator");
        comm.map_or(Ok(()), |comm| comm.close()).and(result)
    }
}

impl Job for Subset {
    fn placement(&self) -> &Placement {
        &self.placement
    }

    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        let all = self.whole.all_gather(mine);
        self.members.iter().map(|&member| all[member].clone()).collect()
    }

    fn record(&self, mut finding: Finding) {
        finding.rank = self.whole.placement().rank;
        finding.peer = finding.peer.and_then(|peer| self.members.get(peer).copied());
        self.whole.record(finding);
    }

    fn set_nic_condition(&self, condition: Condition) {
        self.whole.set_nic_condition(match condition {
            Condition::SlowLink { peer, delay } => {
                Condition::SlowLink { peer: self.members[peer], delay }
            }
            other => other,
        });
    }

    fn doing(&self, activity: Activity) {
        self.whole.doing(Activity { is_on_split: true, ..activity });
    }

    fn launching(&self) {
        self.whole.launching();
    }

    fn communicating(&self) {
        self.whole.communicating();
    }

    fn compiling(&self, done: usize, total: usize) {
        self.whole.compiling(done, total);
    }

    fn ask_for_chaos(&self, wanted: bool) {
        self.whole.ask_for_chaos(wanted);
    }

    fn nic_queue_pairs_made(&self) -> usize {
        self.whole.nic_queue_pairs_made()
    }

    fn nic_registrations(&self) -> usize {
        self.whole.nic_registrations()
    }
}
