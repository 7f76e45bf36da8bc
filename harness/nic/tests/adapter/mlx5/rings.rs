//! How the rings wrap, collapse and share memory.

use gin_nic::verbs::mlx5::fields::{cq, opcode};

use super::devx::Layout;
use super::encoder::Entry;
use crate::rig::{Rig, wait_for};

#[test]
fn both_rings_wrap_and_the_owner_bit_tells_the_laps_apart() {
    let rig = Rig::new();
    for log_size in [0, 3] {
        let (completions, cell, old) =
            (rig.completions(log_size, &[]), rig.buffer(8), rig.buffer(8));
        let (sender, mut total) = (rig.sender(log_size, &completions), 0);
        rig.responder_of(&sender);
        for batch in (1..=1 << log_size).cycle().take(24) {
            sender.post(vec![Entry::fetch_add(cell, 1, old); batch.into()]);
            (total..total + batch).for_each(|it| assert_eq!(completions.outcome(), (it, None)));
            total += batch;
            assert_eq!((completions.peek(), cell.number()), (None, total.into()));
        }
    }
}

#[test]
fn the_index_wraps_at_16_bits() {
    let rig = Rig::new();
    let (completions, cell, old) = (rig.completions(2, &[]), rig.buffer(8), rig.buffer(8));
    let sender = rig.sender(12, &completions);
    rig.responder_of(&sender);
    for round in 1..=17 {
        let filler = vec![Entry::nop().flags(0); 3999];
        let index = sender.post(filler.into_iter().chain([Entry::fetch_add(cell, 1, old)]));
        assert_eq!((completions.outcome(), cell.number()), ((index, None), round));
    }
    assert_eq!(sender.written.get(), (17 * 4000 - 65536) as u16);
}

#[test]
fn nothing_is_taken_before_the_doorbell_announces_it() {
    let rig = Rig::new();
    let ((sender, completions, _), cell, old) = (rig.queues(), rig.buffer(8), rig.buffer(8));
    (0..2).for_each(|it| sender.put(&Entry::fetch_add(cell, 1, old).encode(sender.number, it)));
    for index in 0..2 {
        rig.let_the_adapter_run();
        assert_eq!((completions.peek(), cell.number()), (None, index.into()));
        sender.ring_doorbell(index + 1);
        assert_eq!(completions.outcome(), (index, None));
    }
}

#[test]
fn a_collapsed_queue_keeps_the_latest_completion_in_its_first_slot() {
    let rig = Rig::new();
    let completions = rig.completions(2, &[(cq::COLLAPSED, 1), (cq::OVERRUN_IGNORE, 1)]);
    let (sender, cell, old) = (rig.sender(4, &completions), rig.buffer(8), rig.buffer(8));
    rig.responder_of(&sender);
    for round in 1..=5 {
        let last = sender.post(vec![Entry::fetch_add(cell, 1, old); 11]);
        let latest = || completions.slot(0).filter(|(cqe, _)| cqe.index == last);
        assert_eq!(
            (wait_for("the last entry", latest).0.result, cell.number()),
            (Ok(8), 11 * round)
        );
    }
    assert!((1..4).all(|slot| completions.slot(slot).is_none()));
}

#[test]
fn a_completion_queue_that_ignores_overruns_needs_no_record_of_what_was_read() {
    let rig = Rig::new();
    let completions = rig.completions(1, &[(cq::OVERRUN_IGNORE, 1)]);
    let sender = rig.sender(4, &completions);
    rig.responder_of(&sender);
    for _ in 0..7 {
        assert_eq!(sender.post([Entry::nop()]), completions.next_untold().index);
    }
}

#[test]
fn queues_at_offsets_of_one_umem_keep_to_their_own_bytes() {
    let rig = Rig::new();
    let (umem, old) = (rig.umem(8192), rig.buffer(8));
    let layout = |index: usize| Layout::at(&umem, 512 + 1024 * index, 2);
    let queues = [0, 2, 4].map(|index| {
        let completions = rig.completions_in(layout(index), &[]);
        let sender = rig.sender_in(layout(index + 1), &completions);
        rig.responder_of(&sender);
        (sender, completions, rig.buffer(8))
    });
    for index in 0..10 {
        for (sender, _, cell) in &queues {
            sender.post([Entry::fetch_add(*cell, sender.number.into(), old)]);
        }
        for (sender, completions, cell) in &queues {
            let got = completions.next();
            assert_eq!((got.pair, got.index, got.result), (sender.number, index, Ok(8)));
            assert_eq!(cell.number(), u64::from(index + 1) * u64::from(sender.number));
        }
    }
    let gap = |index| umem.memory.part(layout(index).record + 8, 1024 - 256 - 8);
    assert!(umem.memory.part(0, 512).is_untouched() && (0..6).all(|it| gap(it).is_untouched()));
}

#[test]
fn send_queues_share_a_completion_queue_and_each_keeps_its_order() {
    let rig = Rig::new();
    let (completions, buffer) = (rig.completions(4, &[]), rig.buffer(8));
    let senders = [(); 2].map(|()| rig.sender(3, &completions));
    senders.iter().for_each(|sender| _ = rig.responder_of(sender));
    senders.iter().for_each(|sender| _ = sender.post(vec![Entry::write(buffer, buffer); 8]));
    let all = [(); 16].map(|()| completions.next());
    for sender in senders {
        let own = all.iter().filter(|it| it.pair == sender.number && it.result.is_ok());
        assert!(own.map(|it| it.index).eq(0..8), "{all:?}");
    }
}

/// As rdma-core's own driver does it: the command first, and then the record.
#[test]
fn after_a_reset_the_record_is_cleared_and_the_ring_starts_again() {
    let rig = Rig::new();
    let (sender, completions, _) = rig.queues();
    sender.post([Entry::nop().flags(0), Entry::nop()]);
    assert_eq!(completions.outcome(), (1, None));
    sender.take(&[opcode::TO_RST_QP], 0, &[]);
    let (other, other_done, _) = rig.queues();
    assert_eq!(other.post([Entry::nop()]), other_done.next().index);
    sender.written.set(0);
    sender.keep_record(0);
    rig.responder_of(&sender);
    sender.post([Entry::nop()]);
    assert_eq!(completions.outcome(), (0, None));
}
