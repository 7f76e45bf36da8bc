//! Extended completion queues, and resizing.

use std::ptr::null_mut;

use gin_nic::verbs::sys::*;
use libc::{EINVAL, ENOENT, EOPNOTSUPP};

use crate::rig::extended::method;
use crate::rig::pair::{Cq, Qp};
use crate::rig::request::{send, write};
use crate::rig::{Rig, call};

/// A queue pair whose receives complete in `cq`, and its peer.
fn receiving_into(rig: &Rig, cq: Cq) -> (Qp, Qp) {
    let qp = rig.try_qp(|init| init.recv_cq = cq.0).unwrap();
    (qp, rig.peer_of(qp))
}

#[test]
fn the_extended_calls_read_one_completion_after_another() {
    let rig = Rig::new();
    let (cq, buffer) = (rig.try_cq_ex(|_| {}).unwrap(), rig.buffer(8));
    let ((qp, peer), it) = (receiving_into(&rig, cq), cq.0.cast::<ibv_cq_ex>());
    // SAFETY: the rig keeps the queue.
    unsafe {
        assert_eq!(method!(it.start_poll(&mut Default::default())), ENOENT);
        (1..=3).for_each(|id| qp.receive(id, &[buffer]));
        peer.succeeds(send(&[buffer.part(0, 5)]));
        peer.succeeds(write(&[buffer], buffer).immediate(9));
        qp.enter(IBV_QPS_ERR);

        assert_eq!(method!(it.start_poll(&mut Default::default())), 0);
        assert_eq!(((*it).wr_id, (*it).status), (1, IBV_WC_SUCCESS));
        assert_eq!([method!(it.read_opcode()), method!(it.read_byte_len())], [IBV_WC_RECV, 5]);
        assert_eq!([method!(it.read_qp_num()), method!(it.read_wc_flags())], [qp.number, 0]);
        assert_eq!((method!(it.next_poll()), (*it).wr_id), (0, 2));
        assert_eq!(method!(it.read_opcode()), IBV_WC_RECV_RDMA_WITH_IMM);
        assert_eq!(method!(it.read_wc_flags()), IBV_WC_WITH_IMM);
        assert_eq!(u32::from_be(method!(it.read_imm_data())), 9);
        assert_eq!((method!(it.next_poll()), (*it).wr_id), (0, 3));
        assert_eq!((*it).status, IBV_WC_WR_FLUSH_ERR);
        assert_eq!(method!(it.next_poll()), ENOENT);
        method!(it.end_poll());
    }
    assert!(cq.is_empty());
}

#[test]
fn a_field_must_be_asked_for_and_be_read_within_a_poll() {
    let rig = Rig::new();
    let timed = rig.try_cq_ex(|init| init.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP.into());
    assert_eq!(timed.err(), Some(EOPNOTSUPP));
    let cq = rig.try_cq_ex(|init| init.wc_flags = IBV_WC_EX_WITH_QP_NUM.into()).unwrap();
    let ((qp, peer), it) = (receiving_into(&rig, cq), cq.0.cast::<ibv_cq_ex>());
    qp.receive(1, &[]);
    peer.succeeds(send(&[]));
    // SAFETY: the rig keeps the queue.
    unsafe {
        assert_eq!(method!(it.start_poll(&mut Default::default())), 0);
        method!(it.read_byte_len());
        rig.finds(&["ibv_wc_read_byte_len", "wc_flags"]);
        method!(it.read_completion_ts());
        rig.finds(&["ibv_wc_read_completion_ts", "wc_flags"]);
        assert_eq!(method!(it.start_poll(&mut Default::default())), EINVAL);
        rig.finds(&["has not ended its last ibv_start_poll"]);
        method!(it.end_poll());
        method!(it.read_qp_num());
        rig.finds(&["ibv_wc_read_qp_num", "ibv_start_poll"]);
        method!(it.end_poll());
        rig.finds(&["ibv_end_poll", "ibv_start_poll"]);
    }
}

#[test]
fn a_completion_vector_must_exist() {
    let rig = Rig::new();
    // SAFETY: the device is open.
    let vectors = unsafe { (*rig.context).num_comp_vectors };
    for vector in [-1, vectors] {
        // SAFETY: as above.
        let cq = unsafe { call!(ibv_create_cq(rig.context, 1, null_mut(), null_mut(), vector)) };
        assert_eq!(rig.keep(cq, "ibv_destroy_cq"), Err(EINVAL));
        rig.finds(&["ibv_create_cq", &format!("no completion vector {vector}")]);
        assert_eq!(rig.try_cq_ex(|init| init.comp_vector = vector as u32).err(), Some(EINVAL));
        rig.finds(&["ibv_create_cq_ex", "no completion vector"]);
        // SAFETY: as above.
        let status = unsafe { call!(mlx5dv_devx_query_eqn(rig.context, vector as u32, &mut 0)) };
        assert_eq!(status, EINVAL);
        rig.finds(&["mlx5dv_devx_query_eqn", "no completion vector"]);
    }
    assert!(rig.try_cq_ex(|init| init.comp_vector = vectors as u32 - 1).is_ok());
}

#[test]
fn resizing_keeps_the_completions_and_moves_the_limit() {
    let rig = Rig::new();
    let cq = rig.try_cq(3).unwrap();
    let (qp, peer) = receiving_into(&rig, cq);
    let complete = |id| {
        qp.receive(id, &[]);
        peer.succeeds(send(&[]));
    };
    // SAFETY: the rig keeps the queue.
    let resize = |entries| unsafe { (call!(ibv_resize_cq(cq.0, entries)), (*cq.0).cqe) };
    (0..3).for_each(complete);
    assert_eq!([resize(1), resize(6)], [(EINVAL, 3), (0, 7)]);
    (3..7).for_each(complete);
    assert_eq!(cq.outcomes(7), Vec::from_iter((0..7).map(|id| (id, IBV_WC_SUCCESS))));
    assert_eq!([resize(0), resize(1)], [(EINVAL, 7), (0, 1)]);
    rig.finds(&["ibv_resize_cq", "0 entries"]);
    (0..2).for_each(complete);
    rig.finds(&["overflowed"]);
}
