//! Finding out what the waits of a deadlock want.

use std::time::Duration;

use gin_preload::check::event::{Access, AccessKind, Event, Site, What};

use crate::check::analysis::Analysis;
use crate::check::finding::{Action, Awaited};
use crate::check::inquiry::Inquiry;
use crate::check::tests::memory_map as map;

/// A thread, which spins until its word has reached `wants`. It then ends in silence if `is_quiet`.
struct Waiter {
    address: u64,
    wants: u64,
    is_quiet: bool,
}

/// What is learnt of each, when all are of one rank.
fn inquire(waiters: &[Waiter]) -> Vec<Option<Awaited>> {
    let mut analysis = Analysis::new(true);
    let event = |epoch, what| Event { process: 1, epoch, what };
    let spin = |thread: u32, address| {
        let (kind, site) = (AccessKind::StrongLoad, Site { function: 1, offset: thread });
        What::Access(Access { kind, address, bytes: 8, site, launch: 0, thread, repeats: 99 })
    };
    let spins = || (0..).zip(waiters).map(|(thread, it)| spin(thread, it.address));
    let seconds = (0..5).flat_map(|_| spins().chain([What::HostInCuda, What::Second]));
    map::set_up(0, 1).into_iter().chain(seconds).for_each(|it| _ = analysis.take(&event(0, it)));
    assert!(analysis.is_deadlocked());

    let mut sides = analysis.outcome().findings.remove(0).sides;
    let (mut inquiry, mut values) = (Inquiry::new(&mut sides), vec![0; waiters.len()]);
    for epoch in 1..10_000 {
        let now = Duration::from_millis(epoch);
        let told = spins().enumerate().filter(|&(at, _)| values[at] < waiters[at].wants);
        let mut told = Vec::from_iter(told.map(|(_, what)| event(epoch, what)));
        while let Some(next) = told.pop() {
            let steps = analysis.take(&next).to_vec();
            let Some(raise) = inquiry.take(&next, &steps, analysis.job(), now) else { continue };
            let at = waiters.iter().position(|it| it.address == raise.address).unwrap();
            values[at] += raise.by;
            let goes_on = values[at] >= waiters[at].wants && !waiters[at].is_quiet;
            told.extend(goes_on.then(|| event(epoch, What::Busy)));
            told.push(event(epoch, What::Raised));
        }
    }
    assert!(inquiry.is_over());
    let awaited = |action| if let Action::Wait { awaited, .. } = action { awaited } else { None };
    sides.into_iter().map(|side| awaited(side.action)).collect()
}

#[test]
fn a_near_value_is_found_exactly_and_a_far_one_within_an_eighth() {
    let context = map::context(1, 0);
    let learnt = inquire(&[
        Waiter { address: context.signals, wants: 64, is_quiet: false },
        Waiter { address: context.counters, wants: 1, is_quiet: true },
        Waiter { address: context.signals + 8, wants: 8000, is_quiet: false },
        Waiter { address: context.signals + 16, wants: 1 << 40, is_quiet: false },
    ]);
    let [near, quiet, far, beyond] = [0, 1, 2, 3].map(|at| learnt[at].unwrap());
    assert_eq!([near, quiet], [64, 1].map(|least| Awaited { least, most: Some(least) }));
    let most = far.most.unwrap();
    assert!((far.least..=most).contains(&8000) && most - far.least <= 1000, "{far:?}");
    assert!((1 << 32..1 << 40).contains(&beyond.least) && beyond.most.is_none(), "{beyond:?}");
}

#[test]
fn nothing_is_said_of_two_waits_for_one_word() {
    let address = map::context(1, 0).signals;
    assert_eq!(inquire(&[2, 5].map(|wants| Waiter { address, wants, is_quiet: false })), [None; 2]);
}
