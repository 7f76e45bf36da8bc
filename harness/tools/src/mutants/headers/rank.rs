//! The order in which a mutant meets its cases. Most mutants fail under the first case that runs their
//! line, so a good guess saves compiling the rest. It decides no verdict.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use gin_api::Case;
use gin_api::kernel::DeviceCode;
use regex::Regex;

/// A word of prose, of `snake_case`, of `camelCase` or of a macro.
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Z]?[a-z]{2,}|[A-Z]{2,}").unwrap());

/// What is known of a case before it has run.
pub struct Outline {
    pub code: Vec<DeviceCode>,
    /// The first part of its id.
    subject: &'static str,
    /// Of its id and summary.
    words: HashSet<String>,
    /// Higher if it is a core case, and lower if it must wait for a worker or a communicator.
    worth: f64,
}

fn words(text: &str) -> impl Iterator<Item = String> {
    WORD.find_iter(text).map(|word| word.as_str().to_lowercase().trim_end_matches('s').into())
}

impl Outline {
    pub fn new(case: &Case, code: Vec<DeviceCode>) -> Self {
        let needs = &case.needs;
        let is_slow = needs.own_worker || needs.own_communicator || !needs.settings.is_empty();
        Self {
            code,
            subject: case.id.split("::").next().unwrap_or_default(),
            words: words(case.id).chain(words(case.summary)).collect(),
            worth: if case.alias.is_some() { 1.5 } else { 1.0 } / if is_slow { 1.5 } else { 1.0 },
        }
    }
}

/// The words that lead up to byte `end` of a header, each weighed by how few functions have it.
fn telling_words(header: &str, end: usize) -> HashMap<String, f64> {
    // A brace at the start of a line ends a function.
    let functions =
        Vec::from_iter(header.split("\n}").map(|it| HashSet::<_>::from_iter(words(it))));
    let own = header[..end].rsplit("\n}").next().unwrap_or_default();
    let weigh = |word: String| {
        let users = functions.iter().filter(|it| it.contains(&word)).count();
        (word, 1.0 / users.max(1) as f64)
    };
    words(own).map(weigh).collect()
}

/// Orders `indices` of `cases` for a mutant that ends at byte `end` of `header`. First come the cases that
/// share rare words with its function. Each case that is taken counts against the others of its subject.
pub fn likeliest_first(
    cases: &[Outline],
    indices: &[usize],
    header: &str,
    end: usize,
) -> Vec<usize> {
    let rarity = |word: &String| {
        let users = cases.iter().filter(|case| case.words.contains(word)).count();
        (cases.len() as f64 / users.max(1) as f64).ln()
    };
    let mut shared = telling_words(header, end);
    shared.iter_mut().for_each(|(word, weight)| *weight = weight.sqrt() * rarity(word));
    let promise = |&index: &usize| {
        let Outline { words, worth, .. } = &cases[index];
        let mut rarities = Vec::from_iter(words.iter().filter_map(|word| shared.get(word)));
        // So that the sum is rounded alike in every run.
        rarities.sort_by(|a, b| a.total_cmp(b));
        (index, worth * (1.0 + rarities.into_iter().sum::<f64>()))
    };
    let mut ranked = Vec::from_iter(indices.iter().map(promise));
    let best_first = |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1);
    ranked.sort_by(best_first);
    let mut taken = HashMap::<&str, f64>::new();
    for (index, promise) in &mut ranked {
        let count = taken.entry(cases[*index].subject).or_default();
        *count += 1.0;
        *promise /= *count;
    }
    ranked.sort_by(best_first);
    ranked.into_iter().map(|(index, _)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_named_like_the_source_comes_first_and_then_the_subjects_take_turns() {
        let ids = ["put::small", "put::large", "get::small", "counter::resets", "get::large"];
        let cases = ids.map(|id| Outline::new(&Case::new(id, ""), Vec::new()));
        let header = "void getLarge() {\n}\nvoid ncclGin::resetCounter(int id) {";
        let order = likeliest_first(&cases, &[0, 1, 2, 3], header, header.len());
        assert_eq!(order, [3, 0, 2, 1]);
    }
}
