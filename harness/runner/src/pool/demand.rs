//! Which workers the coming tasks need, so that they can be kept or started ahead.

use gin_api::{Case, Fault, Needs};
use gin_device::Edit;

use crate::plan::WorkerSpec;

/// Tasks with equal keys can follow each other in one group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupKey {
    pub spec: WorkerSpec,
    pub fault: Option<Fault>,
    /// The change to the library's headers with which cases' own kernels are compiled.
    pub edit: Option<Edit>,
}

/// What a task asks of its workers.
#[derive(Clone, Debug)]
pub struct Demand {
    pub key: GroupKey,
    /// They must have run nothing before.
    pub fresh: bool,
    /// They will run nothing afterwards.
    pub last: bool,
    /// It ends by closing a communicator, during which the next task can begin in another group.
    pub closes: bool,
    /// No other worker may be starting or ending meanwhile.
    pub undisturbed: bool,
}

impl Demand {
    pub fn shared(spec: WorkerSpec, fault: Option<Fault>) -> Self {
        Self {
            key: GroupKey { spec, fault, edit: None },
            fresh: false,
            last: false,
            closes: false,
            undisturbed: false,
        }
    }

    pub fn of(case: &Case, spec: &WorkerSpec, fault: Option<Fault>) -> Self {
        let Needs { own_worker, own_communicator, undisturbed, .. } = case.needs;
        Self {
            fresh: own_worker,
            last: own_worker,
            closes: own_communicator,
            undisturbed,
            ..Self::shared(spec.clone(), fault)
        }
    }
}

/// Those of `demands` that cannot take over the group of an earlier one without waiting for it.
pub fn needing_new_groups<'a>(
    demands: impl IntoIterator<Item = &'a Demand>,
) -> impl Iterator<Item = &'a Demand> {
    let mut open: Vec<&GroupKey> = Vec::new();
    // The group of the task before, if that is still closing a communicator.
    let mut closing = None;
    demands.into_iter().filter(move |demand| {
        let fitting = open.iter().position(|key| !demand.fresh && **key == demand.key);
        let inherited = fitting.map(|at| open.swap_remove(at));
        open.extend(closing.take());
        let kept = (!demand.fresh && !demand.last).then_some(&demand.key);
        if demand.closes {
            closing = kept;
        } else {
            open.extend(kept);
        }
        inherited.is_none()
    })
}
