//! Only ringing starts a request.

use std::sync::atomic::Ordering::{Release, SeqCst};

use gin_nic::faults::Condition;
use gin_nic::verbs::mlx5::fields::{cq, qp};
use gin_nic::verbs::sys::*;

use super::devx::Layout;
use super::encoder::Entry;
use crate::rig::gpu::{DRIVER, READS};
use crate::rig::{NIC, Rig, call};

#[test]
fn a_record_alone_starts_nothing_and_becomes_a_finding() {
    let rig = Rig::new();
    let ((sender, completions, _), cell, old) = (rig.queues(), rig.buffer(8), rig.buffer(8));
    sender.put(&Entry::fetch_add(cell, 1, old).encode(sender.number, 0));
    sender.keep_record(1);
    rig.finds(&[&format!("entry 0 of {}", sender.name()), "never rung"]);
    assert_eq!((completions.peek(), cell.number()), (None, 0));
    sender.ring_doorbell(1);
    assert_eq!((completions.outcome(), cell.number()), ((0, None), 1));
}

#[test]
fn an_audit_that_the_driver_holds_up_keeps_no_doorbell_waiting() {
    let rig = Rig::new();
    let ((sender, completions, _), umem) = (rig.queues(), rig.gpu_umem(4096));
    let on_gpu = rig.sender_in(Layout::at(&umem, 0, 2), &completions);
    rig.responder_of(&on_gpu);
    let (_held, before) = (DRIVER.lock(), READS.load(SeqCst));
    while READS.load(SeqCst) == before {
        rig.let_the_adapter_run();
    }
    sender.post([Entry::nop()]);
    assert_eq!(completions.outcome(), (0, None));
}

#[test]
fn the_count_is_the_doorbells_whatever_the_record_says() {
    let rig = Rig::new();
    let (sender, completions, _) = rig.queues();
    (0..3).for_each(|index| sender.put(&Entry::nop().encode(sender.number, index)));
    for (rung, recorded) in [(1, 0), (2, 3), (3, 0)] {
        sender.keep_record(recorded);
        sender.register.store(sender.doorbell(rung), Release);
        assert_eq!(completions.outcome(), (rung - 1, None));
        rig.let_the_adapter_run();
        assert_eq!(completions.peek(), None);
    }
}

#[test]
fn a_recovering_adapter_takes_the_count_from_the_record() {
    let rig = Rig::new();
    let (sender, completions, _) = rig.queues();
    NIC.wait().set_condition(Condition::RecoveringDoorbells);
    sender.put(&Entry::nop().encode(sender.number, 0));
    sender.register.store(sender.doorbell(1), Release);
    rig.let_the_adapter_run();
    let with_old_record = completions.peek();
    sender.keep_record(1);
    sender.register.store(sender.doorbell(1), Release);
    let outcome = completions.outcome();
    NIC.wait().set_condition(Condition::Healthy);
    assert_eq!((with_old_record, outcome), (None, (0, None)));
}

#[test]
fn a_driver_rings_with_the_start_of_its_last_entry_in_either_half_of_the_register() {
    let rig = Rig::new();
    let ((sender, completions, _), to) = (rig.queues(), rig.buffer(100));
    for (index, half) in [(0, 0), (3, 256)] {
        let entry = Entry::new(MLX5_OPCODE_RDMA_WRITE).remote(to).inline(&[1; 100]);
        let blocks = entry.encode(sender.number, index);
        sender.put(&blocks);
        let start = u64::from_ne_bytes(*blocks.first_chunk().unwrap());
        // SAFETY: the register has 512 bytes.
        unsafe { sender.register.as_ptr().byte_add(half).write_volatile(start) };
        assert_eq!(completions.outcome(), (index, None));
    }
}

#[test]
fn a_doorbell_that_another_has_passed_does_nothing() {
    let rig = Rig::new();
    let (sender, completions, _) = rig.queues();
    sender.post([Entry::nop().flags(0), Entry::nop()]);
    assert_eq!(completions.outcome(), (1, None));
    sender.register.store(sender.doorbell(1), Release);
    rig.let_the_adapter_run();
    assert_eq!(sender.post([Entry::nop()]), completions.next().index);
}

/// As GDAKI's do, which also lie in the GPU, and start with old bytes in their records.
#[test]
fn a_ring_is_not_lost_when_a_neighbour_on_the_page_rings_over_it() {
    let rig = Rig::new();
    let umem = rig.gpu_umem(8192);
    umem.memory.set(&[3; 8192]);
    let [(first, first_done), (second, second_done)] = [0, 4096].map(|start| {
        let completions =
            rig.completions_in(Layout::at(&umem, start, 2), &[(cq::OVERRUN_IGNORE, 1)]);
        let sender = rig.sender_in(Layout::at(&umem, start + 1024, 2), &completions);
        rig.responder_of(&sender);
        (sender, completions)
    });
    assert_eq!(second.post([Entry::nop()]), second_done.next().index);
    assert_eq!(first_done.peek(), None);

    first.put(&Entry::nop().encode(first.number, 0));
    first.keep_record(1);
    assert_eq!(second.post([Entry::nop()]), second_done.next().index);
    assert_eq!(first_done.outcome(), (0, None));
}

#[test]
fn a_queue_pair_is_rung_on_its_own_page_alone() {
    let rig = Rig::new();
    let ((sender, completions, _), (other, ..)) = (rig.queues(), rig.queues());
    sender.put(&Entry::nop().encode(sender.number, 0));
    other.register.store(sender.doorbell(1), Release);
    rig.finds(&[&format!("a doorbell for {}", sender.name()), "doorbell page"]);
    rig.let_the_adapter_run();
    assert_eq!(completions.peek(), None);
}

#[test]
fn a_queue_needs_a_page_that_is_allocated() {
    let rig = Rig::new();
    let (umem, completions) = (rig.umem(4096), rig.completions(2, &[]));
    // SAFETY: the device is open, and the page is read before it is freed.
    let freed = unsafe {
        let page = call!(mlx5dv_devx_alloc_uar(rig.context, 0));
        let id = (*page).page_id;
        call!(mlx5dv_devx_free_uar(page));
        id
    };
    let layout = Layout::at(&umem, 0, 2);
    for id in [0, freed.into()] {
        let queue_pair = layout.create_qp(&rig, &completions, &[(qp::UAR_PAGE, id)]);
        for command in [queue_pair, layout.create_cq(&[(cq::UAR_PAGE, id)])] {
            assert_eq!(rig.create(&command), Err(libc::EINVAL));
            rig.finds(&[&format!("doorbell page {id:#x} is not allocated")]);
        }
    }
}
