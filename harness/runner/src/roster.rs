//! Which workers the coming tasks need, so that they can be kept or started ahead.

use gin_api::{Case, Fault, Needs};

use crate::plan::WorkerSpec;

/// Tasks of one kind can follow each other in one crew.
pub type Kind = (WorkerSpec, Option<Fault>);

/// What a task asks of its workers.
#[derive(Clone, Debug)]
pub struct Booking {
    pub kind: Kind,
    /// They must have run nothing before.
    pub fresh: bool,
    /// They will run nothing afterwards.
    pub last: bool,
    /// No other worker may be starting or ending meanwhile.
    pub undisturbed: bool,
    /// It leaves a communicator behind in them.
    pub litters: bool,
}

impl Booking {
    pub fn shared(spec: WorkerSpec, fault: Option<Fault>) -> Self {
        let [fresh, last, undisturbed, litters] = [false; 4];
        Self { kind: (spec, fault), fresh, last, undisturbed, litters }
    }

    pub fn of(case: &Case, spec: &WorkerSpec, fault: Option<Fault>) -> Self {
        let Needs { own_worker: alone, own_communicator: litters, undisturbed, .. } = case.needs;
        Self { kind: (spec.clone(), fault), fresh: alone, last: alone, undisturbed, litters }
    }
}

/// Those of `bookings` that cannot take over the crew of an earlier one.
pub fn needing_crews<'a>(
    bookings: impl IntoIterator<Item = &'a Booking>,
) -> impl Iterator<Item = &'a Booking> {
    let mut open: Vec<&Kind> = Vec::new();
    bookings.into_iter().filter(move |booking| {
        if booking.fresh {
            return true;
        }
        let inherited =
            open.iter().position(|kind| **kind == booking.kind).map(|at| open.swap_remove(at));
        open.extend((!booking.last).then_some(&booking.kind));
        inherited.is_none()
    })
}
