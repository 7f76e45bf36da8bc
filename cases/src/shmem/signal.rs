//! Updating a signal by itself, and waiting for it.

use gin_api::kernel::{Answer, Peer, SignalOp};
use gin_api::shmem::Flags;
use gin_api::{Case, Fault, Result, Test};

use super::scene::LANES;
use super::wait::{SignalAndWait, is_late};
use super::{BOTH, case, is};

/// Both halves of a signal change.
pub const OPERAND: u64 = 0x1_8000_0007;
/// Not 0, so that to set and to add differ.
const START: u64 = 5;

/// That of a sweep named `set`.
pub fn signal_op(t: &Test) -> SignalOp {
    if is(t, "set") { SignalOp::Set } else { SignalOp::Add }
}

/// `words` signals that each get `updates` updates by [`OPERAND`].
pub fn flags_for(t: &mut Test, op: SignalOp, words: u64, updates: u64) -> Result<Flags> {
    t.flags(words, START, if op == SignalOp::Set { OPERAND } else { START + updates * OPERAND })
}

pub fn cases() -> Vec<Case> {
    let case = |name, summary, fault| case(name, summary).rules([24, 26]).catches([fault]);
    vec![
        case("signal_set", "`signal_op` sets a signal, which a wait then returns.", Fault::SetAdds)
            .run(|t| signal(t, SignalOp::Set, 1, 1)),
        case(
            "signal_add",
            "`signal_op` adds to a signal, which a wait then returns.",
            Fault::NoopWait,
        )
        .run(|t| signal(t, SignalOp::Add, 1, 1)),
        case(
            "signal_contended",
            "Every lane's addition to one signal counts.",
            Fault::DoubleSignal,
        )
        .run(|t| signal(t, SignalOp::Add, LANES, 1)),
        case("signal_lanes", "Every lane of a warp updates a signal of its own.", Fault::SetAdds)
            .sweep("set", BOTH)
            .run(|t| signal(t, signal_op(t), LANES, LANES)),
    ]
}

fn signal(t: &mut Test, op: SignalOp, lanes: u64, words: u64) -> Result<()> {
    let flags = flags_for(t, op, words, lanes / words)?;
    t.run_kernel(SignalAndWait {
        late: is_late(t),
        lanes: lanes as u32,
        op,
        operand: OPERAND,
        flags,
        returned: Answer("nvshmem_signal_wait_until", flags.value),
        fetched: Answer("nvshmem_signal_fetch", flags.value),
        next: Peer(t.next()),
    })
}
