//! Gets, and the calls that complete them.

use gin_api::{Case, Coop, Fault, Feature, Form, Resources};

use crate::scenario::{COOPS, KI, MI, every_alignment, rail_case};

pub fn cases() -> Vec<Case> {
    vec![sizes(), alignment(), cooperation(), flush_async(), all_arguments(), many_blocks()]
}

fn case(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).rules([1, 5]).needs(Feature::Get)
}

fn sizes() -> Case {
    case(
        "get::sizes",
        "Gets of 0 bytes to 4 MiB + 1, at offsets, from a peer and from oneself, have landed \
         after a flush.",
    )
    .sweep("bytes", [0, 1, 4097, MI, 4 * MI + 1])
    .catches([Fault::DropTail, Fault::Overrun, Fault::EarlyFlush, Fault::WrongPeer])
    .run(|t| {
        let bytes = t.param("bytes");
        let (src, dst) = t.src_and_dst(2 * bytes + KI)?;
        let (src, theirs, own) = (src.at(40, bytes), dst.at(8, bytes), dst.at(bytes + 512, bytes));
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.threads(256).get(t.next(), theirs, src);
        k.get(t.rank(), own, src);
        k.flush();
        k.expect(theirs, src.of(t.next()));
        k.expect(own, src.of(t.rank()));
        t.run(k)
    })
}

fn alignment() -> Case {
    case("get::alignment", "Every remote alignment to 16 works with every local alignment.")
        .catches([Fault::ShiftOffset])
        .run(|t| {
            let (src, dst) = t.src_and_dst(256 * 64)?;
            let gin = t.dev_comm(Resources::gin())?;
            let pairs = every_alignment(dst, src, 33);
            let mut k = t.script(gin);
            for &(dst, src) in &pairs {
                k.get(t.next(), dst, src);
            }
            k.flush();
            for (dst, src) in pairs {
                k.expect(dst, src.of(t.next()));
            }
            t.run(k)
        })
}

fn cooperation() -> Case {
    case("get::cooperation", "A thread, a warp or a block makes a get and flushes it.")
        .catches([Fault::EarlyFlush])
        .run(|t| {
            let (src, dst) = t.src_and_dst(3 * 64 * KI)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            for (i, coop) in COOPS.into_iter().enumerate() {
                let (dst, src) = (dst.slot(i, 64 * KI), src.slot(i, 64 * KI));
                k.get(t.next(), dst, src).by(coop);
                k.flush().by(coop);
                k.expect(dst, src.of(t.next()));
            }
            t.run(k)
        })
}

fn flush_async() -> Case {
    case(
        "get::flush_async",
        "Waiting for a flushAsync lands the gets before it, with several requests open and for \
         each coop.",
    )
    .needs(Feature::FlushAsync)
    .catches([Fault::EarlyFlush, Fault::FlipBit])
    .run(|t| {
        let (src, dst) = t.src_and_dst(3 * MI)?;
        let gin = t.dev_comm(Resources::gin())?;
        let calls = || COOPS.into_iter().zip([t.next(), t.rank(), t.prev()]).enumerate();
        let mut k = t.script(gin);
        for (i, (coop, peer)) in calls() {
            k.get(peer, dst.slot(i, MI), src.slot(i, MI)).by(coop);
            k.flush_async(peer, i as u32).by(coop);
        }
        for (i, (coop, peer)) in calls().collect::<Vec<_>>().into_iter().rev() {
            k.wait_request(i as u32).by(coop);
            k.expect(dst.slot(i, MI), src.slot(i, MI).of(peer));
        }
        t.run(k)
    })
}

fn all_arguments() -> Case {
    case(
        "get::all_arguments",
        "get, flush, flushAsync and wait work with every optional argument given, and keep within \
         their descriptor.",
    )
    .needs(Feature::Strengths)
    .needs(Feature::FlushAsync)
    .catches([Fault::SpillDescriptor, Fault::EarlyFlush])
    .run(|t| {
        let (src, dst) = t.src_and_dst(6 * KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        for (i, coop) in COOPS.into_iter().cycle().take(6).enumerate() {
            k.get(t.next(), dst.slot(i, KI), src.slot(i, KI)).by(coop).form(Form::AllArguments);
            if i < COOPS.len() {
                k.flush().by(coop).form(Form::AllArguments);
            } else {
                k.flush_async(t.next(), 0).by(coop).form(Form::AllArguments);
                k.wait_request(0).by(coop).form(Form::AllArguments);
            }
            k.expect(dst.slot(i, KI), src.slot(i, KI).of(t.next()));
        }
        t.run(k)
    })
}

fn many_blocks() -> Case {
    case(
        "get::many_blocks",
        "Every thread of 8 blocks gets at once, and each block's flush lands its own.",
    )
    .catches([Fault::EarlyFlush, Fault::DropTail])
    .run(|t| {
        let (src, dst) = t.src_and_dst(8 * 16 * KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        for block in 0..8 {
            let (dst, src, peer) = (
                dst.slot(block, 16 * KI),
                src.slot(block, 16 * KI),
                (t.rank() + block * t.stride()) % t.ranks(),
            );
            k.block(block).context(block / 4).get(peer, dst, src).split(64, 1);
            k.flush().by(Coop::Block);
            k.expect(dst, src.of(peer));
        }
        t.run(k)
    })
}
