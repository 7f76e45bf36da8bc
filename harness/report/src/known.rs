//! Lists of known defects: the built-in one, and a site's own from `--expect`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use gin_api::{Case, Cause};
use serde::Deserialize;
use toml::Spanned;

use crate::case_names::suggest;
use crate::events::{CaseResult, Run, Status};
use crate::text::read_text;

const FORMAT: u32 = 1;
const FEWEST_WORDS: usize = 4;
const BACKENDS: [&str; 6] = ["proxy", "gdaki", "gpi", "efa", "rocshmem-gda", "anvil-sdma"];

/// What an entry may name.
pub struct Vocabulary<'a> {
    pub cases: &'a [Case],
    pub targets: Vec<&'static str>,
    pub nics: &'static [&'static str],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: Option<Spanned<u32>>,
    #[serde(default)]
    defect: Vec<Defect>,
}

/// The leading parts of a version: `2.29` stands for every 2.29 release.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Version(Vec<u32>);

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = text.split('.').map(str::parse).collect::<Result<Vec<_>, _>>().ok();
        parts
            .filter(|parts| parts.len() <= 3)
            .map(Self)
            .ok_or(format!("{text:?} is not a version such as \"2.29.7\""))
    }
}

impl Version {
    fn is_not_after(&self, other: &Self) -> bool {
        let shared = self.0.len().min(other.0.len());
        self.0[..shared] <= other.0[..shared]
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
enum Names {
    One(String),
    Any(Vec<String>),
}

impl Names {
    fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Any(names) => names,
        }
    }
}

/// A failure that is expected wherever every given condition holds.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defect {
    pub cases: Spanned<Vec<Spanned<String>>>,
    pub reason: Spanned<String>,
    /// A longer account, for people.
    pub details: Option<String>,
    target: Option<Spanned<String>>,
    from: Option<Spanned<Version>>,
    to: Option<Version>,
    backend: Option<Spanned<String>>,
    nic: Option<Spanned<Names>>,
    #[serde(default)]
    min_ranks: usize,
    pub cause: Option<Cause>,
    /// Text that one of the findings contains.
    pub finding: Option<String>,
    /// Whether the case may pass all the same.
    #[serde(default)]
    pub intermittent: bool,
}

/// Chinese and Japanese have no spaces, and about two characters to a word.
fn words_in(text: &str) -> usize {
    let unspaced = text.chars().filter(|c| ('\u{3040}'..='\u{9fff}').contains(c)).count();
    text.split_whitespace().count().max(unspaced / 2)
}

impl Defect {
    /// The byte at which something is wrong, and what.
    fn mistake(&self, vocabulary: &Vocabulary) -> Option<(usize, String)> {
        let Vocabulary { cases, targets, nics } = vocabulary;
        let unknown = self
            .cases
            .get_ref()
            .iter()
            .find(|id| !cases.iter().any(|case| case.id == id.get_ref()));
        let unknown = unknown.map(|id| {
            (
                id.span().start,
                format!("there is no case {:?}; {}", id.get_ref(), suggest(id.get_ref(), cases)),
            )
        });
        let none = self
            .cases
            .get_ref()
            .is_empty()
            .then(|| (self.cases.span().start, "`cases` names no case".to_owned()));
        let terse = (words_in(self.reason.get_ref()) < FEWEST_WORDS).then(|| {
            (
                self.reason.span().start,
                format!("`reason` must explain the defect, in {FEWEST_WORDS} words or more"),
            )
        });
        let one_of = |key: &str, value: &Option<Spanned<String>>, allowed: &[&str]| {
            let value =
                value.as_ref().filter(|value| !allowed.contains(&value.get_ref().as_str()))?;
            Some((
                value.span().start,
                format!("`{key}` is {:?}, expected one of {}", value.get_ref(), allowed.join(", ")),
            ))
        };
        let backwards = self
            .from
            .as_ref()
            .zip(self.to.as_ref())
            .filter(|(from, to)| !from.get_ref().is_not_after(to));
        unknown
            .or(none)
            .or(terse)
            .or(one_of("target", &self.target, targets))
            .or(one_of("backend", &self.backend, &BACKENDS))
            .or(self.nic.as_ref().and_then(|names| {
                let (span, names) = (names.span(), names.get_ref().all());
                let mut each =
                    names.iter().map(|name| Some(Spanned::new(span.clone(), name.clone())));
                let none = names.is_empty().then(|| (span.start, "`nic` names no NIC".to_owned()));
                none.or(each.find_map(|name| one_of("nic", &name, nics)))
            }))
            .or(backwards.map(|(from, _)| (from.span().start, "`from` is after `to`".to_owned())))
    }

    /// Whether it is expected in `case` in this run.
    pub fn applies(&self, run: &Run, case: &str) -> bool {
        let is = |wanted: &Option<Spanned<String>>, actual: Option<&String>| {
            wanted.as_ref().is_none_or(|wanted| Some(wanted.get_ref()) == actual)
        };
        self.cases.get_ref().iter().any(|id| id.get_ref() == case)
            && is(&self.target, Some(&run.target))
            && is(&self.backend, run.backend.as_ref())
            && self.nic.as_ref().is_none_or(|names| names.get_ref().all().contains(&run.nic))
            && run.ranks >= self.min_ranks
            && self.covers_version(&run.target_version)
    }

    /// Whether all that it predicts is a hang.
    pub fn is_hang(&self) -> bool {
        self.cause == Some(Cause::Timeout)
    }

    pub fn covers_version(&self, version: &str) -> bool {
        let Ok(version) = Version::try_from(version.to_owned()) else { return false };
        self.from.as_ref().is_none_or(|from| from.get_ref().is_not_after(&version))
            && self.to.as_ref().is_none_or(|to| version.is_not_after(to))
    }

    /// Whether `result` is a failure of the kind that it predicts.
    pub fn explains(&self, result: &CaseResult) -> bool {
        let found =
            |text: &String| result.findings.iter().any(|finding| finding.message.contains(text));
        result.status == Status::Fail
            && self.cause.is_none_or(|cause| Some(cause) == result.cause)
            && self.finding.as_ref().is_none_or(found)
    }
}

#[derive(Default)]
pub struct KnownDefects(pub Vec<Defect>);

impl KnownDefects {
    /// Adds the defects in `text`. `name` is for messages.
    pub fn parse(&mut self, name: &str, text: &str, vocabulary: &Vocabulary) -> Result<()> {
        let at = |byte: usize, what: &str| {
            let line = 1 + text.bytes().take(byte).filter(|&byte| byte == b'\n').count();
            anyhow!("{name}, line {line}: {what}")
        };
        let file: File = toml::from_str(text)
            .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
        if let Some(format) = file.format.filter(|format| *format.get_ref() != FORMAT) {
            let what = format!(
                "format {} is unknown; this gin-tests reads format {FORMAT}",
                format.get_ref()
            );
            return Err(at(format.span().start, &what));
        }
        if let Some((byte, what)) = file.defect.iter().find_map(|defect| defect.mistake(vocabulary))
        {
            return Err(at(byte, &what));
        }
        self.0.extend(file.defect);
        Ok(())
    }

    pub fn read(&mut self, path: &Path, vocabulary: &Vocabulary) -> Result<()> {
        let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        self.parse(&path.display().to_string(), &text, vocabulary)
    }

    /// Marks a failure that is predicted, or a pass that is not.
    pub fn judge(&self, run: &Run, result: &mut CaseResult) {
        let expected: Vec<_> =
            self.0.iter().filter(|defect| defect.applies(run, &result.id)).collect();
        let reason = |defect: &&Defect| defect.reason.get_ref().clone();
        result.known = expected.iter().find(|defect| defect.explains(result)).map(reason);
        if result.status == Status::Pass {
            result.unexpected_pass =
                expected.iter().find(|defect| !defect.intermittent).map(reason);
        }
    }
}
