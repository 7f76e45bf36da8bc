//! What the compiler needs to know of the library under test.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, ensure};
use gin_api::{Backend, number_in};
use gin_device::{BackendHeaders, Builder, Compiler, Headers, Vendor};
use gin_provider::{BACKEND_VARIABLE, NicKind};

use crate::conf;
use crate::install::Install;
use crate::release::Release;

/// The number of each of NCCL's backends, and its name in the headers' macros and files.
const NVIDIA_BACKENDS: [(i32, &str); 4] = [(2, "proxy"), (3, "gdaki"), (4, "gpi"), (5, "efa_gda")];
/// Few systems have these, and they double a kernel's compile time.
const RARE_BACKENDS: [&str; 2] = ["gpi", "efa_gda"];
const AMD_HARDWARE_BACKENDS: [&str; 2] = ["rocshmem_gda", "anvil_sdma"];
/// The headers that hold the calls which all backends share, and the barriers.
const SHARED_HEADERS: [&str; 4] = ["gin", "gin_barrier", "lsa_barrier", "barrier"];

/// What the device code of GDAKI includes.
const DOCA_HEADER: &str = "doca_gpunetio/doca_gpunetio_device.h";
/// With an older toolkit NCCL's headers leave out every backend but the proxy, and say nothing.
const FIRST_CUDA_WITH_HARDWARE_BACKENDS: (u32, u32) = (12, 2);

fn leaving_out(backends: &[&str], except: &str) -> Vec<String> {
    let define = |name: &&str| format!("-DNCCL_GIN_{}_ENABLE=0", name.to_uppercase());
    backends.iter().filter(|name| **name != except).map(define).collect()
}

impl Install {
    pub fn builder(
        &self,
        compiler: &Compiler,
        architecture: &str,
        nic: NicKind,
    ) -> Result<Builder> {
        let builder = Builder::new(compiler, architecture, Some(self.headers(nic)))?;
        self.check_backends(compiler, nic).map(|()| builder)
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

    fn headers(&self, nic: NicKind) -> Headers {
        let device = ["nccl_device.h", "nccl_device"].map(|name| self.include.join(name));
        let (left_out, backends): (&[&str], _) = match self.vendor {
            // They need rocSHMEM, which a system without their hardware may well lack.
            Vendor::Amd => {
                let left_out: &[&str] = if nic.is_soft() { &AMD_HARDWARE_BACKENDS } else { &[] };
                let proxy = self.backend_headers("proxy", &AMD_HARDWARE_BACKENDS, left_out);
                (left_out, [(Backend::PROXY.0, proxy)].into())
            }
            Vendor::Nvidia => {
                let left_out: &[&str] = if self.lacks_doca() { &["gdaki"] } else { &[] };
                let (all, unused) =
                    (NVIDIA_BACKENDS.map(|it| it.1), [left_out, &RARE_BACKENDS].concat());
                (
                    left_out,
                    NVIDIA_BACKENDS
                        .map(|(number, name)| (number, self.backend_headers(name, &all, &unused)))
                        .into(),
                )
            }
        };
        Headers {
            name: format!("{}-{}", self.name().to_lowercase(), self.release),
            include: self.search_path(),
            contents: [self.header.clone()].into_iter().chain(device).collect(),
            defines: leaving_out(left_out, ""),
            backends,
            incomplete: Vec::from_iter(self.lacks_doca().then_some(Backend::GDAKI.0)),
            failure: self.failure(),
        }
    }

    /// The `unused` backends are left out even of cases' own kernels, unless this is one of them.
    fn backend_headers(&self, name: &str, all: &[&str], unused: &[&str]) -> BackendHeaders {
        let shared = SHARED_HEADERS.map(|it| format!("nccl_device/impl/{it}__funcs.h"));
        let files = shared.into_iter().chain([format!("nccl_device/gin/{name}/gin_{name}.h")]);
        BackendHeaders {
            alone: leaving_out(all, name),
            among_others: leaving_out(unused, name),
            files: files.map(PathBuf::from).filter(|it| self.include.join(it).is_file()).collect(),
        }
    }

    fn failure(&self) -> String {
        let (name, release, newest) = (self.name(), self.release, Release::NEWEST_KNOWN);
        let newer = format!(", which is newer than {newest}, the newest that this suite knows");
        let newer = if release > newest { &newer } else { "" };
        format!("the kernels do not compile against {name} {release}{newer}")
    }
}
