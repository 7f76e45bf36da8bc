//! What the plan for a large job spends. Each planned case's own body runs as rank 0.

mod meter;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gin_api::budget::{MEMORY_BYTES, QUEUE_PAIRS};
use gin_api::target::Target;
use gin_api::{Feature, Placement, Test};
use gin_runner::plan::budget::default_deadline;
use gin_runner::plan::select::Selection;
use gin_runner::plan::topology::Topology;
use gin_runner::plan::{Capabilities, plan};

use crate::meter::{Echo, Meter};

const RANKS: usize = 1024;

#[test]
fn the_plan_for_1024_ranks_stays_within_the_budget() {
    let hosts: Vec<_> = (0..RANKS).map(|rank| rank / 8).collect();
    let topology = Topology { natural_nodes: hosts.clone(), hosts, ..Topology::default() };
    let lacks = [Feature::SoftNic, Feature::Channel].map(|it| (it, format!("needs {it}"))).into();
    let (cases, capabilities) =
        (gin_cases::all(), Capabilities { topology, lacks, ..Capabilities::default() });
    let (mut ran, mut over_budget) = (Vec::new(), Vec::new());
    for planned in plan(&cases, &Selection::default(), &capabilities) {
        let id = planned.case.id;
        let node_size = match planned.worker {
            Ok(worker) => worker.node_size,
            Err(reason) => {
                over_budget.extend(reason.contains("the budget").then_some(id));
                continue;
            }
        };
        let job = Arc::new(Echo(Placement { rank: 0, ranks: RANKS, node_size, host_stride: 8 }));
        let meter = Meter::default();
        let mut comm = Some(meter.connect(job.clone()).unwrap());
        let mut test = Test::new(&meter, job, &mut comm, 1);
        test.perform(planned.case).unwrap_or_else(|error| panic!("{id}: {error:#}"));
        let (bytes, pairs) = (meter.0.bytes.load(Relaxed), meter.0.queue_pairs.load(Relaxed));
        assert!(bytes <= MEMORY_BYTES, "{id} takes {bytes} bytes");
        assert!(pairs <= QUEUE_PAIRS as u64, "{id} takes {pairs} queue pairs");
        match test.skipped() {
            Some(reason) => over_budget.extend(reason.contains("the budget").then_some(id)),
            None => ran.push(id),
        }
    }
    assert_eq!(over_budget, ["context::deep_ep"]);
    let mut core = cases.iter().filter(|case| case.alias.is_some());
    assert_eq!(core.find(|case| !ran.contains(&case.id)).map(|case| case.id), None);
}

#[test]
fn the_default_deadline_grows_only_for_large_jobs() {
    let deadlines = [2, 64, RANKS].map(default_deadline);
    assert_eq!(deadlines, [60, 60, 540].map(Duration::from_secs));
}
