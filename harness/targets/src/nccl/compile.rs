//! What the compiler needs to know of the library under test.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use gin_api::{Backend, number_in};
use gin_device::{BackendHeaders, Builder, Compiler, Headers, Vendor};
use gin_provider::NicKind;

use crate::nccl::conf;
use crate::nccl::install::Install;
use crate::nccl::known_variables::BACKEND_VARIABLE;
use crate::nccl::rccl::RcclBackend;
use crate::nccl::release::Release;

/// The number of each of NCCL's backends, and its name in the headers' macros and files.
const NVIDIA_BACKENDS: [(i32, &str); 4] = [(2, "proxy"), (3, "gdaki"), (4, "gpi"), (5, "efa_gda")];
/// Few systems have these, and they double a kernel's compile time.
const RARE_BACKENDS: [&str; 2] = ["gpi", "efa_gda"];
/// What RCCL's hardware backends are compiled under: the first in earlier headers, the second in later.
const ROCSHMEM_DEFINES: [&str; 2] = ["-DENABLE_ROCSHMEM", "-DENABLE_ROCSHMEM_GIN"];
/// The headers that hold the calls which all backends share, and the barriers.
const SHARED_HEADERS: [&str; 4] = ["gin", "gin_barrier", "lsa_barrier", "barrier"];

/// What the device code of GDAKI includes.
const DOCA_HEADER: &str = "doca_gpunetio/doca_gpunetio_device.h";
/// The part of that in which the GPU rings the doorbell.
const DOORBELL_HEADER: &str = "doca_gpunetio/device/doca_gpunetio_dev_verbs_qp.cuh";
/// With an older toolkit NCCL's headers leave out every backend but the proxy, and say nothing.
const FIRST_CUDA_WITH_HARDWARE_BACKENDS: (u32, u32) = (12, 2);

fn leaving_out(backends: &[&str], except: &str) -> Vec<String> {
    let define = |name: &&str| format!("-DNCCL_GIN_{}_ENABLE=0", name.to_uppercase());
    backends.iter().filter(|name| **name != except).map(define).collect()
}

fn folder_of(backend: &str) -> PathBuf {
    format!("nccl_device/gin/{backend}").into()
}

impl Install {
    pub fn builder(
        &self,
        compiler: &Compiler,
        architecture: &str,
        nic: NicKind,
    ) -> Result<Builder> {
        let builder = Builder::new(compiler, architecture, Some(self.headers(compiler)?))?;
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
        let taken = self.rccl_backends().into_iter().find(|it| it.number == backend.0);
        match taken.and_then(|it| it.objection_to_building().map(|why| (it.name(), why))) {
            Some((name, why)) => {
                bail!("RCCL took {name}, but {why}; test only the proxy with --backend proxy")
            }
            None => Ok(()),
        }
    }

    /// Why `compiler` cannot build GDAKI's device code from these headers, if it cannot.
    pub fn obstacle_to_gdaki(&self, compiler: &Compiler) -> Option<String> {
        if self.lacks_doca() {
            return Some(format!(
                "{} lacks the DOCA headers that GDAKI needs",
                self.include.display()
            ));
        }
        let first @ (major, minor) = FIRST_CUDA_WITH_HARDWARE_BACKENDS;
        let is_old = compiler.cuda_release().ok()?.is_some_and(|release| release < first);
        is_old.then(|| {
            format!("GDAKI needs CUDA {major}.{minor}, and {} is older", compiler.path.display())
        })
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

    fn headers(&self, compiler: &Compiler) -> Result<Headers> {
        let device = ["nccl_device.h", "nccl_device"].map(|name| self.include.join(name));
        let with_backends = match self.vendor {
            Vendor::Nvidia => self.nccl_headers(),
            Vendor::Amd => self.rccl_headers(compiler)?,
        };
        Ok(Headers {
            name: format!("{}-{}", self.name().to_lowercase(), self.release),
            include: self.search_path(),
            contents: [self.header.clone()].into_iter().chain(device).collect(),
            failure: self.failure(),
            ..with_backends
        })
    }

    fn nccl_headers(&self) -> Headers {
        let left_out: &[&str] = if self.lacks_doca() { &["gdaki"] } else { &[] };
        // The unused ones are left out even of cases' own kernels, unless they are for one of them.
        let (all, unused) = (NVIDIA_BACKENDS.map(|it| it.1), [left_out, &RARE_BACKENDS].concat());
        let of_backend = |name| BackendHeaders {
            alone: leaving_out(&all, name),
            among_others: leaving_out(&unused, name),
            doorbell_file: Some(format!("nccl_device/gin/{name}/{DOORBELL_HEADER}").into())
                .filter(|file| self.include.join(file).is_file()),
            files: self.files_of(name),
            folder: folder_of(name),
        };
        Headers {
            defines: leaving_out(left_out, ""),
            backends: NVIDIA_BACKENDS.map(|(number, name)| (number, of_backend(name))).into(),
            incomplete: Vec::from_iter(self.lacks_doca().then_some(Backend::GDAKI.0)),
            ..Headers::default()
        }
    }

    /// A hardware backend needs parts of rocSHMEM, so only its own kernels have it.
    fn rccl_headers(&self, compiler: &Compiler) -> Result<Headers> {
        // Without ROCM_VERSION, RCCL's coops wait for the whole block even if they have one thread.
        let (major, minor) = compiler.hip_release()?.with_context(|| {
            format!("{} --version does not tell HIP's version", compiler.path.display())
        })?;
        let version = format!("-DROCM_VERSION={}", major * 10000 + minor * 100);
        let all = self.rccl_backends();
        let defines = |wanted: &[&str]| {
            let is_wanted = |it: &&RcclBackend| wanted.contains(&it.identifier.as_str());
            let switch = |it| {
                let is_on = u8::from(is_wanted(&it));
                format!("-DNCCL_GIN_{}_ENABLE={is_on}", it.identifier.to_uppercase())
            };
            let has_hardware = all.iter().filter(is_wanted).any(|it| !it.is_proxy());
            let rocshmem = ROCSHMEM_DEFINES.into_iter().filter(|_| has_hardware).map(String::from);
            [version.clone()].into_iter().chain(rocshmem).chain(all.iter().map(switch)).collect()
        };
        let of_backend = |name: &str| BackendHeaders {
            alone: defines(&[name]),
            among_others: defines(&[name, "proxy"]),
            doorbell_file: None,
            files: self.files_of(name),
            folder: folder_of(name),
        };
        let incomplete = all.iter().filter(|it| it.objection_to_building().is_some());
        Ok(Headers {
            defines: defines(&["proxy"]),
            backends: all.iter().map(|it| (it.number, of_backend(&it.identifier))).collect(),
            incomplete: incomplete.map(|it| it.number).collect(),
            ..Headers::default()
        })
    }

    /// The headers that hold the calls of the backend `name`.
    fn files_of(&self, name: &str) -> Vec<PathBuf> {
        let shared = SHARED_HEADERS.map(|it| format!("nccl_device/impl/{it}__funcs.h"));
        let files = shared.into_iter().chain([format!("nccl_device/gin/{name}/gin_{name}.h")]);
        files.map(PathBuf::from).filter(|it| self.include.join(it).is_file()).collect()
    }

    fn failure(&self) -> String {
        let (name, release, newest) = (self.name(), self.release, Release::NEWEST_KNOWN);
        let newer = format!(", which is newer than {newest}, the newest that this suite knows");
        let newer = if release > newest { &newer } else { "" };
        format!("the kernels do not compile against {name} {release}{newer}")
    }
}
