//! Small pieces of messages.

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

/// Each distinct value with the ranks that have it, in order of first appearance.
pub fn group_ranks<T: PartialEq>(
    values: impl IntoIterator<Item = (usize, T)>,
) -> Vec<(T, Vec<usize>)> {
    let mut groups: Vec<(T, Vec<usize>)> = Vec::new();
    for (rank, value) in values {
        match groups.iter_mut().find(|(known, _)| *known == value) {
            Some((_, ranks)) if ranks.last() == Some(&rank) => {}
            Some((_, ranks)) => ranks.push(rank),
            None => groups.push((value, vec![rank])),
        }
    }
    groups
}
