//! Memory whose writes are put off until it is settled, as a GPU's are.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gin_nic::core::{
    Atomic, Behaviour, Change, HostMemory, Key, Listener, Location, Memory, Nic, Signal, Status,
    Violation,
};
use gin_nic::gin::{Endpoint, Operation, Payload, Source};

/// It loses whatever is written to it, and says so once, when it is settled.
#[derive(Default)]
struct Lossy {
    has_writes: AtomicBool,
}

impl Lossy {
    fn defer(&self) -> Result<()> {
        self.has_writes.store(true, SeqCst);
        Ok(())
    }
}

impl Memory for Lossy {
    unsafe fn read(&self, _: u64, _: &mut [u8]) -> Result<()> {
        Ok(())
    }

    unsafe fn write(&self, _: u64, _: &[u8]) -> Result<()> {
        self.defer()
    }

    unsafe fn add(&self, _: u64, _: u64) -> Result<()> {
        self.defer()
    }

    unsafe fn modify(&self, _: u64, _: Atomic) -> Result<u64> {
        self.defer().map(|()| 0)
    }

    fn defers(&self) -> bool {
        true
    }

    fn settle(&self) -> Result<()> {
        ensure!(!self.has_writes.swap(false, SeqCst), "the copy failed");
        Ok(())
    }
}

/// An endpoint that leads to itself, and its findings.
fn loopback() -> (Endpoint, mpsc::Receiver<String>) {
    let (sender, findings) = mpsc::channel();
    let report = move |finding: Violation| _ = sender.send(finding.to_string());
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), [7; 16], Behaviour::default(), report);
    let listener = Listener::new(&nic).unwrap();
    (Endpoint::connect(&listener, 0, &[listener.contact()]).unwrap(), findings)
}

fn register_lossy(endpoint: &Endpoint, memory: &Arc<Lossy>) -> Key {
    // SAFETY: this kind of memory touches no address.
    unsafe { endpoint.register(0, 8, memory.clone()) }
}

#[test]
fn memory_is_let_go_with_its_last_region() {
    let ((endpoint, _), memory) = (loopback(), Arc::default());
    let keys = [(); 2].map(|()| register_lossy(&endpoint, &memory));
    endpoint.deregister(keys[0]);
    memory.defer().unwrap();
    assert!(endpoint.settle().is_err(), "the other region's memory is still settled");
    endpoint.deregister(keys[1]);
    assert_eq!(Arc::strong_count(&memory), 1);
}

#[test]
fn a_request_whose_write_is_lost_fails_and_is_a_finding() {
    static HOST_CELL: AtomicU64 = AtomicU64::new(0);
    let (endpoint, findings) = loopback();
    let lossy = Location { key: register_lossy(&endpoint, &Arc::default()), address: 0 };
    // SAFETY: it is a static atomic.
    let key = unsafe { endpoint.register(HOST_CELL.as_ptr() as u64, 8, Arc::new(HostMemory)) };
    let host = Location { key, address: 0 };
    let to = |to| Some(Payload { from: Source::Inline(0), to, bytes: 8 });
    let signal = |cell| Some(Signal { cell, addend: 1, strong: true });
    let atomic = Atomic { change: Change::Add, wide: true, operand: 1, expected: 0 };
    let outcome = |operation| {
        let request = endpoint.post(0, 0, operation);
        let deadline = Instant::now() + Duration::from_secs(30);
        while !request.is_over() && Instant::now() < deadline {
            std::thread::yield_now();
        }
        request.status()
    };
    for operation in [
        Operation::Put { payload: to(lossy), signal: None },
        Operation::Put { payload: None, signal: signal(lossy) },
        Operation::Put { payload: to(lossy), signal: signal(host) },
        Operation::Atomic { cell: lossy, atomic },
        Operation::Get { from: host, to: lossy, bytes: 8 },
    ] {
        assert_eq!(outcome(operation), Status::Failed, "{operation:?}");
        assert!(findings.try_iter().any(|it| it.contains("the copy failed")), "{operation:?}");
    }
    assert_eq!(HOST_CELL.load(SeqCst), 0, "no signal announces data that was lost");
    assert_eq!(outcome(Operation::Put { payload: to(host), signal: None }), Status::Done);
}
