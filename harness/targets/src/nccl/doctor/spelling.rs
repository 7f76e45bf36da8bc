//! Settings that nothing reads: misspelt ones, and those of another release.

use std::collections::BTreeSet;
use std::path::Path;

use gin_provider::doctor::loader::names_in_file;
use gin_provider::doctor::{Check, SETTINGS};
use itertools::Itertools;

use super::host::NcclHost;
use super::plugins;
use crate::nccl::install::Install;
use crate::nccl::known_variables::SCRATCH_VARIABLE;

/// Read by others, and not by the library. One that ends in `_` stands for all that start so.
const NOT_FOR_THE_LIBRARY: [&str; 23] = [
    // Build systems, container images and the GPU's runtime.
    SCRATCH_VARIABLE,
    "NCCL_HOME",
    "RCCL_HOME",
    "NCCL_ROOT",
    "NCCL_ROOT_DIR",
    "NCCL_VERSION",
    "NCCL_INCLUDE_DIR",
    "NCCL_LIB_DIR",
    // PyTorch, and the frameworks above it.
    "NCCL_ASYNC_ERROR_HANDLING",
    "NCCL_BLOCKING_WAIT",
    "NCCL_DESYNC_DEBUG",
    "NCCL_ENABLE_TIMING",
    "NCCL_TIMEOUT",
    // nccl-tests, and the plugins and libraries beside NCCL's source.
    "NCCL_TESTS_",
    "NCCL_CHECKPOINT_",
    "NCCL_EP_",
    "NCCL_INSPECTOR_",
    "NCCL_PROFILE_",
    "NCCL_RESHARD_",
    "NCCL_TUNER_CONFIG_",
    // Google's network plugins.
    "NCCL_FASTRAK_",
    "NCCL_GPUDIRECTTCPX_",
    "NCCL_SHIMNET_",
];
/// Every release reads it, and to unset it would hang a rail-only fabric.
const ALWAYS_READ: &str = "NCCL_CROSS_NIC";
/// Read by some releases and not by others, so never a misspelling.
const OF_SOME_RELEASES: [&str; 8] = [
    "NCCL_GIN_SIGNAL_POOL_SIZE",
    "NCCL_GIN_COUNTER_POOL_SIZE",
    "NCCL_GIN_NCONTEXTS",
    "NCCL_GIN_NCONNECTIONS",
    "NCCL_GIN_PLUGIN",
    "NCCL_GIN_IB_TC",
    "NCCL_RMA_PLUGIN",
    "NCCL_MULTI_RANK_GPU_ENABLE",
];
const MOST_TYPOS: usize = 2;

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let names = host.variables.keys().map(String::as_str);
    let names = names.filter(|name| !is_for_others(name) && *name != ALWAYS_READ).collect_vec();
    if !host.thorough || names.is_empty() {
        return Vec::new();
    }
    let mut read =
        host.install.iter().flat_map(|it| variables_of(&it.library)).collect::<BTreeSet<_>>();
    let Some(install) = host.install.as_ref().ok().filter(|_| !read.is_empty()) else {
        let finding = format!(
            "could not check the spelling of {}, for want of a library to search",
            names.join(", ")
        );
        return vec![Check::warning(SETTINGS, finding, "name one with --lib")];
    };
    let plugins = plugins::all(host).into_iter().chain(plugins::helpers(host));
    read.extend(plugins.filter_map(|it| it.path).flat_map(|file| variables_of(&file)));
    let unread_names = names.into_iter().filter(|name| !read.contains(*name));
    unread_names.map(|name| unread(host, name, &read, install)).collect()
}

fn is_for_others(name: &str) -> bool {
    let covers = |other: &&str| name == *other || other.ends_with('_') && name.starts_with(other);
    NOT_FOR_THE_LIBRARY.iter().any(covers)
}

/// The variables that a library may read: every string in it that looks like one.
fn variables_of(library: &Path) -> BTreeSet<String> {
    // The linker may store a name as the end of a longer string.
    let ends = |name: String| {
        let starts = name.match_indices("CCL_").filter_map(|(at, _)| at.checked_sub(1));
        starts.map(|start| name[start..].to_owned()).collect_vec()
    };
    names_in_file(library, "CCL_").into_iter().flat_map(ends).collect()
}

fn unread(host: &NcclHost, name: &str, read: &BTreeSet<String>, install: &Install) -> Check {
    let finding = format!("{} {} ignores {name}", install.name(), install.release);
    if OF_SOME_RELEASES.contains(&name) {
        return Check::warning(SETTINGS, finding, host.undo(name));
    }
    let distances =
        read.iter().map(|known| (strsim::damerau_levenshtein(&name.to_uppercase(), known), known));
    match distances.min().filter(|(typos, _)| *typos <= MOST_TYPOS) {
        Some((_, meant)) => Check::warning(SETTINGS, finding, format!("did you mean {meant}?")),
        // No list holds every program that has taken the library's prefix.
        None => Check::ok(SETTINGS, format!("{finding}, which may be another program's")),
    }
}
