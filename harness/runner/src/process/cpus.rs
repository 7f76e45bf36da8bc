//! The CPUs that workers may use.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// A worker has about this many threads that spin. Where a host has that many CPUs for each rank,
/// the soft NIC's and the proxy's threads spin for a while before they sleep.
pub const CPUS_WANTED: usize = 4;

/// Launchers bind a rank to one core, where a worker's spinning threads would starve each other.
/// Gives how many CPUs this thread and its children may then use.
pub fn widen_affinity() -> usize {
    if sched_getaffinity(None).is_ok_and(|cpus| (cpus.count() as usize) < CPUS_WANTED) {
        let mut all = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
        // The kernel narrows this to the job's cgroup; a refusal only costs speed.
        let _ = sched_setaffinity(None, &all);
    }
    std::thread::available_parallelism().map_or(1, usize::from)
}
