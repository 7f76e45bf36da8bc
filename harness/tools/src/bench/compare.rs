//! What changed from one run of the benchmarks to the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gin_report::compare::{objection_to, other_target};
use gin_report::ending::Ending;
use gin_report::events::Run;
use gin_report::report::SCHEMA;
use gin_report::text::read_up_to;
use gin_report::words::{count, escape_markdown, printable};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::bench::measurement::Measure;
use crate::bench::output::who;
use crate::bench::results::Row;

const MOST_BYTES: u64 = 1 << 30;
/// In percent.
const USUAL_TOLERANCE: f64 = 10.0;

/// What any of the suite's JSON files starts with.
#[derive(Deserialize)]
struct Heading {
    schema: u32,
    kind: Option<String>,
}

/// Those parts of a stored run that are compared.
#[derive(Deserialize)]
struct Stored {
    #[serde(skip)]
    name: String,
    run: Run,
    rows: Vec<Row>,
    #[serde(default)]
    failures: Vec<IgnoredAny>,
    #[serde(default)]
    findings: Vec<IgnoredAny>,
}

/// Such as `5` or `5%`.
pub fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("expected a percentage of 0 or more")
}

/// Whether `gin-tests bench` wrote the file.
pub fn holds_benchmarks(path: &Path) -> bool {
    // A pipe can be read only once, which is left to the reader of reports.
    let text = path.is_file().then(|| read_up_to(path, MOST_BYTES).ok()).flatten();
    let heading = text.and_then(|text| serde_json::from_str::<Heading>(&text).ok());
    heading.is_some_and(|heading| heading.kind.as_deref() == Some("bench"))
}

impl Stored {
    fn read(path: &Path) -> Result<Self> {
        let text = read_up_to(path, MOST_BYTES)?;
        let Heading { schema, kind } = serde_json::from_str(&text)?;
        ensure!(kind.as_deref() == Some("bench"), "`gin-tests bench` did not write it");
        ensure!(
            schema <= SCHEMA,
            "it has schema {schema}, and this gin-tests reads up to {SCHEMA}; use a newer one"
        );
        Ok(Self { name: path.display().to_string(), ..serde_json::from_str(&text)? })
    }

    fn has_failed(&self) -> bool {
        !self.failures.is_empty() || !self.findings.is_empty()
    }

    fn title(&self) -> String {
        let Run { target, target_version, device, ranks, complete, .. } = &self.run;
        let state = match (self.has_failed(), complete) {
            (true, _) => ", with failures",
            (false, false) => ", cut short",
            (false, true) => "",
        };
        let (nic, ranks) = (self.run.nic_in_words(), count(*ranks, "rank"));
        format!("{} ({target} {target_version}, {device}, {nic}, {ranks}{state})", self.name)
    }
}

/// The text that compares each of `paths` with the next, and the ending. A median may change by
/// `tolerance` percent. With `strict`, a row that is no longer there counts as a regression.
pub fn compare(
    paths: &[PathBuf],
    tolerance: Option<f64>,
    markdown: bool,
    strict: bool,
) -> Result<(String, Ending)> {
    let read = |path: &PathBuf| {
        Stored::read(path).with_context(|| format!("cannot read {} as benchmarks", path.display()))
    };
    let runs = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
    let tolerance = tolerance.unwrap_or(USUAL_TOLERANCE);
    let steps = runs.windows(2).map(|runs| Changes::between(&runs[0], &runs[1], tolerance));
    let steps: Vec<_> = steps.collect();
    let texts: Vec<_> = steps.iter().map(|step| step.render(markdown)).collect();
    let has_failed = steps.iter().any(|step| step.has_failed(strict));
    let objection = steps.iter().find_map(Changes::objection);
    let missing = objection.map(|objection| format!("the comparison cannot pass: {objection}"));
    Ok((texts.join("\n"), Ending::finished(has_failed, missing)))
}

struct Changes<'a> {
    old: &'a Stored,
    new: &'a Stored,
    tolerance: f64,
    compared: usize,
    slower: Vec<String>,
    faster: Vec<String>,
    missing: Vec<String>,
}

impl<'a> Changes<'a> {
    fn between(old: &'a Stored, new: &'a Stored, tolerance: f64) -> Self {
        let later: HashMap<_, _> = new.rows.iter().map(|row| (label(row), row.median_us)).collect();
        let mut changes = Self {
            old,
            new,
            tolerance,
            compared: 0,
            slower: Vec::new(),
            faster: Vec::new(),
            missing: Vec::new(),
        };
        let factor = 1.0 + tolerance / 100.0;
        for row in &old.rows {
            let (label, before) = (label(row), row.median_us);
            let Some(&after) = later.get(&label) else {
                changes.missing.push(label);
                continue;
            };
            changes.compared += 1;
            let percent = 100.0 * (after / before - 1.0);
            let line = format!("{label}: {before:.2} us to {after:.2} us ({percent:+.1}%)");
            if after > before * factor {
                changes.slower.push(line);
            } else if after * factor < before {
                changes.faster.push(line);
            }
        }
        changes
    }

    fn has_failed(&self, strict: bool) -> bool {
        !self.slower.is_empty() || self.new.has_failed() || strict && !self.missing.is_empty()
    }

    /// Why finding nothing slower would prove nothing.
    fn objection(&self) -> Option<String> {
        let of_run = [self.old, self.new].iter().find_map(|it| objection_to(&it.name, &it.run));
        of_run
            .or(other_target(&self.old.run, &self.new.run))
            .or((self.compared == 0).then(|| "the runs have no measurement in common".into()))
    }

    fn render(&self, markdown: bool) -> String {
        let plain = |text: &str| {
            let line = printable(&text.replace('\n', " "));
            if markdown { escape_markdown(&line) } else { line }
        };
        let (top, section, colon, item) =
            if markdown { ("## ", "### ", "\n", "- ") } else { ("", "", ":", "  ") };
        let mut text =
            format!("{top}{} to {}\n", plain(&self.old.title()), plain(&self.new.title()));
        let sections = [
            ("Slower", &self.slower),
            ("Faster", &self.faster),
            ("No longer measured", &self.missing),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("\n{section}{title} ({}){colon}\n", lines.len());
            text.extend(lines.iter().map(|line| format!("{item}{line}\n")));
        }
        let same = self.compared - self.slower.len() - self.faster.len();
        text + &match self.compared {
            0 => "\nThe two have no measurement in common.\n".into(),
            all => format!("\nWithin {}%: {same} of {}.\n", self.tolerance, count(all, "median")),
        }
    }
}

/// What was measured. It is the same for a row in every run.
fn label(row: &Row) -> String {
    let shape = match row.measure {
        Measure::Stream => {
            format!(
                ", {} x {}",
                count(row.contexts, "context"),
                count(row.threads as usize, "thread")
            )
        }
        _ => String::new(),
    };
    let ranks = if row.measure == Measure::Copy { "rank" } else { "ranks" };
    format!("{} of {}{shape}, {ranks} {}", row.measure, count(row.bytes as usize, "byte"), who(row))
}
