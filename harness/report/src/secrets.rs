//! Keeping secrets out of everything that is recorded or printed.
//!
//! A secret is the value of a variable whose name says so, or the credentials in a URL. Each rank
//! hides its own before anything leaves it, since no other rank knows them.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const HIDDEN: &str = "(hidden)";
/// A shorter value is no secret, and would match unrelated text.
const SHORTEST: usize = 6;

/// `user:password@` or `token@`. A password may have an `@` of its own.
static CREDENTIALS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"://([^/\s"]+)@"#).expect("it is a valid pattern"));
/// A parameter of a URL's query.
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([?&])([\w.-]+)=([^&\s"]+)"#).expect("it is a valid pattern"));

static OF_ENVIRONMENT: LazyLock<Secrets> = LazyLock::new(|| {
    let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
    Secrets::among(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
});

pub fn is_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY", "COOKIE", "SIGNATURE"]
        .iter()
        .any(|part| name.contains(part))
        || name.split(['_', '-']).any(|word| ["KEY", "AUTH", "PASS", "SIG"].contains(&word))
}

/// Longest first, so that one which holds another is hidden whole.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Those of this process.
    pub fn of_environment() -> &'static Self {
        &OF_ENVIRONMENT
    }

    /// Those in `variables`, which are names with their values.
    pub fn among(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in variables {
            if value.contains("://") {
                // A program may print a password without its URL.
                let users = CREDENTIALS.captures_iter(&value);
                secrets.extend(users.filter_map(|it| Some(it[1].split_once(':')?.1.to_owned())));
            }
            if is_secret(&name) {
                secrets.extend(value.lines().map(str::to_owned));
            }
        }
        secrets.retain(|secret| secret.len() >= SHORTEST);
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    /// The length in bytes of the longest.
    pub fn longest(&self) -> usize {
        self.0.first().map_or(0, String::len)
    }

    pub fn hide(&self, text: &str) -> String {
        let text = self.0.iter().fold(text.to_owned(), |text, it| text.replace(it, HIDDEN));
        if !text.contains("://") {
            return text;
        }
        let text = CREDENTIALS.replace_all(&text, format!("://{HIDDEN}@"));
        let hide_parameter = |found: &Captures| match is_secret(&found[2]) {
            true => format!("{}{}={HIDDEN}", &found[1], &found[2]),
            false => found[0].to_owned(),
        };
        PARAMETER.replace_all(&text, hide_parameter).into_owned()
    }

    /// Hides them in every string of `value`.
    pub fn hide_in(&self, value: &mut serde_json::Value) {
        use serde_json::Value;
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// `text` without the secrets of this process.
pub fn hide(text: &str) -> String {
    Secrets::of_environment().hide(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_it_stands() {
        let variables = [
            ("CI_JOB_TOKEN", "glcbt-12345"),
            ("LONGER_TOKEN", "glcbt-12345-more"),
            ("PROXY", "http://me:hunter22@proxy:3128"),
            ("TLS_KEY", "first-line\nsecond-line"),
            ("PIN_KEY", "1234"),
            ("NCCL_IB_PKEY", "0x8001"),
        ];
        let secrets = Secrets::among(variables.map(|(name, it)| (name.into(), it.into())));
        for (text, shown) in [
            ("a glcbt-12345-more b", "a (hidden) b"),
            ("password hunter22", "password (hidden)"),
            ("> second-line", "> (hidden)"),
            ("https://ci:p@ss@host/a@b", "https://(hidden)@host/a@b"),
            ("https://ghp_abc@host/", "https://(hidden)@host/"),
            (
                "s3://h/p?n=1&access_token=x&sig=y z",
                "s3://h/p?n=1&access_token=(hidden)&sig=(hidden) z",
            ),
            ("1234 0x8001 http://host/ me@host", "1234 0x8001 http://host/ me@host"),
        ] {
            assert_eq!(secrets.hide(text), shown);
        }
    }
}
