//! Puts and inline values.

use gin_api::{Case, Data, Form, Resources, Result, Test, ValueType};

use crate::scenario::{DONE, KI, MI, exchange};

pub fn cases() -> Vec<Case> {
    vec![offsets(), cross_node(), size_sweep(), value_u64(), sym_ptr()]
}

/// 4 KiB from offset 4096 to offset 2048 of the rank `distance` further on.
fn put_at_offsets(t: &mut Test, distance: usize) -> Result<()> {
    let (src, dst) = t.src_and_dst(8 * KI)?;
    let (src, dst) = (src.at(4096, 4096), dst.at(2048, 4096));
    let (to, from) =
        ((t.rank() + distance) % t.ranks(), (t.rank() + t.ranks() - distance) % t.ranks());
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    k.put(to, dst, src).signal(DONE);
    k.wait(DONE, 1).peer(from);
    k.expect(dst, src.of(from));
    t.run(k)
}

fn offsets() -> Case {
    Case::new("put::offsets", "A put lands at its offset and nowhere else, before its signal.")
        .alias("Put_BasicAndOffsets")
        .rules([1, 2])
        .run(|t| put_at_offsets(t, 1))
}

fn cross_node() -> Case {
    Case::new("put::cross_node", "A put with a signal crosses between physical hosts.")
        .alias("Put_CrossNode")
        .rules([1, 2])
        .hosts(2)
        .run(|t| put_at_offsets(t, t.placement().host_stride))
}

fn size_sweep() -> Case {
    const SIZES: [u64; 8] = [1, 64, 4096, 4097, MI, 4 * MI, 16 * MI, 16 * MI + 1];
    Case::new(
        "put::size_sweep",
        "Puts of 1 byte to 16 MiB + 1 arrive whole, counted on one signal.",
    )
    .alias("LargeBuffer_Sweep")
    .rules([1, 2])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        let (src, dst) = t.src_and_dst(16 * MI + 1)?;
        for (count, bytes) in (1..).zip(SIZES) {
            let mut k = t.script(gin);
            exchange(t, k.threads(256), dst.at(0, bytes), src.at(0, bytes), count);
            t.run(k)?;
        }
        Ok(())
    })
}

fn value_u64() -> Case {
    const VALUE: u64 = 0x1234_5678_9ABC_DEF0;
    Case::new("put::value_u64", "putValue delivers all 64 bits.")
        .alias("PutValue_Inline")
        .rules([1, 2])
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
    Case::new("put::sym_ptr", "put and putValue work through typed symmetric pointers.")
        .alias("SymPtr_PutAndPutValue")
        .rules([1, 2])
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
