//! Variables that the user set in NCCL's configuration files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

/// The system's settings, overridden by the user's. The environment overrides both.
pub(crate) fn configured_variables() -> BTreeMap<String, String> {
    let users = env::var_os("NCCL_CONF_FILE").map(PathBuf::from);
    let users = users.or_else(|| Some(env::home_dir()?.join(".nccl.conf")));
    let files = [Some("/etc/nccl.conf".into()), users].into_iter().flatten();
    let mut variables = BTreeMap::new();
    for text in files.filter_map(|file| fs::read_to_string(file).ok()) {
        let settings = text
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_once('='));
        variables.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    variables
}
