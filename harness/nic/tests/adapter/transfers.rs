//! Every verb moves the right bytes, in order, and says so in its completion.

use gin_nic::verbs::sys::*;

use crate::rig::Rig;
use crate::rig::memory::{ALL_ACCESS, Buffer, Memory, pattern};
use crate::rig::pair::path_to;
use crate::rig::request::{compare_swap, fetch_add, immediate_of, read, send, write};

/// Around each size at which the adapter moves data in another way, and more than it can stage.
const SIZES: [usize; 8] = [1, 4095, 8192, 8193, (256 << 10) - 1, 256 << 10, (2 << 20) + 1, 9 << 20];

/// Runs `transfer` from a source to an unaligned destination of each size.
fn moves_exactly_its_bytes(rig: &Rig, transfer: impl Fn(Buffer, Buffer)) {
    for bytes in SIZES {
        let (data, around) = (pattern(bytes as u64, bytes), rig.buffer(bytes + 6));
        transfer(rig.holding(&data), around.part(3, bytes));
        assert!(around.get() == [&[0; 3], &data[..], &[0; 3]].concat(), "{bytes} bytes");
    }
}

#[test]
fn a_write_lands_and_the_peer_is_not_told() {
    let rig = Rig::new();
    let (qp, peer) = rig.pair();
    peer.receive(1, &[]);
    moves_exactly_its_bytes(&rig, |from, to| {
        assert_eq!(qp.succeeds(write(&[from], to).id(u64::MAX)).opcode, IBV_WC_RDMA_WRITE);
    });
    assert!(peer.received.is_empty() && peer.sent.is_empty());
}

#[test]
fn a_read_fetches() {
    let rig = Rig::new();
    let (qp, _) = rig.pair();
    moves_exactly_its_bytes(&rig, |from, into| {
        let done = qp.succeeds(read(from, &[into]));
        assert_eq!((done.opcode, done.byte_len as usize), (IBV_WC_RDMA_READ, into.size()));
    });
}

#[test]
fn a_send_fills_a_receive() {
    let rig = Rig::new();
    let (qp, peer) = rig.pair();
    moves_exactly_its_bytes(&rig, |from, into| {
        peer.receive(7, &[into]);
        assert_eq!(qp.succeeds(send(&[from])).opcode, IBV_WC_SEND);
        let got = peer.received.next();
        assert_eq!((got.status, got.wr_id, got.opcode), (IBV_WC_SUCCESS, 7, IBV_WC_RECV));
        assert_eq!((got.byte_len as usize, got.qp_num), (into.size(), peer.number));
        assert_eq!(immediate_of(&got), None);
    });
}

#[test]
fn a_write_with_immediate_data_takes_one_receive_and_leaves_its_memory_alone() {
    let rig = Rig::new();
    let ((qp, peer), unused) = (rig.pair(), rig.buffer(8));
    moves_exactly_its_bytes(&rig, |from, to| {
        peer.receive(7, &[unused]);
        qp.post([write(&[from], to).immediate(0x0102_0304)]);
        let got = peer.received.next();
        assert!(to.get() == from.get(), "the completion came before the data");
        assert_eq!((got.status, got.opcode), (IBV_WC_SUCCESS, IBV_WC_RECV_RDMA_WITH_IMM));
        assert_eq!((got.byte_len as usize, immediate_of(&got)), (to.size(), Some(0x0102_0304)));
        assert_eq!(qp.sent.next().opcode, IBV_WC_RDMA_WRITE);
    });
    assert!(unused.is_untouched() && peer.received.is_empty());
}

#[test]
fn a_short_send_with_immediate_data_says_its_own_length() {
    let rig = Rig::new();
    let ((qp, peer), into) = (rig.pair(), rig.buffer(8));
    peer.receive(1, &[into]);
    qp.succeeds(send(&[rig.holding(b"abc")]).immediate(0));
    let got = peer.received.next();
    assert_eq!((got.opcode, got.byte_len, immediate_of(&got)), (IBV_WC_RECV, 3, Some(0)));
    assert_eq!(into.get(), b"abc\0\0\0\0\0");
}

#[test]
fn lists_are_gathered_and_scattered_in_their_order() {
    let rig = Rig::new();
    let (qp, peer) = rig.pair();
    let joined = |list: &[Buffer]| list.iter().flat_map(|it| it.get()).collect::<Vec<_>>();
    for unit in [1, 3001, 400_001] {
        let from = [3, 1, 2].map(|n| rig.holding(&pattern(n as u64, n * unit)));
        let scattered = || [1, 4, 1].map(|n| rig.buffer(n * unit));
        let (whole, fetched, received) = (rig.buffer(6 * unit), scattered(), scattered());
        let empty = from[0].part(0, 0);
        qp.succeeds(write(&[from[0], empty, from[1], from[2]], whole));
        qp.succeeds(read(whole, &fetched));
        peer.receive(1, &received);
        qp.succeeds(send(&from));
        assert_eq!(peer.received.next().byte_len as usize, 6 * unit);
        for got in [whole.get(), joined(&fetched), joined(&received)] {
            assert!(got == joined(&from), "in units of {unit}");
        }
    }
}

#[test]
fn inline_data_needs_no_key_and_is_copied_by_the_post() {
    let rig = Rig::new();
    let (qp, peer) = (rig.qp(), rig.qp());
    qp.connect(path_to(peer.number));
    let bytes = qp.cap.max_inline_data as usize;
    let (data, written, received) = (pattern(1, bytes), rig.buffer(bytes), rig.buffer(bytes));
    let from = Buffer { lkey: 0, ..rig.holding(&data) };
    let list = [from.part(0, 5), from.part(5, bytes - 5)];
    qp.post([write(&list, written), send(&list)].map(|it| it.flag(IBV_SEND_INLINE)));
    // Nothing can have arrived yet, because the peer is not connected.
    from.set(&vec![0; bytes]);
    peer.connect(path_to(qp.number));
    peer.receive(1, &[received]);
    assert_eq!(qp.sent.outcomes(2), [(0, IBV_WC_SUCCESS); 2]);
    assert_eq!(peer.received.outcomes(1), [(1, IBV_WC_SUCCESS)]);
    assert_eq!([written.get(), received.get()], [data.clone(), data]);
}

#[test]
fn no_bytes_need_no_remote_key() {
    let rig = Rig::new();
    let (qp, peer) = rig.pair();
    let nowhere = Buffer { rkey: 0, address: 0, ..rig.buffer(1) };
    (1..=2).for_each(|id| peer.receive(id, &[]));
    qp.succeeds(write(&[], nowhere));
    assert_eq!(qp.succeeds(read(nowhere, &[])).byte_len, 0);
    qp.succeeds(send(&[]));
    qp.succeeds(write(&[], nowhere).immediate(9));
    let got = [(); 2].map(|()| peer.received.next());
    let got = got.map(|it| (it.status, it.wr_id, it.byte_len, immediate_of(&it)));
    assert_eq!(got, [(IBV_WC_SUCCESS, 1, 0, None), (IBV_WC_SUCCESS, 2, 0, Some(9))]);
}

#[test]
fn atomics_give_the_old_value_and_use_all_64_bits() {
    let rig = Rig::new();
    let (qp, _) = rig.pair();
    let (cell, old, high) = (rig.holding(&u64::MAX.to_ne_bytes()), rig.buffer(8), 1 << 40);
    for (request, opcode, before, after) in [
        (fetch_add(cell, high + 1, old), IBV_WC_FETCH_ADD, u64::MAX, high),
        (compare_swap(cell, 0, 5, old), IBV_WC_COMP_SWAP, high, high),
        (compare_swap(cell, high, 3 * high, old), IBV_WC_COMP_SWAP, high, 3 * high),
    ] {
        let done = qp.succeeds(request);
        assert_eq!((done.opcode, done.byte_len), (opcode, 8));
        assert_eq!((old.number(), cell.number()), (before, after));
    }
}

#[test]
fn atomics_from_many_queue_pairs_each_see_another_value() {
    let rig = Rig::new();
    let (cell, olds) = (rig.buffer(8), rig.buffer(8 * 400));
    let (qps, old) = ([(); 4].map(|()| rig.pair().0), |index: usize| olds.part(8 * index, 8));
    (0..400).for_each(|index| qps[index % 4].post([fetch_add(cell, 1, old(index))]));
    qps.iter().for_each(|qp| assert_eq!(qp.sent.outcomes(100), [(0, IBV_WC_SUCCESS); 100]));
    let mut seen: Vec<_> = (0..400).map(|index| old(index).number()).collect();
    seen.sort_unstable();
    assert_eq!((seen, cell.number()), ((0..400).collect(), 400));
}

#[test]
fn a_region_is_named_by_its_iova_on_both_sides() {
    let rig = Rig::new();
    let (qp, _) = rig.pair();
    for iova in [0, 0x7000_0000_0000_0000] {
        let [from, to] = [(); 2].map(|()| rig.register_at(Memory::new(64), iova));
        from.set(&pattern(1, 64));
        qp.succeeds(write(&[from.part(8, 16)], to.part(48, 16)));
        assert_eq!(to.get(), [&[0; 48], &from.get()[8..24]].concat());
    }
    let to = rig.buffer_with(16, ALL_ACCESS | IBV_ACCESS_ZERO_BASED);
    qp.succeeds(write(&[rig.holding(b"ab")], Buffer { address: 14, ..to }));
    assert_eq!(to.part(14, 2).get(), b"ab");
}

#[test]
fn only_signalled_requests_complete_unless_all_are() {
    let rig = Rig::new();
    for (sq_sig_all, completing) in [(0, &[3][..]), (1, &[0, 1, 2, 3])] {
        let qp = rig.try_qp(|init| init.sq_sig_all = sq_sig_all).unwrap();
        rig.peer_of(qp);
        let (from, to) = (rig.holding(b"abcd"), rig.buffer(4));
        let byte = |at: usize| write(&[from.part(at, 1)], to.part(at, 1)).id(at as u64);
        qp.post((0..3).map(|at| byte(at).unsignalled()).chain([byte(3)]));
        for &id in completing {
            assert_eq!(qp.sent.outcomes(1), [(id, IBV_WC_SUCCESS)]);
        }
        assert_eq!(to.get(), b"abcd");
        assert!(qp.sent.is_empty());
    }
}

#[test]
fn a_fence_waits_for_earlier_reads_and_atomics() {
    let rig = Rig::new();
    let (qp, _) = rig.pair();
    for bytes in [8, 3 << 20] {
        let data = pattern(2, bytes);
        let (from, between, to) = (rig.holding(&data), rig.buffer(bytes), rig.buffer(bytes));
        qp.post([read(from, &[between]).unsignalled()]);
        qp.succeeds(write(&[between], to).flag(IBV_SEND_FENCE));
        assert!(to.get() == data, "{bytes} bytes");
    }
    let (cell, old, to) = (rig.holding(&41u64.to_ne_bytes()), rig.buffer(8), rig.buffer(8));
    qp.post([fetch_add(cell, 1, old).unsignalled(), write(&[old], to).flag(IBV_SEND_FENCE)]);
    assert_eq!((qp.sent.next().status, to.number()), (IBV_WC_SUCCESS, 41));
}

#[test]
fn requests_of_every_kind_and_size_take_effect_and_complete_in_order() {
    const ROUNDS: usize = 60;
    let rig = Rig::new();
    let ((qp, peer), cell, slot) = (rig.pair(), rig.buffer(8), rig.buffer(300_000));
    let mut checks = Vec::new();
    for round in 0..ROUNDS {
        let bytes = [300_000, 8, 20_000][round % 3];
        let (from, tail) = (rig.holding(&pattern(round as u64, bytes)), 300_000 - bytes);
        let [seen, old, message] = [(); 3].map(|()| rig.buffer(8));
        peer.receive(round as u64, &[message]);
        let requests = [
            // Without the fence it could pass the last round's read.
            write(&[from], slot.part(tail, bytes)).flag(IBV_SEND_FENCE),
            fetch_add(cell, 1, old),
            send(&[from.part(bytes - 8, 8)]),
            read(slot.part(300_000 - 8, 8), &[seen]),
        ];
        qp.post(requests.into_iter().zip(4 * round as u64..).map(|(it, id)| it.id(id)));
        checks.push((from.part(bytes - 8, 8).number(), seen, old, message));
    }
    let in_order = |count| (0..count as u64).map(|id| (id, IBV_WC_SUCCESS)).collect::<Vec<_>>();
    assert_eq!(qp.sent.outcomes(4 * ROUNDS), in_order(4 * ROUNDS));
    assert_eq!(peer.received.outcomes(ROUNDS), in_order(ROUNDS));
    for (round, (last, seen, old, message)) in (0..).zip(checks) {
        assert_eq!([seen, old, message].map(|it| it.number()), [last, round, last]);
    }
}

#[test]
fn a_small_request_does_not_pass_a_large_write() {
    let rig = Rig::new();
    let ((qp, peer), bytes) = (rig.pair(), 1 << 20);
    for round in 0..12 {
        let (from, to) = (rig.holding(&pattern(round, bytes)), rig.buffer(bytes));
        peer.receive(round, &[]);
        qp.post([write(&[from], to).unsignalled(), send(&[]).unsignalled()]);
        assert_eq!(peer.received.next().wr_id, round);
        assert_eq!(to.part(bytes - 8, 8).get(), from.part(bytes - 8, 8).get());
    }
}
