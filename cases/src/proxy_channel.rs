//! The channel's other requests: scalars, ordering and the global exit.

use gin_api::{
    Case, Coop, Data, Fault, Feature, GinUse, RECORD_BYTES, Resources, Result, Script, Strength,
    Test, ValueType,
};

use crate::scenario::{DONE, KI, rail_case};

pub fn cases() -> Vec<Case> {
    vec![
        inline_widths(),
        case(
            "proxy::scalar_get",
            "2048 threads each read their own scalar, through far fewer reply slots.",
        )
        .sweep("bytes", [1, 2, 4, 8])
        .catches([Fault::FlipBit])
        .run(|t| read_scalars(t, Coop::Thread, 1, |sharers| sharers == 1)),
        case("proxy::warp_get", "A warp that reads consecutive scalars makes one transfer.")
            .sweep("bytes", [1, 2, 4, 8])
            .catches([Fault::SwapReplies, Fault::NeverCombine])
            .run(|t| read_scalars(t, Coop::Warp, 1, |sharers| sharers >= 32)),
        case("proxy::scattered_warp_get", "A warp that reads every other scalar gets each alone.")
            .sweep("bytes", [4])
            .catches([Fault::FlipBit])
            .run(|t| read_scalars(t, Coop::Warp, 2, |sharers| sharers == 1)),
        case("proxy::fence", "A weak signal after a fence follows the puts of 256 threads.")
            .catches([Fault::NoopOrder])
            .run(|t| announce_weakly(t, Script::order, |_| ())),
        case("proxy::quiet", "After a quiet, the puts of 256 threads have reached their peer.")
            .catches([Fault::NoopQuiet])
            .run(|t| announce_weakly(t, Script::quiet, |_| ())),
        case(
            "proxy::make_visible",
            "Data that has arrived can be read once the target makes it visible.",
        )
        .catches([Fault::DropTail])
        .run(|t| announce_weakly(t, Script::quiet, Script::make_visible)),
        global_exit(),
    ]
}

fn case(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).rules([15]).needs(Feature::Channel)
}

fn inline_widths() -> Case {
    const VALUE: u64 = 0xFEDC_BA98_7654_3291;
    case(
        "proxy::inline_widths",
        "Inline puts of 1, 2, 4 and 8 bytes from 1024 threads share the ring.",
    )
    .catches([Fault::TruncateInline, Fault::Overrun])
    .run(|t| {
        let (dst, gin) = (t.window("dst", 32 * KI)?, t.dev_comm(Resources::gin())?);
        let mut k = t.script(gin);
        let types = [ValueType::U8, ValueType::U16, ValueType::U32, ValueType::U64];
        for (block, of) in types.into_iter().enumerate() {
            let (bytes, run) = (1 << block, dst.slot(block, 8 * KI));
            k.threads(256).block(block);
            k.put_value(t.next(), run.at(0, bytes), of, VALUE).signal(DONE).times(256, 2);
            let expected = VALUE.to_le_bytes()[..bytes as usize].repeat(512);
            k.expect_eventually(run.at(0, 512 * bytes), Data::Bytes(expected));
        }
        k.wait(DONE, 4 * 512);
        t.run(k)
    })
}

/// Threads read every `spacing`th scalar of the next rank.
fn read_scalars(t: &mut Test, by: Coop, spacing: u64, shared_right: fn(u64) -> bool) -> Result<()> {
    const BLOCKS: usize = 4;
    let (bytes, per_block) = (t.param("bytes"), 512);
    let (stride, count) = (spacing * bytes, BLOCKS as u64 * per_block);
    let (src, records) = (t.window("src", count * stride)?, t.records((0..count).map(|_| [0; 2]))?);
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    for block in 0..BLOCKS {
        let first = src.slot(block, per_block * stride).at(0, bytes);
        let share = records.slot(block, per_block * RECORD_BYTES);
        k.threads(512).block(block).get_scalars(t.next(), first, stride, share).by(by);
    }
    t.run(k)?;
    let (theirs, got) = (t.read(src).map(|mine| t.all_gather(&mine))?, t.read_records(records)?);
    let scalars = theirs[t.next()].chunks(stride as usize).zip(&got);
    let wrong = |(there, [value, _]): (&[u8], &[u64; 2])| {
        there[..bytes as usize].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
            != *value
    };
    t.check_eq("the first scalar that is wrong", scalars.map(wrong).position(|wrong| wrong), None);
    let odd = got.iter().map(|[_, sharers]| *sharers).find(|&sharers| !shared_right(sharers));
    t.check_eq("the first unexpected count of threads in a transfer", odd, None);
    Ok(())
}

/// Only `before` keeps the signal behind the puts. The target calls `after` once it has come.
fn announce_weakly(t: &mut Test, before: fn(&mut Script), after: fn(&mut Script)) -> Result<()> {
    let (src, dst) = t.src_and_dst(256 * KI)?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    // Fewer than the proxy keeps in flight, or the signal would queue behind them anyway.
    k.threads(256).put(t.next(), dst, src).split(256, 1);
    before(&mut k);
    k.signal(t.next(), DONE).strength(Strength::Weak);
    k.wait(DONE, 1);
    after(&mut k);
    k.expect(dst, src.of(t.prev()));
    t.run(k)
}

fn global_exit() -> Case {
    case(
        "proxy::global_exit",
        "One rank's exit ends every rank's waits, and each learns its status.",
    )
    .uses(GinUse::Full)
    .ranks(2)
    .catches([Fault::LocalExit])
    .run(|t| {
        let (gin, last) = (t.dev_comm(Resources::gin())?, t.ranks() - 1);
        let mut k = t.script(gin);
        k.wait(DONE, 1).either_way();
        if t.rank() == last {
            k.block(1).global_exit(42);
        }
        t.run_without_audit(k)?;
        let expected = format!("rank {last} asked for a global exit with status 42");
        let error = t.comm()?.async_error()?.map(|error| error.reason);
        t.check_eq("the communicator's error", error, Some(expected));
        Ok(())
    })
}
