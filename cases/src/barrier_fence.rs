//! The part of the `barrier` group about what a barrier makes visible.

use std::time::Duration;

use gin_api::BarrierKind::{Hybrid, World};
use gin_api::{Case, Condition, Fault, Feature, Fence, Form, Layout, Result, Test};

use crate::scenario::{Enter, HEAD_START, KI, every_barrier};

const BYTES: u64 = 512 * KI;
const ROUNDS: u64 = 3;

pub fn cases() -> Vec<Case> {
    let hybrid = |id, summary| Case::new(id, summary).rules([9]).needs(Feature::Fences);
    let fenced = |id, summary| hybrid(id, summary).needs(Feature::FullConnection);
    vec![
        fenced(
            "barrier::fence_put",
            "After a barrier with a Put fence, the puts of all ranks, oneself included, are \
             visible.",
        )
        .catches([Fault::NoopFence, Fault::StrongAsWeak])
        .run(|t| puts_are_visible(t, 1, |k| k.barrier(World).fence(Fence::Put))),
        fenced(
            "barrier::fence_get",
            "After a barrier with a Get fence, the caller's gets have landed.",
        )
        .catches([Fault::NoopFence, Fault::EarlyFlush])
        .run(|t| gets_have_landed(t, 1, |k| k.barrier(World).fence(Fence::Get))),
        fenced("barrier::fence_both", "Put | Get, and the default fence, cover puts and gets.")
            .catches([Fault::NoopFence])
            .run(|t| {
                covers_both(t, 1, |k| k.barrier(World).fence(Fence::PutAndGet))?;
                covers_both(t, 1, |k| k.barrier(World).form(Form::DefaultFence))
            }),
        fenced("barrier::all_contexts", "With ncclGinAllContexts, the fence covers every context.")
            .contexts(2)
            .catches([Fault::NoopFence])
            .run(|t| {
                covers_both(t, 2, |k| k.barrier(World).fence(Fence::PutAndGet).all_contexts())?;
                covers_both(t, 2, |k| {
                    k.barrier(World).form(Form::Function).fence(Fence::PutAndGet).all_contexts()
                })
            }),
        fenced(
            "barrier::slow_link",
            "A Put fence holds when one link is far slower than the way round it.",
        )
        .needs(Feature::SoftNic)
        .ranks(3)
        .catches([Fault::NoopFence, Fault::NoopBarrier])
        .run(|t| {
            if t.rank() == 0 {
                t.set_nic(Condition::SlowLink { peer: 2, delay: Duration::from_millis(40) });
            }
            puts_are_visible(t, 1, |k| k.barrier(World).fence(Fence::Put))
        }),
        fenced(
            "barrier::fence_then_none",
            "A rank that hurries on to a barrier with no fence does not undo a Put fence.",
        )
        .needs(Feature::SoftNic)
        .ranks(2)
        .catches([Fault::NoopFence])
        .run(fence_outlasts_the_next_barrier),
        hybrid(
            "barrier::hybrid_fence",
            "A hybrid barrier's fence covers puts from every rail, and gets.",
        )
        .layout(Layout::Mixed)
        .catches([Fault::NoopFence])
        .run(|t| {
            covers_both(t, 1, |k| k.barrier(Hybrid).form(Form::DefaultFence))?;
            gets_have_landed(t, 1, |k| k.barrier(Hybrid).fence(Fence::Get))
        }),
        fenced("barrier::fence_timed", "A timed barrier's fence covers puts and gets.")
            .needs(Feature::TimedBarriers)
            .catches([Fault::NoopFence])
            .run(|t| covers_both(t, 1, |k| k.barrier(World).fence(Fence::PutAndGet).in_time())),
        hybrid(
            "barrier::hybrid_fence_timed",
            "A timed hybrid barrier's fence covers puts and gets.",
        )
        .needs(Feature::TimedBarriers)
        .layout(Layout::Mixed)
        .catches([Fault::NoopFence])
        .run(|t| covers_both(t, 1, |k| k.barrier(Hybrid).fence(Fence::PutAndGet).in_time())),
    ]
}

/// Rank 0's put is slow and what follows it is not, so its second arrival can overtake its first.
fn fence_outlasts_the_next_barrier(t: &mut Test) -> Result<()> {
    let ((src, dst), gin) = (t.src_and_dst(4 * KI)?, t.dev_comm(every_barrier(t, 1))?);
    t.set_nic(Condition::SlowLink { peer: 1, delay: Duration::from_millis(100) });
    let mut k = t.script(gin);
    if t.rank() == 0 {
        k.put(1, dst, src);
        // Time for the proxy to hand it to the NIC.
        k.delay(HEAD_START);
    } else if t.rank() == 1 {
        k.expect_eventually(dst, src.of(0));
    }
    t.run_without_audit(k)?;
    t.set_nic(Condition::Healthy);
    let mut k = t.script(gin);
    k.barrier(World).fence(Fence::Put);
    if t.rank() == 1 {
        k.verify(dst, src.of(0));
    }
    k.barrier(World);
    t.run(k)
}

/// Every rank puts to every rank on the last of `contexts`, with no signal, and enters on context
/// 0. Each round has places of its own, so that a rank may run ahead.
fn puts_are_visible(t: &mut Test, contexts: usize, enter: Enter) -> Result<()> {
    let (ranks, bytes) = (t.ranks(), BYTES / t.ranks() as u64 + 16 * KI);
    let bytes = t.bytes_per_rank(8 * bytes) / 8;
    let (src, dst) =
        (t.window("src", ROUNDS * bytes)?, t.window("dst", ROUNDS * bytes * ranks as u64)?);
    let gin = t.dev_comm(every_barrier(t, 1))?;
    let mut k = t.script(gin);
    for round in 0..ROUNDS as usize {
        let (src, slot_of) = (src.slot(round, bytes), |rank| dst.slot(round * ranks + rank, bytes));
        for peer in 0..ranks {
            k.context(contexts - 1).put(peer, slot_of(t.rank()), src);
        }
        enter(k.context(0));
        for peer in 0..ranks {
            k.expect(slot_of(peer), src.of(peer));
        }
    }
    t.run(k)
}

fn gets_have_landed(t: &mut Test, contexts: usize, enter: Enter) -> Result<()> {
    let (src, dst) = t.src_and_dst(ROUNDS * BYTES)?;
    let gin = t.dev_comm(every_barrier(t, 1))?;
    let mut k = t.script(gin);
    for round in 0..ROUNDS as usize {
        let (src, dst) = (src.slot(round, BYTES), dst.slot(round, BYTES));
        k.context(contexts - 1).get(t.next(), dst, src);
        enter(k.context(0));
        k.expect(dst, src.of(t.next()));
    }
    t.run(k)
}

fn covers_both(t: &mut Test, contexts: usize, enter: Enter) -> Result<()> {
    puts_are_visible(t, contexts, enter)?;
    gets_have_landed(t, contexts, enter)
}
