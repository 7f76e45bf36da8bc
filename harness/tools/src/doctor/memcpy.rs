//! `doctor --copy` between NUMA nodes. A page lies on the node of the CPU that first touched it.

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use gin_device::copies::{Copied, pattern};
use gin_provider::facts::{Machine, NumaNode};
use rustix::thread::{CpuSet, sched_setaffinity};

const COPIES: usize = 5;

fn move_to(node: &NumaNode) {
    let mut cpus = CpuSet::new();
    node.cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| cpus.set(cpu));
    // A node outside the job's CPUs is measured from wherever the thread is.
    let _ = sched_setaffinity(None, &cpus);
}

/// The best rate of a few copies, each started together with the other users of `start`.
fn pull(from: &NumaNode, to: &NumaNode, bytes: u64, start: &Barrier) -> Result<f64> {
    move_to(from);
    let source = pattern(from.id, bytes);
    move_to(to);
    let mut destination: Vec<u8> = source.iter().map(|byte| !byte).collect();
    let time = |_| {
        start.wait();
        let began = Instant::now();
        std::hint::black_box(&mut destination).copy_from_slice(&source);
        bytes as f64 / began.elapsed().as_nanos().max(1) as f64
    };
    let best = (0..COPIES).map(time).fold(0.0, f64::max);
    ensure!(
        destination == source,
        "a copy from cpu{} to cpu{} delivered wrong data",
        from.id,
        to.id
    );
    Ok(best)
}

/// The sum of the rates of `routes`, all at once.
fn together(routes: &[(&NumaNode, &NumaNode)], bytes: u64) -> Result<f64> {
    let start = &Barrier::new(routes.len());
    thread::scope(|scope| {
        let threads: Vec<_> = routes
            .iter()
            .map(|&(from, to)| scope.spawn(move || pull(from, to, bytes, start)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("a copy panicked"))?)
            .sum()
    })
}

pub fn time_host_copies(machine: &Machine, sizes: &[u64]) -> Result<Vec<Copied>> {
    let nodes = || machine.locality.nodes.iter().filter(|node| !node.cpus.is_empty());
    let mut results = Vec::new();
    for (from, to) in nodes().flat_map(|from| nodes().map(move |to| (from, to))) {
        for &bytes in sizes {
            let (one_way, both_ways) =
                (together(&[(from, to)], bytes)?, together(&[(from, to), (to, from)], bytes)?);
            let [from, to] = [from, to].map(|node| format!("cpu{}", node.id));
            results.push(Copied { from, to, bytes, one_way, both_ways });
        }
    }
    Ok(results)
}
