//! The decoder of work queue entries, on what the encoder writes and on any other bytes.

use gin_nic::core::{Atomic, Change, CompletionQueue, Data, Location, Span, Verb};
use gin_nic::verbs::mlx5::wqe::{Decoded, Expected, decode};
use gin_nic::verbs::sys::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::encoder::{DUMP, Entry, FENCE, SIGNALLED};

const PAIR: u32 = 0xab_cd01;
const COMPLETION_QUEUE: u32 = 0x12_3456;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn queue() -> std::sync::Arc<CompletionQueue> {
    CompletionQueue::new(1, Box::new(|| {}))
}

fn decoded(blocks: &[u8], index: u16) -> anyhow::Result<Decoded> {
    let completion_queue = &|number| (number == COMPLETION_QUEUE).then(queue);
    decode(blocks, &Expected { pair: PAIR, index, initiator_on: None, completion_queue })
}

fn location() -> impl Strategy<Value = Location> {
    any::<(u32, u64)>().prop_map(|(key, address)| Location { key, address })
}

fn spans() -> impl Strategy<Value = Vec<Span>> {
    vec((location(), 1..1u64 << 24).prop_map(|(at, bytes)| Span { at, bytes }), 0..30)
}

fn verb() -> impl Strategy<Value = Verb> {
    let data = || {
        let inline = vec(any::<u8>(), 0..400).prop_map(Data::Inline);
        (prop_oneof![spans().prop_map(Data::Gather), inline], any::<Option<u32>>())
    };
    let change = prop_oneof![Just(Change::Add), Just(Change::SetIfEqual)];
    let atomic = (change, any::<[u64; 2]>()).prop_map(|(change, [operand, expected])| Atomic {
        change,
        wide: true,
        operand,
        expected,
    });
    prop_oneof![
        (data(), location()).prop_map(|((data, immediate), to)| Verb::Write {
            data,
            to,
            immediate
        }),
        data().prop_map(|(data, immediate)| Verb::Send { data, immediate }),
        (location(), spans()).prop_map(|(from, into)| Verb::Read { from, into }),
        (location(), atomic, location()).prop_map(|(cell, atomic, into)| Verb::Atomic {
            cell,
            atomic,
            into: Some(into)
        }),
        spans().prop_map(Verb::Nothing),
        (1..1u64 << 22).prop_map(|count| Verb::Wait { queue: queue(), count }),
    ]
}

fn entry_of(verb: &Verb) -> Entry {
    let at = |entry: Entry, it: &Location| entry.remote_address(it.key, it.address);
    let listing = |entry: Entry, spans: &[Span]| {
        spans.iter().fold(entry, |all, it| all.pointer(it.at.key, it.at.address, it.bytes as u32))
    };
    let carrying = |entry: Entry, data: &Data| match data {
        Data::Gather(spans) => listing(entry, spans),
        Data::Inline(bytes) => entry.inline(bytes),
    };
    // The verbs keep immediate data in the network's order.
    let either = |immediate: &Option<u32>, without, with| {
        immediate.map_or(Entry::new(without), |it| Entry::new(with).immediate(u32::from_be(it)))
    };
    match verb {
        Verb::Write { data, to, immediate } => {
            let entry = either(immediate, MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_RDMA_WRITE_IMM);
            carrying(at(entry, to), data)
        }
        Verb::Send { data, immediate } => {
            carrying(either(immediate, MLX5_OPCODE_SEND, MLX5_OPCODE_SEND_IMM), data)
        }
        Verb::Read { from, into } => listing(at(Entry::new(MLX5_OPCODE_RDMA_READ), from), into),
        Verb::Atomic { cell, atomic, into } => {
            let is_add = atomic.change == Change::Add;
            let opcode = if is_add { MLX5_OPCODE_ATOMIC_FA } else { MLX5_OPCODE_ATOMIC_CS };
            let entry = at(Entry::new(opcode), cell).operands(atomic.operand, atomic.expected);
            listing(entry, &[Span { at: into.unwrap(), bytes: 8 }])
        }
        Verb::Nothing(spans) if spans.is_empty() => Entry::nop(),
        Verb::Nothing(spans) => listing(Entry::new(DUMP), spans),
        Verb::Wait { count, .. } => Entry::wait(COMPLETION_QUEUE, *count as u32 - 1),
        Verb::Malformed(_) => unreachable!("none is generated"),
    }
}

/// The poller relies on this to get through the announced blocks, and no further.
fn is_refused_or_within(blocks: &[u8], index: u16) -> bool {
    decoded(blocks, index).map_or(true, |it| {
        (1..=blocks.len().div_ceil(64)).contains(&it.blocks) && it.work.bytes() <= 1 << 31
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn an_entry_decodes_to_what_was_encoded(
        verb in verb(),
        (index, signalled, fenced) in any::<(u16, bool, bool)>(),
        next_entry in vec(any::<u8>(), 64),
    ) {
        let entry = entry_of(&verb).flags(u8::from(signalled) * SIGNALLED + u8::from(fenced) * FENCE);
        let blocks = entry.encode(PAIR, index);
        let got = decoded(&[&blocks[..], &next_entry].concat(), index).unwrap();
        prop_assert_eq!(format!("{:?}", got.work.verb), format!("{verb:?}"));
        prop_assert_eq!((got.work.signalled, got.work.fenced), (signalled, fenced));
        prop_assert_eq!((u32::from(got.opcode), got.blocks * 64), (entry.opcode, blocks.len()));
        prop_assert!(decoded(&blocks, index.wrapping_add(1)).is_err());
        prop_assert!(decoded(&blocks[..blocks.len() - 64], index).is_err());
    }

    #[test]
    fn a_damaged_entry_is_refused_or_stays_within_its_blocks(
        verb in verb(),
        damage in vec(any::<(Index, u8)>(), 1..6),
    ) {
        let mut blocks = entry_of(&verb).encode(PAIR, 0);
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut blocks) = *byte);
        prop_assert!(is_refused_or_within(&blocks, 0));
    }

    #[test]
    fn so_are_any_bytes_with_or_without_a_plausible_start(
        bytes in vec(any::<u8>(), 0..300),
        (opcode, count) in (0..0x28u32, 0..24u32),
    ) {
        prop_assert!(is_refused_or_within(&bytes, 0));
        let start = [opcode, PAIR << 8 | count].map(u32::to_be_bytes);
        prop_assert!(is_refused_or_within(&[start.as_flattened(), &bytes].concat(), 0));
    }
}
