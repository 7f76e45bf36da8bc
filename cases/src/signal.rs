//! Signals, by id and in windows.

use gin_api::{Case, Cell, Fault, Feature, Form, Resources, Result, Strength, Test, signal};

use crate::scenario::{
    COOPS, DONE, HEAD_START, KI, REPLY, SENT, rail_case, with_large_pools, worded,
};

pub fn cases() -> Vec<Case> {
    vec![
        no_payload(),
        va(),
        actions("signal::default_actions", Strength::Default, indexed),
        actions("signal::strong_actions", Strength::Strong, indexed),
        actions("signal::weak_actions", Strength::Weak, indexed),
        actions("signal::va_default_actions", Strength::Default, in_window)
            .needs(Feature::VaSignals),
        actions("signal::va_strong_actions", Strength::Strong, in_window).needs(Feature::VaSignals),
        actions("signal::va_weak_actions", Strength::Weak, in_window).needs(Feature::VaSignals),
        all_arguments(),
        wait_cooperation(),
        wide_addends(),
        wrap_around("signal::wrap_around", indexed),
        wrap_around("signal::va_wrap_around", in_window).needs(Feature::VaSignals),
        reset("signal::reset", indexed),
        reset("signal::va_reset", in_window).needs(Feature::VaSignals),
        reset("signal::va_reset_inner_window", in_inner_window).needs(Feature::VaSignals),
        burst(),
        high_id(),
    ]
}

fn no_payload() -> Case {
    rail_case(
        "signal::no_payload",
        "A signal needs no window, and a wait does not return before it is sent.",
    )
    .alias("Signal_NoPayload")
    .rules([2, 6])
    .catches([Fault::DropSignal, Fault::DoubleSignal, Fault::NoopWait])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.block(0).wait(DONE, 1);
        k.signal(t.prev(), REPLY);
        k.block(1).delay(HEAD_START);
        k.read(REPLY, 0).else_means("the consumer's wait returned before the signal was sent");
        k.signal(t.next(), DONE);
        k.wait(REPLY, 1).peer(t.next());
        t.run(k)
    })
}

fn high_id() -> Case {
    with_large_pools(rail_case("signal::high_id", "Signal 65536 is not signal 0."))
        .alias("Signal_HighIdNoOverflow")
        .rules([7])
        .catches([Fault::ShortSignalId])
        .run(|t| {
            let gin = t.dev_comm(Resources::signals(65537))?;
            let mut k = t.script(gin);
            k.signal(t.next(), signal(65536));
            k.poll(signal(65536), 1);
            t.run(k)
        })
}

fn va() -> Case {
    rail_case("signal::va", "A put's signal can be a place in a window.")
        .alias("VASignal_Put")
        .rules([2, 8])
        .needs(Feature::VaSignals)
        .catches([Fault::SignalBeforeData, Fault::DoubleSignal])
        .run(|t| {
            let (src, dst) = t.src_and_dst(4 * KI)?;
            let cell = t.signal_window(8, 0)?.cell(5);
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put(t.next(), dst, src).signal(cell);
            k.wait(cell, 1);
            k.expect(dst, src.of(t.prev()));
            t.run(k)
        })
}

/// Makes the two cells that a case uses, of one kind.
type Cells = fn(&mut Test) -> Result<[Cell; 2]>;

fn indexed(_: &mut Test) -> Result<[Cell; 2]> {
    Ok([DONE, REPLY])
}

fn in_window(t: &mut Test) -> Result<[Cell; 2]> {
    t.signal_window(8, 0).map(|window| [window.cell(2), window.cell(5)])
}

/// In a window that does not start where its allocation does.
fn in_inner_window(t: &mut Test) -> Result<[Cell; 2]> {
    t.signal_window(8, 4 * KI).map(|window| [window.cell(2), window.cell(5)])
}

fn kind_of_signal(id: &str) -> &'static str {
    match id {
        "signal::va_reset_inner_window" => "VA signal whose window starts inside its allocation",
        _ if id.starts_with("signal::va_") => "VA signal",
        _ => "signal",
    }
}

fn actions(id: &'static str, strength: Strength, cells: Cells) -> Case {
    let kind = format!("{strength:?}").to_lowercase();
    let (signal, each) =
        (kind_of_signal(id), "each work alone, on a put, and on a put with a counter");
    let case = rail_case(id, worded(format!("A {kind} Inc and Add of a {signal} {each}.")));
    match strength {
        Strength::Default => case,
        Strength::Weak => case.needs(Feature::Strengths),
        Strength::Strong => case.needs(Feature::Strengths).needs(Feature::StrongSignals),
    }
    .rules([2, 7])
    .catches([Fault::DoubleSignal, Fault::SignalBeforeData])
    .run(move |t| {
        let (src, dst) = t.src_and_dst(4 * 64)?;
        let [incremented, added] = cells(t)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        let (peer, to, from) = (t.next(), |i| dst.slot(i, 64), |i| src.slot(i, 64));
        k.signal(peer, incremented).strength(strength);
        k.put(peer, to(0), from(0)).signal(incremented).strength(strength);
        k.put(peer, to(1), from(1)).signal(incremented).strength(strength).counter(SENT);
        k.signal(peer, added).add(10).strength(strength);
        k.put(peer, to(2), from(2)).signal(added).add(200).strength(strength);
        k.put(peer, to(3), from(3)).signal(added).add(3000).strength(strength).counter(SENT);
        k.wait(incremented, 3);
        k.expect(dst.slot(0, 128), src.slot(0, 128).of(t.prev()));
        k.wait(added, 3210);
        k.expect(dst.slot(1, 128), src.slot(1, 128).of(t.prev()));
        k.wait(SENT, 2);
        t.run(k)
    })
}

fn all_arguments() -> Case {
    rail_case(
        "signal::all_arguments",
        "Each coop sends one signal with every optional argument given.",
    )
    .rules([2])
    .catches([Fault::SpillDescriptor, Fault::DoubleSignal])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        for coop in COOPS {
            k.signal(t.next(), DONE).by(coop).form(Form::AllArguments);
        }
        k.wait(DONE, 3);
        t.run(k)
    })
}

fn wait_cooperation() -> Case {
    rail_case("signal::wait_cooperation", "A wait holds back every thread of its coop.")
        .rules([6])
        .catches([Fault::NoopWait])
        .run(|t| {
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            for (block, coop) in COOPS.into_iter().enumerate() {
                k.block(block).wait(DONE, 1).by(coop);
            }
            k.block(COOPS.len()).delay(HEAD_START);
            k.signal(t.next(), DONE);
            t.run(k)
        })
}

fn wide_addends() -> Case {
    const ADDENDS: [u64; 4] = [0xFFFF, 0x1234_0000, 0x0ABC_0000_0001, 0x3FED_0000_0000_0000];
    rail_case("signal::wide_addends", "Every bit of a 64-bit addend counts, and carries.")
        .rules([6])
        .needs(Feature::AtomicAdds)
        .catches([Fault::NarrowAddend])
        .run(|t| {
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            for addend in ADDENDS {
                k.signal(t.next(), DONE).add(addend);
            }
            k.poll(DONE, ADDENDS.iter().sum());
            t.run(k)
        })
}

fn wrap_around(id: &'static str, cells: Cells) -> Case {
    let signal = kind_of_signal(id);
    rail_case(id, worded(format!("Waits and reads of a {signal} use only the low `bits`, and waits compare across the wrap.")))
        .rules([6])
        .needs(Feature::AtomicAdds)
        .sweep("bits", [8, 32, 56, 64])
        .catches([Fault::IgnoreBits, Fault::NoopWait])
        .run(move |t| {
            let bits = t.param("bits") as u32;
            let (mask, step) = (u64::MAX >> (64 - bits), (3 << (bits - 3)) + 1);
            let [cell, _] = cells(t)?;
            let gin = t.dev_comm(Resources::gin())?;
            // The third step passes the top of the range.
            for total in [1, 2, 3].map(|steps| u64::wrapping_mul(steps, step)) {
                let mut k = t.script(gin);
                k.wait(cell, total & mask).bits(bits).leaving(total);
                k.read(cell, total & mask).bits(bits);
                k.wait(cell, total.wrapping_sub(step) & mask).bits(bits).leaving(total);
                k.block(1).delay(HEAD_START);
                k.signal(t.next(), cell).add(step);
                t.run(k)?;
            }
            Ok(())
        })
}

fn reset(id: &'static str, cells: Cells) -> Case {
    rail_case(
        id,
        worded(format!(
            "A reset of a {} zeroes it alone, and lets Add follow Inc.",
            kind_of_signal(id)
        )),
    )
    .rules([7, 8])
    .catches([Fault::NoopReset])
    .run(move |t| {
        let [cell, bystander] = cells(t)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.signal(t.next(), cell).split(1, 3);
        k.signal(t.next(), bystander);
        k.wait(cell, 3);
        k.wait(bystander, 1);
        k.reset(cell);
        k.read(cell, 0).else_means("the reset had no effect");
        t.run(k)?;

        let mut k = t.script(gin);
        k.wait(cell, 2);
        k.block(1).delay(HEAD_START);
        k.signal(t.next(), cell).add(2);
        t.run(k)
    })
}

fn burst() -> Case {
    rail_case("signal::burst", "Signals from 64 threads of every rank to one cell sum exactly.")
        .rules([7])
        .catches([Fault::DoubleSignal])
        .run(|t| {
            let gin = t.dev_comm(Resources::gin())?;
            // On a fabric of rails, each rail has its own first rank.
            let (first, senders) = (t.rank() % t.stride(), (t.ranks() / t.stride()) as u64);
            // Small, because some backends take one write for each unit of an Add.
            let addend = |sender: u64| sender % 8 + 1;
            let mut k = t.script(gin);
            k.signal(first, DONE).add(addend((t.rank() / t.stride()) as u64)).split(64, 4);
            k.signal(first, REPLY).split(64, 4);
            if t.rank() == first {
                k.wait(DONE, 256 * (0..senders).map(addend).sum::<u64>()).from_many();
                k.wait(REPLY, 256 * senders).from_many();
            }
            t.run(k)
        })
}
