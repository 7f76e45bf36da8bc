//! The part of the `window` group about offsets past 4 GiB.

use gin_api::budget::SPARSE_RANKS;
use gin_api::kernel::{Answer, Arrives, Awaited, Completion, KernelCall, Peer};
use gin_api::{Case, Data, Fault, Feature, Resources, Result, Span, Test, WindowFlags};

use crate::scenario::{DONE, KI, rail_case};

gin_api::include_kernels!("window_far.cu");

const FAR: u64 = 1 << 32;
/// What is used at each end of the window.
const END_BYTES: u64 = 8 * KI;

pub fn cases() -> Vec<Case> {
    let done = |t: &Test| Awaited::from(t.prev(), DONE, 1);
    vec![
        far("window::far_put", "A put reads and writes at offsets past 4 GiB.").run(move |t| {
            let (src, dst) = far_places(t)?;
            let dst = Arrives(dst, src.of(t.prev()));
            run(t, FarPut { next: Peer(t.next()), src, dst, done: done(t) })
        }),
        far("window::far_put_value", "A putValue lands at an offset past 4 GiB.").run(move |t| {
            let value = 0x0123_4567_89ab_cdef;
            let dst = Arrives(far_places(t)?.1.at(0, 8), Data::value(value, 8));
            run(t, FarPutValue { next: Peer(t.next()), value, dst, done: done(t) })
        }),
        far("window::far_get", "A get reads and writes at offsets past 4 GiB.")
            .needs(Feature::Get)
            .run(|t| {
                let (src, dst) = far_places(t)?;
                let dst = Arrives(dst, src.of(t.next()));
                run(t, FarGet { next: Peer(t.next()), src, dst, landed: Completion })
            }),
        far("window::far_va_signal", "A VA signal is raised at an offset past 4 GiB.")
            .needs(Feature::VaSignals)
            .run(|t| {
                let window = far_window(t, WindowFlags::StrictOrdering)?;
                let [near, far] = [0, FAR].map(|start| window.at(start + 8, 8));
                t.write(near, Data::value(0, 8))?;
                t.write(far, Data::value(0, 8))?;
                t.assume(far, Data::Anything)?;
                let done = Awaited::from(t.prev(), far.cell(0), 1);
                run(
                    t,
                    FarVaSignal {
                        next: Peer(t.next()),
                        near,
                        done,
                        raised: Answer("the far signal", 1),
                    },
                )
            }),
    ]
}

fn far(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).rules([1, 12]).catches([Fault::NarrowOffset])
}

/// Its start is checked too, since that is where a shortened offset lands.
fn far_window(t: &mut Test, flags: WindowFlags) -> Result<Span> {
    if t.ranks() > SPARSE_RANKS {
        return t.skip(format!(
            "needs 4 GiB on each rank; the budget has that for up to {SPARSE_RANKS} ranks"
        ));
    }
    let window = t.sparse_window("window", FAR + END_BYTES, flags)?;
    for end in [0, FAR].map(|start| window.at(start, END_BYTES)) {
        t.write(end, end.of(t.rank()))?;
    }
    Ok(window)
}

/// A source and a destination.
fn far_places(t: &mut Test) -> Result<(Span, Span)> {
    let window = far_window(t, WindowFlags::Default)?;
    Ok((window.at(FAR + KI, KI), window.at(FAR + 4 * KI, KI)))
}

fn run(t: &mut Test, call: impl KernelCall) -> Result<()> {
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    k.kernel(call);
    t.run(k)
}
