//! The compiled kernels that a GPU has loaded, and where it gets more.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context, Result};
use gin_api::Backend;
use gin_api::engine::Job;
use gin_kernels::{DeviceCode, KERNEL_NAME};

use crate::{Builder, Driver};

/// A source of compiled code.
pub trait Images {
    /// Compiles any amount of `code`, side by side.
    fn compile(&self, backend: Backend, code: &[DeviceCode]) -> Result<()>;

    /// What a driver loads in order to run `code`, which is one kernel or some families, and all the
    /// code that is in it.
    fn image(&self, backend: Backend, code: &[DeviceCode]) -> Result<(Vec<u8>, Vec<DeviceCode>)>;

    /// Hears of each kernel that the driver has loaded, by its handle, before that first runs.
    fn loaded(&self, _kernel: usize) -> Result<()> {
        Ok(())
    }
}

/// Code that is compiled when it is asked for. The job hears of the compiler's progress.
pub struct BuiltImages {
    pub builder: Builder,
    pub job: Arc<dyn Job>,
}

impl Images for BuiltImages {
    fn compile(&self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        self.builder.compile(backend, code, &|done, total| self.job.compiling(done, total))
    }

    fn image(&self, backend: Backend, code: &[DeviceCode]) -> Result<(Vec<u8>, Vec<DeviceCode>)> {
        let (path, holds) = self.builder.image(backend, code)?;
        Ok((std::fs::read(path)?, holds))
    }
}

struct Loaded {
    backend: Backend,
    holds: Vec<DeviceCode>,
    kernel: usize,
}

pub(crate) struct Kernels {
    pub images: Box<dyn Images>,
    loaded: RefCell<Vec<Loaded>>,
}

impl Kernels {
    pub fn new(images: Box<dyn Images>) -> Self {
        Self { images, loaded: RefCell::default() }
    }

    /// The driver's handle of a kernel that can run `code`.
    pub fn running(
        &self,
        driver: &dyn Driver,
        backend: Backend,
        code: &[DeviceCode],
    ) -> Result<usize> {
        let mut loaded = self.loaded.borrow_mut();
        let serves =
            |it: &&Loaded| it.backend == backend && code.iter().all(|part| it.holds.contains(part));
        if let Some(loaded) = loaded.iter().find(serves) {
            return Ok(loaded.kernel);
        }
        self.images.compile(backend, code)?;
        let (image, holds) = self.images.image(backend, code)?;
        let symbol = code.iter().find_map(|it| it.kernel()).map_or(KERNEL_NAME, |it| it.symbol);
        let kernel = driver.load(&image, symbol).context("the driver cannot load the kernel")?;
        self.images.loaded(kernel)?;
        loaded.push(Loaded { backend, holds, kernel });
        Ok(kernel)
    }
}
