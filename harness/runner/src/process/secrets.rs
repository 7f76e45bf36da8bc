//! Keeping the values of variables that look like secrets out of everything that is recorded.

use std::sync::LazyLock;

const HIDDEN: &str = "(hidden)";
/// A shorter value is no secret, and would match unrelated text.
const SHORTEST: usize = 6;

pub fn is_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY", "COOKIE"]
        .iter()
        .any(|part| name.contains(part))
        || name.split('_').any(|word| ["KEY", "AUTH", "PASS"].contains(&word))
}

/// `text` without the value of any such variable of this process.
pub fn hide(text: &str) -> String {
    static VALUES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let secret = std::env::vars_os().filter(|(name, _)| is_secret(&name.to_string_lossy()));
        let values = secret.map(|(_, value)| value.to_string_lossy().into_owned());
        values.filter(|value| value.len() >= SHORTEST).collect()
    });
    VALUES.iter().fold(text.to_owned(), |text, value| text.replace(value, HIDDEN))
}
