//! The analysis and the schedules together, on a simulated job.

mod fuzzed;
mod inquiry;
mod legal;
mod machine;
mod memory_map;
mod mistakes;
mod program;
mod replays;
mod session;

use itertools::Itertools;

use crate::check::finding::{Finding, Mistake};
use program::Program;

/// Each schedule twice, with different timings and slow ranks.
const SEEDS: std::ops::Range<u64> = 0..6;

/// What each rank does, given its program so far, which knows its rank.
fn job(ranks: u32, write: impl Fn(&mut Program)) -> Vec<Program> {
    let of_rank = |rank| {
        let mut program = Program::new(rank, ranks);
        write(&mut program);
        program
    };
    (0..ranks).map(of_rank).collect()
}

#[track_caller]
fn assert_legal(write: impl Fn(&mut Program)) {
    for (ranks, seed) in [2, 4].into_iter().cartesian_product(SEEDS) {
        let run = machine::run(&job(ranks, &write), seed);
        assert_eq!(run.outcome.findings, [], "{ranks} ranks, seed {seed}");
        assert!(run.has_ended && run.outcome.requests > 0, "{ranks} ranks, seed {seed}");
    }
}

/// Every run of the schedule that `check` takes first must find `mistake`, and no other kind. Gives
/// the finding of one on 2 ranks.
#[track_caller]
fn assert_found(mistake: Mistake, write: impl Fn(&mut Program)) -> Finding {
    let find = |(ranks, seed)| {
        let findings = machine::run(&job(ranks, &write), seed).outcome.findings;
        let is_of_kind = findings.iter().all(|it| it.mistake.kind() == mistake.kind());
        let found = findings.iter().find(|it| it.mistake == mistake && is_of_kind);
        found.cloned().unwrap_or_else(|| panic!("{ranks} ranks, seed {seed}: {findings:#?}"))
    };
    [4, 2].into_iter().cartesian_product([1, 4, 7]).map(find).collect_vec().pop().unwrap()
}
