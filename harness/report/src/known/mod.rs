//! Lists of known defects: the built-in one, and a site's own from `--expect`.

mod defect;
mod format_1;
mod listing;
mod pattern;
mod verdict;

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use gin_api::Case;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

pub use defect::{Defect, Severity, Version};
pub use pattern::excusable_kinds;

use crate::text::read_text;
use crate::words::printable;

const NEWEST_FORMAT: u32 = 2;

/// What an entry may name.
pub struct Vocabulary<'a> {
    pub cases: &'a [Case],
    pub targets: Vec<&'static str>,
    pub nics: &'static [&'static str],
}

/// The byte at which something is wrong, and what.
type Mistake = (usize, String);

/// Read first, since a later format may have keys that this release does not know.
#[derive(Deserialize)]
struct Header {
    format: Option<Spanned<u32>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File<Entry> {
    #[serde(rename = "format")]
    _format: Option<IgnoredAny>,
    #[serde(default = "Vec::new")]
    defect: Vec<Entry>,
}

fn defects_in(text: &str, vocabulary: &Vocabulary) -> Result<Vec<Defect>, Mistake> {
    let located = |error: toml::de::Error| {
        (error.span().map_or(0, |span| span.start), error.message().to_owned())
    };
    let Header { format } = toml::from_str(text).map_err(located)?;
    let (at, format) = format.map_or((0, 1), |it| (it.span().start, it.into_inner()));
    if !(1..=NEWEST_FORMAT).contains(&format) {
        let known = format!("this gin-tests reads formats 1 to {NEWEST_FORMAT}");
        return Err((at, format!("format {format} is unknown; {known}")));
    }
    let defects = if format == 1 {
        let file: File<format_1::Entry> = toml::from_str(text).map_err(located)?;
        file.defect.into_iter().map(format_1::Entry::migrate).collect::<Result<_, _>>()?
    } else {
        let file: File<Defect> = toml::from_str(text).map_err(located)?;
        file.defect.iter().find_map(Defect::mistake_in_description).map_or(Ok(()), Err)?;
        file.defect
    };
    defects.iter().find_map(|defect| defect.mistake_in_scope(vocabulary)).map_or(Ok(defects), Err)
}

#[derive(Default)]
pub struct KnownDefects(pub Vec<Defect>);

impl KnownDefects {
    /// Adds the defects in `text`. `name` is for messages.
    pub fn parse(&mut self, name: &str, text: &str, vocabulary: &Vocabulary) -> Result<()> {
        self.0.extend(defects_in(text, vocabulary).map_err(|(byte, what)| {
            let line = 1 + text.bytes().take(byte).filter(|&byte| byte == b'\n').count();
            anyhow!("{name}, line {line}: {}", printable(&what).replace('\n', " "))
        })?);
        Ok(())
    }

    pub fn read(&mut self, path: &Path, vocabulary: &Vocabulary) -> Result<()> {
        let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        self.parse(&path.display().to_string(), &text, vocabulary)
    }
}
