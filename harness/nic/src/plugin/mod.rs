//! The soft NIC as a network plugin of real NCCL.
//!
//! Whatever links this crate exports its tables and calls [`install`]. A worker names itself as the
//! plugin through `STATIC_PLUGIN`.

mod boundary;
mod contexts;
mod gin_v11_v12;
mod gin_v13;
mod group;
mod net_v11;
mod properties;
mod rma_v14;

use std::sync::{Arc, OnceLock};

use crate::core::{GpuMemory, Nic};
use crate::gate::Gate;
use anyhow::{Context, Result};

pub use gin_v11_v12::{ncclGinPlugin_v11, ncclGinPlugin_v12};
pub use gin_v13::ncclGinPlugin_v13;
pub use net_v11::ncclNetPlugin_v11;
pub use rma_v14::ncclRmaPlugin_v14;

struct Installed {
    nic: Arc<Nic>,
    gpu_memory: GpuMemory,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Gives the plugin its NIC and a way into GPU memory. Until then it refuses to start.
pub fn install(nic: Arc<Nic>, gpu_memory: GpuMemory) {
    INSTALLED.get_or_init(|| Installed { nic, gpu_memory });
}

static GATE: OnceLock<Arc<Gate>> = OnceLock::new();

/// Sends the one-sided requests of versions 13 and later through `gate`. It must come before NCCL starts.
pub fn install_gate(gate: Arc<Gate>) {
    GATE.get_or_init(|| gate);
}

fn gate() -> Option<&'static Gate> {
    GATE.get().map(Arc::as_ref)
}

fn installed() -> Result<&'static Installed> {
    INSTALLED.get().context("the soft NIC has not been installed")
}
