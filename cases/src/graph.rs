//! GIN kernels and host-side calls that are captured once, and replayed with new data.

use gin_api::{
    BarrierKind, Case, Fault, Feature, Layout, Resources, Result, StreamWork, Test, WindowFlags,
};

use crate::host_ring::{Ring, host_case, within_node};
use crate::scenario::{DONE, KI, SENT, carries_a_put, exchange, granted_or_refused, rail_case};

const REPLAYS: u64 = 3;

pub fn cases() -> Vec<Case> {
    let put = |id| {
        host_graph(id, "A captured put and wait carry new data at each replay.").run(|t| {
            let ring = warm_ring(t, 64 * KI)?;
            replayed(t, |t, round| ring.round(t, round))
        })
    };
    let mixed = |id| {
        host_graph(id, "Two graphs and calls outside any graph can take turns on one signal.")
            .run(taking_turns)
    };
    vec![
        kernels(),
        put("graph::host_put"),
        within_node(put("graph::host_put_within_node")),
        mixed("graph::host_turns"),
        within_node(mixed("graph::host_turns_within_node")),
        host_graph(
            "graph::host_alltoall",
            "A captured group of puts to every rank can be replayed.",
        )
        .layout(Layout::Mixed)
        .run(|t| {
            let ring = warm_ring(t, t.bytes_per_rank(4 * KI) * t.ranks() as u64)?;
            replayed(t, |t, round| ring.alltoall_round(t, round))
        }),
        host_graph(
            "graph::first_host_put",
            "A communicator's first host-side call can be captured.",
        )
        .own_communicator()
        .run(|t| {
            let ring = Ring::new(t, 4 * KI)?;
            replayed(t, |t, round| ring.round(t, round))
        }),
        set_up(
            "graph::register_in_capture",
            "Registering a window during a capture works, or is refused as the caller's mistake.",
        )
        .run(register_in_capture),
        set_up(
            "graph::dev_comm_in_capture",
            "Creating a devComm during a capture works, or is refused as the caller's mistake.",
        )
        .run(|t| {
            let answer = t.while_capturing(|t| t.dev_comm(Resources::gin()))?;
            granted_or_refused(t, "a devComm", answer).map_or(Ok(()), |gin| carries_a_put(t, gin))
        }),
    ]
}

fn host_graph(id: &'static str, summary: &'static str) -> Case {
    let case = host_case(id, summary).needs(Feature::HostGraphs).rules([19, 20]);
    case.catches([Fault::IdleReplay, Fault::ReplayNoWait])
}

/// A ring that has carried a put, so that the library has nothing left to set up.
fn warm_ring(t: &mut Test, bytes: u64) -> Result<Ring> {
    let ring = Ring::new(t, bytes)?;
    t.run_streams(ring.round(t, 100)).map(|()| ring)
}

/// Captures the first round, and replays every round.
fn replayed(t: &mut Test, work: impl Fn(&Test, u64) -> StreamWork) -> Result<()> {
    let graph = t.capture(work(t, 1))?;
    (1..=REPLAYS).try_for_each(|round| t.replay(&graph, work(t, round)))
}

fn kernels() -> Case {
    rail_case(
        "graph::kernels",
        "A graph of a producer and a consumer kernel carries new data at each replay, and their \
         signal, counter and barrier go on counting.",
    )
    .needs(Feature::Graphs)
    .rules([2, 20])
    .catches([Fault::IdleReplay, Fault::DoubleSignal])
    .run(|t| {
        let (src, dst) = t.src_and_dst(64 * KI)?;
        let gin = t.dev_comm(Resources { railBarriers: 1, ..Resources::gin() })?;
        replayed(t, |t, round| {
            let (mut s, mut producer, mut consumer) =
                (StreamWork::default(), t.script(gin), t.script(gin));
            producer.fill(src, round);
            producer.barrier(BarrierKind::Rail);
            producer.put(t.next(), dst, src).signal(DONE).counter(SENT);
            consumer.wait(DONE, round);
            consumer.expect(dst, src.of(t.prev()).round(round));
            consumer.wait(SENT, round);
            s.kernel(producer);
            s.kernel(consumer);
            s
        })
    })
}

fn taking_turns(t: &mut Test) -> Result<()> {
    let ring = warm_ring(t, 12 * KI)?;
    let [first, second, plain] = [0, 1, 2].map(|slot| ring.slot(slot, 4 * KI));
    let graphs = [t.capture(first.round(t, 1))?, t.capture(second.round(t, 1))?];
    for round in 1..=2 {
        t.replay(&graphs[0], first.round(t, round))?;
        t.run_streams(plain.round(t, round))?;
        t.replay(&graphs[1], second.round(t, round))?;
    }
    Ok(())
}

fn set_up(id: &'static str, summary: &'static str) -> Case {
    let case = rail_case(id, summary).needs(Feature::Graphs).own_worker();
    case.rules([11, 20]).catches([Fault::BreakCapture])
}

fn register_in_capture(t: &mut Test) -> Result<()> {
    let (gin, src) = (t.dev_comm(Resources::gin())?, t.window("src", 4 * KI)?);
    let allocation = t.allocate(4 * KI)?;
    let answer =
        t.while_capturing(|t| t.register("dst", allocation, 0..4 * KI, WindowFlags::Symmetric))?;
    let Some(dst) = granted_or_refused(t, "a window", answer) else { return Ok(()) };
    let mut k = t.script(gin);
    exchange(t, &mut k, dst, src, 1);
    t.run(k)
}
