//! Reading a stored report, or the stream of events that was written beside it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::events::{CaseResult, Run, RunEvent};
use crate::report::{Report, SCHEMA, Summary};
use crate::text::read_up_to;

const MOST_BYTES: u64 = 256 << 20;

pub fn load(path: &Path) -> Result<Report> {
    load_as::<CaseResult>(path)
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
        case.findings.retain(|it| kinds.insert((it.kind, it.is_incidental())));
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
trait Kept: for<'a> Deserialize<'a> + From<CaseResult> + Into<CaseResult> {}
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
struct Stored<C> {
    schema: u32,
    run: Run,
    summary: Summary,
    cases: Vec<C>,
    #[serde(default)]
    unfinished: Vec<String>,
}

fn load_as<C: Kept>(path: &Path) -> Result<Report> {
    let report = read_up_to(path, MOST_BYTES).and_then(|text| parse::<C>(&text));
    report.with_context(|| format!("cannot read {} as a report", path.display()))
}

fn parse<C: Kept>(text: &str) -> Result<Report> {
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
        let cases = cases.into_iter().map(C::into).collect();
        return Ok(Report { schema, run, summary, cases, unfinished });
    }
    let mut report = Report::default();
    for event in serde_json::Deserializer::from_str(text).into_iter::<RunEvent>() {
        match event {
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
