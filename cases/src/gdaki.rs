//! What only GDAKI has: doorbells that an adapter may drop, and transfers that it cuts into pieces.

use gin_api::{Case, Condition, Fault, Feature, Resources, Result, Test, WindowFlags};

use crate::scenario::{DONE, KI, SENT, exchange, rail_case};

/// The most that one request carries.
const PIECE: u64 = 1 << 30;

pub fn cases() -> Vec<Case> {
    let of_gdaki = |id, summary| {
        rail_case(id, summary).needs(Feature::GdakiBackend).catches([Fault::DropTail])
    };
    vec![
        of_gdaki(
            "gdaki::doorbell_recovery",
            "Puts with and without counters arrive while the adapter goes by the doorbell record alone.",
        )
        .needs(Feature::SoftNic)
        .rules([2, 5])
        .run(doorbell_recovery),
        of_gdaki(
            "gdaki::second_piece",
            "Each form of put, and a get, moves the bytes on both sides of 1 GiB.",
        )
        .needs(Feature::Get)
        .opt_in()
        .rules([1, 2, 5])
        .run(second_piece),
    ]
}

/// Each call is the last on its queue for a while, so that no later one makes up for it.
fn doorbell_recovery(t: &mut Test) -> Result<()> {
    let ((src, dst), gin) = (t.src_and_dst(8 * KI)?, t.dev_comm(Resources::gin())?);
    t.set_nic(Condition::RecoveringDoorbells);
    let mut k = t.script(gin);
    exchange(t, &mut k, dst.slot(0, KI), src.slot(0, KI), 1);
    k.flush();
    // A counter has a queue of its own, which starts behind the puts' queue and overtakes it.
    for i in 1..8 {
        k.put(t.next(), dst.slot(i, KI), src.slot(i, KI)).counter(SENT);
        k.wait(SENT, i as u64);
    }
    k.signal(t.next(), DONE);
    k.wait(DONE, 2);
    k.expect(dst.at(KI, 7 * KI), src.at(KI, 7 * KI).of(t.prev()));
    t.run(k)
}

/// Only the bytes around the edge are checked.
fn second_piece(t: &mut Test) -> Result<()> {
    let mut window = |name| t.sparse_window(name, PIECE + 4 * KI, WindowFlags::Default);
    let (src, dst) = (window("src")?, window("dst")?);
    let [src_edge, dst_edge] = [src, dst].map(|it| it.at(PIECE - 4 * KI, 8 * KI));
    t.write(src_edge, src_edge.of(t.rank()))?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut counted = 0;
    let forms = [(false, false), (true, false), (false, true), (true, true)];
    for (round, (has_signal, has_counter)) in (1..).zip(forms) {
        let mut k = t.script(gin);
        let put = k.put(t.next(), dst, src);
        if has_counter {
            put.counter(SENT);
            counted += 1;
        }
        if has_signal {
            put.signal(DONE);
        } else {
            k.signal(t.next(), DONE);
        }
        k.wait(SENT, counted);
        k.wait(DONE, round);
        k.expect(dst_edge, src_edge.of(t.prev()));
        t.run(k)?;
    }
    let mut k = t.script(gin);
    k.get(t.next(), dst, src);
    k.flush();
    k.expect(dst_edge, src_edge.of(t.next()));
    t.run(k)
}
