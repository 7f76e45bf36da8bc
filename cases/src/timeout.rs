//! The timed waits: each reports its timeout, and succeeds when the event comes.

use gin_api::BarrierKind::{Hybrid, Lsa, World};
use gin_api::kernel::{Answer, Awaited};
use gin_api::{
    Case, Cell, Condition, Coop, DevComm, Entry, Fault, Feature, Form, Layout, Resources, Result,
    Script, Test,
};

use crate::scenario::{COOPS, DONE, Enter, HEAD_START, KI, REPLY, SENT, every_barrier, rail_case};

gin_api::include_kernels!("timeout.cu");

pub fn cases() -> Vec<Case> {
    let wait = |id, summary| {
        rail_case(id, summary).catches([Fault::HideTimeout]).rules([6]).needs(Feature::TimedWaits)
    };
    let flush = |id, summary| wait(id, summary).rules([5]).needs(Feature::SoftNic);
    let barrier = |id, summary| {
        rail_case(id, summary)
            .catches([Fault::HideTimeout])
            .rules([9])
            .needs(Feature::TimedBarriers)
            .ranks(2)
    };
    vec![
        wait("timeout::signal", "A timed wait for a signal times out, and succeeds once that is raised.").run(|t| timed_wait(t, DONE, DONE)),
        wait("timeout::va_signal", "A timed wait for a VA signal times out, and succeeds once that is raised.").needs(Feature::VaSignals).run(
            |t| {
                let cell = t.signal_window(4, 0)?.cell(1);
                timed_wait(t, cell, cell)
            },
        ),
        wait("timeout::counter", "A timed wait for a counter times out, and succeeds once that is raised.").run(|t| timed_wait(t, SENT, DONE)),
        flush("timeout::flush", "A timed flush times out while the NIC is stalled, and outlasts a slow one.")
            .run(|t| timed_flush(t, |k, _| k.flush())),
        flush(
            "timeout::request",
            "A timed wait for a flushAsync times out while the NIC is stalled, and outlasts a slow one.",
        )
        .needs(Feature::FlushAsync)
        .run(|t| {
            timed_flush(t, |k, peer| {
                k.flush_async(peer, 0);
                k.wait_request(0)
            })
        }),
        wait(
            "timeout::zero_limit",
            "With a time limit of 0, a wait says whether its cell is there.",
        )
        .needs(Feature::VaSignals)
        .run(zero_limit),
        flush(
            "timeout::zero_limit_flush",
            "With a time limit of 0, a flush says whether all is sent.",
        )
        .needs(Feature::FlushAsync)
        .run(zero_limit_flush),
        rail_case("timeout::c_interface", "The timed waits of the C interface tell a timeout from success.")
            .needs(Feature::CTimedWaits)
            .needs(Feature::VaSignals)
            .rules([5, 6])
            .catches([Fault::HideTimeout])
            .run(c_interface),
        barrier("timeout::gin_barrier", "A timed GIN barrier times out while a rank is missing, and succeeds with all.")
            .needs(Feature::FullConnection)
            .run(|t| timed_barrier(t, |k| k.barrier(World))),
        barrier("timeout::hybrid_barrier", "A timed hybrid barrier times out while a rank is missing, and succeeds with all.")
            .layout(Layout::Mixed)
            .run(|t| timed_barrier(t, |k| k.barrier(Hybrid))),
        barrier("timeout::lsa_barrier", "A node's timed barrier, whole or as arrive and wait, tells a timeout from success.")
            .layout(Layout::Packed)
            .run(|t| {
                timed_barrier(t, |k| k.barrier(Lsa))?;
                timed_barrier(t, |k| k.barrier(Lsa).form(Form::Split))
            }),
    ]
}

/// One put raises `signal` and the counter; `awaited` is one of the two.
fn timed_wait(t: &mut Test, awaited: Cell, signal: Cell) -> Result<()> {
    let (src, dst) = t.src_and_dst(64)?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    for coop in COOPS {
        k.wait(awaited, 1).by(coop).times_out();
    }
    t.run(k)?;

    let mut k = t.script(gin);
    k.wait(awaited, 1).by(Coop::Block).in_time();
    k.block(1).delay(HEAD_START);
    k.put(t.next(), dst, src).signal(signal).counter(SENT);
    k.wait(SENT, 1);
    k.wait(signal, 1);
    k.expect(dst, src.of(t.prev()));
    t.run(k)
}

/// The same bytes are sent twice, since the first put leaves as soon as the stall ends.
fn timed_flush(t: &mut Test, flush: fn(&mut Script, usize) -> &mut Entry) -> Result<()> {
    let (src, dst) = t.src_and_dst(64 * KI)?;
    let gin = t.dev_comm(Resources::gin())?;
    t.set_nic(Condition::Stalled);
    let mut k = t.script(gin);
    k.put(t.next(), dst, src);
    flush(&mut k, t.next()).times_out();
    t.run(k)?;

    t.host_barrier();
    t.set_nic(Condition::SlowLink { peer: t.next(), delay: HEAD_START });
    let mut k = t.script(gin);
    k.put(t.next(), dst, src).signal(DONE);
    flush(&mut k, t.next()).in_time();
    k.fill(src, 1);
    k.wait(DONE, 1);
    k.expect(dst, src.of(t.prev()));
    t.run(k)
}

/// Raises `DONE`, `SENT` and `va` to 1.
fn raise_all(t: &mut Test, gin: DevComm, va: Cell) -> Result<()> {
    let (src, dst) = t.src_and_dst(64)?;
    let mut k = t.script(gin);
    k.put(t.next(), dst, src).signal(DONE).counter(SENT);
    k.signal(t.next(), va);
    for cell in [DONE, SENT, va] {
        k.wait(cell, 1);
    }
    k.expect(dst, src.of(t.prev()));
    k.flush();
    t.run(k)
}

fn zero_limit(t: &mut Test) -> Result<()> {
    let (va, gin) = (t.signal_window(4, 0)?.cell(1), t.dev_comm(Resources::gin())?);
    raise_all(t, gin, va)?;
    let mut k = t.script(gin);
    for cell in [DONE, SENT, va] {
        k.wait(cell, 1).in_time().at_once();
        k.wait(cell, 2).times_out().at_once();
    }
    t.run(k)
}

fn zero_limit_flush(t: &mut Test) -> Result<()> {
    let ((src, dst), gin) = (t.src_and_dst(64 * KI)?, t.dev_comm(Resources::gin())?);
    t.set_nic(Condition::Stalled);
    let mut k = t.script(gin);
    k.put(t.next(), dst, src).signal(DONE);
    k.flush().times_out().at_once();
    k.flush_async(t.next(), 0);
    k.wait_request(0).times_out().at_once();
    t.run(k)?;

    t.assume(dst, src.of(t.prev()))?;
    t.host_barrier();
    t.set_nic(Condition::Healthy);
    let mut k = t.script(gin);
    k.flush();
    k.flush().in_time().at_once();
    k.wait(DONE, 1);
    t.run(k)
}

fn c_interface(t: &mut Test) -> Result<()> {
    let (va, gin) = (t.signal_window(4, 0)?.cell(1), t.dev_comm(Resources::gin())?);
    raise_all(t, gin, va)?;
    let [done, sent, in_window] = [DONE, SENT, va].map(|cell| Awaited::new(cell, 1));
    let mut k = t.script(gin);
    k.kernel(CTimedWaits {
        done,
        sent,
        in_window,
        succeeded: Answer("the count of calls that succeeded with nothing to wait for", 4),
        timed_out: Answer("the count of waits that timed out on a value that never comes", 3),
    });
    t.run(k)
}

/// Rank 0 is late for barrier 0, and alone at barrier 1.
fn timed_barrier(t: &mut Test, enter: Enter) -> Result<()> {
    let gin = t.dev_comm(every_barrier(t, 2))?;
    let mut k = t.script(gin);
    if t.rank() == 0 {
        k.delay(HEAD_START);
        enter(&mut k).in_time();
        enter(&mut k).index(1).times_out();
        // No rank tears down while that barrier's signals are on their way to it.
        for peer in (0..t.ranks()).step_by(t.stride()) {
            k.signal(peer, REPLY);
        }
    } else {
        enter(&mut k).in_time();
    }
    if t.rank().is_multiple_of(t.stride()) {
        k.wait(REPLY, 1).peer(0);
    }
    t.run(k)
}
