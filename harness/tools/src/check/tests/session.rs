//! A real session, which steers a real gate and NIC. This thread plays the kernel, on host memory.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_nic::core::{Behaviour, HostMemory, Listener, Location, Nic, Signal, Status};
use gin_nic::gate::{Gate, Route};
use gin_nic::gin::{Endpoint, Operation, Payload, Source as From};
use gin_preload::check::event::{Access, AccessKind, Event, Issued, Site, What};
use gin_preload::check::link::Link;
use gin_preload::check::steering;
use parking_lot::Mutex;

use crate::check::finding::{Assurance, Mistake};
use crate::check::inquiry::Raise;
use crate::check::session::{Hub, Session, Source, replay};
use crate::check::tests::memory_map as map;

#[derive(Clone, Default)]
struct Told(Arc<Mutex<Vec<Event>>>);

impl Source for Told {
    fn drain(&mut self, into: &mut Vec<Event>) -> Result<()> {
        into.append(&mut self.0.lock());
        Ok(())
    }

    fn raise(&mut self, raise: Raise) {
        panic!("there is no deadlock: {raise:?}")
    }
}

#[test]
fn requests_are_held_until_they_are_waited_for_and_the_run_replays() {
    const SITE: Site = Site { function: 1, offset: 0 };
    let (hub, told) = (Hub::new().unwrap(), Told::default());
    let link: &'static Link = Box::leak(Box::new(Link::open(hub.address().into()).unwrap()));
    let recording = gin_preload::shared_file::SharedFile::in_memory("recording").unwrap();
    let mut session =
        Session::new(hub, Box::new(told.clone()), 2, Some(&recording.path())).unwrap();
    static STOP: AtomicBool = AtomicBool::new(false);
    let session = std::thread::spawn(move || session.run(&STOP, |_| {}).unwrap());

    let nic =
        Nic::new(Ipv4Addr::LOCALHOST.into(), [7; 16], Behaviour::default(), |it| panic!("{it}"));
    let listener = Listener::new(&nic).unwrap();
    let memory = [(); 3].map(|()| [const { AtomicU64::new(0) }; 64]);
    let endpoint = Arc::new(Endpoint::connect(&listener, 0, &[listener.contact()]).unwrap());
    for words in &memory {
        // SAFETY: atomics, which outlive every request, since the gate is drained below.
        unsafe { endpoint.register(words.as_ptr() as u64, 512, Arc::new(HostMemory)) };
    }
    let ([window, _, signals], context) = (&memory, map::context(1, 0));
    let gate = Arc::new(Gate::new(|notice| link.send(What::Nic(notice))));
    let steered = gate.clone();
    let steerer = std::thread::spawn(move || steering::steer(link, &steered));
    map::set_up(0, 1).into_iter().for_each(|what| link.send(what));

    let tell = |what| {
        told.0.lock().push(Event { process: std::process::id(), epoch: link.clock().now(), what })
    };
    let load = |kind, address, repeats| {
        tell(What::Access(Access {
            kind,
            address,
            bytes: 4,
            site: SITE,
            launch: 0,
            thread: 0,
            repeats,
        }))
    };
    let spin = |address, holds: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !holds() {
            load(AccessKind::StrongLoad, address, 40);
            std::thread::sleep(Duration::from_micros(100));
            assert!(start.elapsed().as_secs() < 30);
        }
    };
    let post = |slot: u64, payload, signal| {
        let address = context.queues + slot * u64::from(map::SLOT_BYTES);
        tell(What::Issued(Issued {
            address,
            site: Site { offset: 1, ..SITE },
            launch: 0,
            thread: 0,
            counter: None,
        }));
        gate.hold(
            &endpoint,
            Route { contexts: 0, context: 0, peer: 0 },
            Operation::Put { payload, signal },
            true,
        )
    };
    let at = |key, address| Location { key, address };

    window[0].store(42, SeqCst);
    let put =
        post(0, Some(Payload { from: From::Region(at(1, 0)), to: at(1, 256), bytes: 64 }), None);
    spin(context.consumed, &|| put.status() == Status::Done);
    window[0].store(0, SeqCst);
    post(1, None, Some(Signal { cell: at(3, 0), addend: 1, strong: false }));
    spin(context.signals, &|| signals[0].load(SeqCst) == 1);
    tell(What::Access(Access {
        kind: AccessKind::Load,
        address: map::address(256),
        bytes: 64,
        site: Site { offset: 2, ..SITE },
        launch: 0,
        thread: 0,
        repeats: 0,
    }));
    gate.drain();
    assert_eq!(
        window[32].load(SeqCst),
        42,
        "the put carries its source as it was when it completed"
    );

    STOP.store(true, SeqCst);
    let outcome = session.join().unwrap();
    assert!(steerer.join().unwrap().is_err());
    let mistakes: Vec<_> = outcome.findings.iter().map(|finding| finding.mistake).collect();
    assert_eq!(mistakes, [Mistake::ReadBeforeArrival { after: Assurance::WeakSignal }]);
    assert_eq!((outcome.requests, outcome.unchecked_requests), (2, 0));
    assert_eq!(replay(&recording.path()).unwrap(), outcome);
}
