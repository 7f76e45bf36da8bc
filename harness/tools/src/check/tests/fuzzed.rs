//! Properties on the fuzzer's programs. Its model of the contract reads data at the first moment that
//! it must be there, and overwrites a source at the first moment that it may.

use fastrand::Rng;
use gin_api::engine::transcript::Action;
use gin_kernels::abi::{CellKind, Code, Fence, Place, Step, Strength};
use gin_nic::gate::Transfer::Put;
use gin_preload::check::event::AccessKind;
use gin_worker::Generated;
use gin_worker::rehearsal::Rehearsal;

use crate::check::finding::Kind;
use crate::check::spans::bytes_at;
use crate::check::tests::machine;
use crate::check::tests::program::{Op, Program, Signal};
use crate::fuzz::generate;

const PROGRAMS: u64 = 60;
/// The sites of barriers, above those of the other steps.
const BARRIERS: u32 = 10_000;

fn programs(seed: u64) -> Vec<Program> {
    let ranks = 2 + seed as usize % 3;
    let case = generate(seed, ranks, |_| true).into_case();
    let of_rank = |(rank, rehearsal): (usize, Rehearsal)| {
        let mut program = Program::new(rank as u32, ranks as u32);
        let windows = Vec::from_iter(rehearsal.actions.iter().filter_map(|action| match action {
            Action::Register { handle, .. } => Some(*handle),
            _ => None,
        }));
        // A later launch is the suite's own audit of the cells.
        let calls = rehearsal.actions.iter().find_map(|action| match action {
            Action::Launch(launch) => Some(launch.blocks.iter().flatten()),
            _ => None,
        });
        for (index, call) in calls.into_iter().flatten().enumerate() {
            program.site = Some((rank * 1000 + index) as u32);
            add(&mut program, &call.step, &windows);
        }
        program
    };
    Rehearsal::of_job(&case, ranks, seed).unwrap().into_iter().enumerate().map(of_rank).collect()
}

fn add(program: &mut Program, step: &Step, windows: &[u64]) {
    let bytes = |place: Place| {
        let window = windows.iter().position(|&it| it == place.window).unwrap();
        bytes_at((window as u64) << 27 | place.offset, step.bytes)
    };
    let (peer, id) = (step.peer as u32, step.cell.index as u32);
    let signal = match step.cell.kind {
        CellKind::None => Signal::None,
        _ if step.add => Signal::Add(id, step.value),
        _ if step.strength == Strength::Weak => Signal::Weak(id),
        _ => Signal::Strong(id),
    };
    program.context = step.context;
    program.counter = (step.counter.kind == CellKind::Counter).then_some(step.counter.index as u32);
    match step.code {
        Code::Put => program.put(peer, &bytes(step.dst), &bytes(step.src), signal),
        Code::Signal => program.signal(peer, signal),
        Code::Get if step.bytes == 0 => {}
        Code::Get => program.get(peer, &bytes(step.dst), &bytes(step.src)),
        Code::Flush => program.flush(),
        Code::Wait if step.cell.kind == CellKind::Counter => program.wait_counter(id, step.value),
        Code::Wait => program.wait(id, step.value),
        Code::Verify => program.load(&bytes(step.dst)),
        Code::Fill => program.store(&bytes(step.dst)),
        Code::Barrier => {
            program.site = Some(BARRIERS + step.fence as u32);
            program.barrier(matches!(step.fence, Fence::Put | Fence::PutAndGet));
            if matches!(step.fence, Fence::Get | Fence::PutAndGet) {
                program.flush();
            }
        }
        other => panic!("the fuzzer has a new step, {other:?}"),
    }
}

/// The places of the ops of which `is_it` holds, by rank.
fn places(programs: &[Program], is_it: impl Fn(&Op) -> bool) -> Vec<(usize, usize)> {
    let ops = programs
        .iter()
        .enumerate()
        .flat_map(|(rank, it)| it.ops.iter().enumerate().map(move |(at, op)| (rank, at, op)));
    ops.filter(|(.., (_, op))| is_it(op)).map(|(rank, at, _)| (rank, at)).collect()
}

/// Moves a random access of `kind` to where `to` says, and asserts that it is then found as `found`.
fn assert_moves_are_found(kind: AccessKind, found: Kind, to: impl Fn(&[(u32, Op)], &Op) -> usize) {
    let mut tried = 0;
    for seed in 0..PROGRAMS {
        let mut programs = programs(seed);
        let accesses = places(&programs, |op| matches!(op, Op::Access(it, _) if *it == kind));
        let Some((rank, at)) = Rng::with_seed(seed).choice(accesses) else { continue };
        let ops = &mut programs[rank].ops;
        let (site, op) = ops.remove(at);
        ops.insert(to(&ops[..at], &op), (site, op));
        // All kernels are under way before any ends, so no host could have ordered them.
        let meet_late = |program: &mut Program| {
            program.ops.insert(0, (0, Op::Flush { context: 0 }));
            (program.context, program.site) = (0, Some(BARRIERS));
            program.barrier(false);
        };
        programs.iter_mut().for_each(meet_late);
        let findings = machine::run(&programs, 1 + 3 * seed).outcome.findings;
        let is_blamed =
            findings.iter().all(|it| it.sides[0].site.is_some_and(|it| it.offset == site));
        let kinds: Vec<_> = findings.iter().map(|it| it.mistake.kind()).collect();
        assert!(kinds == [found] && is_blamed, "program {seed}, site {site}: {findings:#?}");
        tried += 1;
    }
    assert!(tried > PROGRAMS / 2);
}

#[test]
fn a_legal_program_ends_with_the_right_data_and_no_finding() {
    for seed in 0..PROGRAMS {
        let programs = programs(seed);
        for schedule in 0..3 {
            let run = machine::run(&programs, 3 * seed + schedule);
            assert_eq!(run.outcome.findings, [], "program {seed}, schedule {schedule}");
            assert!(run.has_ended && run.collisions == 0, "program {seed}, schedule {schedule}");
            assert!(
                schedule == 2 || run.took.as_millis() < 600,
                "program {seed} needed the release after a quiet"
            );
        }
    }
}

#[test]
fn a_read_just_before_its_wait_is_too_early() {
    assert_moves_are_found(AccessKind::Load, Kind::ReadTooEarly, |before, _| {
        let last = before.iter().rposition(|(_, op)| !matches!(op, Op::Access(..))).unwrap();
        // A barrier waits several times, once it has sent its signals.
        let is_of_call = |(site, op): &&(u32, Op)| {
            *site == before[last].0 && matches!(op, Op::Wait { .. } | Op::Flush { .. })
        };
        last + 1 - before[..=last].iter().rev().take_while(is_of_call).count()
    });
}

#[test]
fn a_store_straight_after_its_put_reuses_the_source() {
    assert_moves_are_found(AccessKind::Store, Kind::SourceReused, |before, store| {
        let Op::Access(_, bytes) = store else { unreachable!() };
        let is_its_put = |op: &Op| matches!(op, Op::Request { transfer: Put { from, .. }, .. } if from.offset == bytes.start % (1 << 32));
        1 + before.iter().position(|(_, op)| is_its_put(op)).unwrap()
    });
}

#[test]
fn without_one_of_its_waits_a_program_that_goes_wrong_is_found_out() {
    let mut went_wrong = 0;
    for seed in 0..PROGRAMS {
        let mut programs = programs(seed);
        let waits = places(&programs, |op| matches!(op, Op::Wait { .. } | Op::Flush { .. }));
        let Some((rank, at)) = Rng::with_seed(seed).choice(waits) else { continue };
        programs[rank].ops.remove(at);
        let run = machine::run(&programs, 2 + 3 * seed);
        assert!(run.collisions == 0 || !run.outcome.findings.is_empty(), "program {seed}");
        went_wrong += u64::from(run.collisions > 0);
    }
    assert!(went_wrong > PROGRAMS / 5, "only {went_wrong} went wrong");
}
