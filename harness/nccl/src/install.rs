//! Finding NCCL's library and headers.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::Release;

const LIBRARY: &str = "libnccl.so.2";
const HOW_TO_GET: &str =
    "`pip install nvidia-nccl-cu13` has both, or name a directory with --lib or NCCL_HOME";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Install {
    pub library: PathBuf,
    pub include: PathBuf,
    /// As the headers state it.
    pub release: Release,
}

impl Install {
    /// The one in `named`, else in `NCCL_HOME`, else the active Python's, else the system's.
    pub fn find(named: Option<&Path>) -> Result<Self> {
        let home = env::var_os("NCCL_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let chosen =
            named.map(|root| ("--lib", root)).or(home.as_deref().map(|root| ("NCCL_HOME", root)));
        let (library, include) = match chosen {
            Some((how, root)) => files_under(root).with_context(|| {
                format!(
                    "{how} names {}, which does not hold {LIBRARY} and nccl.h; {HOW_TO_GET}",
                    root.display()
                )
            })?,
            None => usual_roots().find_map(|root| files_under(&root)).with_context(|| {
                format!("no NCCL library with its headers was found; {HOW_TO_GET}")
            })?,
        };
        let release = release_in(&include.join("nccl.h"))?;
        ensure!(
            release >= Release::FIRST_WITH_GIN,
            "{} is NCCL {release}, and GIN came in {}; name a newer one with --lib",
            library.display(),
            Release::FIRST_WITH_GIN
        );
        ensure!(
            include.join("nccl_device.h").is_file(),
            "{} lacks the device header nccl_device.h; {HOW_TO_GET}",
            include.display()
        );
        Ok(Self {
            library: std::path::absolute(library)?,
            include: std::path::absolute(include)?,
            release,
        })
    }
}

/// `root` may be a prefix, a source tree with its build, or the library's own directory.
fn files_under(root: &Path) -> Option<(PathBuf, PathBuf)> {
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let library = ["lib", "lib64", &multiarch, "build/lib", ""]
        .iter()
        .map(|folder| root.join(folder).join(LIBRARY))
        .find(|path| path.is_file())?;
    let include = ["include", "build/include", "../include", "../../include"]
        .iter()
        .map(|folder| root.join(folder))
        .find(|folder| folder.join("nccl.h").is_file())?;
    Some((library, include))
}

fn usual_roots() -> impl Iterator<Item = PathBuf> {
    const WHEEL: &str = "import nvidia.nccl as n; print(list(n.__path__)[0], end='')";
    let python = Command::new("python3").args(["-c", WHEEL]).stdin(Stdio::null()).output();
    let wheel = python.ok().filter(|run| run.status.success());
    let wheel = wheel.and_then(|run| String::from_utf8(run.stdout).ok()).map(PathBuf::from);
    let searched: Vec<_> =
        env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    let system = ["/usr/local", "/usr/local/cuda", "/usr"].map(PathBuf::from);
    wheel.into_iter().chain(searched.into_iter().filter(|path| path.is_absolute())).chain(system)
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
