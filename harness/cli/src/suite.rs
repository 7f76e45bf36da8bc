//! What an executable brings to the tool.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use gin_api::Case;
use gin_provider::Provider;

/// `--target auto` takes the first that is made for the device.
pub type Targets = &'static [&'static dyn Provider];

#[derive(Clone, Copy)]
pub struct Suite {
    /// In the order in which they run.
    pub cases: &'static [Case],
    pub targets: Targets,
}

impl Suite {
    /// Workers, reports and lists of defects all know a case by its id alone.
    pub fn new(cases: Vec<Case>, targets: Targets) -> Result<Self> {
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
        };
        let mut seen = HashSet::new();
        for Case { id, .. } in &cases {
            ensure!(
                id.split_once("::").is_some_and(|(group, name)| is_word(group) && is_word(name)),
                "the id {id:?} is not of the form group::name, in lower case"
            );
            ensure!(seen.insert(id), "two cases have the id {id}");
        }
        Ok(Self { cases: cases.leak(), targets })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_well_formed_and_differ() {
        let refusal = |ids: &[&'static str]| {
            let cases = ids.iter().map(|id| Case::new(id, "").run(|_| Ok(()))).collect();
            Suite::new(cases, &[]).err().map(|error| error.to_string())
        };
        assert_eq!(refusal(&["my_site::a1", "my_site::a2"]), None);
        assert!(refusal(&["site::a", "site::a"]).unwrap().contains("two cases"));
        for id in ["plain", "Site::a", "site::", "a::b::c"] {
            assert!(refusal(&[id]).unwrap().contains("group::name"), "{id}");
        }
    }
}
