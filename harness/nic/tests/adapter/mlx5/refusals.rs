//! Entries and doorbells that break the rules.

use gin_nic::verbs::mlx5::fields::{cq, opcode, qp};
use gin_nic::verbs::sys::*;

use super::devx::{Completions, ERROR, STEPS, Sender};
use super::encoder::{DUMP, Entry};
use crate::rig::memory::Buffer;
use crate::rig::pair::path_to;
use crate::rig::{Rig, wait_for};

const MALFORMED: Option<u32> = Some(MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
const FLUSHED: Option<u32> = Some(MLX5_CQE_SYNDROME_WR_FLUSH_ERR);

#[track_caller]
fn is_refused(rig: &Rig, (sender, completions): (&Sender, &Completions), index: u16, words: &str) {
    assert_eq!(completions.outcome(), (index, MALFORMED));
    rig.finds(&[&format!("entry {index} of {}", sender.name()), words]);
    assert_eq!(sender.query(qp::STATE), ERROR);
}

#[test]
fn a_malformed_entry_fails_in_its_turn_and_what_follows_is_flushed() {
    let rig = Rig::new();
    let (from, to) = (rig.holding(b"12345678"), rig.buffer(8));
    let write = || Entry::new(MLX5_OPCODE_RDMA_WRITE);
    let lying_inline = [&(100 | MLX5_INLINE_SEG).to_be_bytes()[..]];
    for (entry, words) in [
        (Entry::new(0x77), "opcode 0x77"),
        (write(), "remote address"),
        (write().remote(to).segment(&lying_inline), "100 inline bytes"),
        (Entry::new(MLX5_OPCODE_RDMA_READ).remote(to).inline(b"abc"), "inline data"),
        (Entry::new(MLX5_OPCODE_ATOMIC_FA).remote(to), "atomic segment"),
        (Entry::fetch_add(to, 1, from.part(0, 4)), "8 bytes"),
        (Entry::wait(0xff_ffff, 0), "completion queue 0xffffff"),
    ] {
        let (sender, completions, _) = rig.queues();
        sender.post([Entry::nop(), entry.flags(0), Entry::write(from, to)]);
        assert_eq!(completions.outcome(), (0, None));
        is_refused(&rig, (&sender, &completions), 1, words);
        assert_eq!(completions.outcome(), (2, FLUSHED));
    }
    assert!(to.is_untouched());
}

#[test]
fn a_doorbell_must_not_come_before_its_entry() {
    let rig = Rig::new();
    let (sender, completions, _) = rig.queues();
    sender.ring_doorbell(1);
    is_refused(&rig, (&sender, &completions), 0, "rung before it was written");

    let ((sender, completions, _), to) = (rig.queues(), rig.buffer(100));
    let long = Entry::new(MLX5_OPCODE_RDMA_WRITE).remote(to).inline(&[1; 100]);
    sender.put(&long.encode(sender.number, 0));
    sender.ring_doorbell(1);
    is_refused(&rig, (&sender, &completions), 0, "past the doorbell");
    assert!(to.is_untouched());
}

#[test]
fn the_last_laps_entry_is_stale_and_is_not_done_again() {
    let rig = Rig::new();
    let ((sender, completions, _), cell, old) = (rig.queues(), rig.buffer(8), rig.buffer(8));
    sender.post(vec![Entry::fetch_add(cell, 1, old); 16]);
    (0..16).for_each(|index| assert_eq!(completions.outcome(), (index, None)));
    sender.ring_doorbell(17);
    is_refused(&rig, (&sender, &completions), 16, "stale");
    assert_eq!(cell.number(), 16);
}

#[test]
fn an_entry_must_name_its_own_queue_pair() {
    let rig = Rig::new();
    let (sender, completions, peer) = rig.queues();
    sender.put(&Entry::nop().encode(peer.number, 0));
    sender.ring_doorbell(1);
    is_refused(&rig, (&sender, &completions), 0, &format!("names {}", peer.name()));
}

#[test]
fn a_send_queue_overflows_when_no_completion_has_freed_its_entries() {
    let rig = Rig::new();
    let ((sender, completions, _), cell, old) = (rig.queues(), rig.buffer(8), rig.buffer(8));
    sender.post(vec![Entry::fetch_add(cell, 1, old).flags(0); 16]);
    wait_for("the additions", || (cell.number() == 16).then_some(()));
    sender.post([Entry::fetch_add(cell, 1, old)]);
    is_refused(&rig, (&sender, &completions), 16, "overflowed");
    assert_eq!(cell.number(), 16);
}

#[test]
fn a_completion_queue_overflows_and_keeps_what_was_not_read() {
    let rig = Rig::new();
    let completions = rig.completions(2, &[]);
    let sender = rig.sender(4, &completions);
    rig.responder_of(&sender);
    sender.post(vec![Entry::nop(); 5]);
    rig.finds(&[&format!("queue {:#x}", completions.number), "overflowed"]);
    assert_eq!([(); 4].map(|()| completions.outcome()), [0, 1, 2, 3].map(|index| (index, None)));
}

#[test]
fn a_doorbell_before_rts_is_a_finding_and_moves_nothing() {
    let rig = Rig::new();
    let (from, to) = (rig.holding(b"abc"), rig.buffer(3));
    for (steps, state) in [(0, "RESET"), (1, "INIT"), (2, "RTR")] {
        let (completions, peer) = (rig.completions(2, &[]), rig.qp());
        let sender = rig.sender(2, &completions);
        peer.connect(path_to(sender.number));
        sender.take(&STEPS[..steps], peer.number, &[]);
        sender.post([Entry::write(from, to)]);
        rig.finds(&[&sender.name(), "doorbell", state]);
        rig.let_the_adapter_run();
        assert!(completions.peek().is_none() && to.is_untouched());
    }
}

#[test]
fn each_failure_has_its_syndrome_and_flushes_what_follows() {
    let rig = Rig::new();
    let (good, short) = (rig.buffer(16), rig.buffer(1));
    let (keyless, word) = (Buffer { lkey: 0, rkey: 0, ..good }, good.part(0, 8));
    let send = Entry::new(MLX5_OPCODE_SEND).local(good);
    let unaligned = Entry::fetch_add(good.moved(4), 1, word);
    for (entry, receive, syndrome, words) in [
        (Entry::write(keyless, good), good, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, "key 0x0"),
        (Entry::new(DUMP).local(keyless), good, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, "key 0x0"),
        // A count of 0 means 2 GiB.
        (
            Entry::write(good.part(0, 0), good),
            good,
            MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
            "2147483648",
        ),
        (Entry::write(good, keyless), good, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, "key 0x0"),
        (Entry::write(good, short), good, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, "out of bounds"),
        (unaligned, good, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, "not aligned"),
        (send, keyless, MLX5_CQE_SYNDROME_REMOTE_OP_ERR, "its receive"),
    ] {
        let (sender, completions, peer) = rig.queues();
        peer.receive(1, &[receive]);
        sender.post([entry.flags(0), Entry::nop().flags(0)]);
        assert_eq!([(); 2].map(|()| completions.outcome()), [(0, Some(syndrome)), (1, FLUSHED)]);
        rig.finds(&[words]);
        sender.post([Entry::nop()]);
        assert_eq!((completions.outcome(), sender.query(qp::STATE)), ((2, FLUSHED), ERROR));
    }
}

#[test]
fn spent_retries_have_their_syndromes() {
    let rig = Rig::new();
    for (is_ready, syndrome, words) in [
        (false, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, "not ready"),
        (true, MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, "no receive"),
    ] {
        let (completions, peer) = (rig.completions(2, &[]), rig.qp());
        let sender = rig.sender(2, &completions);
        if is_ready {
            peer.connect(path_to(sender.number));
        }
        sender.take(&STEPS, peer.number, &[(qp::ACK_TIMEOUT, 5), (qp::RNR_RETRY, 1)]);
        sender.post([Entry::new(MLX5_OPCODE_SEND)]);
        assert_eq!(completions.outcome(), (0, Some(syndrome)));
        rig.finds(&[&sender.name(), words]);
    }
}

#[test]
fn the_error_state_flushes_a_queue_that_waits() {
    let rig = Rig::new();
    let (idle, (sender, completions, _)) = (rig.completions(0, &[]), rig.queues());
    sender.post([Entry::wait(idle.number, 0), Entry::nop().flags(0)]);
    sender.take(&[opcode::TO_ERR_QP], 0, &[]);
    assert_eq!([(); 2].map(|()| completions.outcome()), [(0, FLUSHED), (1, FLUSHED)]);
}

/// GDAKI watches only for the index of its own entry, which may come after the bad one.
#[test]
fn a_collapsed_queue_shows_an_error_at_the_last_index() {
    let rig = Rig::new();
    let buffer = rig.buffer(8);
    let completions = rig.completions(2, &[(cq::COLLAPSED, 1), (cq::OVERRUN_IGNORE, 1)]);
    let sender = rig.sender(2, &completions);
    rig.responder_of(&sender);
    let last = sender.post([Entry::write(buffer, buffer.moved(1)), Entry::nop(), Entry::nop()]);
    let (cqe, _) = wait_for("the flush", || completions.slot(0).filter(|it| it.0.index == last));
    assert_eq!(cqe.result.err(), FLUSHED);
    rig.finds(&["out of bounds"]);
}
