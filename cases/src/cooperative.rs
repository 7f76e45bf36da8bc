//! Calls that a whole block makes together, in kernels of their own. Each rank sends to itself, so
//! that the consumer is looking while the data is on its way.

use std::time::Duration;

use gin_api::kernel::{Answer, Arrives, Awaited, Completion, Holds, KernelCall, Peer, Written};
use gin_api::{
    Case, Cell, Condition, Data, DevComm, Fault, Feature, Resources, Result, Span, Test,
};

use crate::scenario::{DONE, KI, REPLY, SENT, UNEVEN_THREADS, rail_case, worded};

gin_api::include_kernels!("cooperative.cu");

pub fn cases() -> Vec<Case> {
    let strong = |case: Case| case.needs(Feature::StrongSignals);
    let requests = |case: Case| case.needs(Feature::Get).needs(Feature::FlushAsync);
    let mut cases = vec![
        uneven("cooperative::put", "A block's put sends what its late threads wrote, and its early threads can flush it.").run(put),
        strong(uneven("cooperative::put_value", "A block's putValue comes after its late threads' puts, and before its early threads' signals.")).run(put_value),
        strong(uneven("cooperative::signal", "A block's signal comes after its late threads' puts, and is done with the descriptor when it returns.")).run(signal),
        uneven("cooperative::get", "A block's get spares what its late threads are reading, and its early threads can flush it.").needs(Feature::Get).run(get),
        requests(uneven("cooperative::flush_async", "A block's flushAsync covers its late threads' puts, and its early threads can wait for it.")).run(flush_async),
        uneven("cooperative::meet_shadow", "A block's waitSignalMeetShadow sees the shadow that a late thread raised, and holds every thread.").run(meet_shadow),
        follows("cooperative::follow_shadow", "A block's waitSignalFollowShadow sees the shadow that a late thread raised.", true),
        follows("cooperative::follow_shadow_slow_warp", "A warp that is held up inside waitSignalFollowShadow gets the same results as the first.", false),
    ];
    let mut both = |[id, timed_id]: [&'static str; 2],
                    summary: &'static str,
                    needs: &dyn Fn(Case) -> Case,
                    body: fn(&mut Test, bool) -> Result<()>| {
        cases.push(needs(uneven(id, summary)).run(move |t| body(t, false)));
        let summary = worded(summary.replacen("block's", "block's timed", 1));
        cases.push(
            needs(uneven(timed_id, summary)).needs(Feature::TimedWaits).run(move |t| body(t, true)),
        );
    };
    both(
        ["cooperative::flush", "cooperative::flush_timed"],
        "A block's flush covers its late threads' puts, and holds every thread.",
        &|case| case,
        flush,
    );
    both(
        ["cooperative::wait_request", "cooperative::wait_request_timed"],
        "A block's wait sees the request that a late thread made, and holds every thread.",
        &requests,
        wait_request,
    );
    both(
        ["cooperative::wait_counter", "cooperative::wait_counter_timed"],
        "A block's waitCounter sees a late thread's reset, and holds every thread.",
        &|case| case,
        wait_counter,
    );
    both(
        ["cooperative::wait_signal", "cooperative::wait_signal_timed"],
        "A block's waitSignal sees a late thread's reset, and holds every thread.",
        &|case| case,
        wait_signal,
    );
    both(
        ["cooperative::wait_va_signal", "cooperative::wait_va_signal_timed"],
        "A block's wait for a VA signal sees a late thread's reset, and holds every thread.",
        &|case| case.needs(Feature::VaSignals),
        wait_va_signal,
    );
    cases
}

fn to_self(id: &'static str, summary: &'static str) -> Case {
    // A turn on a shared GPU can end at just the wrong moment, and hide a lost synchronisation.
    rail_case(id, summary).rules([17]).about_own_rank().sweep("try", [1, 2])
}

fn uneven(id: &'static str, summary: &'static str) -> Case {
    to_self(id, summary).catches([Fault::LostEntrySync, Fault::LostExitSync])
}

/// What a kernel sends, and to whom.
#[derive(Clone, Copy)]
struct Loop {
    gin: DevComm,
    rank: usize,
    src: Span,
    dst: Span,
}

impl Loop {
    fn new(t: &mut Test) -> Result<Self> {
        let (src, dst) = t.src_and_dst(2 * KI)?;
        Ok(Self { gin: t.dev_comm(Resources::gin())?, rank: t.rank(), src, dst })
    }

    /// One on which a thread that does not wait is sure to be ahead of the data.
    fn slow(t: &mut Test) -> Result<Self> {
        t.set_nic(Condition::SlowLink { peer: t.rank(), delay: Duration::from_millis(5) });
        Self::new(t)
    }

    fn own(self) -> Peer {
        Peer(self.rank)
    }

    fn arrives(self) -> Arrives {
        Arrives(self.dst, self.src.of(self.rank))
    }

    fn raised(self, cell: Cell) -> Awaited {
        Awaited::from(self.rank, cell, 1)
    }

    /// The kernel overwrites the source once the call has said that it may.
    fn reused(self) -> Written {
        Written(self.src, 1)
    }

    /// Leaves `cell` at 1.
    fn raise(self, t: &mut Test, cell: Cell) -> Result<()> {
        let mut k = t.script(self.gin);
        if cell == SENT {
            k.put(self.rank, self.dst, self.src).signal(REPLY).counter(SENT);
            k.wait(REPLY, 1).peer(self.rank);
        } else {
            k.signal(self.rank, cell);
        }
        k.wait(cell, 1).peer(self.rank);
        t.run_without_audit(k)
    }

    fn run(self, t: &mut Test, call: impl KernelCall) -> Result<()> {
        let mut k = t.script(self.gin);
        k.threads(UNEVEN_THREADS).kernel(call);
        t.run(k)
    }
}

fn put(t: &mut Test) -> Result<()> {
    let it @ Loop { src, dst, rank, .. } = Loop::new(t)?;
    let (dst, done) = (Arrives(dst, src.of(rank).round(1)), it.raised(DONE));
    it.run(
        t,
        BlockPut { own: it.own(), src: Written(src, 1), rewritten: Written(src, 2), dst, done },
    )
}

fn put_value(t: &mut Test) -> Result<()> {
    let (it, value) = (Loop::slow(t)?, 0x0123_4567_89ab_cdef);
    let word = Arrives(t.window("word", 8)?, Data::value(value, 8));
    let (done, after) = (it.raised(DONE), it.raised(REPLY));
    it.run(
        t,
        BlockPutValue { own: it.own(), src: it.src, dst: it.arrives(), done, value, word, after },
    )
}

fn signal(t: &mut Test) -> Result<()> {
    let it = Loop::slow(t)?;
    let kept = Answer("the descriptor was written to after the call had returned", 12345);
    it.run(
        t,
        BlockSignal { own: it.own(), src: it.src, dst: it.arrives(), done: it.raised(DONE), kept },
    )
}

fn get(t: &mut Test) -> Result<()> {
    let it @ Loop { src, dst, rank, .. } = Loop::new(t)?;
    t.assume(dst, src.of(rank))?;
    let (old, fetched) = (Holds(dst, dst.of(rank)), Holds(dst, src.of(rank)));
    it.run(t, BlockGet { own: it.own(), src, old, fetched, landed: Completion })
}

fn flush(t: &mut Test, timed: bool) -> Result<()> {
    let it = Loop::slow(t)?;
    let (src, dst, done) = (it.reused(), it.arrives(), it.raised(DONE));
    it.run(t, BlockFlush { timed, own: it.own(), src, dst, done, sent: Completion })
}

fn flush_async(t: &mut Test) -> Result<()> {
    let it = Loop::slow(t)?;
    let (src, dst, done) = (it.reused(), it.arrives(), it.raised(DONE));
    it.run(t, BlockFlushAsync { own: it.own(), src, dst, done, sent: Completion })
}

fn wait_request(t: &mut Test, timed: bool) -> Result<()> {
    let it = Loop::slow(t)?;
    let (src, dst, done) = (it.reused(), it.arrives(), it.raised(DONE));
    it.run(t, BlockWaitRequest { timed, own: it.own(), src, dst, done, sent: Completion })
}

fn wait_counter(t: &mut Test, timed: bool) -> Result<()> {
    let it = Loop::slow(t)?;
    it.raise(t, SENT)?;
    let (src, dst, done, sent) =
        (it.reused(), it.arrives(), it.raised(DONE), Awaited::new(SENT, 1));
    it.run(t, BlockWaitCounter { timed, own: it.own(), src, dst, done, sent })
}

fn wait_signal(t: &mut Test, timed: bool) -> Result<()> {
    let it = Loop::slow(t)?;
    it.raise(t, DONE)?;
    it.run(
        t,
        BlockWaitSignal {
            timed,
            own: it.own(),
            src: it.src,
            dst: it.arrives(),
            done: it.raised(DONE),
        },
    )
}

fn wait_va_signal(t: &mut Test, timed: bool) -> Result<()> {
    let (cell, it) = (t.signal_window(4, 0)?.cell(1), Loop::slow(t)?);
    it.raise(t, cell)?;
    it.run(
        t,
        BlockWaitVaSignal {
            timed,
            own: it.own(),
            src: it.src,
            dst: it.arrives(),
            done: it.raised(cell),
        },
    )
}

fn meet_shadow(t: &mut Test) -> Result<()> {
    let it = Loop::slow(t)?;
    it.run(
        t,
        BlockMeetShadow { own: it.own(), src: it.src, dst: it.arrives(), done: it.raised(DONE) },
    )
}

fn follows(id: &'static str, summary: &'static str, slow_leader: bool) -> Case {
    to_self(id, summary).catches([Fault::LostEntrySync]).run(move |t| {
        let it = Loop::new(t)?;
        let (before, delta) =
            (Answer("the last warp's `before`", 1), Answer("the last warp's `delta`", 1));
        let (done, leaders_delta) =
            (Awaited::from(it.rank, DONE, 2), Answer("the first thread's change", 1));
        it.run(
            t,
            BlockFollowShadow { slow_leader, own: it.own(), done, leaders_delta, before, delta },
        )
    })
}
