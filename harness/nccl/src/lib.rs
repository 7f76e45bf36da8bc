//! NVIDIA's NCCL as a target.

mod cache;
mod comm;
mod compile;
mod conf;
mod install;
mod library;
mod release;

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use gin_api::Job;
use gin_api::target::{Comm, Gpu, Target};

pub use compile::{Build, find_nvcc};
pub use conf::configured_variables;
pub use install::Install;
pub use release::Release;

/// The defects of released NCCL, in the format of `--expect`.
pub const KNOWN_DEFECTS: &str = include_str!("../known-defects.toml");

pub struct Nccl {
    library: Rc<library::Library>,
    gpu: Rc<dyn Gpu>,
}

impl Nccl {
    /// Compiles the kernel if it is not cached, and loads it and the library.
    pub fn load(build: &Build, mut gpu: impl Gpu + 'static) -> Result<Self> {
        let compiled = build.compile(gpu.architecture())?;
        gpu.load(&std::fs::read(&compiled.kernel)?)?;
        let library = library::Library::load(&build.install, &compiled.host_calls)?;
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
}
