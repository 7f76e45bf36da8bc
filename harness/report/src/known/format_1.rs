//! Reading a file of format 1 as one of today's format. Nothing else knows the older one.
//!
//! Its entries have a `cause` and the text of a `finding` where today's have `findings`.

use gin_api::{Cause, Kind};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::Mistake;
use super::defect::{Defect, Names, Version};
use super::pattern::{Pattern, excusable_kinds};

/// What an entry with neither key excuses. Wrong data and crashes have to be named.
const CAUSES_OF_BARE_ENTRY: [Cause; 3] = [Cause::Timeout, Cause::Error, Cause::Leak];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    cases: Spanned<Vec<Spanned<String>>>,
    reason: Spanned<String>,
    details: Option<String>,
    target: Option<Spanned<String>>,
    from: Option<Spanned<Version>>,
    to: Option<Version>,
    backend: Option<Spanned<Names>>,
    nic: Option<Spanned<Names>>,
    #[serde(default)]
    min_ranks: usize,
    #[serde(default)]
    intermittent: bool,
    cause: Option<Cause>,
    finding: Option<String>,

    // These are read only to tell the writer that the file lacks its `format`.
    findings: Option<Spanned<IgnoredAny>>,
    severity: Option<Spanned<IgnoredAny>>,
    workaround: Option<Spanned<IgnoredAny>>,
    seen: Option<Spanned<IgnoredAny>>,
    link: Option<Spanned<IgnoredAny>>,
    max_mtu: Option<Spanned<IgnoredAny>>,
    promise: Option<Spanned<IgnoredAny>>,
    limitation: Option<Spanned<IgnoredAny>>,
}

impl Entry {
    pub fn migrate(self) -> Result<Defect, Mistake> {
        for (key, value) in [
            ("findings", &self.findings),
            ("severity", &self.severity),
            ("workaround", &self.workaround),
            ("seen", &self.seen),
            ("link", &self.link),
            ("max_mtu", &self.max_mtu),
            ("promise", &self.promise),
            ("limitation", &self.limitation),
        ] {
            if let Some(value) = value {
                let what = format!("`{key}` needs `format = 2` at the top of the file");
                return Err((value.span().start, what));
            }
        }
        let is_meant = |kind: &Kind| match (self.cause, &self.finding) {
            (Some(cause), _) => cause == kind.cause(),
            (None, Some(_)) => true,
            (None, None) => CAUSES_OF_BARE_ENTRY.contains(&kind.cause()),
        };
        let texts = self.finding.as_deref().map(wordings).unwrap_or_default();
        let kinds = excusable_kinds().filter(is_meant);
        Ok(Defect {
            findings: kinds.map(|kind| Pattern::of(kind, &texts)).collect(),
            cases: self.cases,
            reason: self.reason,
            promise: None,
            limitation: None,
            details: self.details,
            target: self.target,
            from: self.from,
            to: self.to,
            backend: self.backend,
            nic: self.nic,
            link: None,
            max_mtu: None,
            min_ranks: self.min_ranks,
            intermittent: self.intermittent,
            severity: None,
            workaround: None,
            seen: None,
        })
    }
}

/// `text`, and today's words for what it was written to match.
fn wordings(text: &str) -> Vec<String> {
    let reworded =
        [("bytes wrong", "byte wrong"), ("nothing has arrived", "this byte is unchanged")];
    let newer = reworded.iter().filter(|(old, _)| text.contains(old));
    [text.to_owned()].into_iter().chain(newer.map(|(old, new)| text.replace(old, new))).collect()
}
