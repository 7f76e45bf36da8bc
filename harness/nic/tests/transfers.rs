//! An endpoint that talks to itself over loopback.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use gin_nic::core::{
    Atomic, Behaviour, Change, HostMemory, Listener, Location, Nic, Reason, Refused, Request,
    RequestPart, Signal, Status, Violation,
};
use gin_nic::gate::{Gate, Notice, Order, Route};
use gin_nic::gin::{Endpoint, Operation, Payload, Source};
use gin_nic::trace::What;

const WORDS: usize = 1 << 20;
const BYTES: u64 = 8 * WORDS as u64;

const INCREMENT: Atomic = Atomic { change: Change::Add, wide: false, operand: 1, expected: 0 };

struct Loopback {
    endpoint: Endpoint,
    refusals: mpsc::Receiver<Violation>,
    /// Regions 1, 2 and 3: a source of counting words, a destination and signal cells.
    memory: [Vec<AtomicU64>; 3],
}

/// Through shared memory, and through sockets.
fn loopbacks() -> [Loopback; 2] {
    [false, true].map(|sockets_only| loopback(sockets_only, |_| vec![]))
}

fn loopback(
    sockets_only: bool,
    before_connecting: impl FnOnce(&Listener) -> Vec<TcpStream>,
) -> Loopback {
    let behaviour = Behaviour { sockets_only, ..Behaviour::default() };
    let (sender, refusals) = mpsc::channel();
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), [7; 16], behaviour, move |refusal| {
        sender.send(refusal).unwrap()
    });
    let listener = Listener::new(&nic).unwrap();
    let _strangers = before_connecting(&listener);
    let contact = listener.contact();
    let endpoint = Endpoint::connect(&listener, 0, &[contact]).unwrap();
    let memory = [1, 0, 0]
        .map(|step| (1..=WORDS as u64).map(|i| AtomicU64::new(i * step)).collect::<Vec<_>>());
    for words in &memory {
        // SAFETY: atomics that outlive the endpoint, which is the first field to drop.
        unsafe { endpoint.register(words.as_ptr() as u64, BYTES, Arc::new(HostMemory)) };
    }
    Loopback { endpoint, refusals, memory }
}

fn at(key: u32, address: u64) -> Location {
    Location { key, address }
}

fn put(from: Location, to: Location, bytes: u64) -> Operation {
    Operation::Put {
        payload: Some(Payload { from: Source::Region(from), to, bytes }),
        signal: None,
    }
}

fn signal(cell: Location) -> Operation {
    Operation::Put { payload: None, signal: Some(Signal { cell, addend: 1, strong: true }) }
}

fn outcome(request: &Request) -> Status {
    let deadline = Instant::now() + Duration::from_secs(30);
    while request.status() == Status::Pending && Instant::now() < deadline {
        std::thread::yield_now();
    }
    request.status()
}

impl Loopback {
    fn words_arrived(&self) -> usize {
        self.memory[1]
            .iter()
            .zip(1..)
            .filter(|(word, i)| word.load(Ordering::Acquire) == *i)
            .count()
    }
}

#[test]
fn a_strong_signal_follows_more_traffic_than_the_credits_allow() {
    for loopback in loopbacks() {
        let small = 2000;
        loopback.endpoint.post(0, 0, put(at(1, 8 * small), at(2, 8 * small), BYTES - 8 * small));
        for i in 0..small {
            loopback.endpoint.post(0, 0, put(at(1, 8 * i), at(2, 8 * i), 8));
        }
        assert_eq!(outcome(&loopback.endpoint.post(0, 0, signal(at(3, 8)))), Status::Done);
        assert_eq!(loopback.words_arrived(), WORDS);
        assert_eq!(loopback.memory[2][1].load(Ordering::Acquire), 1);
    }
}

#[test]
fn a_get_has_landed_when_it_is_done() {
    for loopback in loopbacks() {
        let get = Operation::Get { from: at(1, 0), to: at(2, 0), bytes: BYTES };
        assert_eq!(outcome(&loopback.endpoint.post(0, 0, get)), Status::Done);
        assert_eq!(loopback.words_arrived(), WORDS);
    }
}

#[test]
fn an_access_out_of_bounds_is_a_finding_and_writes_nothing() {
    for (operation, reason) in [
        (put(at(1, 0), at(2, BYTES - 7), 8), "out of bounds"),
        (put(at(1, 0), at(2, 8), BYTES), "out of bounds"),
        (put(at(1, u64::MAX), at(2, 0), 8), "its source"),
        (put(at(1, 0), at(9, 0), 8), "not registered"),
        (signal(at(2, BYTES)), "out of bounds"),
        (signal(at(2, 4)), "not aligned"),
        (Operation::Get { from: at(1, BYTES), to: at(2, 0), bytes: 8 }, "out of bounds"),
        (Operation::Atomic { cell: at(2, BYTES), atomic: INCREMENT }, "out of bounds"),
        (Operation::Atomic { cell: at(2, 2), atomic: INCREMENT }, "not aligned"),
    ] {
        for loopback in loopbacks() {
            assert_eq!(
                outcome(&loopback.endpoint.post(0, 0, operation)),
                Status::Failed,
                "{operation:?}"
            );
            let refusal = loopback.refusals.recv_timeout(Duration::from_secs(30)).unwrap();
            assert!(refusal.to_string().contains(reason), "{refusal}");
            assert!(loopback.memory[1].iter().all(|word| word.load(Ordering::Acquire) == 0));
        }
    }
}

#[test]
fn a_finding_says_in_its_fields_what_was_refused_and_which_part() {
    let (own, unknown_key) = (Refused::RelaxedRequest { peer: 0 }, at(9, 0));
    let peers = Refused::PeersRequest { what: What::Put, peer: 0, queue_pair: None };
    let get = Operation::Get { from: at(1, 0), to: unknown_key, bytes: 8 };
    let loopback = loopback(false, |_| vec![]);
    for (operation, refused, part) in [
        (put(unknown_key, at(2, 0), 8), own.clone(), Some(RequestPart::Source)),
        (get, own, Some(RequestPart::Destination)),
        (put(at(1, 0), unknown_key, 8), peers, None),
    ] {
        loopback.endpoint.post(0, 0, operation);
        assert_eq!(
            loopback.refusals.recv_timeout(Duration::from_secs(30)).unwrap(),
            Violation { refused, part, reason: Reason::UnknownKey { key: 9 } }
        );
    }
}

#[test]
fn callers_without_the_token_neither_get_in_nor_stall_the_rest() {
    let loopback = loopback(true, |listener| {
        let call = |hello: &[u8]| {
            let mut socket = TcpStream::connect(listener.contact().address).unwrap();
            socket.write_all(hello).unwrap();
            socket
        };
        vec![call(&[]), call(&[7; 5]), call(&[8; 64]), call(&[9; 64])]
    });
    // Had the two with wrong tokens been admitted, they would have taken the rails' places.
    assert_eq!(outcome(&loopback.endpoint.post(0, 0, signal(at(3, 0)))), Status::Done);
}

#[test]
fn the_gate_completes_and_delivers_only_on_orders_and_in_either_sequence() {
    let Loopback { endpoint, refusals, memory } = loopback(false, |_| vec![]);
    let (endpoint, (sender, notices)) = (Arc::new(endpoint), mpsc::channel());
    let gate = Gate::new(move |notice| sender.send(notice).unwrap());
    let hold = |operation| {
        let request =
            gate.hold(&endpoint, Route { contexts: 0, context: 0, peer: 0 }, operation, true);
        assert!(
            matches!(notices.try_recv(), Ok(Notice::Posted(posted)) if posted.id == request.id())
        );
        request
    };
    let order = |order| {
        gate.carry_out(&[order]);
        while gate.carry_out(&[]) {}
    };
    let word = |region: usize, index: usize| memory[region][index].load(Ordering::SeqCst);

    let early = hold(put(at(1, 0), at(2, 0), 8));
    let late = hold(put(at(1, 8), at(2, 8), 8));
    order(Order::Complete(early.id()));
    order(Order::Deliver(late.id()));
    assert_eq!((early.status(), word(1, 0)), (Status::Done, 0));
    assert_eq!((late.status(), word(1, 1)), (Status::Pending, 2));
    assert_eq!(notices.try_iter().collect::<Vec<_>>(), [Notice::Over(late.id())]);

    memory[0][0].store(99, Ordering::SeqCst);
    order(Order::Deliver(early.id()));
    order(Order::Complete(late.id()));
    assert_eq!((word(1, 0), late.status()), (1, Status::Done));
    assert_eq!(notices.try_iter().collect::<Vec<_>>(), [Notice::Over(early.id())]);

    let past_the_source = hold(put(at(1, BYTES), at(2, 0), 8));
    order(Order::Complete(past_the_source.id()));
    assert_eq!((past_the_source.status(), refusals.try_iter().count()), (Status::Failed, 1));
}
