//! Noticing that all of a case's traffic has stayed on its own rank, so that a pass would prove nothing.

use gin_kernels::abi::{BarrierKind, Code, Step, Team, TimedLoop};

use crate::test::Reach;
use crate::{Skip, Test};

impl Test<'_> {
    pub(crate) fn note_reach(&mut self, steps: &[Step], node_size: usize) {
        let (rank, ranks) = (self.rank(), self.ranks());
        let own_place = |team| match team {
            Team::World => rank,
            Team::Lsa => rank % node_size,
            Team::Rail => rank / node_size,
        };
        let barrier_size = |kind| match kind {
            BarrierKind::Lsa | BarrierKind::OwnLsa | BarrierKind::HybridLsa => node_size,
            BarrierKind::Rail | BarrierKind::HybridRail => ranks / node_size,
            _ => ranks,
        };
        let leaves_rank = |step: &Step| match (step.code, step.loopKind) {
            (Code::Barrier, _) | (Code::TimedLoop, TimedLoop::Barrier) => {
                Some(barrier_size(step.barrier) > 1)
            }
            (Code::Team, _) | (Code::TimedLoop, TimedLoop::Alltoall) => Some(ranks > 1),
            (Code::Put | Code::PutValue | Code::Signal | Code::Get | Code::Store, _)
            | (Code::TimedLoop | Code::Peer, _) => Some(step.peer != own_place(step.team) as i32),
            _ => None,
        };
        let reaches = steps.iter().filter_map(leaves_rank);
        let reaches = reaches.map(|leaves| if leaves { Reach::OtherRank } else { Reach::OwnRank });
        self.reach = reaches.fold(self.reach, Reach::max);
    }

    /// Why a pass would prove nothing, if the case sent things and none left its rank. Collective.
    pub(crate) fn stayed_on_own_rank(&self) -> Option<Skip> {
        let furthest = self.all_gather(&[self.reach as u8]).concat().into_iter().max();
        let cause = if self.ranks() == 1 { "1 rank" } else { "only 1 rank in the case's team" };
        (furthest == Some(Reach::OwnRank as u8))
            .then(|| Skip::of_job(format!("would move no data between ranks; the job has {cause}")))
    }
}
