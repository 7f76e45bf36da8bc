//! Reading a stored report, or the stream of events that was written beside it.

use std::path::Path;

use crate::events::RunEvent;
use crate::report::{Report, SCHEMA};
use crate::text::read_up_to;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const MOST_BYTES: u64 = 256 << 20;

pub fn load(path: &Path) -> Result<Report> {
    let report = read_up_to(path, MOST_BYTES).and_then(|text| parse(&text));
    report.with_context(|| format!("cannot read {} as a report", path.display()))
}

fn parse(text: &str) -> Result<Report> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let first = values.next().context("it is empty")?.context("it is not JSON")?;
    let schema =
        first["schema"].as_u64().context("it has no `schema`, so gin-tests did not write it")?;
    ensure!(
        schema <= SCHEMA.into(),
        "it has schema {schema}, and this gin-tests reads up to {SCHEMA}; use a newer one"
    );
    if let Some(kind) = first["kind"].as_str() {
        bail!("it holds the results of `gin-tests {kind}`, not of the cases");
    }
    if first["event"].is_null() {
        return Ok(serde_json::from_str(text)?);
    }
    let mut report = Report::default();
    let mut events = serde_json::Deserializer::from_str(text).into_iter::<RunEvent>();
    // A run that was killed may have written half of its last line.
    while let Some(event) =
        events.next().filter(|it| !it.as_ref().is_err_and(|error| error.is_eof()))
    {
        report.apply(&event?);
    }
    Ok(report)
}
