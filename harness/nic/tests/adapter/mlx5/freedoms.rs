//! What hardware may do only when a library has been told of it, or has asked for it.

use gin_nic::verbs::mlx5::fields::qp;
use gin_nic::verbs::sys::*;

use super::devx::STEPS;
use super::encoder::{DUMP, Entry};
use crate::rig::memory::Buffer;
use crate::rig::pair::path_to;
use crate::rig::variant::Variant;
use crate::rig::{Rig, wait_for};

const NEEDS_FLUSH: fn() -> Variant = || Variant { gpu_needs_flush: true, ..Variant::default() };

fn read(from: Buffer, into: Buffer) -> Entry {
    Entry::new(MLX5_OPCODE_RDMA_READ).remote(from).local(into)
}

#[test]
fn a_read_into_a_gpu_that_needs_a_flush_is_seen_after_that_flush() {
    NEEDS_FLUSH().run(|| {
        let rig = Rig::new();
        let ((sender, completions, _), from) = (rig.queues(), rig.holding(&[7; 300_000]));
        // The bytes come by themselves in the end, so a test that is held up may see them.
        let was_hidden = (0..20).any(|_| {
            let (in_gpu, in_host) = (rig.gpu_buffer(300_000), rig.buffer(300_000));
            sender.post([read(from, in_gpu).flags(0), read(from, in_host).flags(0), Entry::nop()]);
            assert_eq!(completions.outcome().1, None);
            let is_hidden = in_gpu.is_untouched();
            assert_eq!(in_host.get(), from.get());
            sender.post([Entry::new(DUMP).local(in_gpu.part(0, 1))]);
            assert_eq!((completions.outcome().1, in_gpu.get()), (None, from.get()));
            is_hidden
        });
        assert!(was_hidden);

        let (flushed_at_once, never_flushed) = (rig.gpu_buffer(300_000), rig.gpu_buffer(300_000));
        sender
            .post([read(from, flushed_at_once).flags(0), Entry::new(DUMP).local(from.part(0, 1))]);
        assert_eq!((completions.outcome().1, flushed_at_once.get()), (None, from.get()));
        sender.post([read(from, never_flushed)]);
        wait_for("the bytes", || (never_flushed.get() == from.get()).then_some(()));
    });
}

#[test]
fn any_other_gpu_sees_a_read_when_it_is_complete() {
    let rig = Rig::new();
    let ((sender, completions, _), from, into) =
        (rig.queues(), rig.holding(b"abc"), rig.gpu_buffer(3));
    sender.post([read(from, into)]);
    assert_eq!((completions.outcome(), into.get()), ((0, None), from.get()));
}

/// Writes 1 to 8 over one cell, and then fetches it with an atomic. Gives what that found each time.
fn last_writes(rig: &Rig, out_of_order: u64) -> Vec<u64> {
    let (completions, peer) = (rig.completions(5, &[]), rig.qp());
    let sender = rig.sender(4, &completions);
    peer.connect(path_to(sender.number));
    sender.take(&STEPS, peer.number, &[(qp::OUT_OF_ORDER, out_of_order)]);
    let (cell, found) = (rig.buffer(8), rig.buffer(8));
    let write =
        |value: u64| Entry::new(MLX5_OPCODE_RDMA_WRITE).remote(cell).inline(&value.to_ne_bytes());
    let round = |_| {
        let last = sender.post((1..=8).map(write).chain([Entry::fetch_add(cell, 0, found)]));
        (0..9).for_each(|count| assert_eq!(completions.outcome(), (last - 8 + count, None)));
        assert_eq!(found.number(), cell.number(), "the atomic has passed a write");
        found.number()
    };
    (0..30).map(round).collect()
}

#[test]
fn writes_pass_each_other_where_that_is_asked_for_and_nothing_passes_them() {
    Variant { chaos: true, ..Variant::default() }.run(|| {
        let rig = Rig::new();
        assert_eq!(last_writes(&rig, 0), [8; 30]);
        assert_ne!(last_writes(&rig, 1), [8; 30]);
    });
}
