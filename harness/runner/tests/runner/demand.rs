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
