//! Masked atomics, and the modes that allow atomics.

use gin_nic::verbs::mlx5::fields::qp;
use gin_nic::verbs::sys::*;

use super::devx::{Completions, STEPS, Sender};
use super::encoder::Entry;
use crate::rig::Rig;
use crate::rig::memory::Buffer;

const ADD: u32 = MLX5_OPCODE_ATOMIC_MASKED_FA;
const SWAP: u32 = MLX5_OPCODE_ATOMIC_MASKED_CS;

/// Its operands are as wide as `result`.
fn masked(opcode: u32, cell: Buffer, operands: &[u64], result: Buffer) -> Entry {
    let bytes = result.size();
    let operands = operands.iter().flat_map(|it| it.to_be_bytes()[8 - bytes..].to_vec());
    let entry = Entry::new(opcode).modifier(if bytes == 4 { 8 } else { 9 }).remote(cell);
    entry.segment(&[&operands.collect::<Vec<_>>()]).local(result)
}

/// One whose peer is of DevX too, and allows atomics in `mode`.
fn sender_to(rig: &Rig, mode: u64) -> (Sender, Completions) {
    let completions = rig.completions(4, &[]);
    let [sender, peer] = [(); 2].map(|()| rig.sender(4, &completions));
    peer.take(&STEPS, sender.number, &[(qp::REMOTE_ATOMIC, 1), (qp::ATOMIC_MODE, mode)]);
    sender.take(&STEPS, peer.number, &[]);
    (sender, completions)
}

#[test]
fn masks_choose_the_bits_that_carry_are_compared_and_are_set() {
    let rig = Rig::new();
    let (sender, completions) = sender_to(&rig, 3);
    let (all, old) = (u64::MAX, 0x00ff_12ffu64);
    for (opcode, operands, new) in [
        (ADD, &[1, 0][..], 0x00ff_1300),
        (ADD, &[0x0001_0001, 0x8080_8080], 0x0000_1200),
        (ADD, &[0x0f0f_0f0f, all], old ^ 0x0f0f_0f0f),
        (SWAP, &[0xabcd, old, all, all], 0xabcd),
        (SWAP, &[0xabcd, old + 1, all, all], old),
        (SWAP, &[0xabcd, 0x1200, 0xff, 0xff00], 0x00ff_12cd),
        (SWAP, &[0xabcd, 0, 0xff00, 0], 0x00ff_abff),
    ] {
        for (bytes, found) in [(4, &(old as u32).to_be_bytes()[..]), (8, &old.to_ne_bytes())] {
            let (cell, result) = (rig.holding(&old.to_ne_bytes()), rig.buffer(bytes));
            sender.post([masked(opcode, cell, operands, result)]);
            assert_eq!(completions.outcome().1, None);
            assert_eq!((cell.number(), &result.get()[..]), (new, found), "{operands:x?}");
        }
    }
}

#[test]
fn a_narrow_cell_wraps_without_its_neighbour() {
    let rig = Rig::new();
    let ((sender, completions), cell) = (sender_to(&rig, 3), rig.holding(&[0xff; 8]));
    sender.post([masked(ADD, cell, &[1, 0], rig.buffer(4))]);
    assert_eq!((completions.outcome().1, cell.number()), (None, 0xffff_ffff << 32));
}

#[test]
fn the_peers_mode_must_allow_the_atomic() {
    let rig = Rig::new();
    let (cell, result) = (rig.buffer(8), rig.buffer(8));
    let (plain, with_masks) =
        (Entry::fetch_add(cell, 1, result), masked(ADD, cell, &[1, 0], result));
    for (mode, entry, words) in
        [(0, &plain, "does not allow remote atomic"), (1, &with_masks, "masked atomics")]
    {
        let (sender, completions) = sender_to(&rig, mode);
        sender.post([entry.clone()]);
        assert_eq!(completions.outcome(), (0, Some(MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR)));
        rig.finds(&[words]);
    }
    let (sender, completions) = sender_to(&rig, 1);
    sender.post([plain]);
    assert_eq!((completions.outcome(), cell.number()), ((0, None), 1));
}

#[test]
fn a_masked_atomic_must_say_its_width_and_have_a_result_of_that() {
    let rig = Rig::new();
    let (cell, result) = (rig.buffer(8), rig.buffer(8));
    for (modifier, words) in [(0, "modifier 0"), (8, "one place of 4 bytes")] {
        let (sender, completions) = sender_to(&rig, 3);
        sender.post([masked(ADD, cell, &[1, 0], result).modifier(modifier)]);
        assert_eq!(completions.outcome(), (0, Some(MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR)));
        rig.finds(&[words]);
    }
}
