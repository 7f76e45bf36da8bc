//! The part of the `host` group about order: on a stream, across streams, and in groups.

use gin_api::{Case, Condition, Fault, Result, Span, StreamWork, Test};

use crate::host_ring::{Ring, host_case, within_node};
use crate::scenario::{HEAD_START, KI, MI};

/// More than the 256 that NCCL's queue for a peer holds.
const MANY_PUTS: usize = 600;
pub const MANY_PUTS_BYTES: u64 = 64 * MANY_PUTS as u64;

type Body = fn(&mut Test) -> Result<()>;

pub fn cases() -> Vec<Case> {
    let table: [([&str; 2], &str, &[Fault], Body); 10] = [
        (
            ["host::stream_order", "host::stream_order_within_node"],
            "A put sends what the kernel before it wrote, and a wait holds back the kernel after it.",
            &[Fault::HostPutEarly, Fault::HostNoopWait],
            stream_order,
        ),
        (
            ["host::source_reuse", "host::source_reuse_within_node"],
            "The kernel after a put may overwrite its source.",
            &[Fault::HostPutLate],
            source_reuse,
        ),
        (
            ["host::signal", "host::signal_within_node"],
            "A signal comes after the kernel before it, so it can say that a buffer is free.",
            &[Fault::HostNoopWait],
            signal_frees_buffer,
        ),
        (
            ["host::wait_counts", "host::wait_counts_within_node"],
            "Each put and signal counts once, and each wait takes as many as it asks for.",
            &[Fault::DoubleSignal, Fault::HostNoopWait],
            wait_counts,
        ),
        (
            ["host::in_order", "host::in_order_within_node"],
            "Of several puts to one place, the last one stays.",
            &[Fault::HostReversed],
            |t| last_put_stays(t, false),
        ),
        (
            ["host::group_in_order", "host::group_in_order_within_node"],
            "Of a group's puts to one place, the last one stays.",
            &[Fault::HostReversed],
            |t| last_put_stays(t, true),
        ),
        (
            ["host::group_with_wait", "host::group_with_wait_within_node"],
            "A put, a signal and the wait for both can be in one group.",
            &[Fault::HostNoopWait],
            group_with_wait,
        ),
        (
            ["host::streams", "host::streams_within_node"],
            "On two streams, each put follows its own stream's kernel, alone and in one group.",
            &[Fault::HostPutEarly],
            two_streams,
        ),
        (
            ["host::many_in_flight", "host::many_in_flight_within_node"],
            "600 puts can be queued before the first wait.",
            &[Fault::DropTail, Fault::HostShortQueue],
            |t| many_puts_alone(t, false),
        ),
        (
            ["host::large_group", "host::large_group_within_node"],
            "One group can hold 600 puts to one peer.",
            &[Fault::DropTail, Fault::HostShortQueue],
            |t| many_puts_alone(t, true),
        ),
    ];
    let both = |([between, within], summary, faults, body): ([_; 2], _, &[Fault], Body)| {
        let case = |id| host_case(id, summary).catches(faults.to_vec()).run(body);
        [case(between), within_node(case(within))]
    };
    table.into_iter().flat_map(both).collect()
}

fn grouped_if(grouped: bool, s: &mut StreamWork, calls: impl FnOnce(&mut StreamWork)) {
    if grouped { s.group(calls) } else { calls(s) }
}

fn stream_order(t: &mut Test) -> Result<()> {
    let ring = Ring::new(t, 256 * KI)?;
    (1..=3).try_for_each(|round| t.run_streams(ring.round(t, round)))
}

fn source_reuse(t: &mut Test) -> Result<()> {
    let ring = Ring::new(t, MI)?;
    t.set_nic(Condition::SlowLink { peer: ring.next, delay: HEAD_START });
    for round in 0..2 {
        let (mut s, mut k) = (StreamWork::default(), t.script(ring.kernels));
        s.put(ring.next, ring.dst, ring.src);
        k.fill(ring.src, round + 1);
        s.kernel(k);
        ring.receive(t, &mut s, 1, round);
        t.run_streams(s)?;
    }
    Ok(())
}

fn signal_frees_buffer(t: &mut Test) -> Result<()> {
    let ring = Ring::new(t, 4 * KI)?;
    let (mut s, mut k) = (StreamWork::default(), ring.pause(t));
    k.verify(ring.dst, ring.dst.of(t.rank())).else_means("the put came before the signal");
    s.kernel(k);
    s.signal(ring.prev);
    s.wait(ring.next, 1);
    s.put(ring.next, ring.dst, ring.src);
    s.wait(ring.prev, 1);
    t.assume(ring.dst, ring.src.of(ring.prev))?;
    t.run_streams(s)
}

/// The last of five signals is late, and has the data.
fn wait_counts(t: &mut Test) -> Result<()> {
    let ring = Ring::new(t, 2 * KI)?;
    let (early, late) = (ring.slot(0, KI), ring.slot(1, KI));
    let mut s = StreamWork::default();
    s.put(ring.next, early.dst, early.src);
    (0..3).for_each(|_| s.signal(ring.next));
    s.kernel(ring.pause(t));
    s.put(ring.next, late.dst, late.src);
    early.receive(t, &mut s, 1, 0);
    s.wait(ring.prev, 2);
    late.receive(t, &mut s, 2, 0);
    t.run_streams(s)
}

/// Each put is shorter than the last, so it would be the first to end if they ran side by side.
fn last_put_stays(t: &mut Test, grouped: bool) -> Result<()> {
    const SIZES: [u64; 4] = [MI, 64 * KI, 4 * KI, 8];
    let ring = Ring::new(t, 4 * MI)?;
    let source = |index: usize| ring.src.slot(index, MI);
    let (mut s, mut k) = (StreamWork::default(), t.script(ring.kernels));
    grouped_if(grouped, &mut s, |s| {
        for (index, bytes) in SIZES.into_iter().enumerate() {
            s.put(ring.next, ring.dst.at(0, bytes), source(index).at(0, bytes));
            let start = SIZES.get(index + 1).copied().unwrap_or(0);
            let kept = |span: Span| span.at(start, bytes - start);
            k.expect(kept(ring.dst), kept(source(index)).of(ring.prev));
        }
    });
    s.wait(ring.prev, SIZES.len() as i32);
    s.kernel(k);
    t.run_streams(s)
}

fn group_with_wait(t: &mut Test) -> Result<()> {
    let ring = Ring::new(t, 4 * KI)?;
    let mut s = StreamWork::default();
    s.kernel(ring.pause(t));
    s.group(|s| {
        s.put(ring.next, ring.dst, ring.src);
        s.signal(ring.next);
        s.wait(ring.prev, 2);
    });
    s.kernel(ring.check(t, ring.src.of(ring.prev)));
    t.run_streams(s)
}

/// In each round one stream is held up, and the other takes the wait.
fn two_streams(t: &mut Test) -> Result<()> {
    let ring = Ring::new(t, 8 * KI)?;
    for (round, (grouped, late)) in (1..).zip([(false, 0), (false, 1), (true, 0), (true, 1)]) {
        let mut s = StreamWork::default();
        for stream in 0..2 {
            let mut k = if stream == late { ring.pause(t) } else { t.script(ring.kernels) };
            k.fill(ring.slot(stream, 4 * KI).src, round);
            s.stream(stream).kernel(k);
        }
        grouped_if(grouped, &mut s, |s| {
            for stream in [1, 0] {
                let it = ring.slot(stream, 4 * KI);
                s.stream(stream).put(ring.next, it.dst, it.src);
            }
        });
        ring.receive(t, s.stream(1 - late), 2, round);
        t.run_streams(s)?;
    }
    Ok(())
}

fn many_puts_alone(t: &mut Test, grouped: bool) -> Result<()> {
    let ring = Ring::new(t, MANY_PUTS_BYTES)?;
    many_puts(t, ring, grouped, 0)
}

/// The wait also takes `earlier` signals, which have been sent before.
pub fn many_puts(t: &mut Test, ring: Ring, grouped: bool, earlier: i32) -> Result<()> {
    let mut s = StreamWork::default();
    grouped_if(grouped, &mut s, |s| {
        (0..MANY_PUTS).for_each(|i| s.put(ring.next, ring.dst.slot(i, 64), ring.src.slot(i, 64)));
    });
    ring.receive(t, &mut s, earlier + MANY_PUTS as i32, 0);
    t.run_streams(s)
}
