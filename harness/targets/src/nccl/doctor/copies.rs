//! The host's other copies of the library. A program may load another than the one that is tested.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gin_provider::doctor::Check;
use gin_provider::doctor::loader::{version_in_file, version_in_name};
use itertools::Itertools;

use super::host::NcclHost;
use crate::nccl::install::Install;

const NAME: &str = "copies of the library";

pub fn checks(host: &NcclHost) -> Vec<Check> {
    if !host.thorough {
        return Vec::new();
    }
    let (stem, file) = if host.is_nvidia() {
        ("libnccl.so", "libnccl.so.2")
    } else {
        ("librccl.so", "librccl.so.1")
    };
    let preloaded = host.environment.get("LD_PRELOAD").map_or("", String::as_str).split([' ', ':']);
    let preloaded = preloaded.filter(|it| it.contains(stem)).filter_map(|it| host.loader.find(it));
    let searched = [
        ("in LD_PRELOAD", preloaded.collect()),
        ("on LD_LIBRARY_PATH", host.loader.on_library_path(file)),
        ("the system's", host.loader.installed(file)),
    ];
    let first = |paths: &[PathBuf]| Vec::from_iter(paths.first().cloned());
    let linked = first(&searched.iter().flat_map(|(_, paths)| paths.clone()).collect_vec());
    let wheels = in_python(host, file);
    let tested = host.install.iter().map(|install| install.library.clone()).collect_vec();
    let uses = [
        ("tested here", tested),
        ("what a program that is linked to it loads", linked),
        ("what PyTorch loads", first(&wheels)),
    ];
    let roles = searched.iter().cloned().chain([("a Python wheel", wheels)]).chain(uses.clone());
    let roles = roles.flat_map(|(role, paths)| paths.into_iter().map(move |it| (real(&it), role)));
    let roles = roles.unique().collect_vec();
    let copies = roles.iter().map(|(path, _)| path).unique().map(|it| (it, version(host, it)));
    let copies = copies.collect_vec();
    if copies.len() < 2 {
        return Vec::new();
    }
    let describe = |(path, version): &(&PathBuf, Option<String>)| {
        let own = roles.iter().filter(|(other, _)| other == *path).map(|(_, role)| role).join(", ");
        format!(
            "{} in {} ({own})",
            version.as_deref().unwrap_or("an unknown release"),
            path.display()
        )
    };
    let finding =
        format!("there are {}:\n{}", copies.len(), copies.iter().map(describe).join("\n"));
    let is_used = |path: &Path| uses.iter().flat_map(|(_, paths)| paths).any(|it| real(it) == path);
    vec![if copies.iter().filter(|(path, _)| is_used(path)).map(|(_, version)| version).all_equal()
    {
        Check::ok(NAME, finding)
    } else {
        let remedy = "a GIN kernel runs only with the release that it was compiled for: put that one first on LD_LIBRARY_PATH, or in LD_PRELOAD, and test it with --lib";
        Check::warning(NAME, finding, remedy)
    }]
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or(path.into())
}

/// The copies in the active Python's packages, in the order in which it would import them.
fn in_python(host: &NcclHost, file: &str) -> Vec<PathBuf> {
    let mut python = Command::new("python3");
    python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null());
    let folders = python.env_clear().envs(host.environment).output().map(|run| run.stdout);
    let folders = String::from_utf8_lossy(&folders.unwrap_or_default()).into_owned();
    let copies = folders.lines().map(|folder| Path::new(folder).join("nvidia/nccl/lib").join(file));
    copies.filter(|path| path.is_absolute() && path.is_file()).collect()
}

/// Found without loading the copy, because two releases in one process would share symbols.
fn version(host: &NcclHost, path: &Path) -> Option<String> {
    let of_headers = || Install::find(host.toolkit.vendor, Some(path.parent()?)).ok();
    version_in_file(path, "NCCL version ")
        .or_else(|| version_in_name(path).filter(|it| host.is_nvidia() && it.contains('.')))
        .or_else(|| Some(of_headers()?.release.to_string()))
}
