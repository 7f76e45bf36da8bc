//! The soft NIC inside someone else's program, which `gin-tests exec` has started.

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use gin_nic::core::{Behaviour, GpuMemory, Listener, Nic, Violation, say};
use gin_nic::verbs::{Setup, Subnet};
use gin_provider::{NicKind, Switch};
use parking_lot::Mutex;
use procfs::process::MMapPath;

use crate::check::link::Link;
use crate::check::steering;
use crate::copy_server::Client;
use crate::gpu_memory::{Gpus, ProgramMemory};
use crate::journal::{Communicator, Entry, Note};
use crate::place::Place;
use crate::recorders;
use crate::settings::Settings;

/// The library's file, beside `gin-tests`.
pub const FILE_NAME: &str = "gin-tests-plugin";

/// One of the program's processes.
struct Process {
    settings: Settings,
    nic: Arc<Nic>,
    /// Where no launcher has said, as under `mp.spawn`, it is the rank in the first communicator.
    rank: OnceLock<usize>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

impl Process {
    /// The first call settles the rank, as `presumed`, and starts what depends on it.
    fn rank_or(&self, presumed: usize) -> usize {
        *self.rank.get_or_init(|| {
            self.nic.seed(self.settings.seed ^ (presumed as u64) << 32);
            match self.settings.recorders.as_ref().map(|path| recorders::open(path, presumed)) {
                None => {}
                Some(Err(error)) => say(&format!("soft NIC: cannot record events: {error:#}")),
                Some(Ok(recorder)) => {
                    gin_nic::trace::install(recorder);
                    Entry { rank: presumed, note: Note::Recording }.send(&self.settings.journal);
                }
            }
            presumed
        })
    }
}

fn own_rank() -> usize {
    PROCESS.get().map_or(0, |process| process.rank_or(0))
}

fn tell_exec(note: Note) {
    if let Some(process) = PROCESS.get() {
        Entry { rank: own_rank(), note }.send(&process.settings.journal);
    }
}

pub fn note_communicator(communicator: Communicator) {
    if let Some(process) = PROCESS.get() {
        process.rank_or(communicator.rank);
    }
    tell_exec(Note::Communicator(communicator));
}

/// Runs when the library is loaded. If it fails, the NIC refuses to start.
pub fn start(gpus: Option<Gpus>) {
    if let Ok(Err(error)) = std::panic::catch_unwind(|| install(gpus)) {
        say(&format!("soft NIC: {error:#}"));
    }
}

fn install(gpus: Option<Gpus>) -> Result<()> {
    let (settings, place) = (Settings::inherited()?, Place::inherited());
    let spin = place.map_or(1, |place| place.ranks) <= settings.most_spinning_ranks;
    let behaviour = Behaviour { spin, ..settings.behaviour };
    let report = |finding: Violation| {
        // First, because writing to a closed pipe may end the program.
        tell_exec(Note::Finding(finding.clone()));
        say(&finding.to_string());
    };
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), gin_nic::core::new_token()?, behaviour, report);
    nic.observe(Box::new(|activity| tell_exec(Note::Nic(activity))));
    let process =
        PROCESS.get_or_init(|| Process { settings, nic: nic.clone(), rank: OnceLock::new() });
    if let Some(place) = place.filter(|place| !place.is_alone()) {
        process.rank_or(place.rank);
    }

    let gpu_memory = gpu_memory(gpus, &process.settings);
    if process.settings.kind == NicKind::SoftIb {
        gin_nic::verbs::install(move || {
            let subnet = Subnet::of_host(Listener::new(&nic)?, || own_rank() as u32)?;
            Ok(Setup {
                subnet,
                port: process.settings.port,
                gpu_memory,
                gpu_needs_flush: process.settings.flush_switch.as_ref().is_some_and(Switch::is_on),
                spares_host_memory: has_loaded_nccl()?,
            })
        });
    } else {
        gin_nic::plugin::install(nic, gpu_memory);
        if let Some(link) = Link::inherited() {
            gin_nic::plugin::install_gate(steering::gate(link, || own_rank() as u32));
        }
    }
    Ok(())
}

fn has_loaded_nccl() -> Result<bool> {
    let maps = procfs::process::Process::myself()?.maps()?;
    Ok(maps.iter().any(|map| {
        matches!(&map.pathname, MMapPath::Path(file) if file.to_string_lossy().contains("libnccl"))
    }))
}

fn gpu_memory(gpus: Option<Gpus>, settings: &'static Settings) -> GpuMemory {
    let start_server = Box::new(|index| Client::start(&settings.worker, index));
    let memory = Mutex::new(gpus.map(|gpus| ProgramMemory::new(gpus, start_server)));
    Box::new(move |address| {
        let unable = "this gin-tests was built without `--features cuda`, or found no driver";
        memory.lock().as_mut().context(unable)?.holding(address)
    })
}
