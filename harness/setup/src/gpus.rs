//! Choosing each rank's GPU.

use std::collections::HashSet;

use crate::settle::Software;

/// The ranks of a host take its GPUs in turn. Says also whether any GPU is taken twice.
pub(crate) fn assign_gpus(software: &[Software], hosts: &[usize]) -> (Vec<usize>, bool) {
    let (mut ranks_seen, mut in_use, mut shared) = (vec![0; hosts.len()], HashSet::new(), false);
    let mut taken = vec![0; hosts.len()];
    for (rank, &host) in hosts.iter().enumerate() {
        let Some((gpus, _)) = &software[rank].gpus else { continue };
        taken[rank] = ranks_seen[host] % gpus.len();
        ranks_seen[host] += 1;
        shared |= !in_use.insert((host, &gpus[taken[rank]].bus_id));
    }
    (taken, shared)
}
