//! Programs that keep the contract, of which nothing may be said.

use std::time::Duration;

use gin_preload::check::event::AccessKind::{Atomic, Load, StrongLoad};
use gin_preload::check::event::What;

use crate::check::spans::{Bytes, bytes_at};
use crate::check::tests::program::{Op, Program, Signal};
use crate::check::tests::{assert_legal, job, machine, memory_map as map};

pub const OUT: &Bytes = &(0..256);
pub const IN: &Bytes = &(4096..4352);
pub const WORD: u64 = 1024;

pub fn slot(index: u64) -> Bytes {
    bytes_at(8192 + 256 * index, 256)
}

#[test]
fn a_slot_with_credits() {
    assert_legal(|p| {
        for round in 0..5 {
            p.store(OUT);
            p.wait(1, round);
            p.put(p.next(), IN, OUT, Signal::Weak(0));
            p.wait(0, round + 1);
            p.load(IN);
            p.signal(p.previous(), Signal::Weak(1));
            p.flush();
        }
    });
}

#[test]
fn an_answer_frees_the_source_without_a_flush() {
    assert_legal(|p| {
        for round in 1..4 {
            p.store(OUT);
            p.put(p.next(), IN, OUT, Signal::Weak(0));
            p.wait(0, round);
            p.load(IN);
            p.signal(p.previous(), Signal::Weak(1));
            p.wait(1, round);
        }
    });
}

#[test]
fn an_alltoall_with_two_buffers_needs_no_credits() {
    assert_legal(|p| {
        for round in 0..4 {
            let ranks = u64::from(p.ranks);
            p.store(OUT);
            for peer in 0..p.ranks {
                p.put(
                    peer,
                    &slot(round % 2 * ranks + u64::from(p.rank)),
                    OUT,
                    Signal::Strong(p.rank),
                );
            }
            for peer in 0..p.ranks {
                p.wait(peer, round + 1);
                p.load(&slot(round % 2 * ranks + u64::from(peer)));
            }
            p.flush();
            p.push(Op::NextKernel);
        }
    });
}

#[test]
fn barriers_with_their_fences() {
    assert_legal(|p| {
        for _ in 0..3 {
            p.store(IN);
            p.store(OUT);
            p.barrier(false);
            p.put(p.next(), IN, OUT, Signal::None);
            p.barrier(true);
            p.load(IN);
            p.barrier(false);
            p.get(p.next(), &slot(0), IN);
            p.flush();
            p.load(&slot(0));
            p.barrier(false);
        }
    });
}

#[test]
fn hosts_that_meet_between_kernels() {
    assert_legal(|p| {
        for round in 0..3 {
            p.push(Op::Copy { is_store: true, bytes: IN.clone() });
            p.reset(0);
            p.push(Op::Meet);
            p.store(OUT);
            p.put(
                p.next(),
                IN,
                OUT,
                if round % 2 == 0 { Signal::Weak(0) } else { Signal::Add(0, 1) },
            );
            p.wait(0, 1);
            p.load(IN);
            p.push(Op::Copy { is_store: false, bytes: IN.clone() });
            p.push(Op::Meet);
        }
    });
}

#[test]
fn a_polled_word_passes_on_what_its_sender_knew() {
    for kind in [StrongLoad, Atomic] {
        assert_legal(|p| {
            for round in 1..4 {
                p.store(OUT);
                p.put(p.next(), IN, OUT, Signal::Weak(0));
                p.wait(0, round);
                p.load(IN);
                p.put_value(p.previous(), WORD, Signal::None);
                p.poll(kind, WORD, round);
            }
        });
    }
}

#[test]
fn a_word_within_a_large_put_may_be_polled_by_a_loop_that_was_peeled() {
    assert_legal(|p| {
        p.put(p.next(), IN, OUT, Signal::None);
        p.access(StrongLoad, &bytes_at(IN.start, 8));
        p.poll(StrongLoad, IN.start, 1);
        p.load(IN);
    });
}

#[test]
fn a_plain_load_that_spins_is_a_poll() {
    let programs = job(2, |p| {
        p.put(p.next(), IN, OUT, Signal::None);
        p.poll(Load, IN.start, 1);
    });
    let run = machine::run(&programs, 1);
    assert!(run.has_ended && run.outcome.findings.is_empty(), "{:?}", run.outcome);
}

#[test]
fn a_peer_s_word_may_be_fetched_at_any_time() {
    assert_legal(|p| {
        p.barrier(false);
        p.store(&bytes_at(WORD, 8));
        p.get(p.next(), &bytes_at(IN.start, 8), &bytes_at(WORD, 8));
        p.flush();
        p.load(&bytes_at(IN.start, 8));
    });
}

#[test]
fn any_of_several_puts_may_win_a_word() {
    assert_legal(|p| {
        for _ in 0..3 {
            p.put_value(0, WORD, Signal::None);
            p.access(StrongLoad, &bytes_at(WORD, 8));
        }
        p.barrier(true);
        p.load(&bytes_at(WORD, 8));
    });
}

#[test]
fn the_same_bytes_may_be_sent_again_and_fill_the_queue() {
    assert_legal(|p| {
        p.store(OUT);
        (0..50).for_each(|_| p.put(p.next(), IN, OUT, Signal::Weak(0)));
        p.wait(0, 50);
        p.load(IN);
    });
}

#[test]
fn a_va_signal_covers_its_own_put() {
    for signal in [Signal::WeakVa(WORD), Signal::StrongVa(WORD)] {
        assert_legal(|p| {
            p.store(&bytes_at(WORD, 8));
            p.barrier(false);
            p.put(p.next(), IN, OUT, signal);
            p.poll(StrongLoad, WORD, 1);
            p.load(IN);
        });
    }
}

#[test]
fn counters_free_their_sources() {
    assert_legal(|p| {
        for round in 0..6 {
            let turn = round % 2;
            p.wait_counter(turn as u32, round / 2);
            p.store(&slot(turn));
            p.counter = Some(turn as u32);
            p.put(p.next(), &slot(2 + round), &slot(turn), Signal::None);
        }
        p.wait_counter(0, 3);
        p.reset_counter(0);
    });
}

#[test]
fn data_is_passed_on_once_it_has_come() {
    assert_legal(|p| {
        p.store(&slot(0));
        for hop in 0..3 {
            p.put(p.next(), &slot(hop + 1), &slot(hop), Signal::Strong(0));
            p.wait(0, hop + 1);
        }
    });
}

#[test]
fn what_is_forgotten_of_a_long_run_counts_as_known() {
    let programs = job(2, |p| {
        (0..6000).for_each(|index| p.put(p.next(), &slot(index), OUT, Signal::None));
        p.signal(p.next(), Signal::Strong(0));
        p.wait(0, 1);
        p.load(&(slot(0).start..slot(6000).start));
    });
    let run = machine::run(&programs, 2);
    assert!(run.has_ended && run.collisions == 0);
    assert_eq!(run.outcome.findings, []);
}

#[test]
fn a_host_that_is_slow_is_no_deadlock() {
    assert_legal(|p| {
        if p.rank == 0 {
            p.push(Op::Sleep { seconds: 8 });
        }
        p.barrier(true);
    });
}

#[test]
fn kernels_may_wait_long_for_a_host_that_is_free_or_for_a_collective_that_moves() {
    for meanwhile in [vec![], vec![What::HostInCuda, What::Busy]] {
        assert_legal(|p| {
            let address = map::context(p.ranks, 0).signals;
            p.push(Op::BesideWait { address, seconds: 8, meanwhile: meanwhile.clone() });
            p.signal(p.next(), Signal::Weak(0));
            p.wait(0, 1);
        });
    }
}

#[test]
fn hosts_may_order_kernels_that_stay_running() {
    assert_legal(|p| {
        for round in 1..4 {
            p.put(p.next(), IN, OUT, Signal::Weak(0));
            p.wait(0, round);
            p.load(IN);
            p.push(Op::MeetWhileRunning);
        }
    });
}

#[test]
fn a_stream_may_wait_for_a_va_signal() {
    assert_legal(|p| {
        p.put(p.next(), IN, OUT, Signal::StrongVa(WORD));
        p.push(Op::StreamWait { address: map::address(WORD) });
        p.load(IN);
    });
}

#[test]
fn a_long_run_spends_its_care_and_then_is_served_at_once() {
    let ring = |p: &mut Program| {
        for round in 1..1500 {
            p.signal(p.next(), Signal::Weak(0));
            p.wait(0, round);
        }
    };
    let [prompt, slow] = [0, 2].map(|seed| machine::run(&job(2, ring), seed));
    assert!(slow.has_ended && slow.outcome.findings.is_empty());
    assert!(
        slow.took < 2 * prompt.took + Duration::from_secs(2),
        "{:?} and {:?}",
        slow.took,
        prompt.took
    );
}
