//! The part of the `window` group about memory of several physical segments, or of the host's.

use gin_api::Segment::{self, Device, Host};
use gin_api::kernel::{Arrives, Awaited, Completion, Peer};
use gin_api::{
    Case, DevComm, Fault, Feature, Refusal, Resources, Result, SEGMENT_BYTES, Span, Test,
    WindowFlags,
};

use crate::scenario::{DONE, KI, SENT, exchange, rail_case};

gin_api::include_kernels!("window_segments.cu");

/// How a source and a destination lie in their allocations.
#[derive(Clone, Copy)]
struct Shape {
    src: &'static [Segment],
    dst: &'static [Segment],
    /// Where both windows start.
    start: u64,
}

const ON_DEVICE: Shape = Shape { src: &[Device, Device], dst: &[Device, Device], start: 0 };
const MIXED: Shape = Shape { src: &[Device, Host], dst: &[Host, Device], start: 0 };
const INNER: Shape = Shape { src: &[Device, Host], dst: &[Device, Host], start: 64 * KI };
const ON_HOST: Shape = Shape { src: &[Host], dst: &[Host], start: 0 };

const BYTES: u64 = 16 * KI;

pub fn cases() -> Vec<Case> {
    let of_several = |id, summary| segments(id, summary).catches([Fault::FirstSegmentOnly]);
    vec![
        of_several(
            "window::segments",
            "A put and a get cross the edge between two segments of the GPU's memory.",
        )
        .run(across_device_segments),
        of_several(
            "window::mixed_segments_put",
            "A put crosses between the GPU's memory and the host's, and raises its signal and counter once.",
        )
        .run(|t| put(t, MIXED)),
        of_several(
            "window::mixed_segments_get",
            "A get crosses between the GPU's memory and the host's.",
        )
        .run(|t| get(t, MIXED)),
        of_several(
            "window::inner_segments_put",
            "A put finds its place in windows of mixed segments that start inside their first.",
        )
        .run(|t| put(t, INNER)),
        of_several(
            "window::inner_segments_get",
            "A get finds its place in windows of mixed segments that start inside their first.",
        )
        .run(|t| get(t, INNER)),
        segments("window::host_segment", "A put and a get work between windows of the host's memory.")
            .catches([Fault::DropTail])
            .run(|t| put(t, ON_HOST).and_then(|()| get(t, ON_HOST))),
    ]
}

fn segments(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).needs(Feature::Segments).needs(Feature::Get).rules([1, 2, 32])
}

fn window(t: &mut Test, name: &'static str, segments: &[Segment], start: u64) -> Result<Span> {
    let allocation = t.allocate_segments(segments)?;
    let end = SEGMENT_BYTES * segments.len() as u64;
    match t.register(name, allocation, start..end, WindowFlags::Default) {
        Err(error) if error.downcast_ref().is_some_and(Refusal::blames_caller) => {
            t.abandon();
            t.skip_unsupported(format!("needs a NIC with DMA-BUF: {error}"))
        }
        window => window,
    }
}

/// Gives a source and a destination. Where there is an edge, each has it at another place, so that a
/// library has three pieces to send.
fn set_up(t: &mut Test, shape: Shape) -> Result<(DevComm, Span, Span)> {
    // The library then has a NIC, which may refuse a window as it is registered.
    let gin = t.dev_comm(Resources::gin())?;
    let mut place = |name, segments: &[Segment], before_edge| {
        let edge = if segments.len() > 1 { SEGMENT_BYTES - shape.start } else { BYTES };
        window(t, name, segments, shape.start).map(|it| it.at(edge - before_edge, BYTES))
    };
    Ok((gin, place("src", shape.src, 3 * KI)?, place("dst", shape.dst, 10 * KI)?))
}

fn across_device_segments(t: &mut Test) -> Result<()> {
    let (gin, src, dst) = set_up(t, ON_DEVICE)?;
    let mut k = t.script(gin);
    exchange(t, &mut k, dst, src, 1);
    t.run(k)?;
    let mut k = t.script(gin);
    k.get(t.next(), dst, src);
    k.flush();
    k.expect(dst, src.of(t.next()));
    t.run(k)
}

fn put(t: &mut Test, shape: Shape) -> Result<()> {
    let (gin, src, dst) = set_up(t, shape)?;
    let mut k = t.script(gin);
    k.kernel(SegmentsPut {
        mixed: shape.src.contains(&Device),
        next: Peer(t.next()),
        src,
        dst: Arrives(dst, src.of(t.prev())),
        done: Awaited::from(t.prev(), DONE, 1),
        sent: Awaited::from(t.rank(), SENT, 1),
    });
    t.run(k)
}

fn get(t: &mut Test, shape: Shape) -> Result<()> {
    let (gin, src, dst) = set_up(t, shape)?;
    let mut k = t.script(gin);
    k.kernel(SegmentsGet {
        mixed: shape.src.contains(&Device),
        next: Peer(t.next()),
        src,
        dst: Arrives(dst, src.of(t.next())),
        landed: Completion,
    });
    t.run(k)
}
