//! The part of the `context` group about sharing modes, for each of which a library has code of its own.

use gin_api::{Case, Data, Fault, Feature, Resources, Result, Sharing, Test, ValueType};

use crate::scenario::{DONE, KI, REPLY, SENT, plain_windows, rail_case};

/// Each mode, and how many threads call at once in it. Mode `i` is for block `i`, on context `i`.
const MODES: [(Sharing, u32); 3] = [(Sharing::Thread, 1), (Sharing::Block, 64), (Sharing::Gpu, 64)];
const CALLS: u32 = 64;
const SLOT: u64 = 4 * KI;

pub fn cases() -> Vec<Case> {
    vec![
        in_each_mode(
            "context::sharing_modes_puts",
            "In each sharing mode, a putValue, puts with counters and signals follow each other.",
        )
        .rules([1, 2, 5])
        .run(puts),
        in_each_mode(
            "context::sharing_modes_get",
            "In each sharing mode, gets have landed after a flush.",
        )
        .needs(Feature::Get)
        .rules([1, 5])
        .run(gets),
    ]
}

fn in_each_mode(id: &'static str, summary: &'static str) -> Case {
    let case = rail_case(id, summary).needs(Feature::SharingModes).contexts(MODES.len());
    case.catches([Fault::DropTail])
}

fn puts(t: &mut Test) -> Result<()> {
    const VALUE: u64 = 0x0123_4567_89ab_cdef;
    let ((src, dst), values) = (plain_windows(t, 3 * SLOT)?, t.window("values", 3 * 8)?);
    let gin = t.dev_comm(Resources::contexts(3))?;
    let mut k = t.script(gin);
    for (i, (mode, lanes)) in MODES.into_iter().enumerate() {
        let (src, dst, value) = (src.slot(i, SLOT), dst.slot(i, SLOT), values.slot(i, 8));
        k.block(i).context(i);
        k.put_value(t.next(), value, ValueType::U64, VALUE).signal(REPLY).sharing(mode);
        k.put(t.next(), dst, src)
            .signal(DONE)
            .counter(SENT)
            .sharing(mode)
            .split(lanes, CALLS / lanes);
        k.wait(SENT, CALLS.into()).sharing(mode);
        k.fill(src, 1);
        k.wait(DONE, CALLS.into()).sharing(mode);
        k.expect(dst, src.of(t.prev()));
        k.wait(REPLY, 1).sharing(mode);
        k.expect(value, Data::value(VALUE, 8));
    }
    t.run(k)
}

pub fn gets(t: &mut Test) -> Result<()> {
    let (src, dst) = plain_windows(t, 3 * SLOT)?;
    let gin = t.dev_comm(Resources::contexts(3))?;
    let mut k = t.script(gin);
    for (i, (mode, lanes)) in MODES.into_iter().enumerate() {
        let (src, dst) = (src.slot(i, SLOT), dst.slot(i, SLOT));
        k.block(i).context(i).get(t.next(), dst, src).sharing(mode).split(lanes, CALLS / lanes);
        k.flush().sharing(mode);
        k.expect(dst, src.of(t.next()));
    }
    t.run(k)
}
