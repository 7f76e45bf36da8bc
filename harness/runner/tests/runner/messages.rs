//! Whatever a worker sends, its supervisor decodes it or refuses it, and does not panic.

use std::io::Read;
use std::time::Duration;

use gin_api::{Finding, Kind, Score};
use gin_report::describe::describe_findings;
use gin_report::events::Run;
use gin_runner::pool::deadline::Cutoff;
use gin_runner::pool::group::WorkerGroup;
use gin_runner::process::orders::Notice;
use gin_worker::protocol::{self, Bytes, Message};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn message() -> impl Strategy<Value = Message> {
    let number = || prop_oneof![0..4u64, any::<u64>(), Just(u64::MAX)];
    let finding = move || {
        (number(), proptest::option::of(number()), ".{0,20}").prop_map(|(rank, peer, text)| {
            Finding {
                peer: peer.map(|peer| peer as usize),
                ..Finding::new(rank as usize, Kind::Check, text)
            }
        })
    };
    prop_oneof![
        vec(any::<u8>(), 0..20).prop_map(|bytes| Message::Gather(Bytes(bytes))),
        finding().prop_map(Message::Found),
        finding().prop_map(Message::Failed),
        any::<usize>().prop_map(Message::Contexts),
        Just(Message::KernelStarted),
        Just(Message::KernelEnded),
        number().prop_map(|checks| Message::Done(Score { checks, ..Score::default() })),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(24301), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_stream(messages in vec(message(), 1..8), damage in vec(any::<(prop::sample::Index, u8)>(), 0..4)) {
        let mut stream = Vec::new();
        messages.iter().for_each(|message| protocol::send(&mut stream, message).unwrap());
        for (place, byte) in &damage {
            *place.get_mut(&mut stream) = *byte;
        }
        let (mut reader, mut group, mut decoded) = (&stream[..], WorkerGroup::new(2), 0);
        while let Ok(Some(message)) = protocol::receive(&mut reader) {
            group.note(decoded % 2, Notice::Said(message));
            decoded += 1;
        }
        prop_assert!(decoded == messages.len() || !damage.is_empty());
        let findings = group.conclude(Some(Cutoff::Deadline(Duration::ZERO))).findings;
        prop_assert!(findings.iter().all(|finding| finding.rank < 2));
        let text = describe_findings(&findings, &Run { ranks: 2, ..Run::default() });
        prop_assert_eq!(text.is_empty(), findings.is_empty());
    }
}

#[test]
fn a_line_without_end_and_nesting_without_end_are_refused() {
    let endless = protocol::receive::<Message>(&mut std::io::BufReader::new(std::io::repeat(b' ')));
    assert!(endless.unwrap_err().to_string().contains("longer than"));
    let mut nested = std::io::BufReader::new(std::io::repeat(b'[').take(1 << 20).chain(&b"\n"[..]));
    assert!(protocol::receive::<serde_json::Value>(&mut nested).is_err());
}

#[test]
fn a_deadline_waits_for_the_compiler_and_then_starts_again() {
    use std::time::{Duration, Instant};

    use gin_runner::pool::group::WorkerGroup;
    use gin_runner::process::orders::Notice;
    use gin_worker::protocol::Message::Compiling;
    let (mut group, limit) = (WorkerGroup::new(2), Duration::from_secs(5));
    let start = Instant::now();
    let mut after = |rank, done| {
        group.note(rank, Notice::Said(Compiling { done, total: 3 }));
        group.deadline(start, limit.into())
    };
    assert!([after(0, 0), after(1, 1), after(0, 3)].iter().all(|it| it.1 > 100 * limit));
    let finished = Instant::now();
    let (deadline, by) = after(1, 3);
    assert!(deadline >= finished + limit && by == limit);
}
