//! Finding the library of CUDA's Sanitizer API.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use gin_device::Compiler;

const FILE: &str = "libsanitizer-public.so";
/// Names the file, or its folder.
const VARIABLE: &str = "GIN_TESTS_SANITIZER";
/// Where NVIDIA's toolkit, PyPI's, conda's and Debian's have it.
const IN_TOOLKIT: [&str; 4] = [
    "compute-sanitizer",
    "lib",
    "bin/compute-sanitizer",
    "lib/nvidia-cuda-toolkit/compute-sanitizer",
];
/// Where PyPI's packages have it: the newest, that of CUDA 13.0, and those of CUDA 12.
const IN_PACKAGES: [&str; 3] =
    ["nvidia/cu13/compute-sanitizer", "nvidia/cu13/lib", "nvidia/cuda_sanitizer_api/lib"];

pub fn find(compiler: Option<&Compiler>) -> Result<PathBuf> {
    if let Some(named) = env::var_os(VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from) {
        let file = if named.is_dir() { named.join(FILE) } else { named };
        return file.canonicalize().with_context(|| {
            format!(
                "{VARIABLE} should name {FILE} or its folder, but there is no {}",
                file.display()
            )
        });
    }
    let nvcc = compiler.and_then(|compiler| compiler.path.canonicalize().ok());
    let toolkit = nvcc.as_deref().and_then(Path::parent).and_then(Path::parent);
    let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let packages = std::iter::once_with(python_packages).flatten();
    let mut folders =
        (toolkit.into_iter().flat_map(|toolkit| IN_TOOLKIT.map(|it| toolkit.join(it))))
            .chain(env::split_paths(&searched).filter(|folder| folder.is_absolute()))
            .chain(packages.flat_map(|packages| IN_PACKAGES.map(|it| packages.join(it))));
    folders.find_map(|folder| folder.join(FILE).canonicalize().ok()).with_context(|| {
        format!(
            "{FILE}, the library of CUDA's Sanitizer API, was not found; it comes with the CUDA toolkit's \
             compute-sanitizer, or with `pip install nvidia-cuda-sanitizer-api`, and {VARIABLE} can name it"
        )
    })
}

/// The folders in which `python3` looks for packages, if there is one.
fn python_packages() -> Vec<PathBuf> {
    let script = "import sys; print(*filter(None, sys.path), sep='\\n')";
    let run = Command::new("python3").args(["-c", script]).stdin(Stdio::null()).output();
    let output = run.map(|run| run.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).lines().map(PathBuf::from).collect()
}
