//! The parsers of firmware commands, on damaged commands and on any other bytes.

use std::cell::Cell;

use gin_nic::verbs::mlx5::fields::{Field, NUMBER, OPCODE, cq, opcode, qp};
use libc::{EINVAL, EOPNOTSUPP};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;

use super::devx::{COMMAND_BYTES, Layout, STEPS, Umem};
use super::fuzz_entries::seeded;
use crate::rig::{Rig, call};

const UMEM_BYTES: u64 = 4096;
/// A panic reaches C as `EIO`, which is not among these.
const REFUSALS: [i32; 2] = [EINVAL, EOPNOTSUPP];

/// Any of `valid`, with some of `fields` and some bytes changed, and perhaps cut short; or noise.
fn damaged(valid: Vec<Vec<u8>>, fields: Vec<Field>) -> impl Strategy<Value = Vec<u8>> {
    let value = prop_oneof![
        0..8u64,
        (0..70u64).prop_map(|it| it * 64),
        UMEM_BYTES - 12..UMEM_BYTES + 4,
        (1..70u64).prop_map(|it| (it * 64).wrapping_neg()),
        any::<u64>(),
    ];
    let length = prop_oneof![4 => Just(COMMAND_BYTES), 1 => 0..COMMAND_BYTES];
    let changes = (vec((select(fields), value), 0..3), vec(any::<(Index, u8)>(), 0..4), length);
    let near = (select(valid), changes).prop_map(|(mut command, (fields, bytes, length))| {
        fields.iter().for_each(|(field, value)| field.set(&mut command, *value));
        bytes.iter().for_each(|(at, byte)| *at.get_mut(&mut command) = *byte);
        command[..length].to_vec()
    });
    let noise = (vec(any::<u8>(), 0..300), select(vec![0x100, 0x400, 0x500, 0x502, 0x503, 0x50b]));
    let noise = noise.prop_map(|(mut command, code)| {
        OPCODE.set(&mut command, code);
        command
    });
    prop_oneof![5 => near, 1 => noise]
}

fn lies_within(umem: &Umem, command: &[u8]) -> bool {
    let get = |field: Field| u128::from(field.get(command));
    let fits = |id, offset, bytes: u128| {
        get(id) == umem.id.into() && get(offset) + bytes <= UMEM_BYTES.into()
    };
    if OPCODE.get(command) == opcode::CREATE_QP {
        return fits(qp::UMEM_ID, qp::UMEM_OFFSET, 64 << get(qp::LOG_SQ_SIZE))
            && fits(qp::DBR_UMEM_ID, qp::DBR_ADDR, 8);
    }
    let (is_collapsed, ignores_record) = (get(cq::COLLAPSED) == 1, get(cq::OVERRUN_IGNORE) == 1);
    fits(cq::UMEM_ID, cq::UMEM_OFFSET, if is_collapsed { 64 } else { 64 << get(cq::LOG_CQ_SIZE) })
        && (is_collapsed || ignores_record || fits(cq::DBR_UMEM_ID, cq::DBR_ADDR, 8))
}

#[test]
fn no_command_makes_a_queue_outside_its_memory() {
    let rig = Rig::new();
    let umem = rig.umem(UMEM_BYTES as usize);
    let completions = rig.completions_in(Layout::at(&umem, 0, 0), &[]);
    let layout = Layout::at(&umem, 1024, 3);
    let valid = vec![layout.create_cq(&[]), layout.create_qp(&rig, &completions, &[])];
    let of_cq = [cq::UMEM_OFFSET, cq::DBR_ADDR, cq::LOG_CQ_SIZE, cq::COLLAPSED, cq::OVERRUN_IGNORE];
    let of_qp = [qp::UMEM_OFFSET, qp::DBR_ADDR, qp::LOG_SQ_SIZE, qp::UMEM_ID, qp::DBR_UMEM_ID];
    let accepted = Cell::new(0);
    let check = |command: Vec<u8>| {
        match rig.create(&command) {
            Ok((object, _)) => {
                accepted.set(accepted.get() + 1);
                prop_assert!(rig.destroy(object) == 0 && lies_within(&umem, &command));
            }
            Err(code) => prop_assert!(REFUSALS.contains(&code), "error {code}"),
        }
        Ok(())
    };
    TestRunner::new(seeded(4000)).run(&damaged(valid, [of_cq, of_qp].concat()), check).unwrap();
    assert!((400..3600).contains(&accepted.get()), "{accepted:?} say little about one outcome");
    rig.forget_findings();
}

#[test]
fn any_other_command_is_done_or_refused_whatever_room_its_answer_has() {
    let rig = Rig::new();
    let sender = rig.sender(2, &rig.completions(2, &[]));
    let others = [opcode::TO_ERR_QP, opcode::TO_RST_QP, opcode::QUERY_QP, opcode::QUERY_HCA_CAP];
    let valid = STEPS.iter().chain(&others).map(|&code| sender.step(code, 1, &[])).collect();
    let commands = damaged(valid, vec![NUMBER, qp::RLID, qp::ACK_TIMEOUT, qp::RETRY_COUNT]);
    let check = |(command, steps, room): (Vec<u8>, usize, usize)| {
        sender.take(&[&[opcode::TO_RST_QP], &STEPS[..steps]].concat(), 1, &[]);
        let (mut answer, start, bytes) = (vec![1u8; room + 8], command.as_ptr(), command.len());
        let into = answer.as_mut_ptr().cast();
        // SAFETY: the device is open, and both buffers are at least as long as is said.
        let general =
            unsafe { call!(mlx5dv_devx_general_cmd(rig.context, start.cast(), bytes, into, room)) };
        let query = sender.try_query(&command, room).err().unwrap_or(0);
        for code in [general, query, sender.exchange(&command)] {
            prop_assert!(code == 0 || REFUSALS.contains(&code), "error {code}");
        }
        prop_assert_eq!(&answer[room..], [1; 8]);
        Ok(())
    };
    TestRunner::new(seeded(2000)).run(&(commands, 0..=3usize, 0..400usize), check).unwrap();
    rig.forget_findings();
}
