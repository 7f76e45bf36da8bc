//! Windows that are not alike on every rank.

use gin_api::{Case, Fault, Feature, Resources, Result, Span, Test, WindowFlags};

use crate::host_ring::{Ring, host_case};
use crate::scenario::{KI, MI, REPLY, carries_a_put, exchange, rail_case};

const BYTES: u64 = 4 * KI;

pub fn cases() -> Vec<Case> {
    let starts = |case: Case| case.ranks(2).rules([31]).catches([Fault::SameWindowStart]);
    vec![
        starts(rail_case(
            "window::uneven_starts",
            "A put lands in a window that starts at another offset of its allocation on the peer.",
        ))
        .run(put_to_another_start),
        starts(rail_case(
            "window::uneven_starts_get",
            "A get reads from a window that starts at another offset of its allocation on the peer.",
        ))
        .needs(Feature::Get)
        .run(get_from_another_start),
        starts(host_case(
            "window::uneven_starts_host_put",
            "ncclPutSignal finds a window that starts at another offset of its allocation on the peer.",
        ))
        .run(|t| {
            let ring = Ring::new(t, BYTES)?;
            let dst = at_uneven_starts(t, "uneven", WindowFlags::Symmetric)?;
            t.run_streams(Ring { dst, ..ring }.round(t, 1))
        }),
        rail_case(
            "window::uneven_sizes",
            "A window may differ in size between ranks. All of it works, and so does the next one.",
        )
        .needs(Feature::UnevenWindows)
        .nodes(2)
        .rules([31])
        .catches([Fault::SameWindowSize])
        .run(uneven_sizes),
    ]
}

/// Whether this rank's windows are unlike those of rank 0. It alternates along the ring.
fn is_odd(t: &Test) -> bool {
    t.rank() / t.stride() % 2 == 1
}

/// The allocation is the same on every rank, so a transfer that goes by the wrong start stays inside it.
fn at_uneven_starts(t: &mut Test, name: &'static str, flags: WindowFlags) -> Result<Span> {
    const SHIFT: u64 = 64 * KI;
    let (allocation, start) = (t.allocate(SHIFT + 2 * BYTES)?, SHIFT * u64::from(is_odd(t)));
    t.register(name, allocation, start..start + BYTES, flags)
}

fn put_to_another_start(t: &mut Test) -> Result<()> {
    let (src, dst) =
        (t.window("src", BYTES)?, at_uneven_starts(t, "uneven", WindowFlags::Default)?);
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    exchange(t, &mut k, dst, src, 1);
    t.run(k)
}

fn get_from_another_start(t: &mut Test) -> Result<()> {
    let (dst, src) =
        (t.window("dst", BYTES)?, at_uneven_starts(t, "uneven", WindowFlags::Default)?);
    // The source's own pattern goes by its start, which only its rank knows.
    let data = |rank| dst.of(rank).round(1);
    t.write(src, data(t.rank()))?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    k.get(t.next(), dst, src);
    k.flush();
    k.expect(dst, data(t.next()));
    t.run(k)
}

/// The sizes differ by more than a GPU's unit of allocation.
fn uneven_sizes(t: &mut Test) -> Result<()> {
    let bytes = 2 * BYTES + 2 * MI * u64::from(is_odd(t));
    let (src, dst) =
        (t.window("src", BYTES)?, t.window_with("uneven", bytes, WindowFlags::Default)?);
    let (start, end) = (dst.at(0, BYTES), dst.at(bytes - BYTES, BYTES));
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    exchange(t, &mut k, start, src, 1);
    k.put(t.rank(), end, src).signal(REPLY);
    k.wait(REPLY, 1).peer(t.rank());
    k.expect(end, src.of(t.rank()));
    t.run(k)?;

    let later = t.dev_comm(Resources::gin())?;
    carries_a_put(t, later)
}
