//! The values that flags take.

use std::path::PathBuf;
use std::time::Duration;

const MAX_SECONDS: f64 = 1e6;
const MAX_BYTES: u64 = 4 << 30;
pub const MAX_REPEATS: u64 = 1_000_000;

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0 && seconds <= MAX_SECONDS);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or(format!("expected seconds above 0 and up to {MAX_SECONDS}"))
}

/// Such as `4096`, `64K` or `1.5GiB`.
pub fn bytes(text: &str) -> Result<u64, String> {
    let text = text.trim().to_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["", "K", "M", "G"]
        .iter()
        .position(|prefix| ["", "B", "IB"].iter().any(|end| unit == [*prefix, end].concat()));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * (1u64 << (10 * power)) as f64);
    let whole =
        bytes.filter(|bytes| bytes.fract() == 0.0 && (1.0..=MAX_BYTES as f64).contains(bytes));
    whole
        .map(|bytes| bytes as u64)
        .ok_or("expected a size from 1 to 4G, such as 8, 64K or 16M".into())
}

/// As the compiler names it.
pub fn architecture(text: &str) -> Result<String, String> {
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || "_:+-".contains(c));
    match text.strip_prefix("sm_").unwrap_or(text) {
        number if is_word && number.starts_with(|c: char| c.is_ascii_digit()) => {
            Ok(format!("sm_{number}"))
        }
        name if is_word && name.starts_with("gfx") => Ok(name.into()),
        _ => Err("expected an architecture such as 90, sm_90 or gfx90a".into()),
    }
}

/// googletest's count, in which a negative one means for ever.
pub fn gtest_repeats(text: &str) -> Result<u64, String> {
    match text.parse::<i64>() {
        Ok(..0) => Ok(MAX_REPEATS),
        Ok(count) if (1..=MAX_REPEATS).contains(&(count as u64)) => Ok(count as u64),
        _ => Err(format!("expected 1 to {MAX_REPEATS}, or -1 for that many")),
    }
}

/// googletest's `xml`, `xml:FILE` or `xml:DIRECTORY/`.
pub fn gtest_output(text: &str) -> Result<PathBuf, String> {
    match text.split_once(':').unwrap_or((text, "")) {
        ("xml", "") => Ok("test_detail.xml".into()),
        ("xml", folder) if folder.ends_with('/') => Ok(format!("{folder}gin-tests.xml").into()),
        ("xml", file) => Ok(file.into()),
        _ => Err("expected xml or xml:PATH; --json writes the JSON report".into()),
    }
}
