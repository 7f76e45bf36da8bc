//! Numbers in environment variables, as the library reads them.

/// The value of a numeric environment variable. The library reads it with C's `strtoll`, so it is
/// hexadecimal after `0x` and octal after `0`, and whatever follows the digits is ignored.
///
/// `None` if the library would not read what the user meant: text with no digits, for which it takes
/// 0, or a number too large for 64 bits, for which it takes its default.
pub fn number_in(text: &str) -> Option<i64> {
    let text = text.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    let (sign, rest) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (radix, rest) = match rest.as_bytes() {
        [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit() => (16, &rest[2..]),
        [b'0', ..] => (8, rest),
        _ => (10, rest),
    };
    let digits = rest.split(|c: char| !c.is_digit(radix)).next()?;
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}
