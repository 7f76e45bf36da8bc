//! Dynamic connections: one initiator, and targets on two adapters.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gin_nic::core::*;
use gin_nic::faults::Condition;
use parking_lot::Mutex;

const TARGET_KEY: u64 = 0x5623_ceaf;
const CELL: Location = Location { key: 1, address: 0 };

/// Adapter 0 has the initiator. Each has a target, through which they all reach one cell.
struct Network {
    nic: Arc<Nic>,
    adapters: Vec<Adapter>,
    targets: Vec<Arc<QueuePair>>,
    initiator: Arc<QueuePair>,
    completions: Arc<CompletionQueue>,
    cell: &'static AtomicU64,
    reasons: Arc<Mutex<Vec<Reason>>>,
}

fn pair(adapter: &Adapter, role: Role, completions: &Arc<CompletionQueue>) -> Arc<QueuePair> {
    let queue = || WorkQueue { completions: completions.clone(), depth: 1000 };
    let (send, receive, on_event) = (queue(), queue(), Box::new(|_| {}));
    let queues = Queues { role, send, receive, shared_receives: None, on_event };
    adapter.create_pair(1, 0, Transport::Reliable(queues))
}

fn make_ready(adapter: &Adapter, pair: &QueuePair) {
    let terms = Terms { answers_fetches: true, ..Terms::default() };
    adapter.change(pair, Transition::Init).unwrap();
    pair.allow(Access::all());
    adapter.change(pair, Transition::ReadyToReceive { peer: None, terms }).unwrap();
    if pair.role() == Role::Initiator {
        let ready = Transition::ReadyToSend { psn: 0, retries: Retries::default() };
        adapter.change(pair, ready).unwrap();
    }
}

impl Network {
    fn new() -> Self {
        let reasons = Arc::<Mutex<Vec<_>>>::default();
        let (found, address) = (reasons.clone(), Ipv4Addr::LOCALHOST.into());
        let note = move |it: Violation| found.lock().push(it.reason);
        let nic = Nic::new(address, new_token().unwrap(), Behaviour::default(), note);
        let (cell, completions) =
            (&*Box::leak(Box::default()), CompletionQueue::new(1000, Box::new(|| {})));
        let (mut adapters, mut targets) = (Vec::<Adapter>::new(), Vec::new());
        for address in 0..2 {
            let listener = Listener::new(&nic).unwrap();
            let adapter = Adapter::start(&listener, address, None).unwrap();
            let (start, access, memory) =
                (AtomicU64::as_ptr(cell) as u64, Access::all(), Arc::new(HostMemory));
            let region = Region { start, bytes: 8, base: 0, access, domain: 0, memory };
            // SAFETY: the cell is leaked, and is atomic.
            unsafe { adapter.register(CELL.key, region) };
            targets.push(pair(&adapter, Role::Target { key: TARGET_KEY }, &completions));
            make_ready(&adapter, &targets[address as usize]);
            adapters.push(adapter);
            adapters[0]
                .link(address, &listener.contact(), Ranks { own: 0, peer: address })
                .unwrap();
        }
        let initiator = pair(&adapters[0], Role::Initiator, &completions);
        make_ready(&adapters[0], &initiator);
        Self { nic, adapters, targets, initiator, completions, cell, reasons }
    }

    /// Raises the cell from `id` by 1, so that it counts only the requests that come in their turn.
    fn post(&self, id: u64, address: Address, key: u64) {
        let atomic =
            Atomic { change: Change::SetIfEqual, wide: true, operand: id + 1, expected: id };
        let target = Peer { address, pair: self.targets[address as usize].number };
        let work = WorkRequest {
            destination: Some(Destination { target, key }),
            ..WorkRequest::new(id, Verb::Atomic { cell: CELL, atomic, into: None })
        };
        self.adapters[0].post(&self.initiator, work).unwrap();
    }

    /// The failures of the next completions, which must be those of `ids`.
    fn failures(&self, ids: std::ops::Range<u64>) -> Vec<Option<Failure>> {
        let deadline = Instant::now() + Duration::from_secs(30);
        let next = |id| loop {
            if let Some(completion) = self.completions.poll() {
                assert_eq!(completion.id, id);
                return completion.failure;
            }
            assert!(Instant::now() < deadline, "request {id} does not complete");
            std::thread::sleep(Duration::from_micros(50));
        };
        ids.map(next).collect()
    }
}

#[test]
fn requests_to_several_targets_take_effect_and_complete_in_order() {
    let network = Network::new();
    network.nic.ask_for_chaos(true);
    (0..60).for_each(|id| network.post(id, (id % 5 / 3) as Address, TARGET_KEY));
    assert_eq!(network.failures(0..60), [None; 60]);
    assert_eq!((network.cell.load(SeqCst), network.reasons.lock().len()), (60, 0));
}

#[test]
fn a_wrong_key_fails_the_initiator_and_all_that_follows_but_not_the_target() {
    let network = Network::new();
    // So that the target gets them together.
    network.nic.set_condition(Condition::Stalled);
    for (id, (address, key)) in
        (0..).zip([(1, 7), (1, TARGET_KEY), (0, TARGET_KEY), (1, TARGET_KEY)])
    {
        network.post(id, address, key);
    }
    network.cell.store(1, SeqCst);
    network.nic.set_condition(Condition::Healthy);
    let (refused, flushed) = (Some(Failure::RemoteAccess), Some(Failure::Flushed));
    assert_eq!(network.failures(0..4), [refused, flushed, flushed, flushed]);
    assert_eq!(*network.reasons.lock(), [Reason::WrongTargetKey { key: 7 }]);
    assert_eq!((network.cell.load(SeqCst), network.targets[1].state()), (1, State::ReadyToReceive));

    network.adapters[0].change(&network.initiator, Transition::Reset).unwrap();
    make_ready(&network.adapters[0], &network.initiator);
    network.post(1, 1, TARGET_KEY);
    assert_eq!((network.failures(1..2), network.cell.load(SeqCst)), (vec![None], 2));
}
