//! The probe of `check`, with its own callbacks run on the CPU, in a program whose CUDA and NCCL are
//! pretended.

use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_preload::check::event::{Access, AccessKind, Epoch, Site, What};
use gin_preload::check::frames::Inbox;
use gin_preload::check::link;
use gin_preload::check::probe::ring::Ring;
use gin_preload::shared_file::SharedFile;
use gin_tools::check::probe::{Line, Probe};

use crate::job::{Job, project_file};

const FOLDER: &str = "harness/cli/tests/suite/probe";
const WINDOW: u64 = 0x10_0000;

struct Stage {
    job: Job,
    probe: Probe,
}

/// What the probe has told: from the host, and from the GPU.
struct Told {
    host: Vec<What>,
    gpu: Vec<What>,
}

impl Stage {
    fn new() -> Self {
        let flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"];
        let job = Job::new(1, "").compiled("libcuda.so.1", include_str!("pretend_cuda.c"), &flags);
        let mut compiler = job.command("c++");
        compiler
            .arg(project_file(FOLDER).join("program.cc"))
            .arg("-I")
            .arg(project_file("kernels"));
        compiler.args(["-std=c++17", "-fPIC", "libcuda.so.1", "-pthread", "-ldl", "-o", "program"]);
        compiler.arg("-fsanitize-coverage=trace-pc");
        assert!(compiler.status().unwrap().success());
        Self { probe: Probe::of(job.path("libcuda.so.1"), job.path("program")), job }
    }

    fn play(&self, scene: &str, release: &str) -> Result<Told> {
        let (attachment, mut reader) = self.probe.attach()?;
        let clock = SharedFile::in_memory("clock")?;
        let listener = UnixListener::bind_addr(&link::socket_address(&clock.path())?)?;
        listener.set_nonblocking(true)?;
        let mut command = self.job.command("./program");
        command.args([scene, release]).arg(project_file(FOLDER).join("kernel.cubin"));
        command.envs(attachment.variables.clone()).env(link::VARIABLE, clock.path());
        command
            .env("LD_PRELOAD", env!("CARGO_BIN_EXE_gin-tests-probe"))
            .env("LD_LIBRARY_PATH", ".");
        let mut program = command.spawn()?;

        let (mut events, mut drained) = (Vec::new(), Ok(()));
        let deadline = Instant::now() + Duration::from_secs(60);
        while program.try_wait()?.is_none() {
            if Instant::now() > deadline {
                program.kill()?;
            }
            // Slowly, so that a flood fills the ring.
            std::thread::sleep(Duration::from_millis(if scene == "flood" { 200 } else { 5 }));
            drained = drained.and(reader.drain(&mut events));
        }
        assert!(program.wait()?.success());
        drained.and(reader.drain(&mut events))?;
        let (mut inbox, (socket, _)) = (Inbox::default(), listener.accept()?);
        while inbox.fill(&socket)? > 0 {}
        let host = inbox.take::<(Epoch, What)>()?.into_iter().map(|(_, what)| what).collect();
        let gpu = events.into_iter().map(|event| event.what);
        // That one is told by the clock.
        Ok(Told { host, gpu: gpu.filter(|what| *what != What::HostInCuda).collect() })
    }

    fn accesses_are_joined_folded_and_traced_to_their_lines(&self) {
        let gpu = self.play("kernel", "23207").unwrap().gpu;
        let sites = Vec::from_iter(accesses(&gpu).map(|access| access.site));
        assert!(!gpu.contains(&What::Busy), "it has stored only to memory that is watched");
        let mut told = Vec::from_iter(gpu.iter().map(brief));
        // The lanes of one instruction come in any order.
        told[1..3].sort();
        told[4..6].sort();
        let expected = [
            "KernelBegan { launch: 1 }",
            "Store 0x100000+32 by 0",
            "Store 0x100040+64 by 16",
            "Load 0x700000008+4 by 0",
            "Load 0x100000+4 by 0",
            "Load 0x100800+4 by 1",
            "Load 0x100200+64 by 0",
            "Store 0x100000+4 by 0",
            "Store 0x100000+4 by 0",
            "Issued 0x1000000 with counter Some(1)",
            "Issued 0x1000080 with counter None",
            "StrongLoad 0x4000040+4 by 0",
            "StrongLoad 0x4000040+4 by 0 after 9",
            "Atomic 0x100000+4 by 0",
            "KernelEnded { launch: 1 }",
        ];
        assert_eq!(told, expected);

        let lines = |numbers: &[u32]| {
            Vec::from_iter(
                numbers.iter().map(|&line| Line { file: "/program/ring.cu".into(), line }),
            )
        };
        let [store, load, poll] = [0, 2, 8].map(|index| self.probe.locate(sites[index]));
        assert_eq!((poll.kernel.as_str(), poll.offset), ("pass<2>", 0x30));
        assert_eq!(
            [store.lines, load.lines, poll.lines],
            [lines(&[7]), lines(&[3, 7]), lines(&[2, 7])]
        );
        assert_eq!(self.probe.locate(Site { offset: 1 << 20, ..sites[0] }).lines, []);
    }

    /// The program fails if the lanes of a callback take different paths.
    fn lanes_that_poll_keep_together(&self) {
        let gpu = self.play("lanes", "23207").unwrap().gpu;
        let polls = accesses(&gpu).filter(|access| access.kind == AccessKind::StrongLoad);
        assert_eq!(Vec::from_iter(polls.map(|poll| (poll.thread, poll.repeats))), [(1, 0), (1, 1)]);
        // Lanes 16 to 23 fill a slot each, but none gives its request an operation.
        assert!(!gpu.iter().any(|what| matches!(what, What::Issued(_))));
        assert!(gpu.contains(&What::Busy) && gpu.contains(&What::KernelEnded { launch: 1 }));
    }

    fn the_hosts_objects_and_copies_are_told(&self, release: &str, stride: u32) {
        let Told { host, gpu } = self.play("host", release).unwrap();
        let [What::Window(window), What::DevComm(dev_comm), rest @ ..] = &host[..] else {
            panic!("{host:?}")
        };
        assert_eq!(
            (window.address, window.bytes, window.alias, window.is_strict),
            (WINDOW, 4096, Some(0x7_0000_0000), true)
        );
        assert_eq!([dev_comm.contexts, dev_comm.signals, dev_comm.counters], [2, 4, 2]);
        assert_eq!([dev_comm.signals_asked, dev_comm.signals_listed], [3, 1]);
        let [connection] = &dev_comm.connections[..] else { panic!("{dev_comm:?}") };
        let offsets = if stride > 48 { 0x500_0020 } else { 0 };
        let second = &connection.contexts[1];
        assert_eq!([connection.stride, second.ranks, second.queue_size], [stride, 2, 8]);
        assert_eq!(
            [
                second.queues,
                second.consumed,
                second.counters,
                second.signals,
                second.signal_offsets
            ],
            [0x100_1000, 0x200_0200, 0x300_0010, 0x400_0020, offsets]
        );
        let expected = [
            r#"HostWaits { call: "a collective of NCCL" }"#,
            "HostGoesOn",
            &format!("StreamWaits {{ address: {} }}", WINDOW + 24),
            "host load 0x100008+16, over: true",
            "host load 0x100008+16, over: false",
            "host load 0x100008+16, over: true",
            "host load 0x100008+16, over: false",
            "host store 0x100000+12, over: false",
            "host store 0x100040+12, over: false",
            r#"HostWaits { call: "ncclCommWindowDeregister" }"#,
            "HostGoesOn",
            &format!("WindowGone {{ handle: {} }}", window.handle),
            r#"HostWaits { call: "ncclCommDestroy" }"#,
            "HostGoesOn",
            &format!("DevCommGone {{ table: {} }}", connection.table),
        ];
        assert_eq!(Vec::from_iter(rest.iter().map(brief)), expected);
        // Its kernel stores to where the window was.
        assert_eq!(gpu, [What::KernelBegan { launch: 1 }, What::Busy]);
    }

    fn a_full_ring_loses_nothing(&self) {
        let gpu = self.play("flood", "23207").unwrap().gpu;
        let stored = (0..2 * Ring::RECORDS + 5).map(|index| WINDOW + index % 1021);
        assert!(accesses(&gpu).map(|access| access.address).eq(stored));
    }

    fn the_access_that_faults_is_told(&self) {
        let Told { host, gpu } = self.play("fault", "23207").unwrap();
        let What::DevComm(dev_comm) = &host[1] else { panic!("{host:?}") };
        let third_context = dev_comm.connections[0].table + 160;
        let told = Vec::from_iter(accesses(&gpu).map(|access| (access.kind, access.address)));
        assert_eq!(told, [(AccessKind::Load, third_context)]);
    }

    fn a_probe_that_cannot_see_fails(&self) {
        for (scene, release, why) in [
            ("refusal", "23207", "cannot patch a module: not supported (14)"),
            ("nothing", "22907", "the headers of NCCL 2.30.3 or later"),
        ] {
            let error = self.play(scene, release).err().unwrap().to_string();
            assert!(error.ends_with(why), "{error}");
        }
    }
}

fn accesses(told: &[What]) -> impl Iterator<Item = &Access> {
    told.iter().filter_map(|what| if let What::Access(access) = what { Some(access) } else { None })
}

fn brief(what: &What) -> String {
    match what {
        What::Access(Access { kind, address, bytes, thread, repeats, .. }) => {
            let repeats = if *repeats > 0 { format!(" after {repeats}") } else { String::new() };
            format!("{kind:?} {address:#x}+{bytes} by {thread}{repeats}")
        }
        What::Issued(it) => format!("Issued {:#x} with counter {:?}", it.address, it.counter),
        What::HostAccess(it) => {
            let kind = if it.is_store { "store" } else { "load" };
            format!("host {kind} {:#x}+{}, over: {}", it.address, it.bytes, it.is_over)
        }
        other => format!("{other:?}"),
    }
}

/// They are one test so that the program is compiled once.
#[test]
fn the_probe_tells_what_a_program_does() {
    let stage = Stage::new();
    stage.accesses_are_joined_folded_and_traced_to_their_lines();
    for (release, stride) in [("23004", 48), ("23007", 72), ("23102", 72), ("23207", 80)] {
        stage.the_hosts_objects_and_copies_are_told(release, stride);
    }
    stage.lanes_that_poll_keep_together();
    stage.a_full_ring_loses_nothing();
    stage.the_access_that_faults_is_told();
    stage.a_probe_that_cannot_see_fails();
}
