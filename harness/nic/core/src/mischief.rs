//! Planted faults, and the legal disorder of chaos: what becomes of a request as it is posted.

use std::time::Duration;

use fastrand::Rng;
use gin_faults::Fault;

use crate::{Location, Operation, Signal};

/// How late a fault makes data, so that a race is lost every time, even on a busy machine.
const LATE: Duration = Duration::from_millis(60);
const LONGEST_CHAOS_MICROS: u64 = 3000;
/// Early completion keeps a copy of the source, so larger puts go without it.
const LARGEST_COPY: u64 = 1 << 20;

/// When the poster is told that a request is complete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Completion {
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
    pub completion: Completion,
    /// The signal does not wait for the delay, nor for its own data.
    pub signal_overtakes: bool,
    /// The last byte gets a wrong bit.
    pub corrupt: bool,
}

/// Random delays let plain puts, gets and weak signals pass each other in every order, and make
/// sources be read late.
pub(crate) fn chaos(rng: &mut Rng, operation: &Operation) -> Handling {
    let mut sometimes = || {
        let micros = if rng.u8(..3) == 0 { rng.u64(..LONGEST_CHAOS_MICROS) } else { 0 };
        Duration::from_micros(micros)
    };
    let (delay, afterwards) = (sometimes(), sometimes());
    let copyable = matches!(operation, Operation::Put { .. }) && operation.bytes() <= LARGEST_COPY;
    let completion = if copyable && rng.bool() {
        Completion::WhenRead(afterwards)
    } else {
        Completion::WhenApplied
    };
    Handling { delay, completion, ..Handling::default() }
}

fn reshape(operation: &mut Operation, change: impl FnOnce(&mut Location, &mut u64)) {
    match operation {
        Operation::Put { payload: Some(payload), .. } if payload.bytes > 0 => {
            change(&mut payload.to, &mut payload.bytes)
        }
        Operation::Get { to, bytes: bytes @ 1.., .. } => change(to, bytes),
        _ => {}
    }
}

fn resignal(operation: &mut Operation, change: impl FnOnce(Signal) -> Option<Signal>) {
    if let Operation::Put { signal, .. } = operation {
        *signal = signal.and_then(change);
    }
}

/// Applies `fault`, other than the choice of peer. A fault that lives elsewhere may still need the
/// NIC to be slow, or the race that it opens would rarely be lost.
pub(crate) fn sabotage(fault: Fault, operation: &mut Operation, handling: &mut Handling) {
    let has_data = operation.bytes() > 0;
    let is_signalled = matches!(operation, Operation::Put { signal: Some(_), .. });
    match fault {
        Fault::DropTail => reshape(operation, |_, bytes| *bytes -= 1),
        Fault::Overrun => reshape(operation, |_, bytes| *bytes += 1),
        Fault::ShiftOffset => reshape(operation, |to, _| *to = to.advanced(1)),
        Fault::FlipBit => handling.corrupt = true,
        Fault::DropSignal => resignal(operation, |_| None),
        Fault::DoubleSignal => {
            resignal(operation, |s| Some(Signal { addend: s.addend.wrapping_mul(2), ..s }))
        }
        Fault::NarrowAddend => {
            resignal(operation, |s| Some(Signal { addend: s.addend & u64::from(u32::MAX), ..s }))
        }
        Fault::StrongAsWeak => resignal(operation, |s| Some(Signal { strong: false, ..s })),
        Fault::SignalBeforeData => handling.signal_overtakes = true,
        Fault::EarlyFlush => handling.completion = Completion::AtOnce,
        _ => {}
    }
    let late = match fault {
        Fault::SignalBeforeData => is_signalled,
        Fault::StrongAsWeak | Fault::NoopFence | Fault::NoopOrder | Fault::NoopQuiet => {
            !is_signalled
        }
        Fault::EarlyFlush | Fault::EarlyCounter => true,
        _ => false,
    };
    if late && has_data {
        handling.delay += LATE;
    }
}
