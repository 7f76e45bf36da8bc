//! A second communicator beside a case's first, and the calls that change a communicator.

use std::sync::Arc;

use anyhow::{Context, Result};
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

impl Subset {
    fn of(whole: &Arc<dyn Job>, members: Vec<usize>, node_size: usize) -> Arc<Self> {
        let own = whole.placement().rank;
        let rank = members.iter().take_while(|&&member| member != own).count();
        let placement = Placement { rank, ranks: members.len(), node_size, host_stride: 1 };
        Arc::new(Self { whole: whole.clone(), members, placement })
    }
}

impl Test<'_> {
    /// The colour that `split` gives this rank, and the ranks of that colour.
    fn part(&self, split: Split) -> Result<(usize, Arc<Subset>)> {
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
        Ok((colour, Subset::of(&self.job, members, node_size)))
    }

    fn split_off(&mut self, colour: usize, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.doing("splitting the communicator");
        self.gin_host()?.split(colour as i32, job)
    }

    /// Gives `body` this test, and one on a communicator that is split from this one's. Collective.
    pub fn with_split(
        &mut self,
        split: Split,
        body: impl FnOnce(&mut Self, &mut Test) -> Result<()>,
    ) -> Result<()> {
        let (colour, job) = self.part(split)?;
        let comm = self.split_off(colour, job.clone())?;
        self.beside(comm, job, body)
    }

    /// The same for a communicator that is shrunk to the odd ranks; see
    /// [`GinHost::shrink`](crate::target::GinHost::shrink).
    pub fn with_shrunk(
        &mut self,
        aborts: bool,
        body: impl FnOnce(&mut Self, &mut Test) -> Result<()>,
    ) -> Result<()> {
        let (_, job) = self.part(Split::Alternate)?;
        let even = Vec::from_iter((0..self.ranks()).step_by(2));
        self.doing("shrinking the communicator");
        let comm = self.gin_host()?.shrink(&even, aborts, job.clone())?;
        self.beside(comm, job, body)
    }

    /// The same for a communicator of the first node that has grown to all ranks.
    pub fn with_grown(
        &mut self,
        body: impl FnOnce(&mut Self, &mut Test) -> Result<()>,
    ) -> Result<()> {
        let (node, job) = self.part(Split::ByNode)?;
        let mut of_node = self.split_off(node, job)?;
        self.doing("growing a communicator");
        let host = of_node.gin().context("a split does not have GIN")?;
        let grown = host.grow(node > 0, self.job.clone())?;
        self.doing("destroying the communicator that has grown");
        of_node.close()?;
        self.beside(grown, self.job.clone(), body)
    }

    /// Releases everything, and revokes the communicator. Collective.
    pub fn revoke(&mut self) -> Result<()> {
        self.release_all()?;
        self.transcribe(|| Action::Other("revokes its communicator"));
        self.doing("revoking the communicator");
        self.gin_host()?.revoke()
    }

    /// Collective.
    pub fn suspend_and_resume(&mut self) -> Result<()> {
        self.host_barrier();
        self.transcribe(|| Action::Other("suspends its communicator"));
        self.doing("suspending and resuming the communicator");
        self.gin_host()?.suspend_and_resume()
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

    fn polled_in_vain(&self) {
        self.whole.polled_in_vain();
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

    fn take_nic_traffic_classes(&self) -> Vec<u32> {
        self.whole.take_nic_traffic_classes()
    }

    fn nic_registrations(&self) -> usize {
        self.whole.nic_registrations()
    }
}
