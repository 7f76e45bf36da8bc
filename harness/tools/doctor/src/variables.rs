//! Checks of the user's `NCCL_*` settings, and of the plugins that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use gin_api::number_in;
use gin_nccl::{Install, named_plugins};

use crate::check::{Check, Level};

/// Read by build systems and container images, not by the library.
const NOT_FOR_THE_LIBRARY: [&str; 6] =
    ["NCCL_HOME", "RCCL_HOME", "NCCL_ROOT", "NCCL_VERSION", "NCCL_INCLUDE_DIR", "NCCL_LIB_DIR"];
/// Read by some releases and not by others, so never a misspelling.
const OF_SOME_RELEASES: [&str; 7] = [
    "NCCL_GIN_SIGNAL_POOL_SIZE",
    "NCCL_GIN_COUNTER_POOL_SIZE",
    "NCCL_GIN_NCONTEXTS",
    "NCCL_GIN_NCONNECTIONS",
    "NCCL_GIN_PLUGIN",
    "NCCL_RMA_PLUGIN",
    "NCCL_MULTI_RANK_GPU_ENABLE",
];
const MOST_TYPOS: usize = 2;

/// With `thorough`, it searches the library for the variables that it reads.
pub(crate) fn checks(
    variables: &BTreeMap<String, String>,
    install: Option<&Install>,
    thorough: bool,
) -> Vec<Check> {
    let found: Vec<_> = named_plugins(variables)
        .map(|(name, plugin)| (name, plugin, find_plugin(name, plugin)))
        .collect();
    let mut checks: Vec<_> = found
        .iter()
        .map(|(name, plugin, path)| match path {
            Some(path) => Check::ok("plugins", format!("{name} names {}", path.display())),
            None => {
                let finding = format!("{name} names {plugin}, which was not found");
                Check::new(
                    "plugins",
                    Level::Warning,
                    finding,
                    "give its path, or add its directory to LD_LIBRARY_PATH",
                )
            }
        })
        .collect();
    if checks.is_empty() {
        let default = on_library_path("libnccl-net.so")
            .map(|path| format!("{} is loaded by default", path.display()));
        checks.push(Check::ok("plugins", default.unwrap_or("none is named".into())));
    }
    let mut settings: Vec<_> =
        variables.iter().filter_map(|(name, value)| gate(name, value, install)).collect();
    if let Some(install) = install.filter(|_| thorough) {
        let mut read = names_in(&install.library);
        let has_names = !read.is_empty();
        read.extend(found.iter().filter_map(|(.., path)| path.as_deref()).flat_map(names_in));
        let unread = variables.keys().filter(|name| has_names && !read.contains(*name));
        let unread = unread.filter(|name| !NOT_FOR_THE_LIBRARY.contains(&name.as_str()));
        settings.extend(unread.map(|name| unread_variable(name, &read, install)));
    }
    if settings.is_empty() {
        settings.push(Check::ok(
            "settings",
            format!("{} set, and none is in the way", variables.len()),
        ));
    }
    checks.extend(settings);
    checks
}

fn gate(name: &str, value: &str, install: Option<&Install>) -> Option<Check> {
    let (level, effect) = match (name, number_in(value)) {
        ("NCCL_GIN_ENABLE", Some(0)) => (Level::Blocker, "turns GIN off"),
        ("NCCL_CUMEM_ENABLE" | "NCCL_WIN_ENABLE", Some(0)) => {
            (Level::Blocker, "turns symmetric memory off")
        }
        ("NCCL_IB_DISABLE", Some(1)) => (Level::Warning, "hides the RDMA devices"),
        ("NCCL_CROSS_NIC", Some(0)) => (Level::Warning, "allows only rail connections"),
        ("NCCL_GIN_ENABLE" | "NCCL_CUMEM_ENABLE" | "NCCL_GIN_TYPE", None) => {
            (Level::Warning, "is not a number")
        }
        ("NCCL_GIN_TYPE", Some(number @ 0..)) if !install?.backends().contains_key(&number) => {
            (Level::Blocker, "names no backend of this release")
        }
        _ => return None,
    };
    Some(Check::new("settings", level, format!("{name}={value} {effect}"), format!("unset {name}")))
}

fn unread_variable(name: &str, read: &BTreeSet<String>, install: &Install) -> Check {
    let distances =
        read.iter().map(|known| (strsim::damerau_levenshtein(&name.to_uppercase(), known), known));
    let meant = distances
        .min()
        .filter(|(typos, _)| *typos <= MOST_TYPOS && !OF_SOME_RELEASES.contains(&name));
    let finding = format!("{} {} ignores {name}", install.name(), install.release);
    let remedy = meant.map_or("unset it, unless a plugin reads it".into(), |(_, meant)| {
        format!("did you mean {meant}?")
    });
    Check::new("settings", Level::Warning, finding, remedy)
}

/// The variables that a library may read: every string in it that looks like one.
fn names_in(library: &Path) -> BTreeSet<String> {
    // SAFETY: a library that is rewritten meanwhile would break the programs that use it too.
    let Ok(bytes) = File::open(library).and_then(|file| unsafe { memmap2::Mmap::map(&file) })
    else {
        return BTreeSet::new();
    };
    let name_at = |found: usize| {
        let rest = &bytes[found.checked_sub(1)?..];
        let length =
            rest.iter().position(|&byte| !(byte.is_ascii_alphanumeric() || byte == b'_'))?;
        (rest[length] == 0).then(|| String::from_utf8_lossy(&rest[..length]).into_owned())
    };
    memchr::memmem::find_iter(&bytes, b"CCL_").filter_map(name_at).collect()
}

fn find_plugin(variable: &str, plugin: &str) -> Option<PathBuf> {
    if plugin.contains('/') {
        return Some(PathBuf::from(plugin)).filter(|path| path.is_file());
    }
    let kind = variable.split('_').nth(1)?.to_lowercase();
    let names = [
        plugin.to_owned(),
        format!("libnccl-{kind}-{plugin}.so"),
        format!("librccl-{kind}-{plugin}.so"),
    ];
    names.iter().find_map(|name| on_library_path(name))
}

fn on_library_path(name: &str) -> Option<PathBuf> {
    let configured = gin_setup::facts::names_in(Path::new("/etc/ld.so.conf.d")).into_iter();
    let configured: String = configured
        .filter_map(|file| std::fs::read_to_string(format!("/etc/ld.so.conf.d/{file}")).ok())
        .collect();
    let named = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let system = configured.lines().chain(["/usr/lib64", "/usr/lib"]).map(PathBuf::from);
    env::split_paths(&named)
        .chain(system)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
