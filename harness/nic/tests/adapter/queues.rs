//! The room in work queues and completion queues.

use gin_nic::verbs::sys::*;
use libc::{EINVAL, ENOMEM, EOPNOTSUPP};

use crate::rig::Rig;
use crate::rig::request::{request, send, write};

#[test]
fn a_send_queue_has_room_again_only_when_a_completion_is_polled() {
    let rig = Rig::new();
    let qp = rig.try_qp(|init| init.cap.max_send_wr = 5).unwrap();
    let (peer, room, to) = (rig.peer_of(qp), qp.cap.max_send_wr as usize, rig.buffer(1));
    assert!(room >= 5);
    for _lap in 0..3 {
        peer.receive(1, &[]);
        let silent = vec![write(&[], to).unsignalled(); room - 1];
        let one_too_many = silent.into_iter().chain([send(&[]).id(1), send(&[]).id(2)]);
        assert_eq!(qp.try_post(one_too_many), Err((ENOMEM, room)));
        rig.finds(&["ibv_post_send", &qp.name(), "not polled"]);
        peer.received.next();
        assert_eq!(qp.try_post([send(&[])]), Err((ENOMEM, 0)));
        rig.finds(&[&qp.name(), "not polled"]);
        assert_eq!(qp.sent.outcomes(1), [(1, IBV_WC_SUCCESS)]);
    }
}

#[test]
fn a_receive_queue_overflows_likewise() {
    let rig = Rig::new();
    let qp = rig.try_qp(|init| init.cap.max_recv_wr = 3).unwrap();
    let peer = rig.peer_of(qp);
    (0..qp.cap.max_recv_wr).for_each(|id| qp.receive(id.into(), &[]));
    assert_eq!(qp.try_receive(99, &[]), ENOMEM);
    rig.finds(&["ibv_post_recv", &qp.name(), "not polled"]);
    peer.succeeds(send(&[]));
    assert_eq!(qp.received.outcomes(1), [(0, IBV_WC_SUCCESS)]);
    assert_eq!(qp.try_receive(99, &[]), 0);
}

#[test]
fn a_list_is_posted_up_to_its_first_bad_request() {
    let rig = Rig::new();
    let ((qp, _), buffer) = (rig.pair(), rig.buffer(1024));
    let entries = |count: u32| vec![buffer.part(0, 1); count as usize + 1];
    let too_long = buffer.part(0, qp.cap.max_inline_data as usize + 1);
    for (bad, code, words) in [
        (send(&entries(qp.cap.max_send_sge)), EINVAL, Some("list entries")),
        (send(&[too_long]).flag(IBV_SEND_INLINE), ENOMEM, Some("inline bytes")),
        (request(IBV_WR_LOCAL_INV, &[]), EOPNOTSUPP, None),
    ] {
        let good = |id| write(&[], buffer).id(id);
        assert_eq!(qp.try_post([good(1), bad, good(2)]), Err((code, 1)));
        words.iter().for_each(|words| rig.finds(&["ibv_post_send", words]));
        qp.post([good(3)]);
        assert_eq!(qp.sent.outcomes(2), [(1, IBV_WC_SUCCESS), (3, IBV_WC_SUCCESS)]);
    }
    assert_eq!(qp.try_receive(1, &entries(qp.cap.max_recv_sge)), EINVAL);
    rig.finds(&["ibv_post_recv", "list entries"]);
}

#[test]
fn a_completion_queue_holds_what_it_says_and_one_more_breaks_it() {
    let rig = Rig::new();
    let cq = rig.try_cq(5).unwrap();
    // SAFETY: the rig keeps the queue.
    let room = unsafe { (*cq.0).cqe } as usize;
    assert!(room >= 5);
    let qp = rig.try_qp(|init| init.recv_cq = cq.0).unwrap();
    let peer = rig.peer_of(qp);
    let complete = |count| {
        (0..count).for_each(|_| qp.receive(1, &[]));
        (0..count).for_each(|_| _ = peer.succeeds(send(&[])));
    };
    complete(room);
    assert_eq!([2, room].map(|most| cq.poll(most).unwrap().len()), [2, room - 2]);
    complete(room + 1);
    rig.finds(&["overflowed"]);
    assert_eq!(rig.event(), (IBV_EVENT_CQ_ERR, cq.0 as usize));
    assert!((0..=room).any(|_| cq.poll(1).is_err()));
}

#[test]
fn queue_pairs_share_a_completion_queue_and_one_may_go_without_the_others_entries() {
    let rig = Rig::new();
    let cq = rig.try_cq(8).unwrap();
    let qps = [(); 3].map(|()| rig.try_qp(|init| init.recv_cq = cq.0).unwrap());
    for qp in qps {
        let peer = rig.peer_of(qp);
        qp.receive(1, &[]);
        peer.succeeds(send(&[]));
    }
    assert_eq!(rig.destroy(qps[1].raw), 0);
    let numbers = cq.poll(8).unwrap().into_iter().map(|it| it.qp_num);
    let others: Vec<_> = numbers.filter(|&it| it != qps[1].number).collect();
    assert_eq!(others, [qps[0].number, qps[2].number]);
}
