//! Compiling the kernel and the host calls against the headers of the library under test.

use std::path::PathBuf;
use std::{env, fs};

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

/// What the device code of GDAKI includes.
const DOCA_HEADER: &str = "doca_gpunetio/doca_gpunetio_device.h";
/// With an older toolkit NCCL's headers leave out every backend but the proxy, and say nothing.
const FIRST_CUDA_WITH_HARDWARE_BACKENDS: (u32, u32) = (12, 2);

impl Install {
    /// Leaves out the backends that cannot run on `nic`, which take most of the compiler's time.
    pub fn kernel(&self, compiler: &Compiler, architecture: &str, nic: NicKind) -> Result<PathBuf> {
        compiler.check_architecture(architecture)?;
        self.check_backends(compiler, nic)?;
        let defines: &[&str] = match (nic, self.vendor) {
            (_, Vendor::Nvidia) if self.lacks_doca() => &WITHOUT_NVIDIA_BACKENDS,
            (NicKind::System, _) => &[],
            (NicKind::SoftIb, Vendor::Nvidia) => &WITHOUT_OTHER_ADAPTERS,
            (NicKind::Soft, Vendor::Nvidia) => &WITHOUT_NVIDIA_BACKENDS,
            (_, Vendor::Amd) => &WITHOUT_AMD_BACKENDS,
        };
        let headers = Headers {
            defines,
            is_heavy: nic != NicKind::Soft && !self.lacks_doca(),
            ..self.headers()
        };
        compiler.kernel(architecture, Some(&headers)).with_context(|| self.failure())
    }

    pub fn host_calls(&self, compiler: &Compiler, architecture: &str) -> Result<PathBuf> {
        compiler.host_calls(architecture, &self.headers()).with_context(|| self.failure())
    }

    /// Fails if the library has taken a `backend` that its headers cannot build. A kernel without
    /// that backend would run the proxy's code on its queues.
    pub fn check_taken(&self, backend: Backend) -> Result<()> {
        ensure!(
            backend != Backend::GDAKI || !self.lacks_doca(),
            "NCCL took GDAKI, but {} lacks the DOCA headers that its device code needs, as the wheel of 2.28.7 does; use another copy, or test only the proxy with --backend proxy",
            self.include.display()
        );
        Ok(())
    }

    fn lacks_doca(&self) -> bool {
        let gdaki = self.include.join("nccl_device/gin/gdaki");
        let text = fs::read_to_string(gdaki.join("gin_gdaki.h")).unwrap_or_default();
        self.vendor == Vendor::Nvidia
            && text.contains(DOCA_HEADER)
            && !gdaki.join(DOCA_HEADER).exists()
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
