//! Properties of the wire format.

use gin_softnic::wire::{
    Class, EAGER_BYTES, Frame, HEADER_BYTES, SEGMENT_BYTES, SLOT_BYTES, SLOTS,
};
use gin_softnic::{Atomic, Change, Location};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn message() -> impl Strategy<Value = (Frame, Vec<u8>)> {
    (0..9, any::<(u64, u32, u64, u64, u64)>(), vec(any::<u8>(), 0..300)).prop_map(
        |(kind, (seq, region, offset, a, b), payload)| {
            let at = Location { region, offset };
            let class = if a % 2 == 0 { Class::Small } else { Class::Large };
            match kind {
                0 => (Frame::Eager { seq, to: at }, payload),
                1 => (Frame::Segment { seq, to: at, total: a, position: b }, payload),
                2 => (Frame::Reply { seq, position: b, class }, payload),
                3 => (Frame::Signal { seq, cell: at, addend: a }, vec![]),
                4 => (
                    Frame::Read {
                        seq,
                        from: at,
                        bytes: a % EAGER_BYTES as u64,
                        position: b,
                        class,
                    },
                    vec![],
                ),
                5 => (Frame::Credit { small: a, large: b }, vec![]),
                6 => {
                    let (slot, bytes) = (a as u8 % SLOTS, b as u32 % SLOT_BYTES as u32);
                    (Frame::Staged { seq, to: at, total: a, position: b, slot, bytes }, vec![])
                }
                7 => {
                    let change = Change::from_repr(seq as u8 % 6).unwrap();
                    let atomic = Atomic { change, wide: a % 2 == 0, operand: a, expected: b };
                    (Frame::Atomic { seq, cell: at, atomic }, vec![])
                }
                _ => (Frame::Ack { seq, class, applied: b % 2 == 0, value: a }, vec![]),
            }
        },
    )
}

fn encode((frame, payload): &(Frame, Vec<u8>)) -> Vec<u8> {
    [&frame.header(payload.len())[..], payload].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(24301), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_stream_decodes_the_same_however_it_is_cut(messages in vec(message(), 0..12), cut in 1usize..200) {
        let stream: Vec<u8> = messages.iter().flat_map(encode).collect();
        let (mut buffer, mut decoded) = (Vec::new(), Vec::new());
        for piece in stream.chunks(cut) {
            buffer.extend(piece);
            while let Some((frame, payload)) = Frame::decode(&buffer).unwrap() {
                let length = HEADER_BYTES + payload.len();
                decoded.push((frame, payload.to_vec()));
                buffer.drain(..length);
            }
        }
        prop_assert_eq!(decoded, messages);
        prop_assert!(buffer.is_empty());
    }

    #[test]
    fn any_bytes_decode_to_a_frame_that_encodes_back_or_to_an_error(kind in 0..11u8, class in 0..3u8, length in 0..40u8, words in vec(prop_oneof![0..300u64, any::<u64>()], 10)) {
        let first = u64::from_le_bytes([kind, class, length / 2 * (length % 2), 0, 0, 0, 0, 0]);
        let bytes: Vec<u8> = [first].iter().chain(&words).flat_map(|word| word.to_le_bytes()).collect();
        if let Ok(Some((frame, payload))) = Frame::decode(&bytes) {
            let again = encode(&(frame, payload.to_vec()));
            prop_assert_eq!(Frame::decode(&again).unwrap(), Some((frame, payload)));
        }
    }

    #[test]
    fn a_damaged_frame_never_asks_for_more_than_a_segment(message in message(), at in 0..HEADER_BYTES, byte: u8) {
        let mut bytes = encode(&message);
        bytes[at] = byte;
        bytes.resize(HEADER_BYTES + SEGMENT_BYTES, 0);
        match Frame::decode(&bytes) {
            Ok(None) => prop_assert!(false, "it waits for more than a link's buffer holds"),
            Ok(Some((Frame::Read { bytes, .. }, _))) => prop_assert!(bytes <= SEGMENT_BYTES as u64),
            Ok(Some((Frame::Eager { .. }, payload))) => prop_assert!(payload.len() <= EAGER_BYTES),
Ok(Some((Frame::Staged { slot, bytes, .. }, _))) => prop_assert!(slot < SLOTS && bytes as usize <= SLOT_BYTES),
            _ => {}
        }
    }
}
