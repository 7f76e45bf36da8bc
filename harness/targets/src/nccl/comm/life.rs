//! The calls that make one communicator from another, or put one out of use. A null configuration
//! stands for the parent's.

use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use anyhow::{Context, Result};
use gin_api::engine::Job;

use super::Communicator;
use crate::nccl::library::{CommHandle, Recovery, UniqueId};

const SHRINK_DEFAULT: c_int = 0;
const SHRINK_ABORT: c_int = 1;
const REVOKE_DEFAULT: c_int = 0;
const SUSPEND_MEM: c_int = 1;
/// The rank that `ncclCommGrow` takes from those who keep theirs.
const SAME_RANK: c_int = -1;

/// The id that the first rank of `job` has `make` write. Collective.
pub(super) fn shared_id(
    job: &dyn Job,
    make: impl FnOnce(&mut UniqueId) -> Result<()>,
) -> Result<UniqueId> {
    let (mut id, is_first) = (UniqueId([0; 128]), job.placement().rank == 0);
    if is_first {
        make(&mut id)?;
    }
    let from_first = job.all_gather(if is_first { &id.0 } else { &[] }).swap_remove(0);
    Ok(UniqueId(from_first[..].try_into()?))
}

impl Communicator {
    fn child(&self, handle: CommHandle, job: Arc<dyn Job>) -> Self {
        let child = Self::around(handle, self.library.clone(), self.gpu.clone(), job);
        Self { options: self.options, ..child }
    }

    fn recovery(&self) -> Result<Recovery> {
        self.library.recovery.context("the library lacks ncclCommRevoke or ncclCommGrow")
    }

    pub(super) fn split_off(&self, colour: i32, job: Arc<dyn Job>) -> Result<Self> {
        let (key, mut handle) = (job.placement().rank as i32, null_mut());
        // SAFETY: the communicator is live.
        let code = unsafe { (self.library.split)(self.handle, colour, key, &mut handle, null()) };
        self.check("ncclCommSplit", code).map(|()| self.child(handle, job))
    }

    pub(super) fn shrunk(
        &self,
        excluded: &[usize],
        aborts: bool,
        job: Arc<dyn Job>,
    ) -> Result<Self> {
        if excluded.contains(&self.job.placement().rank) {
            return Self::connect(self.library.clone(), self.gpu.clone(), job, &self.options);
        }
        // In step with the excluded ranks, who share an id.
        job.barrier();
        let mut excluded = Vec::from_iter(excluded.iter().map(|&rank| rank as c_int));
        let (count, mut handle) = (excluded.len() as c_int, null_mut());
        let (shrink, flags) =
            (self.library.shrink, if aborts { SHRINK_ABORT } else { SHRINK_DEFAULT });
        // SAFETY: the communicator is live, and the list has `count` ranks, which the library may sort.
        let code = unsafe {
            shrink(self.handle, excluded.as_mut_ptr(), count, &mut handle, null(), flags)
        };
        self.check("ncclCommShrink", code).map(|()| self.child(handle, job))
    }

    pub(super) fn grown(&self, is_new: bool, job: Arc<dyn Job>) -> Result<Self> {
        let Recovery { unique_id, grow, .. } = self.recovery()?;
        // SAFETY: the communicator is live, and the call only writes the id.
        let make =
            |id: &mut _| self.check("ncclCommGetUniqueId", unsafe { unique_id(self.handle, id) });
        let id = shared_id(&*job, make)?;
        let (rank, ranks) = (job.placement().rank as c_int, job.placement().ranks as c_int);
        let id = (is_new || rank == 0).then_some(&id);
        let (parent, rank) = if is_new { (null_mut(), rank) } else { (self.handle, SAME_RANK) };
        let mut handle = null_mut();
        // SAFETY: the parent is live or null, and every rank passes the same count.
        let code = unsafe { grow(parent, ranks, id, rank, &mut handle, null()) };
        self.check("ncclCommGrow", code).map(|()| self.child(handle, job))
    }

    pub(super) fn revoke_now(&self) -> Result<()> {
        let revoke = self.recovery()?.revoke;
        // SAFETY: the communicator is live.
        self.check("ncclCommRevoke", unsafe { revoke(self.handle, REVOKE_DEFAULT) })
    }

    pub(super) fn suspend_briefly(&self) -> Result<()> {
        let calls = self.library.suspension.context("the library has no ncclCommSuspend")?;
        // SAFETY: the communicator is live, and launches are synchronous.
        self.check("ncclCommSuspend", unsafe { (calls.suspend)(self.handle, SUSPEND_MEM) })?;
        // SAFETY: the communicator is live.
        self.check("ncclCommResume", unsafe { (calls.resume)(self.handle) })
    }
}
