//! The calls that take a queue pair. Operations on different queue pairs may pass each other, so a
//! call that uses or waits for the wrong one lets data be late. Chaos makes it so.

use gin_api::kernel::{Order, Peer};
use gin_api::shmem::DEFAULT_QUEUE_PAIR;
use gin_api::{Case, Coop, Fault, Feature, Result, Span, Test};

use super::order::about;
use super::scene::{Direction, LANES, Scene, Shape};
use super::signal::{OPERAND, flags_for, signal_op};
use super::{BOTH, EACH_COOP, by, is, packed};

gin_api::include_kernels!("shmem/queue_pair.cu");

/// Queue pairs are named by their index among the case's own, or by this.
const DEFAULT: usize = usize::MAX;
const ALL: &[usize] = &[0, 1, 2, 3];

#[derive(Clone, Copy)]
struct Plan {
    /// Whether the calls are `p` and `g`.
    scalars: bool,
    /// Whether the lanes take their pieces last first, so that no two can be combined.
    reversed: bool,
    by: Coop,
    nbi: bool,
    /// The pieces take these in turn.
    used: &'static [usize],
    order: Order,
    order_by: Coop,
    /// Whether the fence or the quiet names every PE, and not only the peer.
    to_all: bool,
    /// Those that it names.
    ordered: &'static [usize],
    signal_on: usize,
}

/// One queue pair carries the data, a quiet names it and another, and a third carries the signal.
const QUIETED: Plan = Plan {
    scalars: false,
    reversed: false,
    by: Coop::Thread,
    nbi: true,
    used: &[1],
    order: Order::Quiet,
    order_by: Coop::Thread,
    to_all: false,
    ordered: &[1, 2],
    signal_on: 3,
};
/// The signal follows the data on its queue pair.
const FENCED: Plan = Plan { order: Order::Fence, ordered: &[1], signal_on: 1, ..QUIETED };

fn case(name: &str, summary: &str, fault: Fault) -> Case {
    let case = super::case(&format!("qp_{name}"), summary);
    case.rules([29]).needs(Feature::QueuePairs).with_chaos().catches([fault])
}

fn each_form(case: Case) -> Case {
    case.sweep("by", EACH_COOP).sweep("nbi", BOTH)
}

fn form(t: &Test) -> Plan {
    Plan { by: by(t), nbi: is(t, "nbi"), ..QUIETED }
}

pub fn cases() -> Vec<Case> {
    let writes = |name, summary, plan: Plan| {
        case(name, summary, about(plan.order).1).sweep("round", 0..2).run(move |t| write(t, plan))
    };
    let orders = |name, summary, plan: Plan| {
        case(name, summary, about(plan.order).1)
            .sweep("by", EACH_COOP)
            .run(move |t| write(t, Plan { order_by: by(t), ..plan }))
    };
    let reads = |name, summary, fault, plan: Plan| {
        case(name, summary, fault).sweep("round", 0..2).run(move |t| read(t, plan))
    };
    let (scalars, gets) = (Plan { scalars: true, ..QUIETED }, Plan { nbi: false, ..QUIETED });
    vec![
        each_form(case(
            "put",
            "Each form of `put` on a queue pair is delivered by its quiet.",
            Fault::DropTail,
        ))
        .run(|t| write(t, form(t))),
        each_form(case(
            "get",
            "Each form of `get` on a queue pair lands in time.",
            Fault::EarlyFlush,
        ))
        .run(|t| read(t, form(t))),
        each_form(case(
            "put_signal",
            "Each form of `put_signal` on a queue pair signals after its data.",
            Fault::SignalBeforeData,
        ))
        .sweep("set", BOTH)
        .run(|t| put_signals(t, form(t))),
        writes("p", "`p` on a queue pair is delivered by its quiet.", scalars),
        reads(
            "g",
            "`g` by a warp on a queue pair waits for its data.",
            Fault::SwapReplies,
            Plan { nbi: false, ..scalars },
        ),
        orders(
            "quiet_one",
            "A quiet of one queue pair completes its puts.",
            Plan { ordered: &[1], ..QUIETED },
        ),
        orders(
            "quiet_several",
            "A quiet of several queue pairs completes the puts of each.",
            Plan { used: &[0, 2, 3], ordered: &[0, 2, 3], signal_on: 1, ..QUIETED },
        ),
        orders(
            "quiet_all_pes",
            "A quiet of queue pairs for all PEs completes their puts.",
            Plan { to_all: true, ..QUIETED },
        ),
        reads(
            "quiet_gets",
            "A quiet of one queue pair lands its gets.",
            Fault::NoopQuiet,
            Plan { ordered: &[1], ..QUIETED },
        ),
        orders("fence_one", "A fence on one queue pair keeps a signal behind its puts.", FENCED),
        orders(
            "fence_several",
            "A fence on several queue pairs orders across them.",
            Plan { used: &[0, 2], ordered: &[0, 1, 2], ..FENCED },
        ),
        writes(
            "default",
            "The default handle names the queue pairs of the plain calls.",
            Plan { used: &[DEFAULT], ordered: &[DEFAULT], ..QUIETED },
        ),
        case("made_again", "Queue pairs go on working when more are made.", Fault::NoopQuiet)
            .own_worker()
            .run(made_again),
        writes(
            "put_lanes",
            "Each lane of a warp puts on the queue pair that it names.",
            Plan { used: ALL, ..FENCED },
        ),
        writes(
            "p_lanes",
            "Each lane's `p` goes on the queue pair that it names.",
            Plan { used: ALL, scalars: true, reversed: true, ..FENCED },
        ),
        reads(
            "get_lanes",
            "Each lane of a warp gets on the queue pair that it names.",
            Fault::NoopQuiet,
            Plan { used: ALL, ..QUIETED },
        ),
        reads(
            "g_lanes",
            "Lanes that name different queue pairs each get their scalar.",
            Fault::FlipBit,
            Plan { used: ALL, scalars: true, reversed: true, ..gets },
        ),
    ]
}

/// A plan's windows.
struct Staged {
    scene: Scene,
    ordered: Span,
    every: Span,
    signal_on: i32,
}

fn stage(t: &mut Test, direction: Direction, plan: Plan) -> Result<Staged> {
    let own = t.queue_pairs()?;
    let handle = |index: usize| own.get(index).copied().unwrap_or(DEFAULT_QUEUE_PAIR);
    let handles = |indices: &[usize]| Vec::from_iter(indices.iter().map(|it| handle(*it)));
    let count = if plan.by == Coop::Thread { LANES } else { 8 };
    let shape = if plan.scalars {
        Shape::in_a_row(count, 8)
    } else {
        Shape::apart((0..count).map(|_| 257))
    };
    let shape = if plan.reversed { shape.reversed() } else { shape };
    let mut list = |name, indices| {
        t.symmetric_with(name, packed(handles(indices).into_iter().map(|it| it as u64), 4))
    };
    let (ordered, every) = (list("ordered", plan.ordered)?, list("every", ALL)?);
    let scene = Scene::new(t, direction, shape.on_queue_pairs(&handles(plan.used)))?;
    Ok(Staged { scene, ordered, every, signal_on: handle(plan.signal_on) })
}

fn write(t: &mut Test, plan: Plan) -> Result<()> {
    let Staged { scene, ordered, every, signal_on } = stage(t, Direction::Put, plan)?;
    let Plan { scalars, by, nbi, order, order_by, to_all, .. } = plan;
    let (flag, mut k) = (t.flags(1, 0, 1)?, t.shmem_script()?);
    for receives in [false, true] {
        k.block(receives.into()).kernel(QpWrites {
            receives,
            pieces: scene.pieces,
            scalars,
            by,
            nbi,
            order,
            order_by,
            to_all,
            ordered,
            signal_on: signal_on as u32,
            every,
            src: scene.src,
            dst: scene.holds(1),
            flag,
            next: Peer(t.next()),
        });
    }
    scene.expect(&mut k);
    t.run(k)
}

/// Each batch doubles the library's tables, which it must then move while its proxy thread runs.
fn made_again(t: &mut Test) -> Result<()> {
    t.queue_pairs()?;
    for count in [8, 16, 32, 64] {
        t.add_queue_pairs(count)?;
    }
    write(t, QUIETED)
}

fn read(t: &mut Test, plan: Plan) -> Result<()> {
    let Staged { scene, ordered, every, .. } = stage(t, Direction::Get, plan)?;
    let (Plan { scalars, by, nbi, order_by, to_all, .. }, Scene { pieces, src, .. }) =
        (plan, &scene);
    let (pieces, src, dst, next) = (*pieces, *src, scene.holds(1), Peer(t.next()));
    let mut k = t.shmem_script()?;
    k.kernel(QpReads {
        pieces,
        scalars,
        by,
        nbi,
        order_by,
        to_all,
        ordered,
        every,
        src,
        dst,
        next,
    });
    scene.expect(&mut k);
    t.run(k)
}

fn put_signals(t: &mut Test, plan: Plan) -> Result<()> {
    let (Staged { scene, every, .. }, op) = (stage(t, Direction::Put, plan)?, signal_op(t));
    let (flags, mut k) = (flags_for(t, op, scene.parts.len() as u64, 1)?, t.shmem_script()?);
    for receives in [false, true] {
        k.block(receives.into()).kernel(QpPutSignals {
            receives,
            pieces: scene.pieces,
            by: plan.by,
            nbi: plan.nbi,
            op,
            operand: OPERAND,
            every,
            src: scene.src,
            dst: scene.holds(1),
            flags,
        });
    }
    scene.expect(&mut k);
    t.run(k)
}
