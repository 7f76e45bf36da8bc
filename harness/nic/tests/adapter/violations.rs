//! Keys, bounds, rights and alignment: each gives hardware's completion, and a finding.

use gin_nic::verbs::sys::*;

use crate::rig::memory::{ALL_ACCESS, Buffer, Memory, REMOTE_ACCESS, pattern};
use crate::rig::pair::{Qp, path_to};
use crate::rig::request::{Request, compare_swap, fetch_add, read, send, write};
use crate::rig::{Rig, call};

/// The request completes although it is unsignalled, and what follows it is flushed undone.
#[track_caller]
fn fails_on(rig: &Rig, qp: Qp, request: Request, status: ibv_wc_status) {
    let (from, after) = (rig.holding(b"late"), rig.buffer(4));
    qp.post([request.id(1).unsignalled(), write(&[from], after).id(2)]);
    assert_eq!(qp.sent.outcomes(2), [(1, status), (2, IBV_WC_WR_FLUSH_ERR)]);
    assert!(qp.state() == IBV_QPS_ERR && after.is_untouched());
}

#[track_caller]
fn fails_locally(rig: &Rig, request: Request, status: ibv_wc_status, words: &str) {
    let (qp, peer) = rig.pair();
    fails_on(rig, qp, request, status);
    rig.finds(&[&qp.name(), words]);
    assert_eq!(peer.state(), IBV_QPS_RTS);
}

#[track_caller]
fn fails_remotely(rig: &Rig, request: Request, status: ibv_wc_status, words: &str) {
    let (qp, peer) = rig.pair();
    fails_on(rig, qp, request, status);
    rig.finds(&[&peer.name(), words]);
    assert_eq!(peer.state(), IBV_QPS_ERR);
}

/// Ways to name 8 bytes of `memory`, which has 24, that no request may use; and what is wrong.
fn forbidden(rig: &Rig, memory: Memory) -> [(Buffer, &'static str); 6] {
    let register = |pd| rig.register(pd, memory.part(8, 8), ALL_ACCESS).unwrap();
    let stale = register(rig.pd);
    assert_eq!(rig.destroy(stale.mr), 0);
    let good = register(rig.pd);
    [
        (stale, "not registered"),
        (Buffer { lkey: !good.lkey, rkey: !good.rkey, ..good }, "not registered"),
        (register(rig.domain()), "another protection domain"),
        (good.moved(8), "out of bounds"),
        (good.moved(-8), "out of bounds"),
        (Buffer { address: u64::MAX - 7, ..good }, "out of bounds"),
    ]
}

/// Each request that reaches `remote`, with the right that it needs.
fn remote_uses(remote: Buffer, local: Buffer) -> [(Request, u32, &'static str); 4] {
    [
        (write(&[local], remote), IBV_ACCESS_REMOTE_WRITE, "remote write"),
        (read(remote, &[local]), IBV_ACCESS_REMOTE_READ, "remote read"),
        (fetch_add(remote, 1, local), IBV_ACCESS_REMOTE_ATOMIC, "remote atomic"),
        (compare_swap(remote, 0, 1, local), IBV_ACCESS_REMOTE_ATOMIC, "remote atomic"),
    ]
}

#[test]
fn a_bad_remote_key_or_address_is_a_remote_access_error() {
    let rig = Rig::new();
    let (memory, local) = (Memory::new(24), rig.holding(b"12345678"));
    for (remote, words) in forbidden(&rig, memory) {
        for (request, ..) in remote_uses(remote, local) {
            fails_remotely(&rig, request, IBV_WC_REM_ACCESS_ERR, words);
        }
    }
    assert!(memory.is_untouched() && local.get() == b"12345678");
}

#[test]
fn a_bad_local_key_or_address_is_a_local_protection_error() {
    let rig = Rig::new();
    let (memory, remote) = (Memory::new(24), rig.holding(b"12345678"));
    for (local, words) in forbidden(&rig, memory) {
        for request in [write(&[local], remote), send(&[remote, local]), read(remote, &[local])] {
            fails_locally(&rig, request, IBV_WC_LOC_PROT_ERR, words);
        }
        fails_locally(&rig, fetch_add(remote, 0, local), IBV_WC_LOC_PROT_ERR, words);
    }
    assert!(memory.is_untouched() && remote.get() == b"12345678");
}

#[test]
fn one_byte_too_many_is_refused_at_any_size() {
    let rig = Rig::new();
    for bytes in [1, 10_000, 3 << 20] {
        let (around, local) = (Memory::new(bytes + 1), rig.holding(&pattern(1, bytes + 1)));
        let remote = rig.register(rig.pd, around.part(0, bytes), ALL_ACCESS).unwrap();
        for request in [write(&[local], remote), read(remote, &[local])] {
            fails_remotely(&rig, request, IBV_WC_REM_ACCESS_ERR, "out of bounds");
        }
        assert!(around.is_untouched());
    }
}

#[test]
fn a_region_with_an_iova_is_not_named_by_its_pointer() {
    let rig = Rig::new();
    let region = rig.register_at(Memory::new(8), 0);
    let request = write(&[rig.buffer(8)], Buffer { address: region.pointer() as u64, ..region });
    fails_remotely(&rig, request, IBV_WC_REM_ACCESS_ERR, "out of bounds");
}

#[test]
fn a_region_grants_only_its_own_rights() {
    let rig = Rig::new();
    let local = rig.holding(b"12345678");
    for index in 0..4 {
        let (_, right, words) = remote_uses(local, local)[index];
        let lacking = rig.buffer_with(8, ALL_ACCESS & !right);
        let request = remote_uses(lacking, local)[index].0.clone();
        fails_remotely(&rig, request, IBV_WC_REM_ACCESS_ERR, words);
        assert!(lacking.is_untouched());
        let enough = rig.buffer_with(8, IBV_ACCESS_LOCAL_WRITE | right);
        rig.pair().0.succeeds(remote_uses(enough, rig.buffer(8))[index].0.clone());
    }
}

#[test]
fn a_queue_pair_grants_only_its_own_rights() {
    let rig = Rig::new();
    let remote = rig.buffer(8);
    for (request, right, words) in remote_uses(remote, rig.holding(b"12345678")) {
        let (qp, peer) = (rig.qp(), rig.qp());
        qp.connect(path_to(peer.number));
        peer.connect(ibv_qp_attr { qp_access_flags: REMOTE_ACCESS & !right, ..path_to(qp.number) });
        fails_on(&rig, qp, request, IBV_WC_REM_INV_REQ_ERR);
        rig.finds(&[&peer.name(), "the queue pair does not allow", words]);
    }
    assert!(remote.is_untouched());
}

#[test]
fn a_region_without_local_write_is_a_source_and_no_destination() {
    let rig = Rig::new();
    let (constant, remote) = (rig.buffer_with(8, 0), rig.holding(b"12345678"));
    for request in [read(remote, &[constant]), fetch_add(remote, 0, constant)] {
        fails_locally(&rig, request, IBV_WC_LOC_PROT_ERR, "local write");
    }
    rig.pair().0.succeeds(write(&[constant], remote));
    assert!(constant.is_untouched() && remote.is_untouched());
}

#[test]
fn an_atomic_must_be_aligned_and_have_8_bytes_for_its_result() {
    let rig = Rig::new();
    let (cells, old) = (rig.buffer(16), rig.buffer(8));
    for cell in [1, 4].map(|offset| cells.part(offset, 8)) {
        for request in [fetch_add(cell, 1, old), compare_swap(cell, 0, 1, old)] {
            fails_remotely(&rig, request, IBV_WC_REM_INV_REQ_ERR, "not aligned");
        }
    }
    fails_locally(&rig, fetch_add(cells, 1, old.part(0, 4)), IBV_WC_LOC_LEN_ERR, "4 bytes");
    assert!(cells.is_untouched());
}

#[test]
fn a_message_longer_than_the_port_allows_is_a_length_error() {
    let rig = Rig::new();
    let mut port = ibv_port_attr::default();
    // SAFETY: the device is open, and the struct begins as the older one does.
    assert_eq!(unsafe { call!(ibv_query_port(rig.context, 1, (&raw mut port).cast())) }, 0);
    // The pages are never touched.
    let half = rig.buffer(port.max_msg_sz as usize / 2);
    let request = write(&[half, half, half.part(0, 1)], half);
    fails_locally(&rig, request, IBV_WC_LOC_LEN_ERR, &format!("{} bytes", port.max_msg_sz + 1));
}

#[test]
fn a_bad_receive_fails_both_ends_and_flushes_the_others() {
    let rig = Rig::new();
    let (memory, from) = (Memory::new(24), rig.holding(b"12345678"));
    let unwritable = (rig.register(rig.pd, memory, 0).unwrap(), "local write");
    let short = rig.register(rig.pd, memory.part(0, 7), ALL_ACCESS).unwrap();
    let unprotected = forbidden(&rig, memory).into_iter().chain([unwritable]);
    let cases = unprotected.map(|it| (it, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR));
    let too_short = ((short, "do not fit"), IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
    for ((into, words), at_receiver, at_sender) in cases.chain([too_short]) {
        let (qp, peer) = rig.pair();
        (1..=2).for_each(|id| peer.receive(id, &[into]));
        fails_on(&rig, qp, send(&[from]), at_sender);
        assert_eq!(peer.received.outcomes(2), [(1, at_receiver), (2, IBV_WC_WR_FLUSH_ERR)]);
        rig.finds(&[&peer.name(), words]);
    }
    assert!(memory.is_untouched());
}

#[test]
fn requests_before_a_bad_one_succeed_and_other_queue_pairs_go_on() {
    let rig = Rig::new();
    let (bystander, from) = (rig.pair().0, rig.holding(&pattern(1, 1 << 20)));
    for (bad, status) in [
        (Buffer { lkey: 0, ..from }, IBV_WC_LOC_PROT_ERR),
        (Buffer { rkey: 0, ..from }, IBV_WC_REM_ACCESS_ERR),
    ] {
        let ((qp, _), to) = (rig.pair(), rig.buffer(1 << 20));
        qp.post([write(&[from], to).id(1), write(&[bad], bad).id(2)]);
        assert_eq!(qp.sent.outcomes(2), [(1, IBV_WC_SUCCESS), (2, status)]);
        rig.finds(&["key 0x0"]);
        assert!(to.get() == from.get());
        bystander.succeeds(write(&[from], to));
    }
}

#[test]
fn a_source_that_is_deregistered_while_its_request_waits_is_not_read() {
    let rig = Rig::new();
    let ((qp, peer), from, to) = (rig.pair(), rig.holding(b"abc"), rig.buffer(3));
    // The fence keeps the write from starting while the send lacks a receive.
    qp.post([send(&[]).id(1), read(to, &[]).id(2), write(&[from], to).id(3).flag(IBV_SEND_FENCE)]);
    assert_eq!(rig.destroy(from.mr), 0);
    peer.receive(1, &[]);
    let expected = [(1, IBV_WC_SUCCESS), (2, IBV_WC_SUCCESS), (3, IBV_WC_LOC_PROT_ERR)];
    assert_eq!(qp.sent.outcomes(3), expected);
    rig.finds(&[&qp.name(), "not registered"]);
    assert!(to.is_untouched());
}

#[test]
fn the_responder_learns_of_an_access_error_through_an_event_and_a_flush() {
    let rig = Rig::new();
    let ((qp, peer), buffer) = (rig.pair(), rig.buffer(8));
    peer.receive(1, &[buffer]);
    assert_eq!(qp.status_of(write(&[buffer], buffer.moved(1))), IBV_WC_REM_ACCESS_ERR);
    rig.finds(&[&peer.name(), "8 bytes at offset 0x1", "region of 8 bytes"]);
    assert_eq!(rig.event(), (IBV_EVENT_QP_ACCESS_ERR, peer.raw as usize));
    assert_eq!(peer.received.outcomes(1), [(1, IBV_WC_WR_FLUSH_ERR)]);
}
