//! The host-side calls `ncclPutSignal`, `ncclSignal` and `ncclWaitSignal`: what they carry, and where.

use gin_api::target::stream_call::{DataType, HostPut, HostSignal, Operation};
use gin_api::{Case, CommOptions, Fault, Feature, Layout, Resources, Result, StreamWork, Test};

use crate::host_ring::{Ring, host_case, within_node};
use crate::scenario::{DONE, KI, MI, exchange, worded};

pub fn cases() -> Vec<Case> {
    let sizes = |id| {
        host_case(id, "Puts of 1 byte to 4 MiB, at odd offsets, deliver exactly their bytes.")
            .catches([Fault::DropTail, Fault::Overrun, Fault::ShiftOffset])
            .run(sizes)
    };
    let empty = |id| {
        host_case(id, "A put of no elements writes nothing, and still raises its signal.")
            .catches([Fault::HostSilentEmpty])
            .run(empty_put)
    };
    let inner = |id| {
        host_case(id, "Offsets count from a window's start, where that is inside its allocation.")
            .catches([Fault::ShiftOffset])
            .run(inner_window)
    };
    vec![
        sizes("host::sizes"),
        within_node(sizes("host::sizes_within_node")),
        empty("host::empty_put"),
        within_node(empty("host::empty_put_within_node")),
        inner("host::inner_window"),
        within_node(inner("host::inner_window_within_node")),
        data_types(),
        to_self(),
        alltoall("host::alltoall").layout(Layout::Mixed),
        within_node(alltoall("host::alltoall_within_node")),
        channels("host::contexts", 3, 1),
        channels("host::signal_indices", 1, 3),
        within_node(channels("host::channels_within_node", 2, 2)),
        beside_gin(),
        late_window(),
    ]
}

fn sizes(t: &mut Test) -> Result<()> {
    const SIZES: [u64; 7] = [1, 3, 8, 255, 4097, 64 * KI, 4 * MI];
    let ring = Ring::new(t, 5 * MI)?;
    let (mut s, mut k, mut start) = (StreamWork::default(), t.script(ring.kernels), 0);
    for bytes in SIZES {
        let (dst, src) = (ring.dst.at(start + 5, bytes), ring.src.at(start + 3, bytes));
        s.put(ring.next, dst, src);
        k.expect(dst, src.of(ring.prev));
        start += bytes + 64;
    }
    s.wait(ring.prev, SIZES.len() as i32);
    s.kernel(k);
    t.run_streams(s)
}

fn empty_put(t: &mut Test) -> Result<()> {
    let ring = Ring::new(t, KI)?;
    let mut s = StreamWork::default();
    s.call(Operation::Put(HostPut { count: 0, ..ring.put() }));
    s.wait(ring.prev, 1);
    t.run_streams(s)
}

fn inner_window(t: &mut Test) -> Result<()> {
    let whole = Ring::new(t, 4 * KI)?;
    let (src, dst) = (t.window("inner_src", 4 * KI)?, t.window("inner_dst", 4 * KI)?);
    t.run_streams(Ring { dst, ..whole }.round(t, 1))?;
    t.run_streams(Ring { src, ..whole }.round(t, 2))
}

fn data_types() -> Case {
    const COUNT: u64 = 5;
    host_case("host::data_types", "A put's count is of elements, for each of the 12 data types.")
        .catches([Fault::HostCountsBytes])
        .run(|t| {
            let ring = Ring::new(t, KI)?;
            let (mut s, mut k) = (StreamWork::default(), t.script(ring.kernels));
            for (slot, (data_type, size)) in DataType::all().enumerate() {
                let it = ring.slot(slot, 64).slot(0, COUNT * size);
                s.call(Operation::Put(HostPut { count: COUNT, data_type, ..it.put() }));
                k.expect(it.dst, it.src.of(ring.prev)).else_means(format!("{data_type:?}"));
            }
            s.wait(ring.prev, DataType::all().count() as i32);
            s.kernel(k);
            t.run_streams(s)
        })
}

fn to_self() -> Case {
    host_case("host::to_self", "A rank can put to itself, and wait for that.")
        .about_own_rank()
        .catches([Fault::HostPutEarly])
        .run(|t| {
            let ring = Ring { next: t.rank(), prev: t.rank(), ..Ring::new(t, 4 * KI)? };
            t.run_streams(ring.round(t, 1))
        })
}

fn alltoall(id: &'static str) -> Case {
    host_case(id, "A group puts to every rank, and one wait with a descriptor for each covers all.")
        .catches([Fault::HostFirstWait, Fault::WrongPeer])
        .run(|t| {
            let ring = Ring::new(t, t.bytes_per_rank(16 * KI) * t.ranks() as u64)?;
            (1..=3).try_for_each(|round| t.run_streams(ring.alltoall_round(t, round)))
        })
}

/// The last signal is sent late and awaited first, so that any other which passes for it shows.
fn channels(id: &'static str, contexts: i32, signals: i32) -> Case {
    let channel = match (contexts, signals) {
        (_, 1) => "context",
        (1, _) => "signal index",
        _ => "pair of a context and a signal index",
    };
    host_case(id, worded(format!("Each configured {channel} has a signal of its own.")))
        .needs(Feature::HostChannels)
        .communicator(CommOptions {
            hostContexts: contexts,
            hostSignals: signals,
            ..CommOptions::default()
        })
        .catches([Fault::HostSharedSignal])
        .run(move |t| {
            let count = contexts * signals;
            let ring = Ring::new(t, KI * count as u64)?;
            let all = (0..count).map(|i| (ring.slot(i as usize, KI), i / signals, i % signals));
            let mut s = StreamWork::default();
            for (it, context, index) in all.clone() {
                if (context, index) == (contexts - 1, signals - 1) {
                    s.kernel(ring.pause(t));
                }
                s.call(it.put_on(context, index));
            }
            for (it, context, index) in all.rev() {
                s.wait_all([HostSignal { context, index, ..HostSignal::of(ring.prev) }.times(1)]);
                s.kernel(it.check(t, it.src.of(ring.prev)));
            }
            t.run_streams(s)
        })
}

fn beside_gin() -> Case {
    host_case(
        "host::beside_gin",
        "Host-side puts and a kernel's share windows, each can pass on the other's data, and their \
         signals stay apart.",
    )
    .rules([2, 19])
    .catches([Fault::HostNoopWait, Fault::DoubleSignal])
    .run(|t| {
        let (ring, gin) = (Ring::new(t, 3 * KI)?, t.dev_comm(Resources::gin())?);
        let [first, second, third] = [0, 1, 2].map(|slot| ring.slot(slot, KI));
        let origin = |hops: usize| first.src.of((t.rank() + hops * (t.ranks() - 1)) % t.ranks());
        let mut s = StreamWork::default();
        s.kernel(ring.pause(t));
        s.put(ring.next, first.dst, first.src);
        first.receive(t, &mut s, 1, 0);
        let mut k = t.script(gin);
        k.put(ring.next, second.dst, first.dst).signal(DONE);
        k.wait(DONE, 1).peer(ring.prev);
        k.expect(second.dst, origin(2));
        s.kernel(k);
        s.put(ring.next, third.dst, second.dst);
        s.wait(ring.prev, 1);
        s.kernel(third.check(t, origin(3)));
        t.run_streams(s)?;

        let mut k = t.script(gin);
        exchange(t, &mut k, third.dst, third.src, 2);
        t.run(k)
    })
}

fn late_window() -> Case {
    host_case("host::late_window", "Windows can come and go between host-side puts.")
        .rules([13, 19])
        .catches([Fault::DropTail])
        .run(|t| {
            for round in 1..=3 {
                let ring = Ring::new(t, round * 4 * KI)?;
                t.run_streams(ring.round(t, round))?;
                t.release_all()?;
            }
            Ok(())
        })
}
