//! The soft NIC inside someone else's program, which `gin-tests exec` has started.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gin_provider::NicKind;
use gin_softnic::{Behaviour, Listener, Nic};
use gin_verbs::{Setup, Subnet};
use gin_worker::BlackBox;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use crate::gpu_memory::Gpus;
use crate::gpu_memory::ProgramMemory;

/// The library's file, beside `gin-tests`.
pub const FILE_NAME: &str = "gin-tests-plugin";
/// Holds the [`Settings`], as JSON.
pub(crate) const VARIABLE: &str = "GIN_TESTS_NIC";

#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub kind: NicKind,
    pub rank: usize,
    pub behaviour: Behaviour,
    pub seed: u64,
    /// Where events go, if they are wanted.
    pub black_box: Option<String>,
    /// The CUDA worker's executable.
    pub worker: PathBuf,
}

/// Runs when the library is loaded. If it fails, the NIC refuses to start.
pub fn start(gpus: Option<Gpus>) {
    if let Ok(Err(error)) = std::panic::catch_unwind(|| install(gpus)) {
        eprintln!("soft NIC: {error:#}");
    }
}

fn install(gpus: Option<Gpus>) -> Result<()> {
    let settings = std::env::var(VARIABLE).context("start the program through `gin-tests exec`")?;
    let Settings { kind, rank, behaviour, seed, black_box, worker } =
        serde_json::from_str(&settings)?;
    if let Some(path) = black_box {
        gin_trace::install(Box::leak(Box::new(BlackBox::open(&path)?)).recorder());
    }
    let report = |refusal| eprintln!("{refusal}");
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), gin_softnic::new_token()?, behaviour, report);
    nic.seed(seed);
    let program_memory = Mutex::new(gpus.map(|gpus| ProgramMemory::new(gpus, worker)));
    let memory = move |address| {
        let unable = "this gin-tests was built without `--features cuda`, or found no driver";
        program_memory.lock().as_mut().context(unable)?.holding(address)
    };
    let gpu_memory = Box::new(memory);
    if kind == NicKind::SoftIb {
        gin_verbs::install(move || {
            let subnet = Subnet::of_host(Listener::new(&nic)?, rank)?;
            let spares_host_memory =
                std::fs::read_to_string("/proc/self/maps")?.contains("libnccl");
            Ok(Setup { subnet, gpu_memory, spares_host_memory })
        });
    } else {
        gin_nccl_plugin::install(nic, gpu_memory);
    }
    Ok(())
}
