//! The firmware commands, and the other objects of DevX.

use gin_nic::verbs::mlx5::fields::{Field, NUMBER, OP_MOD, STATUS, capability, cq, opcode, qp};
use gin_nic::verbs::sys::*;
use libc::{EBUSY, EINVAL, EOPNOTSUPP};

use super::devx::{ERROR, Layout, RESET, STEPS, command};
use super::encoder::Entry;
use crate::rig::pair::path_to;
use crate::rig::{LID, Rig, call};

#[test]
fn fields_are_big_endian_and_count_from_the_top_bit() {
    let mut bytes = [0xff; 4];
    Field(4, 16).set(&mut bytes, 0x1234);
    assert_eq!(bytes, [0xf1, 0x23, 0x4f, 0xff]);
    assert_eq!((Field(8, 12).get(&bytes), Field(7, 1).get(&bytes)), (0x234, 1));
}

#[test]
fn the_largest_queues_that_the_capabilities_state_can_be_made() {
    let rig = Rig::new();
    let general = |command: Vec<u8>| {
        let (mut answer, start) = (vec![0xff; 0x1010], command.as_ptr().cast());
        let into = answer.as_mut_ptr().cast();
        // SAFETY: the device is open, and both buffers are at least as long as is said.
        (unsafe { call!(mlx5dv_devx_general_cmd(rig.context, start, 16, into, 0x1010)) }, answer)
    };
    let (status, answer) = general(command(opcode::QUERY_HCA_CAP, &[&[(OP_MOD, 1)]]));
    let get = |field: Field| field.get(&answer);
    assert_eq!((status, [STATUS, capability::RC, capability::NUM_PORTS].map(get)), (0, [0, 1, 1]));
    let (umem, log_size) = (rig.umem(1 << 30), get(capability::LOG_MAX_CQ_SZ));
    assert!(rig.create(&Layout::at(&umem, 0, log_size).create_cq(&[])).is_ok());
    assert_eq!(rig.create(&Layout::at(&umem, 0, log_size + 1).create_cq(&[])), Err(EINVAL));
    rig.finds(&["log_cq_size"]);
    let completions = rig.completions(0, &[]);
    let sender = rig.sender(get(capability::LOG_MAX_QP_SZ), &completions);
    rig.responder_of(&sender);
    let blocks = 1 << get(capability::LOG_MAX_QP_SZ);
    let last =
        sender.post(vec![Entry::nop().flags(0); blocks - 1].into_iter().chain([Entry::nop()]));
    assert_eq!(completions.outcome(), (last, None));

    let (status, answer) = general(command(0x7ff, &[]));
    assert!(status == EOPNOTSUPP && STATUS.get(&answer) != 0);
}

#[test]
fn a_query_follows_the_states_and_no_step_can_be_skipped() {
    let rig = Rig::new();
    let sender = rig.sender(2, &rig.completions(2, &[]));
    for (state, next) in (0..).zip(STEPS) {
        for wrong in STEPS.into_iter().filter(|&step| step != next) {
            assert_eq!(sender.exchange(&sender.step(wrong, 0x77, &[])), EINVAL);
            rig.finds(&["mlx5dv_devx_obj_modify", "state"]);
        }
        assert_eq!(sender.query(qp::STATE), state);
        sender.take(&[next], 0x77, &[]);
    }
    let fields = [qp::STATE, qp::REMOTE_QPN, qp::RLID, qp::LOG_SQ_SIZE];
    assert_eq!(fields.map(|it| sender.query(it)), [3, 0x77, LID.into(), 2]);
    for (step, state) in [(opcode::TO_ERR_QP, ERROR), (opcode::TO_RST_QP, RESET)] {
        sender.take(&[step], 0, &[]);
        assert_eq!(sender.query(qp::STATE), state);
    }
}

#[test]
fn a_change_must_be_whole_and_name_its_own_queue_pair() {
    let rig = Rig::new();
    let sender = rig.sender(2, &rig.completions(2, &[]));
    assert_eq!(sender.exchange(&sender.step(STEPS[0], 0, &[])[..32]), EINVAL);
    rig.finds(&["cut short"]);
    assert_eq!(sender.exchange(&sender.step(STEPS[0], 0, &[(NUMBER, 5)])), EINVAL);
    rig.finds(&["queue pair 0x5"]);
    assert_eq!(sender.exchange(&sender.step(0x7ff, 0, &[])), EOPNOTSUPP);
    assert_eq!(sender.query(qp::STATE), RESET);
}

#[test]
fn a_queue_and_its_record_must_be_aligned_and_inside_registered_memory() {
    let rig = Rig::new();
    let (umem, gone, completions) = (rig.umem(4096), rig.umem(4096), rig.completions(2, &[]));
    assert_eq!(rig.destroy(gone.raw), 0);
    let good = Layout { umem: &umem, ring: 4096 - 256, record: 0, log_size: 2 };
    let both = |layout: Layout| [layout.create_cq(&[]), layout.create_qp(&rig, &completions, &[])];
    for (layout, words) in [
        (Layout { umem: &gone, ..good }, "not registered"),
        (Layout { ring: good.ring + 64, ..good }, "out of bounds"),
        (Layout { log_size: 3, ..good }, "out of bounds"),
        (Layout { ring: usize::MAX - 63, ..good }, "out of bounds"),
        (Layout { record: 4092, ..good }, "out of bounds"),
        (Layout { ring: 32, ..good }, "not aligned"),
        (Layout { record: 2, ..good }, "not aligned"),
    ] {
        for command in both(layout) {
            assert_eq!(rig.create(&command), Err(EINVAL));
            rig.finds(&["mlx5dv_devx_obj_create", words]);
        }
    }
    for command in both(good) {
        assert_eq!(rig.create(&command[..64]), Err(EINVAL));
        rig.finds(&["cut short"]);
        assert!(rig.create(&command).is_ok());
    }
    let orphan = good.create_qp(&rig, &completions, &[(qp::CQN_SND, 0xff_ffff)]);
    assert_eq!(rig.create(&orphan), Err(EINVAL));
    rig.finds(&["completion queue 0xffffff"]);
}

#[test]
fn queues_of_other_kinds_are_not_implemented() {
    let rig = Rig::new();
    let (umem, completions) = (rig.umem(4096), rig.completions(2, &[]));
    let layout = Layout::at(&umem, 0, 2);
    let others = [(qp::SERVICE_TYPE, 2), (qp::RQ_TYPE, 0), (qp::NO_SQ, 1), (qp::SEND_DBR_MODE, 1)];
    let pairs = others.map(|field| layout.create_qp(&rig, &completions, &[field]));
    for command in pairs.iter().chain(&[layout.create_cq(&[(cq::CQE_SZ, 1)]), command(0x700, &[])])
    {
        assert_eq!(rig.create(command), Err(EOPNOTSUPP));
    }
}

#[test]
fn a_queue_keeps_its_memory_and_its_completion_queue() {
    let rig = Rig::new();
    let umem = rig.umem(4096);
    let completions = rig.completions_in(Layout::at(&umem, 0, 2), &[]);
    let sender = rig.sender_in(Layout::at(&umem, 1024, 2), &completions);
    assert_eq!([rig.destroy(completions.object), rig.destroy(sender.object)], [EBUSY, 0]);
    assert_eq!([rig.destroy(umem.raw), rig.destroy(completions.object)], [EBUSY, 0]);
    assert_eq!(rig.destroy(umem.raw), 0);
}

#[test]
fn a_field_past_the_adapters_limits_is_refused_by_name() {
    let rig = Rig::new();
    for (step, field, value, words) in [
        (0, qp::PORT, 9, "vhca_port_num is 9"),
        (0, qp::PORT, 0, "vhca_port_num is 0"),
        (0, qp::PKEY_INDEX, 77, "pkey_index is 77"),
        (1, qp::PKEY_INDEX, 1, "pkey_index is 1"),
        (1, qp::MTU, 7, "7 is not the code of an MTU"),
        (1, qp::MTU, 0, "0 is not the code of an MTU"),
        (1, qp::LOG_RRA_MAX, 7, "log_rra_max is 7"),
        (1, qp::LOG_MSG_MAX, 31, "log_msg_max is 31"),
        (2, qp::LOG_SRA_MAX, 5, "log_sra_max is 5"),
    ] {
        let sender = rig.sender(2, &rig.completions(2, &[]));
        sender.take(&STEPS[..step], 0x77, &[]);
        assert_eq!(sender.exchange(&sender.step(STEPS[step], 0x77, &[(field, value)])), EINVAL);
        rig.finds(&[&sender.name(), words]);
        assert_eq!(sender.query(qp::STATE), step as u64);
        sender.take(&STEPS[step..], 0x77, &[(qp::LOG_RRA_MAX, 4), (qp::LOG_SRA_MAX, 4)]);
    }
}

#[test]
fn a_message_may_be_as_long_as_log_msg_max_says_and_no_longer() {
    let rig = Rig::new();
    let (completions, peer) = (rig.completions(2, &[]), rig.qp());
    let (sender, from, to) = (rig.sender(2, &completions), rig.holding(&[7; 17]), rig.buffer(17));
    peer.connect(path_to(sender.number));
    sender.take(&STEPS, peer.number, &[(qp::LOG_MSG_MAX, 4)]);
    sender.post([Entry::write(from.part(0, 16), to), Entry::write(from, to)]);
    let outcomes = [(); 2].map(|()| completions.outcome());
    assert_eq!(outcomes, [(0, None), (1, Some(MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR))]);
    rig.finds(&["17 bytes", "log_msg_max allows 16"]);
    assert_eq!(to.get()[15..], [7, 0]);
}
