//! The part of the `host` group about bad arguments.

use gin_api::target::stream_call::{DataType, HostPut, HostSignal, Operation};
use gin_api::{Case, Fault, Result, Test};

use crate::host_ring::{Ring, host_case};
use crate::scenario::{KI, check_refusal};

/// Each bad call, and what is bad about it.
type Mistakes = Vec<(&'static str, Operation)>;

pub fn cases() -> Vec<Case> {
    vec![
        refused("host::bad_put", "A put with a bad argument is refused.", bad_puts),
        refused("host::bad_signal", "A signal with a bad argument is refused.", |t, ring| {
            let signal = |(what, signal)| (what, Operation::Signal(signal, 0));
            let all = bad_channels(ring.next).into_iter().chain(bad_peers(t)).map(signal);
            Ok(all.chain([("flags", Operation::Signal(HostSignal::of(ring.next), 1))]).collect())
        }),
        refused("host::bad_wait", "A wait with a bad descriptor, or none, is refused.", bad_waits),
        refused(
            "host::bad_wait_peer",
            "A wait for a rank that does not exist is refused.",
            |t, _| {
                Ok(bad_peers(t).map(|(what, it)| (what, Operation::Wait(vec![it.times(1)]))).into())
            },
        ),
        refused(
            "host::put_past_window",
            "A put that ends outside its window is refused.",
            |t, ring| {
                let short = t.window("short", KI)?;
                let put = HostPut { offset: 8, ..Ring { dst: short, ..ring }.put() };
                Ok(vec![("an end past the window", Operation::Put(put))])
            },
        ),
    ]
}

/// A good put then shows that the refused calls have left nothing behind.
fn refused(
    id: &'static str,
    summary: &'static str,
    mistakes: fn(&mut Test, Ring) -> Result<Mistakes>,
) -> Case {
    let case = host_case(id, summary).rules([11, 19]);
    case.catches([Fault::AcceptAnything]).run(move |t| {
        let ring = Ring::new(t, KI)?;
        for (what, call) in mistakes(t, ring)? {
            let answer = t.offer(call);
            if !check_refusal(t, &format!("a call with {what}"), answer) {
                t.abandon();
                return Ok(());
            }
        }
        t.run_streams(ring.round(t, 1))
    })
}

/// Each is outside what a communicator has by default.
fn bad_channels(peer: usize) -> [(&'static str, HostSignal); 4] {
    let good = HostSignal::of(peer);
    [
        ("context 4096", HostSignal { context: 4096, ..good }),
        ("context -1", HostSignal { context: -1, ..good }),
        ("signal index 4096", HostSignal { index: 4096, ..good }),
        ("signal index -1", HostSignal { index: -1, ..good }),
    ]
}

fn bad_peers(t: &Test) -> [(&'static str, HostSignal); 2] {
    let past = HostSignal::of(t.ranks());
    [("a peer past the last rank", past), ("peer -1", HostSignal { peer: -1, ..past })]
}

fn bad_puts(t: &mut Test, ring: Ring) -> Result<Mistakes> {
    let good = ring.put();
    let gone = t.window("gone", KI)?;
    t.deregister(gone)?;
    let own = [
        ("flags", HostPut { flags: 1, ..good }),
        ("a null window", HostPut { window: 0, ..good }),
        ("a null source", HostPut { src: 0, ..good }),
        ("a source in no window", Ring { src: gone, ..ring }.put()),
        ("data type 99", HostPut { data_type: DataType(99), ..good }),
    ];
    let signals = bad_channels(ring.next).into_iter().chain(bad_peers(t));
    let all =
        own.into_iter().chain(signals.map(|(what, signal)| (what, HostPut { signal, ..good })));
    Ok(all.map(|(what, put)| (what, Operation::Put(put))).collect())
}

/// The bad descriptor comes second, where a library that looks only at the first would miss it.
fn bad_waits(_: &mut Test, ring: Ring) -> Result<Mistakes> {
    let good = HostSignal::of(ring.prev);
    let counts = [("a count of 0", good.times(0)), ("a count of -1", good.times(-1))];
    let all =
        counts.into_iter().chain(bad_channels(ring.prev).map(|(what, it)| (what, it.times(1))));
    let all = all.map(|(what, bad)| (what, Operation::Wait(vec![good.times(1), bad])));
    Ok(all.chain([("no descriptor", Operation::Wait(Vec::new()))]).collect())
}
