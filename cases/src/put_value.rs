//! The part of the `put` group that sends values inline.

use gin_api::{Case, Data, Fault, Feature, Form, Resources, ValueType, signal};

use crate::scenario::{COOPS, DONE, KI, rail_case};

pub fn cases() -> Vec<Case> {
    vec![value_u64(), sym_ptr(), value_types(), value_signals(), value_arguments()]
}

fn value_u64() -> Case {
    const VALUE: u64 = 0x1234_5678_9ABC_DEF0;
    rail_case("put::value_u64", "putValue delivers all 64 bits.")
        .alias("PutValue_Inline")
        .rules([1, 2])
        .catches([Fault::TruncateInline, Fault::ShiftOffset])
        .run(|t| {
            let dst = t.window("dst", 4 * KI)?.at(1024, 8);
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put_value(t.next(), dst, ValueType::U64, VALUE).signal(DONE);
            k.wait(DONE, 1);
            k.expect(dst, Data::value(VALUE, 8));
            t.run(k)
        })
}

fn sym_ptr() -> Case {
    const VALUE: u64 = 0xC0FF_EE42;
    rail_case("put::sym_ptr", "put and putValue work through typed symmetric pointers.")
        .alias("SymPtr_PutAndPutValue")
        .rules([1, 2])
        .catches([Fault::TruncateInline, Fault::DropTail])
        .run(|t| {
            let (src, dst) = t.src_and_dst(4 * KI)?;
            let (src, floats, word) = (src.at(64, 512 * 4), dst.at(128, 512 * 4), dst.at(3000, 4));
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put(t.next(), floats, src).signal(DONE).form(Form::Typed);
            k.put_value(t.next(), word, ValueType::U32, VALUE).signal(DONE).form(Form::Typed);
            k.wait(DONE, 2);
            k.expect(floats, src.of(t.prev()));
            k.expect(word, Data::value(VALUE, 4));
            t.run(k)
        })
}

fn value_types() -> Case {
    use ValueType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    // Every integer has its top bit set, and the floats are a fraction and a NaN with a payload.
    const VALUES: [(ValueType, u64, u64); 12] = [
        (U8, 1, 0xF1),
        (I8, 1, 0x82),
        (U16, 2, 0xF1E2),
        (I16, 2, 0x8293),
        (U32, 4, 0xF1E2_D3C4),
        (I32, 4, 0x8293_A4B5),
        (U64, 8, 0xF1E2_D3C4_B5A6_9788),
        (I64, 8, 0x8293_A4B5_C6D7_E8F9),
        (F32, 4, 0xBFC0_0001),
        (F32, 4, 0x7FC1_2345),
        (F64, 8, 0xC009_21FB_5444_2D18),
        (F64, 8, 0x7FF8_1234_5678_9ABC),
    ];
    rail_case(
        "put::value_types",
        "putValue carries integers of every width, floats and doubles bit for bit.",
    )
    .rules([1])
    .catches([Fault::TruncateInline, Fault::Overrun])
    .run(|t| {
        let dst = t.window("dst", 16 * VALUES.len() as u64)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        for (i, (of, bytes, bits)) in VALUES.into_iter().enumerate() {
            k.put_value(t.next(), dst.slot(i, 16).at(0, bytes), of, bits).signal(DONE);
        }
        k.wait(DONE, VALUES.len() as u64);
        for (i, (of, bytes, bits)) in VALUES.into_iter().enumerate() {
            k.expect(dst.slot(i, 16).at(0, bytes), Data::value(bits, bytes))
                .else_means(format!("{of:?} {bits:#x}"));
        }
        t.run(k)
    })
}

fn value_signals() -> Case {
    const VALUE: u64 = 0xFEDC_BA98_7654_3210;
    rail_case("put::value_signals", "A putValue needs no signal of its own, and can carry an Add.")
        .rules([1, 2, 3])
        .needs(Feature::StrongSignals)
        .catches([Fault::TruncateInline, Fault::StrongAsWeak])
        .run(|t| {
            let dst = t.window("dst", 16)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put_value(t.next(), dst.slot(0, 8), ValueType::U64, VALUE);
            k.put_value(t.next(), dst.slot(1, 8), ValueType::U64, !VALUE).signal(DONE).add(9);
            k.wait(DONE, 9);
            k.expect(dst.slot(0, 8), Data::value(VALUE, 8));
            k.expect(dst.slot(1, 8), Data::value(!VALUE, 8));
            t.run(k)
        })
}

fn value_arguments() -> Case {
    const VALUE: u64 = 0x0F1E_2D3C_4B5A_6978;
    rail_case(
        "put::value_arguments",
        "putValue works for each coop with every optional argument given.",
    )
    .rules([1, 2])
    .catches([Fault::TruncateInline, Fault::SpillDescriptor])
    .run(|t| {
        let dst = t.window("dst", 24)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        for (i, coop) in COOPS.into_iter().enumerate() {
            // Where signals are weak, a shared one could be raised by the next value.
            let (dst, value, done) = (dst.slot(i, 8), VALUE << i, signal(1 + i as u64));
            k.put_value(t.next(), dst, ValueType::U64, value)
                .signal(done)
                .by(coop)
                .form(Form::AllArguments);
            k.wait(done, 1);
            k.expect(dst, Data::value(value, 8));
        }
        t.run(k)
    })
}
