//! Programs with one mistake each.

use std::time::Duration;

use gin_preload::check::event::AccessKind::{Load, StrongLoad};

use crate::check::finding::{Action, Arrivals, Assurance, Finding, Kind, Mistake, Object};
use crate::check::spans::bytes_at;
use crate::check::tests::legal::{IN, OUT, WORD, slot};
use crate::check::tests::memory_map::{
    CONTEXTS, COUNTERS, RELAXED, RELAXED_BYTES, SIGNALS_ASKED, table_entry,
};
use crate::check::tests::program::{Op, Program, Signal};
use crate::check::tests::{assert_found, job, machine};

fn early(after: Assurance) -> Mistake {
    Mistake::ReadBeforeArrival { after }
}

fn sites(finding: &Finding) -> Vec<u32> {
    finding.sides.iter().filter_map(|side| Some(side.site?.offset)).collect()
}

/// The kinds that a run with `seed` finds on 4 ranks.
fn kinds(seed: u64, write: impl Fn(&mut Program)) -> Vec<Kind> {
    let findings = machine::run(&job(4, write), seed).outcome.findings;
    findings.iter().map(|finding| finding.mistake.kind()).collect()
}

#[test]
fn a_weak_signal_covers_no_other_put_and_nothing_else_is_blamed() {
    let finding = assert_found(early(Assurance::WeakSignal), |p| {
        for round in 1..4 {
            p.store(OUT);
            p.site = Some(1);
            p.put(p.next(), IN, OUT, Signal::None);
            p.site = Some(2);
            p.signal(p.next(), Signal::Weak(0));
            p.wait(0, round);
            p.site = Some(3);
            p.load(&(IN.start + 16..IN.start + 48));
            p.site = None;
            p.signal(p.previous(), Signal::Weak(1));
            p.wait(1, round);
        }
    });
    assert_eq!((sites(&finding), finding.times), (vec![3, 1], 6));
    let reader = finding.sides[0].rank;
    assert_eq!(
        finding.object,
        Some(Object::Window { rank: reader, window: 0, offset: IN.start + 16, bytes: 32 })
    );
    assert_eq!(finding.sides[1].action, Action::Put { peer: reader, context: 0 });
}

#[test]
fn a_signal_covers_only_its_own_context() {
    assert_found(early(Assurance::SignalOnOtherContext), |p| {
        p.context = 1;
        p.put(p.next(), IN, OUT, Signal::None);
        p.flush();
        p.context = 0;
        p.barrier(true);
        p.load(IN);
    });
}

#[test]
fn a_barrier_needs_its_fence() {
    assert_found(early(Assurance::BarrierWithoutFence), |p| {
        p.put(p.next(), IN, OUT, Signal::None);
        p.barrier(false);
        p.barrier(false);
        p.load(IN);
        p.barrier(true);
    });
}

#[test]
fn a_flag_says_nothing_of_the_put_before_it() {
    for kind in [Load, StrongLoad] {
        assert_found(early(Assurance::OtherPut), |p| {
            p.put(p.next(), IN, OUT, Signal::None);
            p.put_value(p.next(), WORD, Signal::None);
            p.poll(StrongLoad, WORD, 1);
            p.access(kind, IN);
        });
    }
}

#[test]
fn a_flush_and_a_meeting_of_hosts_deliver_nothing() {
    let send = |p: &mut Program| {
        p.put(p.next(), IN, OUT, Signal::None);
        p.flush();
        p.push(Op::Meet);
    };
    assert_found(early(Assurance::Nothing), |p| {
        send(p);
        p.push(Op::Copy { is_store: false, bytes: IN.clone() });
    });
    assert_found(early(Assurance::Nothing), |p| {
        p.put_value(p.next(), IN.start, Signal::Strong(0));
        p.push(Op::Meet);
        p.push(Op::Copy { is_store: false, bytes: IN.clone() });
    });
    let read_volatile = |p: &mut Program| {
        send(p);
        p.access(StrongLoad, IN);
    };
    assert_eq!(kinds(2, read_volatile), [Kind::ReadTooEarly]);
}

#[test]
fn a_wait_for_too_few_signals() {
    assert_found(early(Assurance::Nothing), |p| {
        p.barrier(false);
        (0..3).for_each(|index| p.put(p.next(), &slot(index), OUT, Signal::Strong(0)));
        p.wait(0, 2);
        p.load(&slot(2));
        p.wait(0, 3);
    });
}

#[test]
fn a_fast_rank_s_next_signal_is_taken_for_a_slow_rank_s() {
    let alltoall = |p: &mut Program| {
        let ranks = u64::from(p.ranks);
        for round in 0..3 {
            (0..p.ranks).for_each(|peer| {
                p.put(peer, &slot(round * ranks + u64::from(p.rank)), OUT, Signal::Strong(0))
            });
            p.wait(0, (round + 1) * ranks);
            p.load(&(slot(round * ranks).start..slot((round + 1) * ranks).start));
        }
    };
    for seed in [2, 5, 8, 11] {
        assert_eq!(kinds(seed, alltoall), [Kind::ReadTooEarly], "seed {seed}");
    }
}

#[test]
fn a_get_is_read_before_its_flush() {
    assert_found(Mistake::ReadBeforeGetLanded, |p| {
        p.get(p.next(), IN, OUT);
        p.barrier(true);
        p.load(IN);
    });
}

#[test]
fn a_get_fetches_what_its_peer_is_writing() {
    assert_found(Mistake::GetBeforeStore, |p| {
        p.barrier(false);
        p.store(OUT);
        p.get(p.next(), IN, OUT);
        p.flush();
    });
}

#[test]
fn a_source_is_reused() {
    let sends: [fn(&mut Program); 4] = [
        |_| {},
        |p| p.wait(0, 1),
        |p| p.push(Op::NextKernel),
        |p| {
            p.context = 1;
            p.flush();
        },
    ];
    for between in sends {
        assert_found(Mistake::SourceReused, |p| {
            p.store(OUT);
            p.put(p.next(), IN, OUT, Signal::Weak(0));
            between(p);
            p.store(OUT);
        });
    }
}

#[test]
fn a_counter_frees_only_its_own_puts() {
    assert_found(Mistake::SourceReused, |p| {
        p.put(p.next(), &slot(0), OUT, Signal::None);
        p.counter = Some(0);
        p.put(p.next(), &slot(1), IN, Signal::None);
        p.wait_counter(0, 1);
        p.store(OUT);
    });
}

#[test]
fn a_credit_comes_before_the_read() {
    assert_found(Mistake::OverwritesRead, |p| {
        for round in 0..4 {
            p.wait(1, round);
            p.put(p.next(), IN, OUT, Signal::Strong(0));
            p.wait(0, round + 1);
            p.signal(p.previous(), Signal::Weak(1));
            p.flush();
            p.load(IN);
        }
    });
}

#[test]
fn a_sender_that_runs_ahead_overwrites_what_each_site_reads() {
    assert_found(Mistake::OverwritesRead, |p| {
        if p.rank == 0 {
            (0..3).for_each(|_| p.put(1, IN, OUT, Signal::Strong(0)));
            p.signal(1, Signal::Weak(1));
        } else if p.rank == 1 {
            p.wait(1, 1);
            p.wait(0, 1);
            p.load(&bytes_at(IN.start, 4));
            p.load(IN);
        }
    });
}

#[test]
fn two_writers_with_nothing_between() {
    assert_found(Mistake::UnorderedWrites, |p| p.put(0, IN, OUT, Signal::Strong(0)));
    assert_found(Mistake::UnorderedWrites, |p| {
        for _ in 0..2 {
            p.store(OUT);
            p.put(p.next(), IN, OUT, Signal::Strong(0));
            p.flush();
        }
    });
    assert_found(Mistake::UnorderedWrites, |p| {
        if p.rank == 0 {
            p.store(IN);
            p.wait(0, 1);
        } else if p.rank == 1 {
            p.put(0, IN, OUT, Signal::Strong(0));
        }
    });
}

#[test]
fn past_a_window_but_within_its_allocation() {
    let past = bytes_at(RELAXED + RELAXED_BYTES - 8, 256);
    let mistake = Mistake::PastWindow { window_bytes: RELAXED_BYTES };
    assert_found(mistake, |p| p.put(p.next(), IN, &past, Signal::None));
    assert_found(mistake, |p| p.get(p.next(), IN, &past));
    let finding = assert_found(mistake, |p| p.put(1, &past, OUT, Signal::None));
    assert_eq!(
        finding.object,
        Some(Object::Window { rank: 1, window: 1, offset: RELAXED_BYTES - 8, bytes: 256 })
    );
}

#[test]
fn what_was_not_asked_for() {
    let signal = Mistake::SignalNotAsked { asked: SIGNALS_ASKED };
    assert_found(signal, |p| p.signal(p.next(), Signal::Weak(SIGNALS_ASKED + 100)));
    assert_found(signal, |p| p.signal(0, Signal::Weak(SIGNALS_ASKED)));
    assert_found(signal, |p| p.put_value(p.next(), WORD, Signal::Weak(SIGNALS_ASKED + p.rank)));
    assert_found(signal, |p| {
        p.context = CONTEXTS - 1;
        p.wait(SIGNALS_ASKED + 100, 0);
    });
    assert_found(Mistake::CounterNotAsked { asked: COUNTERS }, |p| {
        p.counter = Some(COUNTERS);
        p.put(p.next(), IN, OUT, Signal::None);
    });
    let context = Mistake::ContextNotAsked { asked: CONTEXTS };
    let finding =
        assert_found(context, |p| p.push(Op::Access(Load, bytes_at(table_entry(5) + 8, 8))));
    assert!(matches!(finding.object, Some(Object::Context { context: 5, .. })));
}

#[test]
fn misused_signals_and_counters() {
    assert_found(Mistake::SignalWithoutStrictOrdering, |p| {
        p.signal(p.next(), Signal::StrongVa(RELAXED))
    });
    assert_found(Mistake::IncAndAddMixed, |p| {
        p.signal(p.next(), Signal::Strong(0));
        p.signal(p.next(), Signal::Add(0, 1));
    });
    assert_found(Mistake::ResetRaces, |p| {
        p.reset(0);
        p.signal(p.next(), Signal::Strong(0));
        p.barrier(false);
    });
    assert_found(Mistake::ResetRaces, |p| {
        p.counter = Some(3);
        p.put(p.next(), IN, OUT, Signal::None);
        p.reset_counter(3);
    });
}

#[test]
fn a_deadlock_says_who_waits_for_what_and_what_has_come() {
    let short_of_one = |p: &mut Program| {
        if p.rank == 1 {
            p.wait(4, 9);
        }
        if p.rank == 0 {
            (0..2).for_each(|_| p.signal(1, Signal::Add(4, 3)));
            p.barrier(false);
        }
        p.push(Op::Meet);
    };
    let run = machine::run(&job(3, short_of_one), 1);
    assert!(run.took < Duration::from_secs(6));
    let [Finding { mistake: Mistake::Deadlock, sides, .. }] = &run.outcome.findings[..] else {
        panic!("{:?}", run.outcome)
    };
    let (on, arrivals) =
        (Object::Signal { rank: 1, context: 0, signal: 4 }, vec![Arrivals { from: 0, count: 2 }]);
    assert_eq!(sides.iter().map(|side| side.rank).collect::<Vec<_>>(), [1, 0, 2]);
    assert_eq!(
        sides[0].action,
        Action::Wait { on, value: Some(6), arrivals, awaited: None, is_barrier: false }
    );
    assert!(matches!(sides[1].action, Action::Wait { is_barrier: true, value: Some(0), .. }));
    assert_eq!(sides[2].action, Action::HostWait { call: "MPI_Barrier".into() });
}

#[test]
fn a_wait_for_a_host_that_may_yet_come_is_told_only_at_the_time_limit() {
    let run = machine::run(&job(2, |p| p.wait(0, p.rank.into())), 1);
    assert!(run.took >= machine::TIME_LIMIT);
    assert_eq!(
        run.outcome.findings.iter().map(|it| it.mistake).collect::<Vec<_>>(),
        [Mistake::Deadlock]
    );
}
