//! Settings that nothing reads: misspelt ones, and those of another release.

use std::collections::BTreeSet;
use std::path::Path;

use gin_nccl::Install;
use itertools::Itertools;

use super::plugins;
use super::settings::NAME;
use crate::check::Check;
use crate::host::Host;
use crate::loader::names_in_file;

/// Read by build systems, container images and the GPU's runtime, not by the library.
const NOT_FOR_THE_LIBRARY: [&str; 7] = [
    gin_provider::SCRATCH_VARIABLE,
    "NCCL_HOME",
    "RCCL_HOME",
    "NCCL_ROOT",
    "NCCL_VERSION",
    "NCCL_INCLUDE_DIR",
    "NCCL_LIB_DIR",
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

pub fn checks(host: &Host) -> Vec<Check> {
    let names = host.variables.keys().map(String::as_str);
    let names = names
        .filter(|name| !NOT_FOR_THE_LIBRARY.contains(name) && *name != ALWAYS_READ)
        .collect_vec();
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
        return vec![Check::warning(NAME, finding, "name one with --lib")];
    };
    read.extend(
        plugins::all(host).iter().filter_map(|it| it.path.as_deref()).flat_map(variables_of),
    );
    names
        .into_iter()
        .filter(|name| !read.contains(*name))
        .map(|it| unread(it, &read, install))
        .collect()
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

fn unread(name: &str, read: &BTreeSet<String>, install: &Install) -> Check {
    let distances =
        read.iter().map(|known| (strsim::damerau_levenshtein(&name.to_uppercase(), known), known));
    let meant = distances
        .min()
        .filter(|(typos, _)| *typos <= MOST_TYPOS && !OF_SOME_RELEASES.contains(&name));
    let finding = format!("{} {} ignores {name}", install.name(), install.release);
    let remedy = meant.map_or("unset it, unless a plugin reads it".into(), |(_, meant)| {
        format!("did you mean {meant}?")
    });
    Check::warning(NAME, finding, remedy)
}
