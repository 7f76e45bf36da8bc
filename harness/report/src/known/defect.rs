//! One entry of a list: where a defect is expected, and what it looks like.

use std::fmt;

use gin_api::Finding;
use gin_nic::verbs::{Link, Mtu};
use serde::Deserialize;
use strum::{Display, VariantNames};
use toml::Spanned;

use super::pattern::Pattern;
use super::{Mistake, Vocabulary};
use crate::case_names::{CHECKED_PROGRAM, suggest};
use crate::events::Run;

const FEWEST_WORDS: usize = 4;
const BACKENDS: [&str; 14] = [
    "proxy",
    "gdaki",
    "gpi",
    "efa",
    "rocshmem-gda",
    "anvil-sdma",
    "ibrc",
    "ibdevx",
    "ibgda",
    "gpunetio",
    "gpunetio-gdaki",
    "ucx",
    "libfabric",
    "p2p",
];

/// How bad a defect is, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// A program goes on with wrong data, or before it may.
    Critical,
    /// A program hangs, crashes or is refused what it may ask for.
    Major,
    /// A leak, or a poor report of an error.
    Minor,
}

/// The leading parts of a version: `2.29` stands for every 2.29 release.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Version(Vec<u32>);

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // As tags, packages and the library's own log spell it: v2.30.7-1, 2.30.7+cuda13.0.
        let bare = text.trim().trim_start_matches(['v', 'V']).split(['-', '+']).next();
        let parts = bare.unwrap_or_default().split('.').map(str::parse);
        let parts = parts.collect::<Result<Vec<_>, _>>().ok();
        // `2.29-2.30` is meant as a range, and must not pass for its first end.
        let is_range = text.split_once('-').is_some_and(|(_, rest)| {
            rest.split('+').next().is_some_and(|revision| revision.contains('.'))
        });
        parts
            .filter(|parts| parts.len() <= 3 && !is_range)
            .map(Self)
            .ok_or(format!("{text:?} is not a version such as \"2.29.7\""))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

impl Version {
    pub fn is_not_after(&self, other: &Self) -> bool {
        let shared = self.0.len().min(other.0.len());
        self.0[..shared] <= other.0[..shared]
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
pub(super) enum Names {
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
    /// What the library's documents promise, which this breaks.
    pub promise: Option<String>,
    /// Why it breaks no promise. It is then shown and excused, but not counted as a defect.
    pub limitation: Option<String>,
    /// A longer account, for people.
    pub details: Option<String>,
    pub(super) target: Option<Spanned<String>>,
    pub(super) from: Option<Spanned<Version>>,
    pub(super) to: Option<Version>,
    pub(super) backend: Option<Spanned<Names>>,
    pub(super) nic: Option<Spanned<Names>>,
    /// Those of the software adapter's port. An entry that has either applies on no other NIC.
    pub(super) link: Option<Spanned<Names>>,
    pub(super) max_mtu: Option<Mtu>,
    #[serde(default)]
    pub(super) min_ranks: usize,
    /// Whether the case may pass all the same.
    #[serde(default)]
    pub intermittent: bool,
    #[serde(default)]
    pub(super) findings: Vec<Pattern>,
    /// Only an entry that was migrated has none.
    pub(super) severity: Option<Severity>,
    pub(super) workaround: Option<String>,
    /// False for a defect that was read in the source, and that no run has shown.
    pub(super) seen: Option<bool>,
}

/// Chinese and Japanese have no spaces, and about two characters to a word.
fn words_in(text: &str) -> usize {
    let unspaced = text.chars().filter(|c| ('\u{3040}'..='\u{9fff}').contains(c)).count();
    text.split_whitespace().count().max(unspaced / 2)
}

fn given<T>(value: &Option<Spanned<T>>) -> Option<&T> {
    value.as_ref().map(Spanned::get_ref)
}

impl Defect {
    pub(super) fn mistake_in_description(&self) -> Option<Mistake> {
        let lacks = |what: &str| (self.reason.span().start, format!("this entry needs {what}"));
        let findings = "`findings`, such as [{ kind = \"crash\", signal = \"SIGSEGV\" }]";
        (self.findings.is_empty().then(|| lacks(findings)))
            .or(self.findings.iter().find_map(Pattern::mistake))
            .or(self.severity.is_none().then(|| lacks("a `severity`: critical, major or minor")))
            .or((self.promise.is_some() && self.is_limitation())
                .then(|| lacks("either a `promise` or a `limitation`, and has both")))
    }

    pub(super) fn mistake_in_scope(&self, vocabulary: &Vocabulary) -> Option<Mistake> {
        let Vocabulary { cases, targets, nics } = vocabulary;
        let unknown = self
            .cases
            .get_ref()
            .iter()
            .filter(|id| id.get_ref() != CHECKED_PROGRAM)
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
        let each_of = |key: &str, noun: &str, names: &Option<Spanned<Names>>, allowed| {
            let (span, names) = names.as_ref().map(|it| (it.span(), it.get_ref().all()))?;
            let mut each = names.iter().map(|name| Some(Spanned::new(span.clone(), name.clone())));
            let none = names.is_empty().then(|| (span.start, format!("`{key}` names no {noun}")));
            none.or(each.find_map(|name| one_of(key, &name, allowed)))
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
            .or(each_of("backend", "backend", &self.backend, &BACKENDS))
            .or(each_of("nic", "NIC", &self.nic, nics))
            .or(each_of("link", "link", &self.link, Link::VARIANTS))
            .or(backwards.map(|(from, _)| (from.span().start, "`from` is after `to`".to_owned())))
    }

    /// Whether it is expected in `case` in this run.
    pub fn applies(&self, run: &Run, case: &str) -> bool {
        let is_among = |names, actual: Option<&String>| {
            given::<Names>(names)
                .is_none_or(|names| actual.is_some_and(|it| names.all().contains(it)))
        };
        self.cases.get_ref().iter().any(|id| id.get_ref() == case)
            && self.covers_target(&run.target)
            && is_among(&self.backend, run.backend.as_ref())
            && is_among(&self.nic, Some(&run.nic))
            && is_among(&self.link, run.link().as_ref())
            && self.max_mtu.is_none_or(|most| run.mtu().is_some_and(|mtu| mtu <= most.bytes()))
            && run.ranks >= self.min_ranks
            && self.covers_version(&run.target_version)
    }

    /// Whether all that it predicts is a hang.
    pub fn is_hang(&self) -> bool {
        self.findings.iter().all(Pattern::is_timeout)
    }

    pub fn covers_target(&self, name: &str) -> bool {
        given(&self.target).is_none_or(|target| target == name)
    }

    /// Whether it begins or ends at a release with the major number of `release`.
    pub(super) fn is_numbered_like(&self, release: &Version) -> bool {
        given(&self.from).into_iter().chain(&self.to).any(|end| end.0.first() == release.0.first())
    }

    pub fn covers_version(&self, version: &str) -> bool {
        let Ok(version) = Version::try_from(version.to_owned()) else { return false };
        self.from.as_ref().is_none_or(|from| from.get_ref().is_not_after(&version))
            && self.to.as_ref().is_none_or(|to| version.is_not_after(to))
    }

    /// Where it is expected, such as `nccl up to 2.29.3; proxy backend`.
    pub fn scope(&self) -> String {
        let target = given(&self.target).map_or("any target", String::as_str);
        let releases = match (given(&self.from).map(Version::to_string), &self.to) {
            (None, None) => "in every release".into(),
            (None, Some(to)) => format!("up to {to}"),
            (Some(from), None) => format!("from {from} on"),
            (Some(from), Some(to)) if from == to.to_string() => from,
            (Some(from), Some(to)) => format!("{from} to {to}"),
        };
        let mut scope = format!("{target} {releases}");
        for (names, noun) in [(&self.backend, "backend"), (&self.nic, "NIC"), (&self.link, "link")]
        {
            scope.extend(given(names).map(|it| format!("; {} {noun}", it.all().join(" or "))));
        }
        scope.extend(self.max_mtu.map(|most| format!("; MTU up to {most}")));
        scope.extend((self.min_ranks > 1).then(|| format!("; {} ranks or more", self.min_ranks)));
        scope
    }

    pub fn severity(&self) -> Option<Severity> {
        self.severity
    }

    pub fn workaround(&self) -> Option<&str> {
        self.workaround.as_deref().map(str::trim)
    }

    pub fn is_limitation(&self) -> bool {
        self.limitation.is_some()
    }

    pub fn was_seen(&self) -> bool {
        self.seen != Some(false)
    }

    pub fn describes(&self, found: &Finding) -> bool {
        self.findings.iter().any(|pattern| pattern.matches(found))
    }
}
