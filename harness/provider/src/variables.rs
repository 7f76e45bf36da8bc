//! Environment variables, and how a target tells the harness which are its own.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gin_api::{GinUse, number_in};
use itertools::Itertools;

use crate::gate::{Effect, Gate};

/// Environment variables by name.
pub type Variables = BTreeMap<String, String>;

/// The configuration file of each variable that the environment does not set.
pub type Sources = BTreeMap<String, PathBuf>;

/// A variable with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preset {
    pub name: &'static str,
    pub value: &'static str,
}

/// The variables that a target reads, and what the harness must know of them.
#[derive(Debug)]
pub struct KnownVariables {
    /// How their names start, in capitals. Those that the user has set are recorded in the report,
    /// compared between ranks, and shown to the target's checks.
    pub prefixes: &'static [&'static str],
    /// The names of any others to be treated so.
    pub others: &'static [&'static str],
    pub gates: &'static [Gate],
    /// Ranks with the same value of this are one node to the library. Virtual nodes are made with it.
    pub host_id: Option<&'static str>,
    /// Chooses the interface between hosts, and so the soft NIC's. It is a list of prefixes, or of
    /// whole names after `=`, and the opposite after `^`.
    pub interfaces: Option<&'static str>,
    /// At 1 the library does without shared memory, and so does the soft NIC.
    pub no_shared_memory: Option<&'static str>,
    /// What to suggest to a user who wants more of the library's words.
    pub verbose: Option<Preset>,
    /// What makes it write a full log to standard output, for the cases that read one.
    pub full_log: &'static [Preset],
}

impl KnownVariables {
    pub const NONE: Self = Self {
        prefixes: &[],
        others: &[],
        gates: &[],
        host_id: None,
        interfaces: None,
        no_shared_memory: None,
        verbose: None,
        full_log: &[],
    };

    /// A name in small letters counts, so that the doctor can point the mistake out.
    pub fn includes(&self, name: &str) -> bool {
        let name = name.to_uppercase();
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            || self.others.contains(&name.as_str())
    }

    pub fn is_gate(&self, name: &str) -> bool {
        self.gates.iter().any(|gate| gate.name == name)
    }

    pub fn backend_gate(&self) -> Option<&'static str> {
        self.gates.iter().find(|gate| gate.effect == Effect::ChoosesBackend).map(|gate| gate.name)
    }

    /// The gate that at 0 leaves only connections along rails.
    pub fn rails_gate(&self) -> Option<&'static str> {
        let is_it =
            |it: &&Gate| matches!(it.effect, Effect::RulesOutUse { from: GinUse::Full, .. });
        self.gates.iter().find(is_it).map(|gate| gate.name)
    }

    pub fn forbids_shared_memory(&self, set: &Variables) -> bool {
        self.no_shared_memory.and_then(|name| number_in(set.get(name)?)) == Some(1)
    }
}

/// What to add to a finding: the file of each variable that `texts` mention. Empty if there is none.
pub fn note_on_sources(sources: &Sources, texts: &[&str]) -> String {
    let is_outside_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let words = texts.iter().flat_map(|text| text.split(is_outside_name)).unique();
    let set =
        words.filter_map(|name| Some(format!("{} sets {name}", sources.get(name)?.display())));
    let set = set.collect_vec();
    if set.is_empty() { String::new() } else { format!(" ({})", set.join("; ")) }
}
