//! Small pieces of messages.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

/// `rank 3`, or `ranks 0-2, 5` for sorted `ranks`.
pub fn name_ranks(ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        one => one[0].to_string(),
    });
    format!(
        "{} {}",
        if ranks.len() == 1 { "rank" } else { "ranks" },
        runs.collect::<Vec<_>>().join(", ")
    )
}

/// `1 host`, or `2 hosts`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Each distinct value, in order of first appearance, with the sorted ranks that have it.
pub fn group_ranks<T: Clone + Eq + Hash>(
    values: impl IntoIterator<Item = (usize, T)>,
) -> Vec<(T, Vec<usize>)> {
    let (mut groups, mut places) = (Vec::<(T, Vec<usize>)>::new(), HashMap::new());
    for (rank, value) in values {
        let place = *places.entry(value.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, ranks)) => ranks.push(rank),
            None => groups.push((value, vec![rank])),
        }
    }
    for (_, ranks) in &mut groups {
        ranks.sort_unstable();
        ranks.dedup();
    }
    groups
}

/// An error that names ranks without their hosts, to which a [`legend`](crate::hosts::legend) can be added.
#[derive(Debug)]
pub struct AboutRanks {
    pub ranks: Vec<usize>,
    pub message: String,
}

impl fmt::Display for AboutRanks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for AboutRanks {}

/// Fails unless every rank has the same value. `what` names it in the message.
pub fn agree(what: &str, values: impl Iterator<Item = String>) -> anyhow::Result<()> {
    let groups = group_ranks(values.enumerate());
    let sides: Vec<_> =
        groups.iter().map(|(value, ranks)| format!("{value} on {}", name_ranks(ranks))).collect();
    if groups.len() != 1 {
        let ranks = groups.into_iter().flat_map(|(_, ranks)| ranks).collect();
        let message = format!("ranks disagree on {what}: {}", sides.join("; "));
        return Err(AboutRanks { ranks, message }.into());
    }
    Ok(())
}

/// `text` with everything escaped that a terminal would obey or XML forbids, but line ends and tabs.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() && !matches!(c, '\n' | '\t')
            || reorders
            || matches!(c, '\u{fffe}' | '\u{ffff}')
        {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` as one printable line. A CI runner may obey a line that a user's text begins.
pub fn one_line(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// One line of `text`, with nothing left that Markdown would take for markup.
pub fn escape_markdown(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|&~#@!".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_repeat_out_of_order_are_named_once() {
        let groups = group_ranks([4, 5, 2, 4, 3, 0].map(|rank| (rank, "hung")));
        assert_eq!(name_ranks(&groups[0].1), "ranks 0, 2-5");
    }
}
