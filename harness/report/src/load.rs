//! Reading a stored report, or the stream of events that was written beside it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gin_api::Kind;
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::events::{CaseResult, Run, RunEvent};
use crate::report::{Report, SCHEMA, Summary};
use crate::text::read_up_to;

const MOST_BYTES: u64 = 256 << 20;

pub fn load(path: &Path) -> Result<Report> {
    load_as::<CaseResult>(path)
}

/// As [`load`], from the text of the file.
pub fn parse(text: &str) -> Result<Report> {
    parse_as::<CaseResult>(text)
}

/// As [`load`], in far less memory: a case keeps no output, and only one finding of each kind.
pub fn load_verdicts(path: &Path) -> Result<Report> {
    load_as::<Verdict>(path)
}

#[derive(Deserialize)]
#[serde(from = "CaseResult")]
struct Verdict(CaseResult);

impl From<CaseResult> for Verdict {
    fn from(mut case: CaseResult) -> Self {
        let mut kinds = BTreeSet::new();
        case.findings.retain(|it| kinds.insert(it.kind));
        case.findings.shrink_to_fit();
        Self(CaseResult { output: Vec::new(), ..case })
    }
}

impl From<Verdict> for CaseResult {
    fn from(Verdict(case): Verdict) -> Self {
        case
    }
}

/// What is kept of each case.
trait Kept: DeserializeOwned + From<CaseResult> + Into<CaseResult> {}
impl Kept for CaseResult {}
impl Kept for Verdict {}

/// What tells the kinds of file apart.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Header {
    schema: Option<u64>,
    kind: Option<String>,
    event: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(bound = "C: Kept")]
struct Stored<C> {
    schema: u32,
    run: Migrated<Run>,
    summary: Summary,
    cases: Vec<Migrated<C>>,
    #[serde(default)]
    unfinished: Vec<String>,
}

/// A part of a stored file, brought to the current format. The parts are migrated one at a time, so
/// that a large report is never held twice.
struct Migrated<T>(T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Migrated<T> {
    fn deserialize<D: Deserializer<'de>>(stored: D) -> Result<Self, D::Error> {
        let mut part = Value::deserialize(stored)?;
        add_missing_kinds(&mut part);
        T::deserialize(part).map(Self).map_err(D::Error::custom)
    }
}

/// The first releases wrote findings with no kind. `part` is a case, or has one inside it.
fn add_missing_kinds(part: &mut Value) {
    let Value::Object(fields) = part else { return };
    if let Some(Value::Array(findings)) = fields.get_mut("findings") {
        for finding in findings.iter_mut().filter_map(Value::as_object_mut) {
            finding.entry("kind").or_insert_with(|| Kind::Unrecorded.to_string().into());
        }
    }
    fields.values_mut().for_each(add_missing_kinds);
}

fn load_as<C: Kept>(path: &Path) -> Result<Report> {
    let report = read_up_to(path, MOST_BYTES).and_then(|text| parse_as::<C>(&text));
    report.with_context(|| format!("cannot read {} as a report", path.display()))
}

fn parse_as<C: Kept>(text: &str) -> Result<Report> {
    const FOREIGN: &str = "it has no `schema`, so gin-tests did not write it";
    let first = serde_json::Deserializer::from_str(text).into_iter::<Header>().next();
    let header = first.context("it is empty")?.map_err(|error| {
        let what = if error.is_data() { FOREIGN } else { "it is not JSON" };
        anyhow::Error::new(error).context(what)
    })?;
    let schema = header.schema.context(FOREIGN)?;
    ensure!(
        schema <= SCHEMA.into(),
        "it has schema {schema}, and this gin-tests reads up to {SCHEMA}; use a newer one"
    );
    if let Some(kind) = header.kind {
        bail!("it holds the results of `gin-tests {kind}`, not of the cases");
    }
    if header.event.is_none() {
        let Stored::<C> { schema, run, summary, cases, unfinished } = serde_json::from_str(text)?;
        let cases = cases.into_iter().map(|Migrated(case)| case.into()).collect();
        return Ok(Report { schema, run: run.0, summary, cases, unfinished });
    }
    let mut report = Report::default();
    for event in serde_json::Deserializer::from_str(text).into_iter::<Migrated<RunEvent>>() {
        match event.map(|Migrated(event)| event) {
            // A run that was killed may have written half of its last line.
            Err(error) if error.is_eof() => break,
            Ok(RunEvent::CaseFinished { elapsed, case }) => {
                report.apply(&RunEvent::CaseFinished { elapsed, case: C::from(case).into() })
            }
            event => report.apply(&event?),
        }
    }
    Ok(report)
}
