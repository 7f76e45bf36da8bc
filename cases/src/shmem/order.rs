//! What a fence and a quiet order.

use gin_api::kernel::{Arrives, Order, Peer};
use gin_api::shmem::Flags;
use gin_api::{Case, Fault, Result, Test};

use super::scene::{Direction, LANES, Scene, Shape};
use super::{BOTH, case, is};
use crate::scenario::KI;

gin_api::include_kernels!("shmem/order.cu");

/// What comes before the fence or the quiet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    Puts,
    Scalars,
    Adds,
}

#[derive(Clone, Copy)]
pub struct Announcement {
    pub writes: Writes,
    pub count: u64,
    /// Whether each write has a thread of its own.
    pub by_all: bool,
    pub order: Order,
    /// Whether the flag is a signal that is waited for. If not, it is a `p` that is tested for.
    pub by_signal: bool,
}

/// The call's name, and the fault that makes it do nothing.
pub fn about(order: Order) -> (&'static str, Fault) {
    match order {
        Order::Fence => ("fence", Fault::NoopOrder),
        Order::Quiet => ("quiet", Fault::NoopQuiet),
    }
}

pub fn cases() -> Vec<Case> {
    [Order::Fence, Order::Quiet].into_iter().flat_map(of_order).chain([third_pe()]).collect()
}

fn of_order(order: Order) -> Vec<Case> {
    let (call, fault) = about(order);
    let case = |name: &str, summary: &str| {
        case(&format!("{call}_{name}"), summary).rules([27]).with_chaos().catches([fault])
    };
    let announces = |name, what, writes| {
        case(name, &format!("A flag that follows a {call} finds the earlier {what} delivered."))
            .sweep("signal", [1, 0])
            .sweep("all_threads", BOTH)
            .run(move |t| {
                let (by_all, by_signal) = (is(t, "all_threads"), is(t, "signal"));
                announce(t, Announcement { writes, count: LANES, by_all, order, by_signal })
            })
    };
    vec![
        announces("puts", "puts", Writes::Puts),
        announces("scalars", "`p`s", Writes::Scalars),
        announces("adds", "atomic adds", Writes::Adds),
        case("overwrites", &format!("Of `p`s to one word with a {call} between, the last stays."))
            .run(move |t| {
                let (src, dst) = (t.symmetric("src", 8 * 24)?, t.symmetric("dst", 8 * 24)?);
                let mut k = t.shmem_script()?;
                k.kernel(Overwrite { order, src, dst, next: Peer(t.next()) });
                k.expect_afterwards(dst, src.of(t.prev()));
                t.run(k)
            }),
    ]
}

/// Only the fence or the quiet keeps a flag behind the writes.
pub fn announce(t: &mut Test, announcement: Announcement) -> Result<()> {
    let Announcement { writes, count, by_all, order, by_signal } = announcement;
    // Reversed, no two can be combined.
    let shape = Shape::in_a_row(count, if writes == Writes::Puts { KI } else { 8 }).reversed();
    let (scene, flag) = (Scene::new(t, Direction::Put, shape)?, t.flags(1, 0, 1)?);
    let (Scene { pieces, src, .. }, adds) = (&scene, writes == Writes::Adds);
    let (pieces, src, mut k) = (*pieces, *src, t.shmem_script()?);
    for receives in [false, true] {
        let (dst, next) = (scene.holds(1), Peer(t.next()));
        k.threads(count as u32).block(receives.into());
        if writes == Writes::Puts {
            k.kernel(PutsThenFlag {
                receives,
                pieces,
                by_all,
                order,
                by_signal,
                src,
                dst,
                flag,
                next,
            });
        } else {
            k.kernel(WordsThenFlag {
                receives,
                pieces,
                by_all,
                order,
                by_signal,
                adds,
                src,
                dst,
                flag,
                next,
            });
        }
    }
    scene.expect(&mut k);
    t.run(k)
}

fn third_pe() -> Case {
    case(
        "quiet_third_pe",
        "After a quiet, a PE that was told of a put can get its data from the target.",
    )
    .rules([27])
    .with_chaos()
    .catches([Fault::EarlyFlush])
    .sweep("round", 0..3)
    .run(|t| {
        let (src, dst) = (t.symmetric("src", 64 * KI)?, t.symmetric("dst", 64 * KI)?);
        let (third, first) = ((t.rank() + 2) % t.ranks(), (t.prev() + t.ranks() - 1) % t.ranks());
        let copy = Arrives(t.symmetric("copy", dst.bytes)?, src.of(first));
        let flag = Flags { sender: Some(first), ..t.flags(1, 0, 1)? };
        let (next, third, prev) = (Peer(t.next()), Peer(third), Peer(t.prev()));
        let mut k = t.shmem_script()?;
        k.kernel(TellThird { src, dst, copy, flag, next, third, prev });
        k.expect_afterwards(dst, src.of(t.prev()));
        t.run(k)
    })
}
