//! DevX queues that lean on objects of the verbs, as NVSHMEM's do.

use std::sync::atomic::Ordering::Acquire;

use gin_nic::verbs::Link;
use gin_nic::verbs::mlx5::fields::qp;
use gin_nic::verbs::sys::*;

use super::devx::{Completions, Layout, STEPS, Sender};
use super::encoder::Entry;
use crate::rig::memory::REMOTE_ACCESS;
use crate::rig::variant::Variant;
use crate::rig::{LID, Rig, call, wait_for};

const TARGET_KEY: u64 = 0x5623_ceaf;

fn describe(mut objects: mlx5dv_obj, kind: u32) {
    // SAFETY: each caller names a live object, and room for the answer.
    assert_eq!(unsafe { call!(mlx5dv_init_obj(&mut objects, kind.into())) }, 0);
}

fn shared_receives(rig: &Rig) -> (*mut ibv_srq, u32) {
    let attr = ibv_srq_attr { max_wr: 4, max_sge: 1, srq_limit: 0 };
    let mut init = ibv_srq_init_attr { attr, ..Default::default() };
    // SAFETY: the domain is live.
    let srq =
        rig.keep(unsafe { call!(ibv_create_srq(rig.pd, &mut init)) }, "ibv_destroy_srq").unwrap();
    let mut answer = mlx5dv_srq { comp_mask: MLX5DV_SRQ_MASK_SRQN.into(), ..Default::default() };
    let mut objects = mlx5dv_obj::default();
    (objects.srq.in_, objects.srq.out) = (srq, &mut answer);
    describe(objects, MLX5DV_OBJ_SRQ);
    (srq, answer.srqn)
}

#[test]
fn a_queue_pair_may_name_shared_receives_and_complete_into_the_ring_of_a_verbs_queue() {
    let rig = Rig::new();
    let ((_, srqn), cq, umem) = (shared_receives(&rig), rig.try_cq(3).unwrap(), rig.umem(4096));
    let (mut objects, mut ring) = (mlx5dv_obj::default(), mlx5dv_cq::default());
    (objects.cq.in_, objects.cq.out) = (cq.0, &mut ring);
    describe(objects, MLX5DV_OBJ_CQ);
    assert_eq!((ring.cqe_cnt, ring.cqe_size), (4, 64));

    let (layout, unused) = (Layout::at(&umem, 0, 2), rig.completions(0, &[]));
    let naming = |srqn: u32| {
        [
            (qp::RQ_TYPE, qp::SHARED_RECEIVE_QUEUE),
            (qp::SRQN, srqn.into()),
            (qp::CQN_SND, ring.cqn.into()),
        ]
    };
    assert_eq!(rig.create(&layout.create_qp(&rig, &unused, &naming(0xff_ffff))), Err(libc::EINVAL));
    rig.finds(&["shared receive queue 0xffffff"]);
    let sender = rig.sender_with(layout, &unused, &naming(srqn));
    rig.responder_of(&sender);
    for count in 0..6 {
        // SAFETY: the rig keeps the queue, and the last byte of an entry is its opcode and owner.
        let op_own = unsafe {
            std::sync::atomic::AtomicU8::from_ptr(ring.buf.cast::<u8>().add(count % 4 * 64 + 63))
        };
        let done = (MLX5_CQE_REQ as u8) << 4 | (count / 4) as u8;
        assert_ne!(op_own.load(Acquire), done);
        sender.post([Entry::nop()]);
        wait_for("the entry", || (op_own.load(Acquire) == done).then_some(()));
    }
}

/// A target that is ready, and the address vector that leads to it.
fn target(rig: &Rig, link: Link) -> mlx5_wqe_av {
    let mut ah_attr = ibv_ah_attr { dlid: LID, port_num: 1, ..Default::default() };
    (ah_attr.is_global, ah_attr.grh.sgid_index) =
        ((link != Link::Ib).into(), if link == Link::Roce { 3 } else { 0 });
    let (cq, (srq, _)) = (rig.try_cq(4).unwrap().0, shared_receives(rig));
    let mut init = ibv_qp_init_attr_ex {
        send_cq: cq,
        recv_cq: cq,
        srq,
        pd: rig.pd,
        qp_type: IBV_QPT_DRIVER,
        comp_mask: IBV_QP_INIT_ATTR_PD,
        ..Default::default()
    };
    let mut kind =
        mlx5dv_qp_init_attr { comp_mask: MLX5DV_QP_INIT_ATTR_MASK_DC.into(), ..Default::default() };
    kind.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT;
    kind.dc_init_attr.__bindgen_anon_1.dct_access_key = TARGET_KEY;
    let (mut objects, mut answer) = (mlx5dv_obj::default(), mlx5dv_ah::default());
    // SAFETY: the rig keeps every object, and the vector lasts as long as its handle.
    unsafe {
        call!(ibv_query_gid(rig.context, 1, ah_attr.grh.sgid_index.into(), &mut ah_attr.grh.dgid));
        let target = call!(mlx5dv_create_qp(rig.context, &mut init, &mut kind));
        let target = rig.keep(target, "ibv_destroy_qp").unwrap();
        let to_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
        let to_rtr = IBV_QP_PATH_MTU | IBV_QP_AV | IBV_QP_MIN_RNR_TIMER;
        for (qp_state, mask) in [(IBV_QPS_INIT, to_init), (IBV_QPS_RTR, to_rtr)] {
            let mut attributes = ibv_qp_attr {
                qp_state,
                port_num: 1,
                qp_access_flags: REMOTE_ACCESS,
                path_mtu: IBV_MTU_4096,
                ah_attr,
                ..Default::default()
            };
            assert_eq!(
                call!(ibv_modify_qp(target, &mut attributes, (IBV_QP_STATE | mask) as _)),
                0
            );
        }
        let handle = rig.keep(call!(ibv_create_ah(rig.pd, &mut ah_attr)), "ibv_destroy_ah");
        (objects.ah.in_, objects.ah.out) = (handle.unwrap(), &mut answer);
        describe(objects, MLX5DV_OBJ_AH);
        let mut vector = *answer.av;
        (vector.dqp_dct, vector.key.dc_key) = ((*target).qp_num.to_be(), TARGET_KEY.to_be());
        vector
    }
}

fn initiator(rig: &Rig) -> (Sender, Completions) {
    let (umem, completions) = (rig.umem(4096), rig.completions(4, &[]));
    let kind = [(qp::SERVICE_TYPE, qp::DC_INITIATOR)];
    let sender = rig.sender_with(Layout::at(&umem, 0, 4), &completions, &kind);
    sender.take(&STEPS, 0, &[(qp::RLID, 0)]);
    (sender, completions)
}

/// The start of an entry whose address vector has `bytes` bytes.
fn addressed(opcode: u32, mut vector: mlx5_wqe_av, bytes: usize) -> Entry {
    vector.dqp_dct |= (u32::from(bytes > 16) << 31).to_be();
    // SAFETY: the struct has no padding.
    let vector: [u8; 48] = unsafe { std::mem::transmute(vector) };
    Entry::new(opcode).segment(&[&vector[..bytes]])
}

#[test]
fn an_initiator_reaches_a_target_by_a_whole_vector_and_within_a_subnet_by_a_short_one() {
    for link in [Link::Ib, Link::IbGrh, Link::Roce] {
        Variant::on(link).run(|| {
            let rig = Rig::new();
            let (vector, from) = (target(&rig, link), rig.holding(b"abc"));
            for bytes in [48, 16] {
                let ((sender, completions), to) = (initiator(&rig), rig.buffer(3));
                let write = addressed(MLX5_OPCODE_RDMA_WRITE, vector, bytes).remote(to).local(from);
                sender.post([Entry::nop().flags(0), write]);
                if bytes == 48 || link == Link::Ib {
                    assert_eq!((completions.outcome(), to.get()), ((1, None), from.get()));
                } else {
                    rig.finds(&["routing header"]);
                    let lost = Some(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
                    assert_eq!((completions.outcome(), to.is_untouched()), ((1, lost), true));
                }
            }
        });
    }
}
