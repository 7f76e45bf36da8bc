//! Which tasks need a group of their own.

use gin_runner::plan::WorkerSpec;
use gin_runner::pool::demand::{Demand, needing_new_groups};

#[test]
fn a_group_outlives_other_kinds_and_lone_cases_but_not_a_predicted_failure() {
    let of = |node_size| {
        Demand::shared(WorkerSpec { node_size, settings: Default::default(), log: &[] }, None)
    };
    let (lone, failing) =
        (Demand { fresh: true, last: true, ..of(1) }, Demand { last: true, ..of(1) });
    let demands = [of(1), of(2), of(1), lone, of(1), failing, of(1), of(2)];
    let place = |demand: &Demand| demands.iter().position(|it| std::ptr::eq(it, demand)).unwrap();
    assert_eq!(needing_new_groups(&demands).map(place).collect::<Vec<_>>(), [0, 1, 3, 6]);
}

#[test]
fn tasks_that_close_a_communicator_take_turns_in_two_groups() {
    let spec = WorkerSpec { node_size: 1, settings: Default::default(), log: &[] };
    let shared = Demand::shared(spec, None);
    let demands = [false, true, true, true, false, true, false]
        .map(|closes| Demand { closes, ..shared.clone() });
    let place = |demand: &Demand| demands.iter().position(|it| std::ptr::eq(it, demand)).unwrap();
    assert_eq!(needing_new_groups(&demands).map(place).collect::<Vec<_>>(), [0, 2]);
}
