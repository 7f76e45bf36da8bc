//! Put, get and put with a signal. Each gets the same cases, which vary what picks its code path.

use gin_api::kernel::{Holds, Peer, SignalOp, Written};
use gin_api::shmem::Flags;
use gin_api::{Case, Coop, Fault, Layout, Result, Script, Test};

use super::scene::{Direction, Edges, LANES, Part, Scene, Shape};
use super::signal::{OPERAND, flags_for, signal_op};
use super::{BOTH, EACH_COOP, by, is, name_of, with_small_parts};
use crate::scenario::{COOPS, KI, MI};

gin_api::include_kernels!("shmem/transfer.cu");

/// Around the widths of loads and stores, inline data, a page and an MTU.
const SIZES: [u64; 22] =
    [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 4096, 4097, 65537];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    Put,
    Get,
    PutSignal,
}

/// Which of a call's forms is used.
#[derive(Clone, Copy)]
struct Form {
    by: Coop,
    nbi: bool,
    /// The size of an element, or 0 for the form that counts bytes.
    bits: u32,
    op: SignalOp,
    /// Whether all pieces update one signal.
    shares_signal: bool,
}

impl Form {
    fn new(by: Coop, nbi: bool) -> Self {
        Self { by, nbi, bits: 0, op: SignalOp::Add, shares_signal: false }
    }
}

pub fn cases() -> Vec<Case> {
    let of_call = |call: Call| [call.of_forms(), call.of_ranges(), call.of_lanes()];
    let all = [Call::Put, Call::Get, Call::PutSignal].into_iter().flat_map(of_call);
    all.flatten().chain([shared_signal()]).chain([false, true].map(over_cached)).collect()
}

impl Call {
    /// `summary` follows the call's name.
    fn case(self, name: &str, summary: &str, fault: Fault) -> Case {
        let (call, rules) = match self {
            Self::Put => ("put", vec![23]),
            Self::Get => ("get", vec![23]),
            Self::PutSignal => ("put_signal", vec![23, 24]),
        };
        let case = super::case(&format!("{call}_{name}"), &format!("`{call}` {summary}"));
        case.rules(rules).catches([fault])
    }

    /// Gives a put with a signal a sweep named `set`.
    fn with_each_op(self, case: Case) -> Case {
        if self == Self::PutSignal { case.sweep("set", BOTH) } else { case }
    }

    fn form_with_op(self, t: &Test, by: Coop, nbi: bool) -> Form {
        let op = if self == Self::PutSignal { signal_op(t) } else { SignalOp::Add };
        Form { op, ..Form::new(by, nbi) }
    }

    fn of_forms(self) -> Vec<Case> {
        let of_form = move |by: Coop, nbi: bool| {
            let (suffix, how, fault) = match (self, nbi) {
                (Self::PutSignal, false) => ("", "signals after its data", Fault::SignalBeforeData),
                (_, false) => ("", "is complete when it returns", Fault::EarlyFlush),
                (_, true) => {
                    ("_nbi", "without blocking is complete after a quiet", Fault::NoopQuiet)
                }
            };
            let fault = if self == Self::PutSignal { Fault::SignalBeforeData } else { fault };
            let summary = format!("by a {} {how}, at 22 sizes.", name_of(by));
            let case = self.case(&format!("{}{suffix}", name_of(by)), &summary, fault);
            self.with_each_op(case.with_chaos())
                .run(move |t| self.run(t, self.form_with_op(t, by, nbi), Shape::apart(SIZES)))
        };
        let widths = self
            .case("widths", "counts elements of 8, 16, 32, 64 and 128 bits.", Fault::DropTail)
            .sweep("by", EACH_COOP)
            .sweep("nbi", BOTH)
            .run(move |t| {
                let (form, mut k) = (Form::new(by(t), is(t, "nbi")), t.shmem_script()?);
                for (index, bits) in [8, 16, 32, 64, 128].into_iter().enumerate() {
                    let shape = Shape::apart([1, 3, 33].map(|count| count * u64::from(bits) / 8));
                    self.add(t, &mut k, index, Form { bits, ..form }, shape)?;
                }
                t.run(k)
            });
        let forms = COOPS.into_iter().flat_map(|by| [of_form(by, false), of_form(by, true)]);
        forms.chain([widths]).collect()
    }

    fn of_ranges(self) -> Vec<Case> {
        let by_each = |case: Case, shape: fn() -> Shape| {
            case.sweep("by", EACH_COOP).run(move |t| self.run(t, Form::new(by(t), false), shape()))
        };
        let no_bytes = self.case("no_bytes", "of no bytes moves nothing.", Fault::EmptyMovesByte);
        let edge = "crosses the edges between parts of the heap.";
        let in_node = "reaches a PE of the same node, at every alignment.";
        vec![
            self.with_each_op(no_bytes).sweep("by", EACH_COOP).sweep("nbi", BOTH).run(move |t| {
                self.run(t, self.form_with_op(t, by(t), is(t, "nbi")), Shape::apart([0, 8]))
            }),
            by_each(self.case("alignment", "takes any addresses.", Fault::ShiftOffset), || {
                unaligned(3)
            }),
            by_each(self.case("large", "moves more than a MiB.", Fault::FlipBit), || {
                Shape::apart([MI + 3])
            }),
            by_each(with_small_parts(self.case("across_edges", edge, Fault::CutAtEdge)), || {
                Shape { edges: Some(Edges { src: 1001, dst: 3000 }), ..Shape::apart([4099]) }
            }),
            by_each(
                self.case("own_pe", "takes the caller for its peer.", Fault::DropTail)
                    .about_own_rank(),
                || Shape { skew: 4, ..Shape::apart(SIZES).distances(|_| 0) },
            ),
            by_each(self.case("in_node", in_node, Fault::DropTail).layout(Layout::Packed), || {
                unaligned(8)
            }),
        ]
    }

    /// A library may combine the calls that the lanes of a warp make together.
    fn of_lanes(self) -> Vec<Case> {
        let case = |name, lanes: &str, fault, shape: fn(&Test) -> Shape| {
            let case = self.case(name, &format!("by every lane of a warp, {lanes}."), fault);
            self.with_each_op(case).sweep("nbi", BOTH).run(move |t| {
                self.run(t, self.form_with_op(t, Coop::Thread, is(t, "nbi")), shape(t))
            })
        };
        vec![
            case("lanes_agree", "with one size and one peer", Fault::Overrun, |_| {
                Shape::apart([48; LANES as usize])
            }),
            case("lanes_differ", "each with its own size", Fault::DropTail, |_| {
                Shape::apart((0..LANES).map(|lane| 1 + lane * 37 % 200))
            }),
            case("lanes_some_empty", "some with no bytes", Fault::EmptyMovesByte, |_| {
                Shape::apart((0..LANES).map(|lane| lane % 3 * 8))
            }),
            case("lanes_each_pe", "with different peers", Fault::WrongPeer, |t| {
                Shape::apart([24; LANES as usize]).distances(|lane| (lane + 1) % t.ranks())
            }),
            with_small_parts(case(
                "lanes_at_edges",
                "of which only some cross an edge of the heap",
                Fault::CutAtEdge,
                // The first warp has a piece across each edge.
                |_| Shape {
                    edges: Some(Edges { src: 64 * 7 + 8, dst: 64 * 20 + 24 }),
                    ..Shape::apart([32; LANES as usize])
                },
            )),
        ]
    }

    fn run(self, t: &mut Test, form: Form, shape: Shape) -> Result<()> {
        let mut k = t.shmem_script()?;
        self.add(t, &mut k, 0, form, shape)?;
        t.run(k)
    }

    /// Gives `k` the blocks that move `shape`, as its `index`th such task.
    fn add(
        self,
        t: &mut Test,
        k: &mut Script,
        index: usize,
        form: Form,
        shape: Shape,
    ) -> Result<()> {
        let Form { by, nbi, bits, op, shares_signal } = form;
        // The kernel checks the pieces that are as far as the first.
        let distance = shape.parts[0].distance;
        let peer = (t.rank() + distance) % t.ranks();
        let scene = match self {
            Self::Get => Scene::new(t, Direction::Get, shape)?,
            Self::Put | Self::PutSignal => Scene::new(t, Direction::Put, shape)?.rewritten(),
        };
        let (pieces, src, count) = (scene.pieces, scene.src, scene.parts.len() as u64);
        let sender = Some((t.rank() + t.ranks() - distance) % t.ranks());
        match self {
            Self::Put => {
                let done = Flags { sender, ..t.flags(1, 0, 1)? };
                let (src, reused, dst) = (Written(src, 1), Written(src, 2), scene.holds(distance));
                let next = Peer(peer);
                k.block(index).kernel(PutPieces {
                    pieces,
                    by,
                    nbi,
                    bits,
                    src,
                    reused,
                    dst,
                    done,
                    next,
                });
            }
            Self::Get => {
                let (dst, next) = (scene.holds(distance), Peer(peer));
                k.block(index).kernel(GetPieces { pieces, by, nbi, bits, src, dst, next });
            }
            Self::PutSignal => {
                let words = if shares_signal { 1 } else { count };
                let flags = flags_for(t, op, words, count / words)?;
                for receives in [false, true] {
                    k.block(2 * index + usize::from(receives)).kernel(PutSignalPieces {
                        receives,
                        pieces,
                        by,
                        nbi,
                        bits,
                        op,
                        operand: OPERAND,
                        src: Written(src, 1),
                        reused: Written(src, 2),
                        dst: scene.holds(distance),
                        flags: Flags { sender, ..flags },
                        next: Peer(peer),
                    });
                }
            }
        }
        scene.expect(k);
        Ok(())
    }
}

/// Pieces at each offset below 16 of the destination, and `skew` bytes further in the source.
fn unaligned(skew: u64) -> Shape {
    Shape { skew, ..Shape::of((0..16).map(|offset| Part::at(129 * offset, 81 + offset % 2))) }
}

fn shared_signal() -> Case {
    Call::PutSignal
        .case("one_signal", "by many callers adds up in one signal.", Fault::DoubleSignal)
        .with_chaos()
        .sweep("by", EACH_COOP)
        .run(|t| {
            let form = Form { shares_signal: true, ..Form::new(by(t), true) };
            Call::PutSignal.run(t, form, Shape::apart([40; LANES as usize]))
        })
}

fn over_cached(nbi: bool) -> Case {
    let (name, when, fault) = match nbi {
        false => ("over_cached", "when it returns", Fault::EarlyFlush),
        true => ("nbi_over_cached", "after a quiet", Fault::NoopQuiet),
    };
    let summary = format!("has replaced, {when}, the bytes that its callers had read before.");
    Call::Get.case(name, &summary, fault).sweep("by", EACH_COOP).run(move |t| {
        let (src, dst) = (t.symmetric("src", 2 * KI)?, t.symmetric("dst", 2 * KI)?);
        let (old, fresh) = (Holds(dst, dst.of(t.rank())), Holds(dst, src.of(t.next())));
        t.assume(dst, src.of(t.next()))?;
        t.run_kernel(GetOverCached { by: by(t), nbi, src, old, fresh, next: Peer(t.next()) })
    })
}
