//! Finding NCCL's or RCCL's library and headers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use gin_api::Backend;
use gin_device::Vendor;
use serde::{Deserialize, Serialize};

use crate::nccl::rccl::RcclBackend;
use crate::nccl::release::Release;

/// What a vendor calls its library and its files.
struct FileNames {
    name: &'static str,
    library: &'static str,
    header: &'static str,
    home: &'static str,
    how_to_get: &'static str,
}

fn file_names(vendor: Vendor) -> FileNames {
    match vendor {
        Vendor::Nvidia => FileNames {
            name: "NCCL",
            library: "libnccl.so.2",
            header: "nccl.h",
            home: "NCCL_HOME",
            how_to_get: "`pip install nvidia-nccl-cu13` has both, or name a directory with --lib or NCCL_HOME",
        },
        Vendor::Amd => FileNames {
            name: "RCCL",
            library: "librccl.so.1",
            header: "rccl/rccl.h",
            home: "RCCL_HOME",
            how_to_get: "ROCm's rccl-dev has both, or name a directory with --lib or RCCL_HOME",
        },
    }
}

/// The name of `vendor`'s library, such as `NCCL`.
pub(crate) fn library_name(vendor: Vendor) -> &'static str {
    file_names(vendor).name
}

pub(crate) fn home_variable(vendor: Vendor) -> &'static str {
    file_names(vendor).home
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Install {
    pub vendor: Vendor,
    pub library: PathBuf,
    pub header: PathBuf,
    /// Where the device headers are.
    pub include: PathBuf,
    /// As the headers state it.
    pub release: Release,
}

impl Install {
    /// The one in `named`, else in the vendor's variable, else the active Python's, else the
    /// system's, else the one that `ci/quickstart` has fetched.
    pub fn find(vendor: Vendor, named: Option<&Path>) -> Result<Self> {
        let files = file_names(vendor);
        let FileNames { name, how_to_get, .. } = files;
        let home = env::var_os(files.home).filter(|home| !home.is_empty()).map(PathBuf::from);
        let chosen =
            named.map(|root| ("--lib", root)).or(home.as_deref().map(|root| (files.home, root)));
        let Files { library, include } = match chosen {
            Some((how, root)) => files.under(root).with_context(|| {
                let (root, FileNames { library, header, .. }) = (root.display(), &files);
                format!(
                    "{how} names {root}, which does not hold {library} and {header}; {how_to_get}"
                )
            })?,
            None => usual_roots().find_map(|root| files.under(&root)).with_context(|| {
                format!("no {name} library with its headers was found; {how_to_get}")
            })?,
        };
        let (library, include) = (std::path::absolute(library)?, std::path::absolute(include)?);
        let header = include.join(files.header);
        let release = release_in(&header)?;
        ensure!(
            release >= Release::FIRST_WITH_GIN,
            "{} is {name} {release}, and GIN came in {}; name a newer one with --lib",
            library.display(),
            Release::FIRST_WITH_GIN
        );
        let places = [header.with_file_name(""), include.clone()];
        let with_device = places.into_iter().find(|folder| folder.join("nccl_device.h").is_file());
        let include = with_device.with_context(|| {
            format!("{} lacks the device header nccl_device.h; {how_to_get}", include.display())
        })?;
        Ok(Self { vendor, library, header, include, release })
    }

    pub fn name(&self) -> &'static str {
        library_name(self.vendor)
    }

    pub(crate) fn search_path(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.include.clone()];
        if self.vendor == Vendor::Amd {
            folders.extend(self.header.ancestors().skip(1).take(2).map(Path::to_owned));
        }
        folders
    }

    /// The name of each backend, by its `NCCL_GIN_TYPE`. RCCL's numbers change between its
    /// releases, so they are read from its headers.
    pub fn backends(&self) -> BTreeMap<i64, String> {
        if self.vendor == Vendor::Nvidia {
            let numbers = self.release.backends().into_iter();
            return numbers.map(|number| (number, Backend(number as i32).to_string())).collect();
        }
        self.rccl_backends().iter().map(|it| (it.number.into(), it.name())).collect()
    }

    /// NCCL has none.
    pub(crate) fn rccl_backends(&self) -> Vec<RcclBackend> {
        if self.vendor == Vendor::Amd { RcclBackend::all_in(&self.include) } else { Vec::new() }
    }

    /// How many of the `granted` contexts of a devComm on `backend` have cells of their own.
    pub fn distinct_contexts(&self, backend: Backend, granted: i32) -> i32 {
        let shares = |it: &RcclBackend| it.number == backend.0 && it.contexts_share_cells();
        if self.rccl_backends().iter().any(shares) { granted.min(1) } else { granted }
    }
}

struct Files {
    library: PathBuf,
    /// The folder of its headers.
    include: PathBuf,
}

impl FileNames {
    /// `root` may be a prefix, a source tree with its
    /// build, the library's own directory, or the library under any of its names.
    fn under(&self, root: &Path) -> Option<Files> {
        if root.is_file() {
            let root = std::path::absolute(root).ok()?;
            let is_named = |it: &Files| it.library.canonicalize().ok() == root.canonicalize().ok();
            // Programs load it by its soname, so that must not be another release beside it.
            return self.under(root.parent()?).filter(is_named);
        }
        let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
        let library = ["lib", "lib64", &multiarch, "build/lib", ""]
            .iter()
            .map(|folder| root.join(folder).join(self.library))
            .find(|path| path.is_file())?;
        let include = ["include", "build/include", "../include", "../../include"]
            .iter()
            .map(|folder| root.join(folder))
            .find(|folder| folder.join(self.header).is_file())?;
        Some(Files { library, include })
    }
}

fn usual_roots() -> impl Iterator<Item = PathBuf> {
    const WHEEL: &str = "import nvidia.nccl as n; print(list(n.__path__)[0], end='')";
    let python = Command::new("python3").args(["-c", WHEEL]).stdin(Stdio::null()).output();
    let wheel = python.ok().filter(|run| run.status.success());
    let wheel = wheel.and_then(|run| String::from_utf8(run.stdout).ok()).map(PathBuf::from);
    let searched: Vec<_> =
        env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    let rocm = env::var_os("ROCM_PATH").map(PathBuf::from);
    let system = ["/usr/local", "/usr/local/cuda", "/opt/rocm", "/usr"].map(PathBuf::from);
    let named = wheel.into_iter().chain(searched).chain(rocm).filter(|path| path.is_absolute());
    let fetched = env::current_exe().map(|it| it.with_file_name("gin-tests-nccl"));
    named.chain(system).chain(fetched)
}

fn release_in(header: &Path) -> Result<Release> {
    let text =
        fs::read_to_string(header).with_context(|| format!("cannot read {}", header.display()))?;
    let number = |name: &str| {
        let defined = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["#define", key, value] if key == name => value.parse().ok(),
            _ => None,
        };
        text.lines()
            .find_map(defined)
            .with_context(|| format!("{} does not define {name}", header.display()))
    };
    Ok(Release(number("NCCL_MAJOR")?, number("NCCL_MINOR")?, number("NCCL_PATCH")?))
}
