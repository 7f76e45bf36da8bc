//! Each opcode of a send queue, and what its completion says.

use gin_nic::verbs::mlx5::fields::qp;
use gin_nic::verbs::sys::*;

use super::devx::{Cqe, STEPS, USER_INDEX};
use super::encoder::{DUMP, Entry, FENCE, SIGNALLED};
use crate::rig::Rig;
use crate::rig::memory::pattern;
use crate::rig::request::immediate_of;

#[test]
fn a_completion_names_its_entry_and_queue_pair() {
    let rig = Rig::new();
    let ((sender, completions, _), buffer) = (rig.queues(), rig.buffer(8));
    for entry in [Entry::nop(), Entry::write(buffer, buffer), Entry::new(DUMP).local(buffer)] {
        let (opcode, index, got) = (entry.opcode, sender.post([entry]), completions.next());
        let (pair, user_index) = (sender.number, USER_INDEX);
        assert_eq!(got, Cqe { index, opcode, pair, user_index, result: Ok(got.result.unwrap()) });
    }
}

#[test]
fn writes_and_reads_move_their_lists() {
    let rig = Rig::new();
    let (sender, completions, _) = rig.queues();
    for bytes in [2, 10_000, 3 << 20] {
        let (data, half) = (pattern(1, bytes), bytes / 2);
        let (to, into) = (rig.buffer(bytes), [rig.buffer(1), rig.buffer(bytes - 1)]);
        let write = Entry::write(rig.holding(&data[..half]), to).local(rig.holding(&data[half..]));
        let read = Entry::new(MLX5_OPCODE_RDMA_READ).remote(to).local(into[0]).local(into[1]);
        let index = sender.post([write.flags(0), read]);
        let got = completions.next();
        assert_eq!((got.index, got.result), (index, Ok(bytes as u32)));
        assert!(to.get() == data && into.map(|it| it.get()).concat() == data, "{bytes} bytes");
    }
}

#[test]
fn inline_data_of_every_length_arrives_wherever_the_ring_ends() {
    let rig = Rig::new();
    let ((sender, completions, _), to) = (rig.queues(), rig.buffer(256));
    for bytes in 0..=220 {
        let data = pattern(bytes as u64, bytes);
        let index = sender.post([Entry::new(MLX5_OPCODE_RDMA_WRITE).remote(to).inline(&data)]);
        assert_eq!(completions.outcome(), (index, None));
        assert_eq!(to.get()[..=bytes], [&data[..], &[0]].concat());
    }
}

#[test]
fn sends_and_immediate_data_reach_the_peers_receives() {
    let rig = Rig::new();
    let ((sender, completions, peer), from) = (rig.queues(), rig.holding(b"abc"));
    let (value, [first, second, third]) = (0x0102_0304, [(); 3].map(|()| rig.buffer(3)));
    let write = Entry::new(MLX5_OPCODE_RDMA_WRITE_IMM).remote(third).local(from);
    for (entry, into, opcode, immediate) in [
        (Entry::new(MLX5_OPCODE_SEND).local(from), first, IBV_WC_RECV, None),
        (Entry::new(MLX5_OPCODE_SEND_IMM).inline(b"abc"), second, IBV_WC_RECV, Some(value)),
        (write, rig.buffer(3), IBV_WC_RECV_RDMA_WITH_IMM, Some(value)),
    ] {
        peer.receive(1, &[into]);
        let index = sender.post([entry.immediate(value)]);
        assert_eq!(completions.outcome(), (index, None));
        let got = peer.received.next();
        assert_eq!((got.status, got.opcode), (IBV_WC_SUCCESS, opcode));
        assert_eq!((got.byte_len, immediate_of(&got)), (3, immediate));
    }
    assert_eq!([first, second, third].map(|it| it.get()), [b"abc"; 3]);
}

#[test]
fn atomics_take_big_endian_operands_to_a_cell_in_the_hosts_order() {
    let rig = Rig::new();
    let ((sender, completions, _), cell, old) = (rig.queues(), rig.buffer(8), rig.buffer(8));
    let swap = |expected, new| {
        Entry::new(MLX5_OPCODE_ATOMIC_CS).remote(cell).operands(new, expected).local(old)
    };
    for (entry, before, after) in [
        (Entry::fetch_add(cell, 0x1_0000_00ff, old), 0, 0x1_0000_00ff),
        (Entry::fetch_add(cell, 1, old), 0x1_0000_00ff, 0x1_0000_0100),
        (swap(0x100, 7), 0x1_0000_0100, 0x1_0000_0100),
        (swap(0x1_0000_0100, 7), 0x1_0000_0100, 7),
    ] {
        sender.post([entry]);
        assert_eq!(
            (completions.next().result, old.number(), cell.number()),
            (Ok(8), before, after)
        );
    }
}

#[test]
fn a_fence_waits_for_an_earlier_read() {
    let rig = Rig::new();
    let ((sender, completions, _), data) = (rig.queues(), pattern(1, 1 << 20));
    let (from, between, to) = (rig.holding(&data), rig.buffer(1 << 20), rig.buffer(1 << 20));
    let read = Entry::new(MLX5_OPCODE_RDMA_READ).remote(from).local(between).flags(0);
    sender.post([read, Entry::write(between, to).flags(SIGNALLED | FENCE)]);
    assert!(completions.outcome() == (1, None) && to.get() == data);
}

#[test]
fn a_wait_holds_its_queue_until_another_has_had_that_completion() {
    let rig = Rig::new();
    let ((main, main_done, _), (companion, companion_done, _)) = (rig.queues(), rig.queues());
    let (counter, old) = (rig.buffer(8), rig.buffer(8));
    let count_after =
        |index| [Entry::wait(main_done.number, index).flags(0), Entry::fetch_add(counter, 1, old)];
    companion.post(count_after(1));
    for index in 0..2 {
        rig.let_the_adapter_run();
        assert!(companion_done.peek().is_none() && counter.is_untouched());
        main.post([Entry::nop()]);
        assert_eq!(main_done.outcome(), (index, None));
    }
    assert_eq!((companion_done.outcome(), counter.number()), ((1, None), 1));
    // A completion that has already come holds nothing up.
    companion.post(count_after(0));
    assert_eq!((companion_done.outcome(), counter.number()), ((3, None), 2));
}

#[test]
fn a_devx_queue_pair_responds_with_the_rights_that_it_was_given() {
    let rig = Rig::new();
    let (completions, from, to) =
        (rig.completions(2, &[]), rig.holding(b"12345678"), rig.buffer(8));
    let [sender, responder] = [(); 2].map(|()| rig.sender(2, &completions));
    sender.take(&STEPS, responder.number, &[]);
    responder.take(&STEPS[..1], sender.number, &[(qp::REMOTE_WRITE, 1)]);
    responder.take(&STEPS[1..], sender.number, &[]);
    sender.post([Entry::write(from, to), Entry::fetch_add(to, 1, from)]);
    assert_eq!(completions.outcome(), (0, None));
    assert_eq!(completions.outcome(), (1, Some(MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR)));
    rig.finds(&[&responder.name(), "remote atomic"]);
    assert_eq!(to.get(), b"12345678");
}
