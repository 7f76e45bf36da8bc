//! The cases of NVSHMEM's API. A rank is a PE.

pub(crate) mod atomic;
mod barrier;
mod cached;
pub(crate) mod order;
mod queue_pair;
mod ring;
pub(crate) mod scalar;
pub(crate) mod scene;
mod signal;
mod stream;
mod strided;
mod transfer;
mod wait;

use gin_api::{Api, Case, Coop, Setting, Test};

use crate::scenario::{COOPS, worded};

pub fn cases() -> Vec<Case> {
    let groups = [
        transfer::cases,
        scalar::cases,
        strided::cases,
        signal::cases,
        wait::cases,
        cached::cases,
        atomic::cases,
        order::cases,
        barrier::cases,
        queue_pair::cases,
        ring::cases,
        stream::cases,
    ];
    groups.iter().flat_map(|group| group()).collect()
}

/// The case `shmem::NAME`.
fn case(name: &str, summary: &str) -> Case {
    Case::new(worded(format!("shmem::{name}")), worded(summary.into())).of_api(Api::Shmem)
}

/// Has NVSHMEM make its heap of the smallest parts, so that a case can reach an edge between two.
fn with_small_parts(case: Case) -> Case {
    let bytes = gin_api::shmem::HEAP_PART_BYTES as i64;
    case.setting(Setting::Forced("NVSHMEM_CUMEM_GRANULARITY", bytes))
}

/// The values of a sweep named `by`: a thread, a warp and a block.
const EACH_COOP: [u64; 3] = [0, 1, 2];
/// Those of a sweep that stands for a `bool`.
const BOTH: [u64; 2] = [0, 1];

fn by(t: &Test) -> Coop {
    COOPS[t.param("by") as usize]
}

fn is(t: &Test, sweep: &str) -> bool {
    t.param(sweep) != 0
}

/// Who makes a call, as an id or a summary names it.
fn name_of(by: Coop) -> &'static str {
    match by {
        Coop::Thread => "thread",
        Coop::Warp => "warp",
        Coop::Block => "block",
    }
}

/// The low `bytes` bytes of each of `values`.
pub(crate) fn packed(values: impl IntoIterator<Item = u64>, bytes: u64) -> Vec<u8> {
    values.into_iter().flat_map(|it| it.to_le_bytes().into_iter().take(bytes as usize)).collect()
}
