//! Compiling the kernel and the host calls against the headers of the library under test.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gin_api::{Backend, number_in};
use gin_device::{Compiler, Headers, Vendor};
use gin_provider::{BACKEND_VARIABLE, NicKind};

use crate::conf;
use crate::install::Install;
use crate::release::Release;

const WITHOUT_NVIDIA_BACKENDS: [&str; 3] =
    ["-DNCCL_GIN_GDAKI_ENABLE=0", "-DNCCL_GIN_GPI_ENABLE=0", "-DNCCL_GIN_EFA_GDA_ENABLE=0"];
const WITHOUT_OTHER_ADAPTERS: [&str; 2] =
    ["-DNCCL_GIN_GPI_ENABLE=0", "-DNCCL_GIN_EFA_GDA_ENABLE=0"];
const WITHOUT_AMD_BACKENDS: [&str; 2] =
    ["-DNCCL_GIN_ROCSHMEM_GDA_ENABLE=0", "-DNCCL_GIN_ANVIL_SDMA_ENABLE=0"];

/// With an older toolkit NCCL's headers leave out every backend but the proxy, and say nothing.
const FIRST_CUDA_WITH_HARDWARE_BACKENDS: (u32, u32) = (12, 2);

impl Install {
    /// Leaves out the backends that cannot run on `nic`, which take most of the compiler's time.
    pub fn kernel(&self, compiler: &Compiler, architecture: &str, nic: NicKind) -> Result<PathBuf> {
        compiler.check_architecture(architecture)?;
        self.check_backends(compiler, nic)?;
        let defines: &[&str] = match (nic, self.vendor) {
            (NicKind::System, _) => &[],
            (NicKind::SoftIb, Vendor::Nvidia) => &WITHOUT_OTHER_ADAPTERS,
            (NicKind::Soft, Vendor::Nvidia) => &WITHOUT_NVIDIA_BACKENDS,
            (_, Vendor::Amd) => &WITHOUT_AMD_BACKENDS,
        };
        let headers = Headers { defines, is_heavy: nic != NicKind::Soft, ..self.headers() };
        compiler.kernel(architecture, Some(&headers)).with_context(|| self.failure())
    }

    pub fn host_calls(&self, compiler: &Compiler, architecture: &str) -> Result<PathBuf> {
        compiler.host_calls(architecture, &self.headers()).with_context(|| self.failure())
    }

    /// Fails if the library may take a backend that `compiler` would leave out of the kernel.
    fn check_backends(&self, compiler: &Compiler, nic: NicKind) -> Result<()> {
        let (first @ (first_major, first_minor), proxy) =
            (FIRST_CUDA_WITH_HARDWARE_BACKENDS, Backend::PROXY.0);
        let Some((major, minor)) = compiler.cuda_release()?.filter(|it| *it < first) else {
            return Ok(());
        };
        let configured = conf::read(self.vendor, self.release).variables.remove(BACKEND_VARIABLE);
        let asked = env::var(BACKEND_VARIABLE).ok().or(configured).and_then(|it| number_in(&it));
        ensure!(
            nic == NicKind::Soft || asked == Some(proxy.into()),
            "{} is of CUDA {major}.{minor}, and NCCL's hardware backends, such as GDAKI, need CUDA {first_major}.{first_minor}; name a newer toolkit in CUDA_HOME, or test only the proxy with {BACKEND_VARIABLE}={proxy}",
            compiler.path.display()
        );
        Ok(())
    }

    fn headers(&self) -> Headers {
        let device = ["nccl_device.h", "nccl_device"].map(|name| self.include.join(name));
        Headers {
            name: format!("{}-{}", self.name().to_lowercase(), self.release),
            include: self.search_path(),
            contents: [self.header.clone()].into_iter().chain(device).collect(),
            defines: &[],
            is_heavy: false,
        }
    }

    fn failure(&self) -> String {
        let (name, release, newest) = (self.name(), self.release, Release::NEWEST_KNOWN);
        let newer = format!(", which is newer than {newest}, the newest that this suite knows");
        let newer = if release > newest { &newer } else { "" };
        format!("the kernels do not compile against {name} {release}{newer}")
    }
}
