//! Version numbers as drivers and file names give them.

/// The numbers of `2.15.3g` or `5.15.0-91-generic`, which compare as versions do.
pub fn numbers(version: &str) -> Vec<u32> {
    let end = version.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(version.len());
    version[..end].split('.').map_while(|part| part.parse().ok()).collect()
}

/// False if `version` has no number.
pub fn is_older(version: &str, than: &str) -> bool {
    let (mut own, other) = (numbers(version), numbers(than));
    let is_known = !own.is_empty();
    own.resize(own.len().max(other.len()), 0);
    is_known && own < other
}
