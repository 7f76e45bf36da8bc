//! What the plan for a large job spends. Each planned case's own body runs as rank 0.

use std::collections::HashMap;
use std::time::Duration;

use gin_api::budget::{MEMORY_BYTES, QUEUE_PAIRS};
use gin_api::engine::transcript::Action;
use gin_api::{Connection, Feature, Placement, Support};
use gin_runner::plan::budget::default_deadline;
use gin_runner::plan::select::Selection;
use gin_runner::plan::topology::Topology;
use gin_runner::plan::{Capabilities, plan};
use gin_worker::rehearsal::Rehearsal;

const RANKS: usize = 1024;

/// The most memory and queue pairs, counted as GDAKI would: one for each context and peer, or three
/// with counters.
fn peaks(actions: &[Action], node_size: usize) -> (u64, u64) {
    let (mut held, mut most_bytes, mut most_pairs) = (HashMap::new(), 0, 0);
    for action in actions {
        match action {
            Action::Allocate { allocation, bytes } => _ = held.insert(allocation, bytes),
            Action::Free(allocation) => _ = held.remove(allocation),
            Action::CreateDevComm(_, asked) => {
                let peers = match asked.connection {
                    Connection::None => 0,
                    Connection::Neighbours => 2,
                    Connection::Rail | Connection::Stride => RANKS / node_size - 1,
                    Connection::Full | Connection::Forced => RANKS - 1,
                };
                let each = if asked.counters + asked.ownCounters > 0 { 3 } else { 1 };
                most_pairs = most_pairs.max(asked.contexts as u64 * peers as u64 * each);
            }
            _ => {}
        }
        most_bytes = most_bytes.max(held.values().copied().sum());
    }
    (most_bytes, most_pairs)
}

#[test]
fn the_plan_for_1024_ranks_stays_within_the_budget() {
    let hosts: Vec<_> = (0..RANKS).map(|rank| rank / 8).collect();
    let topology = Topology { natural_nodes: hosts.clone(), hosts, ..Topology::default() };
    let lacks = [Feature::SoftNic, Feature::Channel]
        .map(|it| (it, gin_api::Skip::of_library(format!("needs {it}"))))
        .into();
    let (cases, capabilities) =
        (gin_cases::all(), Capabilities { topology, lacks, ..Capabilities::default() });
    let (mut ran, mut over_budget) = (Vec::new(), Vec::new());
    for planned in plan(&cases, &Selection::default(), &capabilities) {
        let id = planned.case.id;
        let node_size = match planned.worker {
            Ok(worker) => worker.node_size,
            Err(reason) => {
                over_budget.extend(reason.reason.contains("the budget").then_some(id));
                continue;
            }
        };
        let placement = Placement { rank: 0, ranks: RANKS, node_size, host_stride: 8 };
        let rehearsal = Rehearsal::of(planned.case, placement, Support::default()).unwrap();
        let (bytes, pairs) = peaks(&rehearsal.actions, node_size);
        assert!(bytes <= MEMORY_BYTES, "{id} takes {bytes} bytes");
        assert!(pairs <= QUEUE_PAIRS as u64, "{id} takes {pairs} queue pairs");
        match rehearsal.skipped {
            Some(reason) => over_budget.extend(reason.contains("the budget").then_some(id)),
            None => ran.push(id),
        }
    }
    assert_eq!(
        over_budget,
        [
            "context::deep_ep",
            "window::far_put",
            "window::far_put_value",
            "window::far_get",
            "window::far_va_signal"
        ]
    );
    let mut core = cases.iter().filter(|case| case.alias.is_some());
    assert_eq!(core.find(|case| !ran.contains(&case.id)).map(|case| case.id), None);
}

#[test]
fn the_default_deadline_grows_only_for_large_jobs() {
    let deadlines = [2, 64, RANKS].map(default_deadline);
    assert_eq!(deadlines, [60, 60, 540].map(Duration::from_secs));
}
