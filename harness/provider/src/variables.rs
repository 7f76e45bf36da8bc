//! Environment variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;

/// Environment variables by name.
pub type Variables = BTreeMap<String, String>;

/// The configuration file of each variable that the environment does not set.
pub type Sources = BTreeMap<String, PathBuf>;

/// What to add to a finding: the file of each variable that `texts` mention. Empty if there is none.
pub fn note_on_sources(sources: &Sources, texts: &[&str]) -> String {
    let is_outside_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let words = texts.iter().flat_map(|text| text.split(is_outside_name)).unique();
    let set =
        words.filter_map(|name| Some(format!("{} sets {name}", sources.get(name)?.display())));
    let set = set.collect_vec();
    if set.is_empty() { String::new() } else { format!(" ({})", set.join("; ")) }
}
