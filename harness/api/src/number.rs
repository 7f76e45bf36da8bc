//! Numbers in environment variables, as the library reads them.

/// The value of a numeric environment variable: decimal, or hexadecimal after `0x`.
pub fn number_in(text: &str) -> Option<i64> {
    let text = text.trim();
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
