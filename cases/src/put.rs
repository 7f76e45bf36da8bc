//! Puts from a window.

use gin_api::{Case, Fault, Feature, Form, Layout, Resources, Result, Team, Test};

use crate::scenario::{
    COOPS, DONE, KI, MI, SENT, every_alignment, exchange, put_within, rail_case, settle, worded,
};

pub fn cases() -> Vec<Case> {
    vec![
        offsets(),
        cross_node(),
        size_sweep(),
        alignment(),
        zero_bytes(),
        to_self(),
        within_a_window(),
        cooperation(),
        all_arguments(),
        aggregated(),
        team_ranks(),
        huge("put::over_1_gib", 1 << 30),
        huge("put::over_4_gib", 4 << 30),
    ]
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
    rail_case("put::offsets", "A put lands at its offset and nowhere else, before its signal.")
        .alias("Put_BasicAndOffsets")
        .rules([1, 2])
        .catches([
            Fault::DropTail,
            Fault::Overrun,
            Fault::ShiftOffset,
            Fault::FlipBit,
            Fault::WrongPeer,
            Fault::SignalBeforeData,
            Fault::Hang,
            Fault::Crash,
        ])
        .run(|t| put_at_offsets(t, t.stride()))
}

fn cross_node() -> Case {
    rail_case("put::cross_node", "A put with a signal crosses between physical hosts.")
        .alias("Put_CrossNode")
        .rules([1, 2])
        .hosts(2)
        .catches([Fault::DropTail, Fault::FlipBit])
        .run(|t| put_at_offsets(t, t.placement().host_stride.next_multiple_of(t.stride())))
}

fn size_sweep() -> Case {
    const SIZES: [u64; 8] = [1, 64, 4096, 4097, MI, 4 * MI, 16 * MI, 16 * MI + 1];
    rail_case(
        "put::size_sweep",
        "Puts of 1 byte to 16 MiB + 1 arrive whole, counted on one signal.",
    )
    .alias("LargeBuffer_Sweep")
    .rules([1, 2])
    .catches([Fault::DropTail, Fault::Overrun, Fault::FlipBit])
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

fn alignment() -> Case {
    rail_case(
        "put::alignment",
        "Every source alignment to 16 works with every destination alignment.",
    )
    .rules([1, 3])
    .sweep("bytes", [1, 33])
    .catches([Fault::ShiftOffset, Fault::Overrun, Fault::StrongAsWeak])
    .run(|t| {
        let (src, dst) = t.src_and_dst(256 * 64)?;
        let gin = t.dev_comm(Resources::gin())?;
        let pairs = every_alignment(dst, src, t.param("bytes"));
        let mut k = t.script(gin);
        for &(dst, src) in &pairs {
            k.put(t.next(), dst, src);
        }
        settle(t, &mut k, &pairs, 1);
        t.run(k)
    })
}

fn zero_bytes() -> Case {
    rail_case(
        "put::zero_bytes",
        "A put of nothing writes nothing, and still raises its signal and counter.",
    )
    .rules([2, 5])
    .catches([Fault::DoubleSignal])
    .run(|t| {
        let (src, dst) = t.src_and_dst(KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.put(t.next(), dst.at(8, 0), src.at(16, 0));
        k.put(t.next(), dst.at(24, 0), src.at(32, 0)).signal(DONE).counter(SENT);
        k.wait(SENT, 1);
        k.wait(DONE, 1);
        t.run(k)
    })
}

fn to_self() -> Case {
    rail_case("put::to_self", "A rank can be its own peer.")
        .about_own_rank()
        .rules([1, 2])
        .sweep("bytes", [1, 4097, MI])
        .catches([Fault::DropTail, Fault::SignalBeforeData])
        .run(|t| {
            let (src, dst) = t.src_and_dst(t.param("bytes"))?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put(t.rank(), dst, src).signal(DONE);
            k.wait(DONE, 1).peer(t.rank());
            k.expect(dst, src.of(t.rank()));
            t.run(k)
        })
}

fn within_a_window() -> Case {
    rail_case("put::within_a_window", "Source and destination can be parts of one window.")
        .rules([1, 2])
        .catches([Fault::Overrun])
        .run(|t| {
            let window = t.window("both", 8 * KI)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            exchange(t, &mut k, window.slot(0, 4 * KI), window.slot(1, 4 * KI), 1);
            t.run(k)
        })
}

/// Each coop in turn writes a source and puts it, once.
fn each_coop_puts(t: &mut Test, forms: &[Form]) -> Result<()> {
    let (src, dst) = t.src_and_dst(6 * KI)?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    let calls = forms.iter().flat_map(|&form| COOPS.map(|coop| (form, coop)));
    for (i, (form, coop)) in calls.clone().enumerate() {
        k.fill(src.slot(i, KI), 1);
        k.put(t.next(), dst.slot(i, KI), src.slot(i, KI)).signal(DONE).by(coop).form(form);
    }
    let bytes = calls.count() as u64 * KI;
    k.wait(DONE, bytes / KI);
    k.expect(dst.at(0, bytes), src.of(t.prev()).round(1));
    t.run(k)
}

fn cooperation() -> Case {
    rail_case(
        "put::cooperation",
        "A thread, a warp or a block makes one put of what the kernel just wrote.",
    )
    .rules([1, 2])
    .catches([Fault::FlipBit, Fault::DoubleSignal])
    .run(|t| each_coop_puts(t, &[Form::Plain, Form::Typed]))
}

fn all_arguments() -> Case {
    rail_case(
        "put::all_arguments",
        "A put works with every optional argument given, and keeps within its descriptor.",
    )
    .rules([1, 2])
    .catches([Fault::SpillDescriptor, Fault::DropTail])
    .run(|t| each_coop_puts(t, &[Form::AllArguments]))
}

fn aggregated() -> Case {
    const MAY_SKIP_CREDIT_CHECK: u32 = 1;
    const AGGREGATE_REQUESTS: u32 = 2;
    rail_case(
        "put::aggregated",
        "Puts that defer their doorbell or skip the credit check arrive once a plain one follows.",
    )
    .rules([1, 2])
    .needs(Feature::OptFlags)
    .catches([Fault::DropTail])
    .run(|t| {
        let (src, dst) = t.src_and_dst(4 * KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        let both = MAY_SKIP_CREDIT_CHECK | AGGREGATE_REQUESTS;
        for (i, flags) in
            [MAY_SKIP_CREDIT_CHECK, AGGREGATE_REQUESTS, both, 0].into_iter().enumerate()
        {
            k.put(t.next(), dst.slot(i, KI), src.slot(i, KI)).signal(DONE).opt_flags(flags);
        }
        k.wait(DONE, 4);
        k.expect(dst, src.of(t.prev()));
        t.run(k)
    })
}

fn team_ranks() -> Case {
    rail_case(
        "put::team_ranks",
        "A peer is a rank of the team that is named: the node's or the rail's.",
    )
    .rules([1, 2])
    .layout(Layout::Mixed)
    .catches([Fault::DropTail, Fault::WrongPeer])
    .run(|t| {
        if t.support().full_connection {
            put_within(t, Team::Lsa, Resources::gin())?;
        }
        put_within(t, Team::Rail, Resources::gin())
    })
}

/// Only rank 0 sends, and from the window that it would receive in, to halve the memory needed.
fn huge(id: &'static str, boundary: u64) -> Case {
    let gib = boundary >> 30;
    rail_case(
        id,
        worded(format!("One put of over {gib} GiB arrives whole, with one signal and one count.")),
    )
    .rules([1, 2, 5])
    .ranks(2)
    .opt_in()
    .catches([Fault::DropTail])
    .run(move |t| {
        let window = t.window("window", boundary + 4097)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        if t.rank() == 0 {
            k.put(t.next(), window, window).signal(DONE).counter(SENT);
            k.wait(SENT, 1);
        }
        if t.prev() == 0 {
            k.threads(512).wait(DONE, 1);
            k.expect(window, window.of(0));
        }
        t.run(k)
    })
}
