//! What a worker hands to the target that it loads.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use gin_api::Job;
use gin_api::target::Notes;
use gin_device::{Compiler, Driver, Gpu, Host};
use gin_softnic::Nic;

use crate::NicKind;

pub struct WorkerHardware {
    pub device: WorkerDevice,
    pub nic_kind: NicKind,
    /// `None` on the system NIC.
    pub nic: Option<Arc<Nic>>,
    pub job: Arc<dyn Job>,
}

pub enum WorkerDevice {
    Host(Host),
    Gpu(GpuSlot),
}

/// A GPU that has no kernel yet.
pub struct GpuSlot {
    pub driver: Arc<dyn Driver>,
    pub compiler: Compiler,
    pub architecture: String,
    /// A worker that only asks the library for a devComm need not wait for the compiler.
    pub with_kernel: bool,
    pub notes: Notes,
}

impl GpuSlot {
    /// Opens the GPU, with the kernel that `compile` makes for its compiler and architecture.
    pub fn open(&self, compile: impl FnOnce(&Compiler, &str) -> Result<PathBuf>) -> Result<Gpu> {
        let kernel = self.with_kernel.then(|| compile(&self.compiler, &self.architecture));
        Gpu::open(self.driver.clone(), kernel.transpose()?.as_deref(), self.notes)
    }
}
