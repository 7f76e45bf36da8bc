//! The states of a queue pair, and what becomes of a request that the peer does not take.

use gin_nic::verbs::sys::*;
use libc::{EINVAL, EOPNOTSUPP};

use crate::rig::memory::pattern;
use crate::rig::pair::{FIRST_PSN, Qp, STEPS, TO_INIT, path_to};
use crate::rig::request::{fetch_add, send, write};
use crate::rig::{LID, Rig};

/// Gives up after about a millisecond.
fn impatient_path_to(number: u32) -> ibv_qp_attr {
    ibv_qp_attr { timeout: 7, retry_cnt: 1, ..path_to(number) }
}

#[test]
fn a_query_gives_back_the_state_and_the_attributes() {
    let rig = Rig::new();
    let qp = rig.qp();
    assert_eq!(qp.state(), IBV_QPS_RESET);
    for step in STEPS {
        qp.take(&[step], impatient_path_to(0x1234));
        assert_eq!(qp.state(), step.0);
    }
    let got = qp.query();
    assert_eq!((got.dest_qp_num, got.ah_attr.dlid, got.sq_psn), (0x1234, LID, FIRST_PSN));
    assert_eq!((got.timeout, got.retry_cnt, got.path_mtu), (7, 1, IBV_MTU_4096));
}

#[test]
fn no_state_can_be_skipped_or_gone_back_to() {
    let rig = Rig::new();
    for (taken, next, words) in [
        (0, 1, "RESET to RTR"),
        (0, 2, "RESET to RTS"),
        (1, 2, "INIT to RTS"),
        (2, 0, "RTR to INIT"),
        (3, 1, "RTS to RTR"),
    ] {
        let qp = rig.qp();
        qp.take(&STEPS[..taken], path_to(qp.number));
        let before = qp.state();
        assert_eq!((qp.modify(STEPS[next], path_to(qp.number)), qp.state()), (EINVAL, before));
        rig.finds(&["ibv_modify_qp", &qp.name(), words]);
    }
}

#[test]
fn each_step_needs_all_of_its_attributes_and_takes_no_others() {
    let rig = Rig::new();
    let qp = rig.qp();
    for (state, mask) in STEPS {
        let before = qp.state();
        let needed = (1..32).map(|bit| 1 << bit).filter(|flag| mask & flag != 0);
        for (flag, words) in needed.map(|it| (it, "needs")).chain([(IBV_QP_QKEY, "cannot set")]) {
            assert_eq!(qp.modify((state, mask ^ flag), path_to(qp.number)), EINVAL);
            rig.finds(&[&qp.name(), words, &format!("{flag:#x}")]);
            assert_eq!(qp.state(), before);
        }
        qp.take(&[(state, mask)], path_to(qp.number));
    }
}

#[test]
fn attributes_must_be_in_range() {
    let rig = Rig::new();
    let good = path_to(1);
    for (step, path, name) in [
        (0, ibv_qp_attr { port_num: 2, ..good }, "port_num"),
        (0, ibv_qp_attr { pkey_index: 1, ..good }, "pkey_index"),
        (1, ibv_qp_attr { path_mtu: 0, ..good }, "path_mtu"),
        (1, ibv_qp_attr { dest_qp_num: 1 << 24, ..good }, "dest_qp_num"),
        (1, ibv_qp_attr { max_dest_rd_atomic: 255, ..good }, "max_dest_rd_atomic"),
        (2, ibv_qp_attr { max_rd_atomic: 255, ..good }, "max_rd_atomic"),
    ] {
        let qp = rig.qp();
        qp.take(&STEPS[..step], good);
        assert_eq!(qp.modify(STEPS[step], path), EINVAL);
        rig.finds(&["ibv_modify_qp", name]);
    }
}

#[test]
fn draining_is_not_implemented() {
    let rig = Rig::new();
    let (qp, _) = rig.pair();
    assert_eq!(qp.modify((IBV_QPS_SQD, IBV_QP_STATE), Default::default()), EOPNOTSUPP);
    assert_eq!(qp.state(), IBV_QPS_RTS);
}

#[test]
fn receives_may_be_posted_from_init_on_and_requests_from_rts_on() {
    let rig = Rig::new();
    let qp = rig.qp();
    assert_eq!(qp.try_receive(1, &[]), EINVAL);
    rig.finds(&["ibv_post_recv", &qp.name(), "RESET"]);
    for (step, state) in STEPS.into_iter().zip(["RESET", "INIT", "RTR"]) {
        assert_eq!(qp.try_post([send(&[])]), Err((EINVAL, 0)));
        rig.finds(&["ibv_post_send", &qp.name(), state]);
        qp.take(&[step], path_to(qp.number));
        qp.receive(step.0.into(), &[]);
    }
    qp.succeeds(send(&[]));
    assert_eq!(qp.received.outcomes(1), [(IBV_QPS_INIT.into(), IBV_WC_SUCCESS)]);
}

#[test]
fn requests_are_retried_until_the_peer_is_ready_and_take_effect_once() {
    let rig = Rig::new();
    let (qp, peer, data) = (rig.qp(), rig.qp(), pattern(1, 3 << 20));
    let (to, cell, old) = (rig.buffer(data.len()), rig.buffer(8), rig.buffer(8));
    qp.connect(path_to(peer.number));
    qp.post([fetch_add(cell, 1, old).id(1), write(&[rig.holding(&data)], to).id(2)]);
    for step in &STEPS[..2] {
        rig.let_the_adapter_run();
        assert!(qp.sent.is_empty() && cell.is_untouched() && to.is_untouched());
        peer.take(&[*step], path_to(qp.number));
    }
    assert_eq!(qp.sent.outcomes(2), [(1, IBV_WC_SUCCESS), (2, IBV_WC_SUCCESS)]);
    assert!(cell.number() == 1 && to.get() == data);
}

#[test]
fn a_peer_that_never_takes_a_request_spends_the_retries() {
    let rig = Rig::new();
    let spends_retries = |words: &str, prepare: &dyn Fn(Qp, Qp)| {
        let (qp, peer, from, to) = (rig.qp(), rig.qp(), rig.holding(b"abc"), rig.buffer(3));
        qp.connect(impatient_path_to(peer.number));
        prepare(qp, peer);
        qp.post([1, 2].map(|id| write(&[from], to).id(id)));
        assert_eq!(qp.sent.outcomes(2), [(1, IBV_WC_RETRY_EXC_ERR), (2, IBV_WC_WR_FLUSH_ERR)]);
        rig.finds(&[&qp.name(), words]);
        assert!(qp.state() == IBV_QPS_ERR && to.is_untouched());
    };
    spends_retries("not ready", &|_, peer| peer.take(&[(IBV_QPS_INIT, TO_INIT)], path_to(0)));
    spends_retries("not ready", &|qp, peer| {
        peer.connect(path_to(qp.number));
        peer.enter(IBV_QPS_ERR);
    });
    spends_retries("no such queue pair", &|_, peer| assert_eq!(rig.destroy(peer.raw), 0));
    spends_retries("connected to another", &|_, peer| peer.connect(path_to(peer.number)));
    spends_retries("sequence number", &|qp, peer| {
        peer.connect(ibv_qp_attr { rq_psn: FIRST_PSN - 100, ..path_to(qp.number) });
    });
}

#[test]
fn a_lid_outside_the_job_reaches_nobody() {
    let rig = Rig::new();
    for dlid in [0, LID + 1, 0xbfff] {
        let (qp, peer, to) = (rig.qp(), rig.qp(), rig.buffer(3));
        peer.connect(path_to(qp.number));
        let mut path = impatient_path_to(peer.number);
        path.ah_attr.dlid = dlid;
        qp.connect(path);
        rig.finds(&[&qp.name(), &format!("LID {dlid}"), "no rank of the job"]);
        assert_eq!(qp.status_of(write(&[rig.holding(b"abc")], to)), IBV_WC_RETRY_EXC_ERR);
        assert!(to.is_untouched());
    }
}

#[test]
fn a_message_waits_for_a_receive_and_holds_up_what_follows() {
    let rig = Rig::new();
    let (qp, peer) = rig.pair();
    for bytes in [8, 3 << 20] {
        let (from, into) = (rig.holding(&pattern(3, bytes)), rig.buffer(bytes));
        let (cell, old) = (rig.buffer(8), rig.buffer(8));
        qp.post([
            fetch_add(cell, 1, old).id(1),
            send(&[from]).id(2),
            fetch_add(cell, 2, old).id(3),
        ]);
        assert_eq!(qp.sent.outcomes(1), [(1, IBV_WC_SUCCESS)]);
        rig.let_the_adapter_run();
        assert!(qp.sent.is_empty() && cell.number() == 1);
        peer.receive(9, &[into]);
        assert_eq!(qp.sent.outcomes(2), [(2, IBV_WC_SUCCESS), (3, IBV_WC_SUCCESS)]);
        assert_eq!(peer.received.outcomes(1), [(9, IBV_WC_SUCCESS)]);
        assert!(cell.number() == 3 && into.get() == from.get());
    }
}

#[test]
fn a_receiver_that_is_never_ready_fails_only_the_sender() {
    let rig = Rig::new();
    let buffer = rig.buffer(8);
    for (rnr_retry, request) in [(0, send(&[buffer])), (6, write(&[buffer], buffer).immediate(1))] {
        let (qp, peer) = (rig.qp(), rig.qp());
        qp.connect(ibv_qp_attr { rnr_retry, ..path_to(peer.number) });
        peer.connect(path_to(qp.number));
        assert_eq!(qp.status_of(request), IBV_WC_RNR_RETRY_EXC_ERR);
        rig.finds(&[&qp.name(), "no receive"]);
        assert_eq!((qp.state(), peer.state()), (IBV_QPS_ERR, IBV_QPS_RTS));
    }
}

#[test]
fn the_error_state_flushes_both_queues_in_order_and_all_that_comes_later() {
    let rig = Rig::new();
    let (qp, _) = rig.pair();
    // The peer has no receive, so these stay.
    qp.post([send(&[]).id(1), send(&[]).id(2).unsignalled()]);
    (1..=2).for_each(|id| qp.receive(id, &[]));
    qp.enter(IBV_QPS_ERR);
    qp.post([send(&[]).id(3).unsignalled()]);
    qp.receive(3, &[]);
    let flushed = [1, 2, 3].map(|id| (id, IBV_WC_WR_FLUSH_ERR));
    assert_eq!([qp.sent.outcomes(3), qp.received.outcomes(3)], [flushed; 2]);
}

#[test]
fn a_reset_drops_everything_and_the_queue_pair_can_be_used_again() {
    let rig = Rig::new();
    let (qp, _) = rig.pair();
    qp.post([send(&[]).id(1)]);
    qp.receive(1, &[]);
    rig.let_the_adapter_run();
    qp.enter(IBV_QPS_RESET);
    let peer = rig.peer_of(qp);
    [qp, peer].iter().for_each(|it| it.receive(2, &[]));
    [qp, peer].iter().for_each(|it| _ = it.succeeds(send(&[]).id(2)));
    assert_eq!([qp, peer].map(|it| it.received.outcomes(1)), [[(2, IBV_WC_SUCCESS)]; 2]);
    assert!(qp.sent.is_empty() && qp.received.is_empty());
}

#[test]
fn no_request_from_before_a_reset_disturbs_the_next_connection() {
    let rig = Rig::new();
    let (qp, from, to) = (rig.qp(), rig.buffer(8 << 20), rig.buffer(8 << 20));
    let (cell, old) = (rig.buffer(8), rig.buffer(8));
    for _ in 0..20 {
        let (first, second) = (rig.peer_of(qp), rig.qp());
        second.connect(path_to(qp.number));
        qp.post((0..4).map(|_| write(&[from], to)));
        assert_eq!(qp.sent.next().status, IBV_WC_SUCCESS);
        qp.enter(IBV_QPS_RESET);
        qp.connect(impatient_path_to(second.number));
        qp.succeeds(fetch_add(cell, 1, old).id(1));
        qp.enter(IBV_QPS_RESET);
        assert_eq!(first.state(), IBV_QPS_RTS);
    }
    assert_eq!(cell.number(), 20);
}
