//! Compiling device code for a GPU, against a library's headers or the reference's.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result};
use gin_api::{Api, Backend};
use gin_kernels::{
    DeviceCode, Family, HOST_CALLS_FILE, INTERPRETER_FILE, Kernel, PROBE_FILE, SOURCES,
    WHOLE_INTERPRETER_FILE,
};
use sha2::{Digest, Sha256};

use crate::cache::Cache;
use crate::headers::write_new;
use crate::{BackendHeaders, Compiler, Edit, Headers, Vendor, in_parallel};

/// The variables through which a user changes what the compilers make.
const FLAG_VARIABLES: [&str; 4] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "HIPCC_COMPILE_FLAGS_APPEND"];
/// The file of a build that is written for it.
const GENERATED: &str = "generated.cu";
/// Where a build has its changed copy of the headers. [`Builder::lines`] gives paths that start so.
pub const EDITED_HEADERS: &str = "edited";
/// What a block of `MAX_THREADS` can have. A family is compiled without seeing the kernel's bound.
const MOST_REGISTERS: u32 = 128;
/// Volta.
const OLDEST_WITH_GIN: u32 = 70;

#[derive(Clone)]
pub struct Builder {
    compiler: Compiler,
    architecture: String,
    /// `None` for the reference's.
    headers: Option<Arc<Headers>>,
    edit: Option<Edit>,
    /// Of everything that all its builds share.
    digest: Sha256,
}

/// One run of the compiler.
#[derive(Default)]
struct Build {
    /// Of the file that it makes.
    name: String,
    flags: String,
    /// The files that it needs beside [`SOURCES`], with their text.
    files: Vec<(&'static str, String)>,
    /// The products of other builds.
    objects: Vec<PathBuf>,
    /// Whether it gets the device library, if there is one.
    links_library: bool,
    edit: Option<Edit>,
}

impl Builder {
    pub fn new(compiler: &Compiler, architecture: &str, headers: Option<Headers>) -> Result<Self> {
        compiler.check_architecture(architecture)?;
        Self::unchecked(compiler, architecture, headers)
    }

    fn unchecked(
        compiler: &Compiler,
        architecture: &str,
        headers: Option<Headers>,
    ) -> Result<Self> {
        let mut digest = Sha256::new();
        digest.update(format!("{} {} {SOURCES:?}", compiler.version()?, env::consts::ARCH));
        digest.update(format!("{:?}", FLAG_VARIABLES.map(env::var_os)));
        // The headers' contents count, because a developer's build keeps its version as they change.
        headers.iter().try_for_each(|headers| headers.add_to(&mut digest))?;
        let (compiler, architecture) = (compiler.clone(), architecture.into());
        Ok(Self { compiler, architecture, headers: headers.map(Arc::new), edit: None, digest })
    }

    pub fn headers(&self) -> Option<&Headers> {
        self.headers.as_deref()
    }

    fn device_library(&self) -> Option<&Path> {
        self.headers()?.device_library.as_deref()
    }

    /// Whether the headers have all that the backend's code needs.
    pub fn can_build(&self, backend: Backend) -> bool {
        self.headers().is_none_or(|headers| !headers.incomplete.contains(&backend.0))
    }

    /// One that compiles cases' kernels against a changed copy of the headers, and only for the backend
    /// in use. Of the interpreter it changes only the families that the edit names.
    pub fn with_edit(&self, edit: Edit) -> Self {
        Self { edit: Some(edit), ..self.clone() }
    }

    /// Compiles whatever of `code` is not in the cache. `progress` is as for [`in_parallel`], and hears
    /// nothing if all is there.
    pub fn compile(
        &self,
        backend: Backend,
        code: &[DeviceCode],
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<()> {
        let families = self.families(backend, code)?;
        let mut builds =
            if families.is_empty() { Vec::new() } else { self.parts(backend, &families) };
        // hipcc's one part takes nearly as long as all the kernels together.
        let front = if self.compiler.vendor == Vendor::Amd { builds.len() } else { 0 };
        for kernel in code.iter().filter_map(|it| it.kernel()) {
            // A barrier is many calls in one. Started last, it would leave the other CPUs idle.
            let is_slow = kernel.parameters.iter().any(|(kind, _)| *kind == "Barrier");
            builds.insert(
                if is_slow { front } else { builds.len() },
                self.of_kernel(backend, kernel),
            );
        }
        let cache = Cache::of_user()?;
        let mut seen = HashSet::new();
        builds.retain(|build| seen.insert(self.key(build)) && !cache.has(&self.key(build)));
        if builds.is_empty() {
            return Ok(());
        }
        let total = builds.len() + 1;
        progress(0, total);
        in_parallel(&builds, &|done, _| progress(done, total), |build| self.make(build))?;
        if !families.is_empty() {
            self.link(backend, &families)?;
        }
        progress(total, total);
        Ok(())
    }

    /// The file to load in order to run `code`, which is one kernel or some families, and all that
    /// the file holds.
    pub fn image(
        &self,
        backend: Backend,
        code: &[DeviceCode],
    ) -> Result<(PathBuf, Vec<DeviceCode>)> {
        if let [DeviceCode::Kernel(kernel)] = code {
            return Ok((self.make(&self.of_kernel(backend, kernel))?, code.into()));
        }
        let families = self.families(backend, code)?;
        Ok((self.link(backend, &families)?, families.into_iter().map(DeviceCode::Family).collect()))
    }

    pub fn has_lines(&self) -> bool {
        self.compiler.vendor == Vendor::Nvidia && self.device_library().is_none()
    }

    /// What the compiler makes of this code alone.
    pub fn machine_code(&self, backend: Backend, code: DeviceCode) -> Result<Vec<u8>> {
        Ok(fs::read(self.make(&self.of_code(backend, code))?)?)
    }

    /// The code's PTX, which says for each instruction the lines of source that it came from.
    pub fn lines(&self, backend: Backend, code: DeviceCode) -> Result<String> {
        let mut build = self.of_code(backend, code);
        build.name = "kernels.ptx".into();
        build.flags = build.flags.replace("-cubin", "-ptx -lineinfo");
        Ok(fs::read_to_string(self.make(&build)?)?)
    }

    /// The shared library of the host calls whose structs change between releases.
    pub fn host_calls(&self) -> Result<PathBuf> {
        let flags = match self.compiler.vendor {
            Vendor::Nvidia => "-cudart=none -Xcompiler=-fPIC".into(),
            // hipcc reads the device's side of the headers too.
            Vendor::Amd => {
                let defines = self.headers().map(|it| it.defines.join(" ")).unwrap_or_default();
                format!("-fPIC --offload-arch={} {defines}", self.architecture)
            }
        };
        let flags = format!("-shared {flags} {HOST_CALLS_FILE}");
        self.make(&Build { name: "host_calls.so".into(), flags, ..Build::default() })
    }

    /// The callbacks that `check` patches into a program's kernels, for whichever GPU it turns out to use.
    pub fn probe_callbacks(compiler: &Compiler) -> Result<PathBuf> {
        let mut flags = format!("-fatbin --compile-as-tools-patch --threads 0 {PROBE_FILE}");
        for number in compiler.generations()?.into_iter().filter(|&it| it >= OLDEST_WITH_GIN) {
            flags += &format!(" -gencode=arch=compute_{number},code=sm_{number}");
        }
        let build = Build { name: "callbacks.bin".into(), flags, ..Build::default() };
        Self::unchecked(compiler, "", None)?.make(&build)
    }

    /// Takes the interpreter and `kernels` as far as the compiler's front end, with every backend.
    pub fn check_syntax(&self, kernels: &[&'static Kernel]) -> Result<()> {
        let (of_gin, of_shmem): (Vec<_>, Vec<_>) =
            kernels.iter().partition(|it| it.api == Api::Gin);
        if self.device_library().is_none() {
            self.check_syntax_with(
                &[WHOLE_INTERPRETER_FILE, "case_kernel.h", "uneven.h"],
                &of_gin,
            )?;
        }
        if of_shmem.is_empty() {
            Ok(())
        } else {
            self.check_syntax_with(&["shmem_kernel.h"], &of_shmem)
        }
    }

    /// The files of `shared` come first.
    fn check_syntax_with(&self, shared: &[&str], kernels: &[&'static Kernel]) -> Result<()> {
        let mut files: Vec<_> = kernels.iter().map(|it| (it.file, it.source.to_owned())).collect();
        files.sort();
        files.dedup();
        let include = |(number, (file, _)): (usize, &(_, _))| {
            format!("namespace file{number} {{\n#include \"{file}\"\n}}\n")
        };
        let includes: String = files.iter().enumerate().map(include).collect();
        let shared = shared.iter().map(|it| format!("#include \"{it}\"\n"));
        files.push((GENERATED, String::from_iter(shared) + &includes));
        let only_syntax = match self.compiler.vendor {
            Vendor::Nvidia => "-fdevice-syntax-only",
            Vendor::Amd => "-O0",
        };
        let flags = format!(
            "{} {only_syntax} -Idevice {GENERATED}",
            self.flags(Backend::NONE, |it| &it.alone)
        );
        self.make(&Build { name: "syntax.bin".into(), flags, files, ..Build::default() }).map(drop)
    }

    /// `which` picks the backend's defines. One that the headers do not list gets all that they can build.
    fn flags(&self, backend: Backend, which: fn(&BackendHeaders) -> &Vec<String>) -> String {
        let architecture = &self.architecture;
        let defines = self.headers().map_or("-Ireference".into(), |headers| {
            headers.backends.get(&backend.0).map_or(&headers.defines, which).join(" ")
        });
        match self.compiler.vendor {
            Vendor::Nvidia => {
                format!("-cubin -arch={architecture} --expt-relaxed-constexpr {defines}")
            }
            Vendor::Amd => format!("--genco -O3 --offload-arch={architecture} {defines}"),
        }
    }

    fn of_code(&self, backend: Backend, code: DeviceCode) -> Build {
        match code {
            DeviceCode::Kernel(kernel) => self.of_kernel(backend, kernel),
            DeviceCode::Family(family) => self.of_family(backend, family),
        }
    }

    /// The edit as a build has it, whose key must not depend on which other builds get it.
    fn change(&self) -> Option<Edit> {
        self.edit.clone().map(|edit| Edit { families: Vec::new(), ..edit })
    }

    /// Like a user's program, a case's kernel chooses among the backends as it runs.
    fn of_kernel(&self, backend: Backend, kernel: &Kernel) -> Build {
        let Kernel { file, source, entry, batch, .. } = *kernel;
        let (entries, flags) = match &self.edit {
            Some(_) => {
                (entry, format!("-I{EDITED_HEADERS} {}", self.flags(backend, |it| &it.alone)))
            }
            None => (batch, self.flags(backend, |it| &it.among_others)),
        };
        let files =
            vec![(file, source.into()), (GENERATED, format!("#include \"{file}\"\n{entries}"))];
        let mut flags = format!("{flags} -Idevice {GENERATED}");
        if self.device_library().is_some() {
            flags += &format!(" -rdc=true -dlink -maxrregcount={MOST_REGISTERS}");
        }
        Build {
            links_library: true,
            name: "kernels.bin".into(),
            flags,
            files,
            edit: self.change(),
            ..Build::default()
        }
    }

    /// A part of the interpreter, whose whole source is `text`.
    fn of_object(&self, backend: Backend, name: &str, text: String) -> Build {
        let flags = self.flags(backend, |it| &it.alone);
        let flags = format!("{flags} -rdc=true -maxrregcount={MOST_REGISTERS} {GENERATED}");
        Build {
            name: format!("{name}.cubin"),
            flags,
            files: vec![(GENERATED, text)],
            ..Build::default()
        }
    }

    fn of_family(&self, backend: Backend, family: Family) -> Build {
        let files = family.handlers().iter().map(|it| format!("interpreter/{it}.cu"));
        let files = files.chain((family == Family::BASIC).then(|| INTERPRETER_FILE.into()));
        let text = files.map(|it| format!("#include \"{it}\"\n")).collect();
        let build = self.of_object(backend, family.name(), text);
        if !self.edit.iter().flat_map(|edit| &edit.families).any(|it| it == family.name()) {
            return build;
        }
        Build { flags: format!("-I{EDITED_HEADERS} {}", build.flags), edit: self.change(), ..build }
    }

    /// Those of `code`, and those that are in the cache, so that runs come to share one image.
    fn families(&self, backend: Backend, code: &[DeviceCode]) -> Result<Vec<Family>> {
        if code.iter().all(|it| it.kernel().is_some()) {
            return Ok(Vec::new());
        }
        let cache = Cache::of_user()?;
        let is_linked = |family: &Family| {
            self.compiler.vendor == Vendor::Amd
                || *family == Family::BASIC
                || code.contains(&DeviceCode::Family(*family))
                || cache.has(&self.key(&self.of_family(backend, *family)))
        };
        Ok(Family::all().filter(is_linked).collect())
    }

    /// The builds that make an interpreter with `families`. hipcc gains nothing from parts, because it
    /// generates code only when it links.
    fn parts(&self, backend: Backend, families: &[Family]) -> Vec<Build> {
        if self.compiler.vendor == Vendor::Amd {
            let flags = format!("{} {WHOLE_INTERPRETER_FILE}", self.flags(backend, |it| &it.alone));
            return vec![Build { name: "script.bin".into(), flags, ..Build::default() }];
        }
        let absent =
            Family::all().filter(|family| !families.contains(family)).flat_map(Family::handlers);
        let stand_ins: String = absent
            .map(|it| format!("__device__ void {it}_handler(const Call&) {{ __trap(); }}\n"))
            .collect();
        let stand_ins = (!stand_ins.is_empty())
            .then(|| self.of_object(backend, "absent", format!("struct Call;\n{stand_ins}")));
        families.iter().map(|family| self.of_family(backend, *family)).chain(stand_ins).collect()
    }

    fn link(&self, backend: Backend, families: &[Family]) -> Result<PathBuf> {
        let parts = self.parts(backend, families);
        if let [whole] = &parts[..] {
            return self.make(whole);
        }
        let cache = Cache::of_user()?;
        let objects =
            parts.iter().map(|part| cache.path(&self.key(part)).join(&part.name)).collect();
        let flags = format!("-dlink -cubin -arch={}", self.architecture);
        let link = Build { name: "script.bin".into(), flags, objects, ..Build::default() };
        // The parts are checked only if they are going to be read.
        if !cache.is_whole(&self.key(&link), &link.name) {
            parts.iter().try_for_each(|part| self.make(part).map(drop))?;
        }
        self.make(&link)
    }

    fn key(&self, build: &Build) -> String {
        let Build { name, flags, files, objects, edit, links_library: _ } = build;
        // The cache may be moved, so an object counts only by its entry's name.
        let objects: Vec<_> = objects.iter().filter_map(|it| it.parent()?.file_name()).collect();
        let mut hash = self.digest.clone();
        hash.update(format!("{name} {flags} {files:?} {objects:?} {edit:?}"));
        let library = self.headers().map_or("reference", |headers| &headers.name);
        format!("{library}-{}", hex::encode(&hash.finalize()[..12]))
    }

    /// Gives the product's path in the cache.
    fn make(&self, build: &Build) -> Result<PathBuf> {
        let entry = Cache::of_user()?.entry(&self.key(build), &build.name, |entry| {
            let folder = tempfile::tempdir_in(entry)?;
            let folder = folder.path();
            SOURCES.iter().try_for_each(|(path, text)| write_new(&folder.join(path), text))?;
            build.files.iter().try_for_each(|(path, text)| write_new(&folder.join(path), text))?;
            if let Some((headers, edit)) = self.headers().zip(build.edit.as_ref()) {
                headers.copy(edit, &folder.join(EDITED_HEADERS))?;
            }
            let mut arguments: Vec<OsString> =
                build.flags.split_whitespace().map(Into::into).collect();
            for include in self.headers().iter().flat_map(|headers| &headers.include) {
                arguments.extend(["-I".into(), include.into()]);
            }
            arguments.extend(build.objects.iter().map(Into::into));
            arguments.extend(self.device_library().filter(|_| build.links_library).map(Into::into));
            arguments.extend(["-o".into(), build.name.as_str().into()]);
            let failure = self.headers().map_or("the kernels do not compile", |it| &it.failure);
            self.compiler.run(folder, &arguments).context(failure.to_owned())?;
            fs::rename(folder.join(&build.name), entry.join(&build.name))
                .with_context(|| format!("{} was not built", build.name))
        })?;
        Ok(entry.join(&build.name))
    }
}
