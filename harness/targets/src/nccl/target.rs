//! The library once a worker has loaded it.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gin_api::CommOptions;
use gin_api::engine::Job;
use gin_api::target::{Comm, Target};
use gin_device::{Device, Gpu};

use crate::nccl::install::Install;
use crate::nccl::{comm, library};

pub(crate) struct Nccl {
    library: Rc<library::Library>,
    gpu: Rc<Gpu>,
}

impl Nccl {
    /// `host_calls` and the kernels of `gpu` are compiled against `install`.
    pub fn load(install: &Install, host_calls: &Path, gpu: Gpu) -> Result<Self> {
        let library = library::Library::load(install, host_calls)?;
        Ok(Self { library: Rc::new(library), gpu: Rc::new(gpu) })
    }
}

impl Target for Nccl {
    fn connect(&self, job: Arc<dyn Job>, options: &CommOptions) -> Result<Box<dyn Comm>> {
        let (library, gpu) = (self.library.clone(), self.gpu.clone());
        Ok(Box::new(comm::Communicator::connect(library, gpu, job, options)?))
    }

    fn device_bytes(&self) -> Result<u64> {
        self.gpu.used_bytes()
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        self.gpu.time_copy(bytes)
    }
}
