//! A vendor's compiler.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

const SHOWN_LINES: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    #[strum(to_string = "NVIDIA")]
    Nvidia,
    #[strum(to_string = "AMD")]
    Amd,
}

impl Vendor {
    /// Its name for `--device`.
    pub fn device(self) -> &'static str {
        match self {
            Self::Nvidia => "cuda",
            Self::Amd => "hip",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiler {
    pub vendor: Vendor,
    pub path: PathBuf,
}

impl Compiler {
    /// The one under the toolkit's variable if that is set, else on `PATH`, else the usual one.
    pub fn find(vendor: Vendor) -> Result<Self> {
        let (name, variable, usual, toolkit) = match vendor {
            Vendor::Nvidia => ("nvcc", "CUDA_HOME", "/usr/local/cuda/bin", "the CUDA toolkit"),
            Vendor::Amd => ("hipcc", "ROCM_PATH", "/opt/rocm/bin", "ROCm"),
        };
        let folders: Vec<PathBuf> = match env::var_os(variable).filter(|home| !home.is_empty()) {
            Some(home) => vec![Path::new(&home).join("bin")],
            None => env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .chain([usual.into()])
                .collect(),
        };
        let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = found.with_context(|| {
            format!("the compiler {name} was not found; install {toolkit}, and put {name} on PATH or set {variable}")
        })?;
        Ok(Self { vendor, path: std::path::absolute(path)? })
    }

    /// What it prints for `--version`.
    pub fn version(&self) -> Result<String> {
        self.answer_to("--version")
    }

    /// The major and minor version of CUDA, if this is an nvcc that tells it.
    pub fn cuda_release(&self) -> Result<Option<(u32, u32)>> {
        let release = |text: String| {
            let (major, minor) =
                text.split_once(", release ")?.1.split(',').next()?.split_once('.')?;
            major.parse().ok().zip(minor.parse().ok())
        };
        Ok(release(self.version()?))
    }

    /// The major and minor version of HIP, if this is a hipcc that tells it.
    pub fn hip_release(&self) -> Result<Option<(u32, u32)>> {
        let release = |text: String| {
            let mut parts = text.split_once("HIP version: ")?.1.split('.').map(str::parse);
            parts.next()?.ok().zip(parts.next()?.ok())
        };
        Ok(release(self.version()?))
    }

    /// Fails if nvcc says that it cannot build `architecture`. hipcc has no such list.
    pub fn check_architecture(&self, architecture: &str) -> Result<()> {
        if self.vendor != Vendor::Nvidia {
            return Ok(());
        }
        let list = self.answer_to("--list-gpu-code")?;
        let known: Vec<_> = list.split_whitespace().filter(|it| it.starts_with("sm_")).collect();
        // The list leaves out variants such as `sm_90a`.
        if known.is_empty() || known.contains(&architecture.trim_end_matches(['a', 'f'])) {
            return Ok(());
        }
        let release = self.cuda_release()?;
        let release = release.map(|(major, minor)| format!(" of CUDA {major}.{minor}"));
        bail!(
            "{}{} cannot build for the architecture {architecture}, only for {}; name a toolkit that can in CUDA_HOME",
            self.path.display(),
            release.unwrap_or_default(),
            known.join(", ")
        )
    }

    /// The first architecture of each generation that nvcc can build, whose code runs on all of it.
    pub(crate) fn generations(&self) -> Result<Vec<u32>> {
        let list = self.answer_to("--list-gpu-code")?;
        let numbers = list.split_whitespace().filter_map(|it| it.strip_prefix("sm_")?.parse().ok());
        let mut numbers: Vec<u32> = numbers.collect();
        numbers.sort();
        numbers.dedup_by_key(|number| *number / 10);
        Ok(numbers)
    }

    fn answer_to(&self, flag: &str) -> Result<String> {
        let run = Command::new(&self.path).arg(flag).stdin(Stdio::null()).output();
        let run = run.with_context(|| format!("cannot run {}", self.path.display()))?;
        Ok(String::from_utf8_lossy(&run.stdout).into_owned())
    }

    /// Runs it in `folder`.
    pub(crate) fn run(&self, folder: &Path, arguments: &[OsString]) -> Result<()> {
        let mut command = Command::new(&self.path);
        command.arg("-std=c++17").args(arguments);
        // Its temporary files go with that folder if the build is killed.
        let run =
            command.current_dir(folder).env("TMPDIR", folder).stdin(Stdio::null()).output()?;
        let output = String::from_utf8_lossy(&[run.stderr, run.stdout].concat()).into_owned();
        let shown: Vec<_> = output.lines().take(SHOWN_LINES).collect();
        ensure!(run.status.success(), "{} failed:\n{}", self.path.display(), shown.join("\n"));
        Ok(())
    }
}
