//! Planted faults, and the legal disorder of chaos: what becomes of a request as it is posted.

use std::time::Duration;

use crate::faults::Fault;
use fastrand::Rng;

use crate::core::{Change, Data, Nic, Span, Verb, WorkRequest};

/// The bit that a corrupted byte has wrong.
pub(crate) const WRONG_BIT: u8 = 0x10;
/// How late a fault makes data, so that a race is lost every time, even on a busy machine.
const LATE: Duration = Duration::from_millis(60);
const LONGEST_CHAOS_MICROS: u64 = 3000;
/// Early completion keeps a copy of the source, so larger puts go without it.
const LARGEST_COPY: u64 = 1 << 20;

/// When the poster is told that a request is complete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Completes {
    #[default]
    WhenApplied,
    /// As soon as the source has been copied. The copy then waits this long.
    WhenRead(Duration),
    AtOnce,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Handling {
    /// Before anything is sent.
    pub delay: Duration,
    pub completes: Completes,
    /// Its signal, or in a reliable queue the requests after it, do not wait for its data.
    pub signal_overtakes: bool,
    /// The last byte gets a wrong bit.
    pub corrupt: bool,
}

/// `in_order` says that `work` goes to a reliable queue pair.
pub(crate) fn handle(nic: &Nic, work: &mut WorkRequest, in_order: bool) -> Handling {
    let mut handling = Handling::default();
    if nic.has_chaos() {
        handling = chaos(&mut nic.dice.lock(), work, in_order);
    }
    if let Some(fault) = nic.behaviour.fault.filter(|_| !work.spared) {
        sabotage(fault, work, in_order, &mut handling);
    }
    handling
}

/// Random delays make sources be read late, and let queue pairs pass each other. On the relaxed
/// transport, they also let plain puts, gets and weak signals pass each other in every order.
fn chaos(rng: &mut Rng, work: &WorkRequest, in_order: bool) -> Handling {
    let mut sometimes = || {
        let micros = if rng.u8(..3) == 0 { rng.u64(..LONGEST_CHAOS_MICROS) } else { 0 };
        Duration::from_micros(micros)
    };
    let (delay, afterwards) = (sometimes(), sometimes());
    // InfiniBand completes a request only when the peer has acknowledged it.
    let copyable = !in_order && !work.fetches() && work.bytes() <= LARGEST_COPY;
    let completes = if copyable && rng.bool() {
        Completes::WhenRead(afterwards)
    } else {
        Completes::WhenApplied
    };
    Handling { delay, completes, ..Handling::default() }
}

/// Makes a write or a read one byte longer or shorter.
fn resize(verb: &mut Verb, change: i8) {
    match verb {
        Verb::Write { data: Data::Inline(bytes), .. } => {
            bytes.resize(bytes.len().saturating_add_signed(change.into()), 0)
        }
        Verb::Write { data: Data::Gather(spans), .. } | Verb::Read { into: spans, .. } => {
            let last = spans.last_mut().into_iter();
            last.for_each(|span| span.bytes = span.bytes.saturating_add_signed(change.into()));
        }
        _ => {}
    }
}

fn shift(verb: &mut Verb) {
    match verb {
        Verb::Write { to, .. } => *to = to.advanced(1),
        Verb::Read { into, .. } => into.iter_mut().for_each(|Span { at, .. }| *at = at.advanced(1)),
        _ => {}
    }
}

/// On a reliable queue pair, libraries signal with an atomic add. NVSHMEM's is a masked one of a single field.
fn change_addend(work: &mut WorkRequest, in_order: bool, change: impl FnOnce(u64) -> u64) {
    let adds = |change| matches!(change, Change::Add | Change::MaskedAdd { boundaries: 0 });
    let addend = match (&mut work.signal, &mut work.verb) {
        (Some(signal), _) => &mut signal.addend,
        (_, Verb::Atomic { atomic, .. }) if in_order && adds(atomic.change) => &mut atomic.operand,
        _ => return,
    };
    *addend = change(*addend);
}

/// Applies `fault`, other than the choice of peer. A fault that lives elsewhere may still need the
/// NIC to be slow, or the race that it opens would rarely be lost.
fn sabotage(fault: Fault, work: &mut WorkRequest, in_order: bool, handling: &mut Handling) {
    let has_data = work.bytes() > 0;
    let may_be_signalled =
        work.signal.is_some() || in_order && matches!(work.verb, Verb::Write { .. });
    match fault {
        Fault::DropTail if has_data => resize(&mut work.verb, -1),
        Fault::Overrun if has_data => resize(&mut work.verb, 1),
        Fault::ShiftOffset if has_data => shift(&mut work.verb),
        Fault::FlipBit => handling.corrupt = true,
        Fault::DropSignal => {
            work.signal = None;
            change_addend(work, in_order, |_| 0);
        }
        Fault::DoubleSignal => change_addend(work, in_order, |addend| addend.wrapping_mul(2)),
        Fault::NarrowAddend => change_addend(work, in_order, |addend| addend & u64::from(u32::MAX)),
        Fault::StrongAsWeak => work.signal.iter_mut().for_each(|signal| signal.strong = false),
        Fault::SignalBeforeData => handling.signal_overtakes = !in_order || may_be_signalled,
        Fault::EarlyFlush => handling.completes = Completes::AtOnce,
        _ => {}
    }
    let late = match fault {
        Fault::SignalBeforeData => may_be_signalled,
        Fault::StrongAsWeak | Fault::NoopFence | Fault::NoopOrder | Fault::NoopQuiet => {
            !may_be_signalled
        }
        Fault::EarlyFlush | Fault::EarlyCounter => true,
        Fault::LostExitSync => matches!(work.verb, Verb::Write { data: Data::Inline(_), .. }),
        _ => false,
    };
    if late && has_data {
        handling.delay += LATE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{Atomic, Location};

    #[test]
    fn either_kind_of_add_is_a_signal_that_can_be_lost() {
        let left_of = |change| {
            let atomic = Atomic { change, wide: true, operand: 7, expected: 0 };
            let cell = Location { key: 1, address: 0 };
            let mut work = WorkRequest::new(0, Verb::Atomic { cell, atomic, into: None });
            sabotage(Fault::DropSignal, &mut work, true, &mut Handling::default());
            let Verb::Atomic { atomic, .. } = work.verb else { unreachable!() };
            atomic.operand
        };
        assert_eq!(left_of(Change::Add), 0);
        assert_eq!(left_of(Change::MaskedAdd { boundaries: 0 }), 0);
        assert_eq!(left_of(Change::SetIfEqual), 7);
    }
}
