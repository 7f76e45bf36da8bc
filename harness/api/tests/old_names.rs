//! Names that cases and targets outside this repository may still use.

#![allow(deprecated)]

use gin_api::Drill::*;
use gin_api::target::Program;
use gin_api::{Drill, Entry, Span, TimedLoop};
use gin_kernels::abi::{Code, Step};

const _: fn(&mut Entry, Drill, Span) -> &mut Entry = Entry::drilled;

#[test]
fn a_drill_is_a_timed_loop() {
    let step = Step { code: Code::Drill, drill: Pong, ..Step::default() };
    let program = Program { steps: vec![step], block_ends: vec![1], threads: 64 };
    assert!(matches!(program.steps[0], Step { code: Code::TimedLoop, drill: TimedLoop::Pong, .. }));
    assert!(matches!(program.steps[0], Step { code: Code::Drill, drill: Drill::Pong, .. }));
    assert!(program.communicates());
}
