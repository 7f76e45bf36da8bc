//! Counting the rounds of a standstill.

use gin_runner::pool::standstill::{ROUNDS, Standstill};
use gin_runner::process::orders::Pulse;

const WAITED: (Pulse, bool) = (Pulse::Idle { has_waited: true }, false);

/// Asks two ranks `times` times. The first always waits, and the second answers with `other`.
fn ask(standstill: &mut Standstill, times: u32, other: (Pulse, bool)) -> bool {
    for _ in 0..times {
        standstill.ask(2);
        for (pulse, waits_for_peers) in [WAITED, other] {
            assert!(standstill.next_question().is_none());
            standstill.hear(pulse, waits_for_peers);
        }
    }
    standstill.is_proven()
}

#[test]
fn a_slow_rank_only_delays_it() {
    let mut standstill = Standstill::default();
    assert!(!ask(&mut standstill, ROUNDS - 1, WAITED));
    assert!(!ask(&mut standstill, 1000, (Pulse::Unsure, true)));
    assert!(!ask(&mut standstill, 1000, (Pulse::Idle { has_waited: false }, false)));
    assert!(ask(&mut standstill, 1, (Pulse::Idle { has_waited: false }, true)));
}

#[test]
fn a_move_on_one_rank_starts_the_count_again() {
    let mut standstill = Standstill::default();
    assert!(!ask(&mut standstill, ROUNDS - 1, WAITED));
    assert!(!ask(&mut standstill, 1, (Pulse::Moved, true)));
    assert!(!ask(&mut standstill, ROUNDS - 1, WAITED));
    assert!(ask(&mut standstill, 1, WAITED));
}

#[test]
fn answers_to_a_question_from_before_a_move_do_not_count() {
    let mut standstill = Standstill::default();
    let round = standstill.ask(1);
    standstill.restart();
    standstill.hear(WAITED.0, false);
    assert_ne!(standstill.ask(1), round);
    standstill.hear(Pulse::Unsure, false);
    assert!(!ask(&mut standstill, ROUNDS - 1, WAITED));
}
