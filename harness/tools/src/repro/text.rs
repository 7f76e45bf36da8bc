//! Putting lines of CUDA together.

use itertools::Itertools;

/// `lines` in braces after `head`.
pub fn nested(head: &str, lines: Vec<String>) -> Vec<String> {
    let inner =
        lines.into_iter().map(|line| if line.is_empty() { line } else { format!("  {line}") });
    [format!("{head} {{").trim_start().to_owned()]
        .into_iter()
        .chain(inner)
        .chain(["}".into()])
        .collect()
}

/// Each rank's lines, written once for the ranks that have the same.
pub fn by_rank(of_ranks: &[Vec<String>]) -> Vec<String> {
    if of_ranks.iter().all_equal() {
        return of_ranks[0].clone();
    }
    let branch = |lines: &Vec<String>| {
        let ranks =
            of_ranks.iter().positions(|own| own == lines).map(|rank| format!("rank == {rank}"));
        nested(&format!("if ({})", ranks.format(" || ")), lines.clone())
    };
    of_ranks.iter().unique().filter(|lines| !lines.is_empty()).flat_map(branch).collect()
}

/// Whether `name` stands in `lines` as a whole word.
pub fn mentions(lines: &[String], name: &str) -> bool {
    let in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    lines.iter().any(|line| line.split(|letter| !in_word(letter)).any(|word| word == name))
}
