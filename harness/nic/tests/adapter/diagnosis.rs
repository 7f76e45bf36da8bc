//! What a trace and the diagnosis of a hang get to see.

use gin_nic::trace::{Tracepoint, What};
use gin_nic::verbs::sys::*;

use crate::rig::request::{read, send, write};
use crate::rig::{RECORDER, Rig, wait_for};

/// Requests are retired a moment after they complete, so this waits until it is as expected.
#[track_caller]
fn becomes_unfinished(count: u64, oldest: &[(u32, What, u64)]) {
    wait_for("the unfinished requests", || {
        let (open, sample) = RECORDER.unfinished(8);
        let sample: Vec<_> = sample.iter().map(|it| (it.queue_pair, it.what, it.bytes)).collect();
        (open == count && sample == oldest).then_some(())
    });
}

#[test]
fn a_stalled_queue_pair_shows_its_oldest_unfinished_request() {
    let rig = Rig::new();
    let ((qp, peer), (other, _), buffer) = (rig.pair(), rig.pair(), rig.buffer(64));
    let part = |bytes| [buffer.part(0, bytes)];
    qp.post([write(&part(1), buffer), send(&part(2)), read(buffer, &part(3)), send(&part(4))]);
    other.post([write(&part(5), buffer).immediate(0)]);
    becomes_unfinished(4, &[(qp.number, What::Message, 2), (other.number, What::Put, 5)]);
    let line = RECORDER.unfinished(1).1[0].to_string();
    assert!(line.contains(&qp.name()) && line.contains("2 bytes"), "{line}");

    peer.receive(1, &[buffer]);
    becomes_unfinished(2, &[(qp.number, What::Message, 4), (other.number, What::Put, 5)]);
    qp.enter(IBV_QPS_ERR);
    assert_eq!(rig.destroy(other.raw), 0);
    becomes_unfinished(0, &[]);
}

#[test]
fn a_request_is_traced_at_both_ends_with_their_queue_pairs() {
    let rig = Rig::new();
    let ((qp, peer), buffer, mut next) = (rig.pair(), rig.buffer(64), RECORDER.recorded());
    qp.succeeds(write(&[buffer], buffer));
    becomes_unfinished(0, &[]);
    rig.let_the_adapter_run();
    let (events, _) = RECORDER.since(&mut next);
    let place = |kind, number| {
        let mut all = events.iter();
        all.position(|it| {
            (it.kind, it.queue_pair, it.what, it.bytes) == (kind, number, What::Put, 64)
        })
    };
    let places = [
        place(Tracepoint::Send, qp.number),
        place(Tracepoint::EagerReceive, peer.number),
        place(Tracepoint::Completion, qp.number),
    ];
    assert!(places[0].is_some() && places.is_sorted(), "{places:?}");
}
