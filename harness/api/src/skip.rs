//! Finding, while a case runs, that it cannot test anything here.

use std::fmt;

use anyhow::Result;
use gin_kernels::abi::{BarrierKind, Code, Step, Team, TimedLoop};
use serde::{Deserialize, Serialize};

use crate::Test;

/// Why a case does not run. As an error it ends a case's body, and is no failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skip {
    pub reason: String,
    pub cause: SkipCause,
}

/// What would have to change for a case to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SkipCause {
    /// The release or the backend does not have what the case is about. A healthy system has these.
    Library,
    /// The job's settings, hosts or ranks rule it out.
    Job,
}

impl Skip {
    pub fn of_library(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), cause: SkipCause::Library }
    }

    pub fn of_job(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), cause: SkipCause::Job }
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Skip {}

/// The furthest that a case's steps have sent anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    #[default]
    Nowhere,
    OwnRank,
    OtherRank,
}

impl Test<'_> {
    /// An error that makes the case a skip when its body returns it. Every rank must do so at the
    /// same point.
    pub fn skip<T>(&self, reason: impl Into<String>) -> Result<T> {
        Err(Skip::of_job(reason).into())
    }

    /// As [`Test::skip`], where it is the release or the backend that lacks something. A run that
    /// requires a whole set of cases still passes.
    pub fn skip_unsupported<T>(&self, reason: impl Into<String>) -> Result<T> {
        Err(Skip::of_library(reason).into())
    }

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
            (Code::Exit, _) | (Code::TimedLoop, TimedLoop::Alltoall) => Some(ranks > 1),
            (Code::Put | Code::PutValue | Code::Signal | Code::Get | Code::Store, _)
            | (Code::Atomic | Code::GetScalar | Code::TimedLoop | Code::Peer, _) => {
                Some(step.peer != own_place(step.team) as i32)
            }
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
