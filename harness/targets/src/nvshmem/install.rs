//! Finding NVSHMEM's libraries and headers.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use gin_device::Headers;
use serde::{Deserialize, Serialize};

pub(super) const HOME: &str = "NVSHMEM_HOME";
const HOST_LIBRARY: &str = "libnvshmem_host.so.3";
const DEVICE_LIBRARY: &str = "libnvshmem_device.a";
/// Where releases have had their version, the newest first.
const VERSION_HEADERS: [&str; 2] = ["c_api/nvshmem_version.h", "non_abi/nvshmem_version.h"];
const HOW_TO_GET: &str = "`pip install nvidia-nvshmem-cu13` has all three, or name a directory with --lib or NVSHMEM_HOME";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Release {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Release {
    pub const OLDEST_KNOWN: Self = Self::new(3, 4, 5);
    pub const FIRST_WITH_QUEUE_PAIRS: Self = Self::new(3, 5, 0);
    pub const NEWEST_KNOWN: Self = Self::new(3, 9, 1);

    const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    fn stated_in(include: &Path) -> Result<Self> {
        let text = VERSION_HEADERS.iter().find_map(|it| fs::read_to_string(include.join(it)).ok());
        let text =
            text.with_context(|| format!("{} lacks nvshmem_version.h", include.display()))?;
        let number = |part: &str| {
            let name = format!("NVSHMEM_VENDOR_{part}_VERSION");
            let defined = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["#define", key, value] if key == name => value.parse().ok(),
                _ => None,
            };
            let lack =
                || format!("nvshmem_version.h in {} does not define {name}", include.display());
            text.lines().find_map(defined).with_context(lack)
        };
        Ok(Self::new(number("MAJOR")?, number("MINOR")?, number("PATCH")?))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Install {
    /// The host library. The device library and the transports lie beside it.
    pub library: PathBuf,
    pub include: PathBuf,
    /// As the headers state it.
    pub release: Release,
}

impl Install {
    /// The one in `named`, else in [`HOME`], else the active Python's, else the system's.
    pub fn find(named: Option<&Path>) -> Result<Self> {
        let home = env::var_os(HOME).filter(|home| !home.is_empty()).map(PathBuf::from);
        let chosen = named.map(|it| ("--lib", it)).or(home.as_deref().map(|it| (HOME, it)));
        let files = format!("{HOST_LIBRARY}, {DEVICE_LIBRARY} and nvshmem.h");
        let Folders { libraries, include } = match chosen {
            Some((how, root)) => Folders::under(root).with_context(|| {
                format!("{how} names {}, which does not hold {files}; {HOW_TO_GET}", root.display())
            })?,
            None => usual_roots()
                .find_map(|root| Folders::under(&root))
                .with_context(|| format!("no NVSHMEM was found with {files}; {HOW_TO_GET}"))?,
        };
        let library = std::path::absolute(libraries.join(HOST_LIBRARY))?;
        let include = std::path::absolute(include)?;
        let (release, oldest) = (Release::stated_in(&include)?, Release::OLDEST_KNOWN);
        ensure!(
            release >= oldest,
            "{} is NVSHMEM {release}, and the suite needs {oldest}; name a newer one with --lib",
            library.display()
        );
        Ok(Self { library, include, release })
    }

    /// Whether it has the plugin of that transport.
    pub fn has_transport(&self, name: &str) -> bool {
        let (folder, start) = (self.library.with_file_name(""), plugin_name(name));
        let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
        files.any(|file| file.file_name().to_string_lossy().starts_with(&start))
    }

    pub fn headers(&self) -> Headers {
        let (release, newest) = (self.release, Release::NEWEST_KNOWN);
        let newer = format!(", which is newer than {newest}, the newest that this suite knows");
        let newer = if release > newest { &newer } else { "" };
        let device_library = self.library.with_file_name(DEVICE_LIBRARY);
        // A system's directory holds other libraries' headers too.
        let own = ["nvshmem.h", "nvshmemx.h", "device", "device_host", "c_api", "host", "non_abi"];
        let contents = own.iter().map(|it| self.include.join(it)).filter(|it| it.exists());
        Headers {
            name: format!("nvshmem-{release}"),
            include: vec![self.include.clone()],
            contents: contents.chain([device_library.clone()]).collect(),
            device_library: Some(device_library),
            failure: format!("the kernels do not compile against NVSHMEM {release}{newer}"),
            ..Headers::default()
        }
    }
}

/// How the file of a transport's plugin starts.
pub(super) fn plugin_name(transport: &str) -> String {
    format!("nvshmem_transport_{transport}.so")
}

struct Folders {
    libraries: PathBuf,
    include: PathBuf,
}

impl Folders {
    /// `root` may be a prefix, the libraries' own directory, or the host library.
    fn under(root: &Path) -> Option<Self> {
        if root.is_file() {
            let root = std::path::absolute(root).ok()?;
            let is_named = |it: &Self| {
                it.libraries.join(HOST_LIBRARY).canonicalize().ok() == root.canonicalize().ok()
            };
            return Self::under(root.parent()?).filter(is_named);
        }
        let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
        let first_with = |folders: &[&str], files: &[&str]| {
            let mut folders = folders.iter().map(|folder| root.join(folder));
            folders.find(|folder| files.iter().all(|file| folder.join(file).is_file()))
        };
        Some(Self {
            libraries: first_with(
                &["lib", "lib64", &multiarch, ""],
                &[HOST_LIBRARY, DEVICE_LIBRARY],
            )?,
            include: first_with(&["include", "../include", "../../include"], &["nvshmem.h"])?,
        })
    }
}

fn usual_roots() -> impl Iterator<Item = PathBuf> {
    const WHEEL: &str = "import nvidia.nvshmem as n; print(list(n.__path__)[0], end='')";
    let python = Command::new("python3").args(["-c", WHEEL]).stdin(Stdio::null()).output();
    let wheel = python.ok().filter(|run| run.status.success());
    let wheel = wheel.and_then(|run| String::from_utf8(run.stdout).ok()).map(PathBuf::from);
    let searched =
        Vec::from_iter(env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()));
    let named = wheel.into_iter().chain(searched).filter(|path| path.is_absolute());
    named.chain(["/usr/local/nvshmem", "/usr/local", "/usr"].map(PathBuf::from))
}
