//! One rank's state while it runs a case: what it has made, and what it has found.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use gin_nic::faults::Condition;

use crate::job::{Activity, Job};
use crate::model::cell_model::CellModel;
use crate::model::image::Image;
use crate::model::reported::Reported;
use crate::model::session::OpenSession;
use crate::model::transcript::Action;
use crate::target::{Comm, GinHost, GraphId, Target};
use crate::{
    Backend, CommOptions, DevComm, Param, Placement, Score, Support, Timing, Window, number_in,
};

/// The furthest that a case's steps have sent anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    #[default]
    Nowhere,
    OwnRank,
    OtherRank,
}

pub(crate) fn disconnected() -> anyhow::Error {
    anyhow!("there is no communicator")
}

/// Methods that make or release something are collective. Whatever a case leaves is released
/// after it.
pub struct Test<'a> {
    pub(crate) target: &'a dyn Target,
    pub(crate) job: Arc<dyn Job>,
    pub(crate) comm: &'a mut Option<Box<dyn Comm>>,
    pub(crate) seed: u64,
    pub(crate) images: Vec<Image>,
    pub(crate) windows: Vec<Window>,
    pub(crate) signal_windows: Vec<Window>,
    pub(crate) dev_comms: Vec<DevComm>,
    pub(crate) graphs: Vec<GraphId>,
    /// Set once the case has used NVSHMEM's API.
    pub(crate) shmem: Option<OpenSession>,
    pub(crate) cells: CellModel,
    pub(crate) point: Vec<Param>,
    pub(crate) allocations_made: u64,
    pub(crate) abandoned: bool,
    pub(crate) score: Score,
    pub(crate) findings: Reported,
    pub(crate) support: Support,
    pub(crate) skipped: Option<crate::Skip>,
    pub(crate) most_contexts: Option<usize>,
    /// With fewer, the case skips.
    pub(crate) least_contexts: usize,
    pub(crate) reach: Reach,
    /// What has been done so far, in a rehearsal.
    pub(crate) transcript: Rc<RefCell<Option<Vec<Action>>>>,
}

impl<'a> Test<'a> {
    pub(crate) fn new(
        target: &'a dyn Target,
        job: Arc<dyn Job>,
        comm: &'a mut Option<Box<dyn Comm>>,
        seed: u64,
    ) -> Self {
        Self {
            target,
            job,
            comm,
            seed,
            images: Vec::new(),
            windows: Vec::new(),
            signal_windows: Vec::new(),
            dev_comms: Vec::new(),
            graphs: Vec::new(),
            shmem: None,
            cells: CellModel::default(),
            point: Vec::new(),
            allocations_made: 0,
            abandoned: false,
            score: Score::default(),
            findings: Reported::default(),
            support: Support::default(),
            skipped: None,
            most_contexts: None,
            least_contexts: 0,
            reach: Reach::default(),
            transcript: Rc::default(),
        }
    }

    pub fn placement(&self) -> &Placement {
        self.job.placement()
    }

    pub fn rank(&self) -> usize {
        self.placement().rank
    }

    pub fn ranks(&self) -> usize {
        self.placement().ranks
    }

    /// The distance to [`Test::next`]: 1, or where only rails can be connected, the size of a node.
    pub fn stride(&self) -> usize {
        if self.support.full_connection { 1 } else { self.placement().node_size }
    }

    /// The rank that this one produces for.
    pub fn next(&self) -> usize {
        (self.rank() + self.stride()) % self.ranks()
    }

    /// The rank that this one consumes from.
    pub fn prev(&self) -> usize {
        (self.rank() + self.ranks() - self.stride()) % self.ranks()
    }

    /// A generator's seed that is the same on every rank.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// # Panics
    /// If the case has no sweep of that name.
    pub fn param(&self, name: &str) -> u64 {
        let found = self.point.iter().find(|param| param.name == name);
        found.unwrap_or_else(|| panic!("the case has no sweep named {name}")).value
    }

    /// The current point of the sweeps, such as `bytes=4097`.
    pub fn params(&self) -> String {
        self.point.iter().map(Param::to_string).collect::<Vec<_>>().join(" ")
    }

    /// The backend that `NCCL_GIN_TYPE` asks for.
    pub fn requested_backend(&self) -> Option<Backend> {
        let number = number_in(&std::env::var("NCCL_GIN_TYPE").ok()?)?;
        number.try_into().ok().filter(|&backend| backend != -1).map(Backend)
    }

    /// GIN's host API on the communicator, for its queries.
    pub fn gin_host(&mut self) -> Result<&mut dyn GinHost> {
        self.comm()?.gin().context("this target does not have GIN")
    }

    /// The communicator, for its asynchronous error.
    pub fn comm(&mut self) -> Result<&mut (dyn Comm + 'static)> {
        self.comm.as_deref_mut().ok_or_else(disconnected)
    }

    /// Whether a check has failed on this rank.
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    pub fn host_barrier(&self) {
        self.transcribe(|| Action::Meet);
        self.job.barrier();
    }

    /// How long a case should wait on the host for something: `wanted`, or in a rehearsal not at all.
    pub fn patience(&self, wanted: Duration) -> Duration {
        if self.transcript.borrow().is_some() { Duration::ZERO } else { wanted }
    }

    /// Every rank's bytes, by rank.
    pub fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        self.job.all_gather(mine)
    }

    pub fn report_timing(&mut self, timing: Timing) {
        self.score.timings.push(timing);
    }

    /// How long the device takes for a plain copy of `bytes` bytes from the host.
    pub fn time_copy(&self, bytes: u64) -> Result<Duration> {
        self.target.time_copy(bytes)
    }

    pub fn set_nic(&self, condition: Condition) {
        self.transcribe(|| Action::SetNic(condition));
        self.job.set_nic_condition(condition);
    }

    pub(crate) fn doing(&self, what: &str) {
        self.job.doing(Activity { params: self.params(), ..Activity::new(what) });
    }

    /// Releases every graph, devComm, window and allocation.
    pub fn release_all(&mut self) -> Result<()> {
        self.host_barrier();
        self.set_nic(Condition::Healthy);
        self.end_session()?;
        while let Some(graph) = self.graphs.pop() {
            self.doing("destroying a graph");
            self.gin_host()?.destroy_graph(graph)?;
        }
        while let Some(&gin) = self.dev_comms.last() {
            self.scrub(gin)?;
            self.destroy(gin)?;
        }
        while let Some(&window) = self.windows.last() {
            self.deregister(window)?;
        }
        self.doing("freeing memory");
        while let Some(image) = self.images.pop() {
            self.transcribe(|| Action::Free(image.allocation.serial));
            self.comm()?.free(image.allocation.address)?;
        }
        Ok(())
    }

    /// Releases everything and replaces the communicator.
    pub fn reconnect(&mut self) -> Result<()> {
        self.release_all()?;
        self.transcribe(|| Action::Reconnect);
        self.doing("destroying the communicator");
        self.comm.take().ok_or_else(disconnected)?.close()?;
        self.doing("creating a communicator");
        *self.comm = Some(self.target.connect(self.job.clone(), &CommOptions::default())?);
        Ok(())
    }

    /// Says that the communicator is past use and cannot be closed, so the worker ends after this
    /// case. Only for a case with its own worker or communicator, or one that has failed.
    pub fn abandon(&mut self) {
        self.abandoned = true;
    }

    /// What the library supports here.
    pub fn support(&self) -> Support {
        self.support
    }
}
