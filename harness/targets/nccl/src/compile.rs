//! Compiling the kernel and the host calls against the headers of the library under test.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gin_device::{Compiler, Headers, Vendor};
use gin_provider::NicKind;

use crate::install::Install;
use crate::release::Release;

const WITHOUT_NVIDIA_BACKENDS: [&str; 3] =
    ["-DNCCL_GIN_GDAKI_ENABLE=0", "-DNCCL_GIN_GPI_ENABLE=0", "-DNCCL_GIN_EFA_GDA_ENABLE=0"];
const WITHOUT_OTHER_ADAPTERS: [&str; 2] =
    ["-DNCCL_GIN_GPI_ENABLE=0", "-DNCCL_GIN_EFA_GDA_ENABLE=0"];
const WITHOUT_AMD_BACKENDS: [&str; 2] =
    ["-DNCCL_GIN_ROCSHMEM_GDA_ENABLE=0", "-DNCCL_GIN_ANVIL_SDMA_ENABLE=0"];

impl Install {
    /// Leaves out the backends that cannot run on `nic`, which take most of the compiler's time.
    pub fn kernel(&self, compiler: &Compiler, architecture: &str, nic: NicKind) -> Result<PathBuf> {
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
