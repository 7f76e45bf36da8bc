//! Which tasks need a crew of their own.

use gin_runner::plan::WorkerSpec;
use gin_runner::roster::{Booking, needing_crews};

#[test]
fn a_crew_outlives_other_kinds_and_lone_cases_but_not_a_predicted_failure() {
    let of =
        |node_size| Booking::shared(WorkerSpec { node_size, settings: Default::default() }, None);
    let (lone, failing) =
        (Booking { fresh: true, last: true, ..of(1) }, Booking { last: true, ..of(1) });
    let bookings = [of(1), of(2), of(1), lone, of(1), failing, of(1), of(2)];
    let place =
        |booking: &Booking| bookings.iter().position(|it| std::ptr::eq(it, booking)).unwrap();
    assert_eq!(needing_crews(&bookings).map(place).collect::<Vec<_>>(), [0, 1, 3, 6]);
}
