//! NVIDIA's NCCL as a target, and AMD's RCCL, which has the same interface.

mod comm;
mod compile;
mod conf;
mod install;
mod library;
mod release;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gin_api::Job;
use gin_api::target::{Comm, Target};
use gin_device::{Device, Gpu};

pub use conf::configured_variables;
pub use install::{Install, library_name};
pub use release::Release;

/// The defects of released NCCL, in the format of `--expect`.
pub const KNOWN_DEFECTS: &str = include_str!("../known-defects.toml");

/// The variables that can name a network plugin.
pub const PLUGIN_VARIABLES: [&str; 3] = ["NCCL_NET_PLUGIN", "NCCL_GIN_PLUGIN", "NCCL_RMA_PLUGIN"];

pub struct Nccl {
    library: Rc<library::Library>,
    gpu: Rc<Gpu>,
}

impl Nccl {
    /// `host_calls` and the kernel in `gpu` were compiled against `install`.
    pub fn load(install: &Install, host_calls: &Path, gpu: Gpu) -> Result<Self> {
        let library = library::Library::load(install, host_calls)?;
        Ok(Self { library: Rc::new(library), gpu: Rc::new(gpu) })
    }
}

impl Target for Nccl {
    fn connect(&self, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        Ok(Box::new(comm::Communicator::connect(self.library.clone(), self.gpu.clone(), &*job)?))
    }

    fn device_bytes(&self) -> Result<u64> {
        self.gpu.used_bytes()
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        self.gpu.time_copy(bytes)
    }
}
