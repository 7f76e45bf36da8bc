//! The part of the `context` group about values, VA signals and resets on several contexts.

use gin_api::{Case, Data, Fault, Feature, Resources, ValueType};

use crate::scenario::{DONE, HEAD_START, KI, SENT, rail_case};

const CONTEXTS: usize = 4;

pub fn cases() -> Vec<Case> {
    vec![put_value(), va_signals(), reset()]
}

fn on_contexts(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).contexts(CONTEXTS)
}

fn put_value() -> Case {
    on_contexts("context::put_value", "Each context carries its own value, at the same time.")
        .rules([1, 2, 7])
        .catches([Fault::TruncateInline, Fault::ContextAlias])
        .run(|t| {
            let dst = t.window("dst", 64 * CONTEXTS as u64)?;
            let gin = t.dev_comm(Resources::contexts(CONTEXTS as i32))?;
            let mut k = t.script(gin);
            for i in 0..CONTEXTS {
                let (dst, value) = (dst.slot(i, 64).at(8, 8), 0x1357_9BDF_0246_8ACE << i);
                k.block(i).context(i).put_value(t.next(), dst, ValueType::U64, value).signal(DONE);
                k.wait(DONE, 1);
                k.expect(dst, Data::value(value, 8));
            }
            t.run(k)
        })
}

fn va_signals() -> Case {
    on_contexts("context::va_signals", "Each context can raise, await and reset its own VA signal.")
        .needs(Feature::VaSignals)
        .rules([2, 7, 8])
        .catches([Fault::SignalBeforeData, Fault::NoopReset])
        .run(|t| {
            let (src, dst) = t.src_and_dst(KI * CONTEXTS as u64)?;
            let cells = t.signal_window(CONTEXTS as u64, 0)?;
            let gin = t.dev_comm(Resources::contexts(CONTEXTS as i32))?;
            let mut k = t.script(gin);
            for i in 0..CONTEXTS {
                let (src, dst, cell) = (src.slot(i, KI), dst.slot(i, KI), cells.cell(i as u64));
                k.block(i).context(i).put(t.next(), dst, src).signal(cell);
                k.wait(cell, 1);
                k.expect(dst, src.of(t.prev()));
                if i % 2 == 1 {
                    k.reset(cell);
                }
            }
            t.run(k)
        })
}

fn reset() -> Case {
    on_contexts("context::reset", "A reset on one context leaves the same ids of the others alone.")
        .rules([7])
        .catches([Fault::NoopReset, Fault::ContextAlias])
        .run(|t| {
            let (src, dst) = t.src_and_dst(64 * CONTEXTS as u64)?;
            let gin = t.dev_comm(Resources::contexts(CONTEXTS as i32))?;
            for round in 1..=2 {
                let mut k = t.script(gin);
                for i in 0..CONTEXTS {
                    let (src, dst, is_reset) = (src.slot(i, 64), dst.slot(i, 64), i % 2 == 1);
                    let puts = if is_reset { 1 } else { round };
                    k.block(i).context(i).delay(HEAD_START * (t.rank() % 2) as u32);
                    k.put(t.next(), dst, src).signal(DONE).add(i as u64 + 2).counter(SENT);
                    k.wait(DONE, puts * (i as u64 + 2));
                    k.expect(dst, src.of(t.prev()));
                    k.wait(SENT, puts);
                    if is_reset {
                        k.reset(DONE);
                        k.reset(SENT);
                    }
                }
                t.run(k)?;
            }
            Ok(())
        })
}
