//! What a worker hands to the target that it loads.

use std::sync::Arc;

use anyhow::Result;
use gin_api::engine::Job;
use gin_api::target::Notes;
use gin_device::{Builder, Driver, Gpu, Host};
use gin_nic::core::{GpuMemory, Nic};
use gin_nic::verbs::Port;

use crate::offer::NicKind;

pub struct WorkerHardware {
    pub device: WorkerDevice,
    pub nic_kind: NicKind,
    /// It matters only on the software adapter.
    pub port: Port,
    /// `None` on the system NIC.
    pub nic: Option<Arc<Nic>>,
    pub job: Arc<dyn Job>,
}

pub enum WorkerDevice {
    Host(Host),
    Gpu(Box<GpuSlot>),
}

/// A GPU that the target has yet to open.
pub struct GpuSlot {
    pub driver: Arc<dyn Driver>,
    /// From [`crate::Provider::builder`].
    pub builder: Builder,
    pub notes: Notes,
    /// For a [`gin_device::Detour`]. Nothing is started for it until it is called.
    pub way_round: GpuMemory,
}

impl GpuSlot {
    pub fn open(&self, job: &Arc<dyn Job>) -> Result<Gpu> {
        let images = gin_device::BuiltImages { builder: self.builder.clone(), job: job.clone() };
        Gpu::open(self.driver.clone(), Box::new(images), self.notes)
    }
}
