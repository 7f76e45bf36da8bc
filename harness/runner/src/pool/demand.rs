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
    /// No other worker may be starting or ending meanwhile.
    pub undisturbed: bool,
}

impl Demand {
    pub fn shared(spec: WorkerSpec, fault: Option<Fault>) -> Self {
        Self {
            key: GroupKey { spec, fault, edit: None },
            fresh: false,
            last: false,
            undisturbed: false,
        }
    }

    pub fn of(case: &Case, spec: &WorkerSpec, fault: Option<Fault>) -> Self {
        let Needs { own_worker, undisturbed, .. } = case.needs;
        Self {
            fresh: own_worker,
            last: own_worker,
            undisturbed,
            ..Self::shared(spec.clone(), fault)
        }
    }
}

/// Those of `demands` that cannot take over the group of an earlier one.
pub fn needing_new_groups<'a>(
    demands: impl IntoIterator<Item = &'a Demand>,
) -> impl Iterator<Item = &'a Demand> {
    let mut open: Vec<&GroupKey> = Vec::new();
    demands.into_iter().filter(move |demand| {
        if demand.fresh {
            return true;
        }
        let inherited =
            open.iter().position(|key| **key == demand.key).map(|at| open.swap_remove(at));
        open.extend((!demand.last).then_some(&demand.key));
        inherited.is_none()
    })
}
