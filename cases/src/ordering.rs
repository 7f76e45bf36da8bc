//! Litmus tests: many rounds of one race, with a count of how each came out.

use gin_api::{
    Case, Cell, Coop, Entry, Fault, Feature, Resources, Result, Script, Setting, Span, Strength,
    Test,
};

use crate::scenario::{DONE, KI, REPLY, SENT, rail_case};
use crate::settings::CPU_DOORBELL;

const ROUNDS: u64 = 12;

pub fn cases() -> Vec<Case> {
    let own_put = |id, summary| litmus(id, summary).rules([2]).needs(Feature::Strengths);
    let earlier_puts = |id, summary| litmus(id, summary).rules([3]).needs(Feature::StrongSignals);
    let source_reuse = |id, summary| litmus(id, summary).rules([5]);
    vec![
        own_put(
            "ordering::own_put",
            "A weak signal is seen only after the put that it is attached to.",
        )
        .catches([Fault::SignalBeforeData])
        .run(|t| signal_follows_own_put(t, DONE)),
        own_put(
            "ordering::own_put_va",
            "A weak VA signal is seen only after the put that it is attached to.",
        )
        .needs(Feature::VaSignals)
        .catches([Fault::SignalBeforeData])
        .run(|t| {
            let cell = t.signal_window(4, 0)?.cell(1);
            signal_follows_own_put(t, cell)
        }),
        earlier_puts(
            "ordering::default_signal",
            "A signal with no prefix is seen only after every earlier put to that peer.",
        )
        .catches([Fault::StrongAsWeak])
        .run(|t| signal_follows_earlier_puts(t, DONE, Strength::Default)),
        earlier_puts(
            "ordering::strong_signal",
            "A strong signal is seen only after every earlier put to that peer.",
        )
        .needs(Feature::Strengths)
        .catches([Fault::StrongAsWeak, Fault::DropTail])
        .run(|t| signal_follows_earlier_puts(t, DONE, Strength::Strong)),
        earlier_puts(
            "ordering::strong_va_signal",
            "A strong VA signal is seen only after every earlier put to that peer.",
        )
        .needs(Feature::Strengths)
        .needs(Feature::VaSignals)
        .catches([Fault::StrongAsWeak])
        .run(|t| {
            let cell = t.signal_window(4, 0)?.cell(1);
            signal_follows_earlier_puts(t, cell, Strength::Strong)
        }),
        earlier_puts(
            "ordering::weak_signal",
            "A weak signal may pass an earlier put, which is counted, but a strong one after it \
             may not.",
        )
        .needs(Feature::Strengths)
        .catches([Fault::StrongAsWeak])
        .run(weak_signal_may_pass),
        source_reuse(
            "ordering::flush_source",
            "After a flush, overwriting the source does not change what arrives.",
        )
        .catches([Fault::EarlyFlush])
        .run(|t| source_is_free(t, |k, _, _| k.flush().by(Coop::Block))),
        source_reuse(
            "ordering::counter_source",
            "After the counter, overwriting the source does not change what arrives.",
        )
        .catches([Fault::EarlyCounter])
        .run(|t| source_is_free(t, |k, _, round| k.wait(SENT, round).by(Coop::Block))),
        source_reuse(
            "ordering::request_source",
            "After a flushAsync is waited for, overwriting the source does not change what \
             arrives.",
        )
        .needs(Feature::Get)
        .needs(Feature::FlushAsync)
        .catches([Fault::EarlyFlush])
        .run(|t| {
            source_is_free(t, |k, peer, _| {
                k.flush_async(peer, 0).by(Coop::Block);
                k.wait_request(0).by(Coop::Block)
            })
        }),
        source_reuse(
            "ordering::get_after_signal",
            "A get that follows the owner's signal sees what the owner wrote before it.",
        )
        .needs(Feature::Get)
        .catches([Fault::EarlyFlush])
        .run(get_sees_writes),
        source_reuse(
            "gdaki::collapsed_flush",
            "A flush frees the source when GDAKI keeps only a queue's latest completion, and the CPU rings.",
        )
        .setting(Setting::Forced("NCCL_GIN_GDAKI_CQ_TYPE", 1))
        .setting(Setting::Forced(CPU_DOORBELL.0, CPU_DOORBELL.1))
        .opt_in()
        .catches([Fault::EarlyFlush])
        .run(|t| source_is_free(t, |k, _, _| k.flush().by(Coop::Block))),
    ]
}

/// Distance 0 is a rank to itself. Ranks that share a GPU take turns on it, so only there is the
/// consumer sure to be looking while the data is on its way.
fn litmus(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary)
        .with_chaos()
        .sweep("distance", [0, 1])
        .sweep("bytes", [4096, 512 * KI + 8])
}

/// One round, as the closure of [`race`] sees it.
#[derive(Clone, Copy)]
struct Round {
    number: u64,
    src: Span,
    dst: Span,
    to: usize,
    from: usize,
}

impl Round {
    fn expect_data(self, k: &mut Script) -> &mut Entry {
        k.expect(self.dst, self.src.of(self.from).round(self.number))
    }
}

/// Each round rewrites the source, runs `body`, and waits until the consumer has run it too.
fn race(t: &mut Test, body: impl Fn(&mut Script, Round)) -> Result<()> {
    let (to, from) =
        if t.param("distance") == 0 { (t.rank(), t.rank()) } else { (t.next(), t.prev()) };
    let (src, dst) = t.src_and_dst(t.param("bytes"))?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    k.threads(128);
    for number in 1..=ROUNDS {
        k.fill(src, number);
        body(&mut k, Round { number, src, dst, to, from });
        k.signal(from, REPLY);
        k.wait(REPLY, number).peer(to);
    }
    t.run(k)
}

fn signal_follows_own_put(t: &mut Test, cell: Cell) -> Result<()> {
    race(t, |k, round| {
        k.put(round.to, round.dst, round.src).signal(cell).strength(Strength::Weak);
        k.wait(cell, round.number).peer(round.from);
        round.expect_data(k).counted_as("data first", "signal first");
    })
}

fn signal_follows_earlier_puts(t: &mut Test, cell: Cell, strength: Strength) -> Result<()> {
    race(t, |k, round| {
        k.put(round.to, round.dst, round.src).split(1, 4);
        k.signal(round.to, cell).strength(strength);
        k.wait(cell, round.number).peer(round.from);
        round.expect_data(k).counted_as("data first", "signal first");
    })
}

fn weak_signal_may_pass(t: &mut Test) -> Result<()> {
    const WEAK: Cell = gin_api::signal(3);
    race(t, |k, round| {
        k.put(round.to, round.dst, round.src);
        k.signal(round.to, WEAK).strength(Strength::Weak);
        k.signal(round.to, DONE).strength(Strength::Strong);
        k.wait(WEAK, round.number).peer(round.from);
        round
            .expect_data(k)
            .counted_as("data before the weak signal", "weak signal first")
            .either_way();
        k.wait(DONE, round.number).peer(round.from);
        round.expect_data(k).counted_as("data before the strong signal", "strong signal first");
    })
}

/// `complete` gets the peer and the number of puts so far.
fn source_is_free(t: &mut Test, complete: fn(&mut Script, usize, u64) -> &mut Entry) -> Result<()> {
    race(t, |k, round| {
        k.put(round.to, round.dst, round.src).signal(DONE).counter(SENT);
        complete(k, round.to, round.number);
        k.fill(round.src, round.number + 1);
        k.wait(DONE, round.number).peer(round.from);
        round.expect_data(k).counted_as("sent as it was", "sent as overwritten");
        k.wait(SENT, round.number);
    })
}

fn get_sees_writes(t: &mut Test) -> Result<()> {
    race(t, |k, round| {
        k.signal(round.to, DONE);
        k.wait(DONE, round.number).peer(round.from);
        k.get(round.from, round.dst, round.src);
        k.flush();
        round.expect_data(k).counted_as("fresh", "stale");
    })
}
