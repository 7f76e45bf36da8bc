//! Properties of the wire format.

use gin_nic::core::wire::{
    Body, Class, Disposition, Dynamic, EAGER_BYTES, Envelope, Frame, HEADER_BYTES, Nak, NakCause,
    Part, SEGMENT_BYTES, SLOT_BYTES, SLOTS, Staged,
};
use gin_nic::core::{Atomic, Change, Failure, Location};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn message() -> impl Strategy<Value = (Frame, Vec<u8>)> {
    let numbers = any::<(u64, u32, u64, u64, u64, [u32; 4], [bool; 3])>();
    (0..8, numbers, vec(any::<u8>(), 0..300)).prop_map(|(kind, numbers, payload)| {
        let (seq, key, address, a, b, [requester, responder, psn, immediate], flags) = numbers;
        let at = Location { key, address };
        let class = if flags[0] { Class::Small } else { Class::Large };
        let (to, immediate) = (flags[1].then_some(at), flags[2].then_some(immediate));
        let part = Part { to, total: a, position: b, immediate, solicited: flags[0], staged: None };
        let staged = Staged { slot: a as u8 % SLOTS, bytes: b as u32 % SLOT_BYTES as u32 };
        let masked_add = Change::MaskedAdd { boundaries: address };
        let masked_swap = Change::MaskedSwap { swap_mask: !address, compare_mask: !a };
        let plain =
            [Change::Add, Change::Set, Change::SetIfEqual, Change::And, Change::Or, Change::Xor];
        let change = [&plain[..], &[masked_add, masked_swap]].concat()[seq as usize % 8];
        let atomic = Atomic { change, wide: flags[1], operand: a, expected: b };
        let outcome = match b % 3 {
            0 => Disposition::Applied { fetched: a },
            1 => Disposition::Dropped(Nak {
                cause: NakCause::from_repr(seq as u8 % 5).unwrap(),
                rnr_micros: a,
            }),
            _ => Disposition::Refused(Failure::from_repr(seq as u8 % 9).unwrap()),
        };
        let (body, payload) = match kind {
            0 => (Body::Data(part), payload),
            1 => (Body::Reply { position: b }, payload),
            2 => (Body::Data(Part { staged: Some(staged), ..part }), vec![]),
            3 => (Body::Signal { cell: at, addend: a }, vec![]),
            4 => (Body::Read { from: at, bytes: a % EAGER_BYTES as u64, position: b }, vec![]),
            5 => (Body::Credit { small: a, large: b }, vec![]),
            6 => (Body::Atomic { cell: at, atomic }, vec![]),
            _ => (Body::Ack { outcome, slot: flags[1].then_some(staged.slot) }, vec![]),
        };
        let (mtu, dynamic) =
            (key as u16, flags[2].then_some(Dynamic { key: !b, connects: flags[1] }));
        (
            Frame {
                envelope: Envelope { seq, class, requester, responder, psn, mtu, dynamic },
                body,
            },
            payload,
        )
    })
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
    fn any_bytes_decode_to_a_frame_that_encodes_back_or_to_an_error(kind in 0..11u8, flags in 0..16u8, slot in 0..=SLOTS, length in 0..40u8, words in vec(prop_oneof![0..300u64, any::<u64>()], 12)) {
        let first = u64::from_le_bytes([kind, flags, slot, 0, length / 2 * (length % 2), 0, 0, 0]);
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
        let decoded = Frame::decode(&bytes).map(|it| it.map(|(frame, payload)| (frame.envelope.class, frame.body, payload)));
        match decoded {
            Ok(None) => prop_assert!(false, "it waits for more than a link's buffer holds"),
            Ok(Some((_, Body::Read { bytes, .. }, _))) => prop_assert!(bytes <= SEGMENT_BYTES as u64),
            Ok(Some((_, Body::Data(Part { staged: Some(Staged { slot, bytes }), .. }), _))) => prop_assert!(slot < SLOTS && bytes as usize <= SLOT_BYTES),
            Ok(Some((Class::Small, _, payload))) => prop_assert!(payload.len() <= EAGER_BYTES),
            _ => {}
        }
    }
}
