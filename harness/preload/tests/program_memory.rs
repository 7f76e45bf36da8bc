//! `cudaMalloc`'s memory as the NIC reaches it, with a copy server that only keeps a record.

use std::io::BufReader;
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::bail;
use gin_nic::core::{Behaviour, Listener, Location, Nic, Status};
use gin_nic::gin::{Endpoint, Operation, Payload, Source};
use gin_preload::copy_server::Client;
use gin_preload::copy_server::protocol::{Answer, Request, receive, send};
use gin_preload::gpu_memory::{Gpus, ProgramMemory};
use parking_lot::Mutex;

/// Where the program gets every allocation.
const ADDRESS: u64 = 1 << 40;
/// The number of the one that is there now. It is also its handle, and its address in the server.
static ALLOCATION: AtomicU8 = AtomicU8::new(1);
static RECORD: Mutex<Vec<(&str, u64)>> = Mutex::new(Vec::new());

fn serve(socket: UnixStream) {
    let mut requests = BufReader::new(&socket);
    while let Some(request) = receive(&mut requests).unwrap() {
        let (call, allocation) = match request {
            Request::Import { handle } => ("import", handle[0].into()),
            Request::Close { address } => ("close", address),
            Request::Write(writes) => ("write", writes[0].address),
            Request::Read(extents) => ("read", extents[0].address),
        };
        RECORD.lock().push((call, allocation));
        send(&socket, &Answer::Ok(allocation.to_le_bytes().to_vec().into())).unwrap();
    }
}

#[test]
fn a_new_allocation_at_an_old_address_is_the_one_that_is_written() {
    let gpus = Gpus {
        holding: |_| Ok(0),
        open: |_| bail!("only windows are reached from within the program"),
        allocation_id: |_| Ok(ALLOCATION.load(SeqCst).into()),
        export: |_| Ok(Some((ADDRESS, [ALLOCATION.load(SeqCst); 64]))),
    };
    let start_server = |_| {
        let (ours, theirs) = UnixStream::pair()?;
        std::thread::spawn(|| serve(theirs));
        Ok(Client::new(ours))
    };
    let mut memory = ProgramMemory::new(gpus, Box::new(start_server));
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), [7; 16], Behaviour::default(), |_| {});
    let listener = Listener::new(&nic).unwrap();
    let endpoint = Endpoint::connect(&listener, 0, &[listener.contact()]).unwrap();
    let mut allocate_and_write = |allocation| {
        ALLOCATION.store(allocation, SeqCst);
        // SAFETY: the server touches no memory.
        let key = unsafe { endpoint.register(ADDRESS, 8, memory.holding(ADDRESS).unwrap()) };
        let to = Location { key, address: 0 };
        let payload = Some(Payload { from: Source::Inline(0), to, bytes: 8 });
        let request = endpoint.post(0, 0, Operation::Put { payload, signal: None });
        let deadline = Instant::now() + Duration::from_secs(30);
        while !request.is_over() && Instant::now() < deadline {
            std::thread::yield_now();
        }
        assert_eq!(request.status(), Status::Done);
        key
    };
    let calls = || std::mem::take(&mut *RECORD.lock());

    endpoint.deregister(allocate_and_write(1));
    assert_eq!(calls(), [("import", 1), ("write", 1), ("close", 1)]);
    allocate_and_write(2);
    assert_eq!(calls(), [("import", 2), ("write", 2)]);
    // That one is freed while it is still registered, as a registration cache may leave it.
    allocate_and_write(3);
    assert_eq!(calls(), [("import", 3), ("write", 3)]);
}
