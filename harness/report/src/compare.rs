//! What changed from one report to the next.

use std::collections::HashMap;

use crate::describe::why;
use crate::events::{CaseResult, Status};
use crate::report::Report;
use crate::words::{count, escape_markdown, printable};

/// A report, and what to call it.
pub type Named = (String, Report);

pub struct Changes<'a> {
    old: &'a Named,
    new: &'a Named,
    failures: Vec<&'a CaseResult>,
    /// Failures of cases that had no verdict before, and that a known defect predicts.
    foreseen: Vec<&'a CaseResult>,
    fixes: Vec<&'a CaseResult>,
    skips: Vec<&'a CaseResult>,
    /// As they were in the old report.
    missing: Vec<&'a CaseResult>,
}

impl<'a> Changes<'a> {
    pub fn between(old: &'a Named, new: &'a Named) -> Self {
        let mut before: HashMap<_, _> =
            old.1.cases.iter().map(|case| (&case.id, case.status)).collect();
        let (failures, foreseen, fixes, skips, missing) = Default::default();
        let mut changes = Self { old, new, failures, foreseen, fixes, skips, missing };
        for case in &new.1.cases {
            match (before.remove(&case.id).unwrap_or(Status::Skip), case.status) {
                (Status::Skip, Status::Fail) if case.known.is_some() => changes.foreseen.push(case),
                (Status::Pass | Status::Skip, Status::Fail) => changes.failures.push(case),
                (Status::Fail, Status::Pass) => changes.fixes.push(case),
                (Status::Pass | Status::Fail, Status::Skip) => changes.skips.push(case),
                _ => {}
            }
        }
        let ran = old.1.cases.iter().filter(|case| case.status != Status::Skip);
        changes.missing = ran.filter(|case| before.contains_key(&case.id)).collect();
        changes
    }

    /// With `strict`, a case that no longer runs counts too.
    pub fn is_regression(&self, strict: bool) -> bool {
        !self.failures.is_empty() || strict && self.skips.len() + self.missing.len() > 0
    }

    pub fn render(&self, markdown: bool) -> String {
        let plain = |text: &str| {
            let line = printable(text.lines().next().unwrap_or_default());
            if markdown { escape_markdown(&line) } else { line }
        };
        let describe = |(name, report): &Named| {
            let run = &report.run;
            let cut = if run.complete { "" } else { ", cut short" };
            plain(&format!(
                "{name} ({} {}, {}{cut})",
                run.target,
                run.target_version,
                count(run.ranks, "rank")
            ))
        };
        let mut text = format!(
            "{}{} to {}\n",
            if markdown { "## " } else { "" },
            describe(self.old),
            describe(self.new)
        );
        let sections = [
            ("New failures", &self.failures, true),
            ("Newly run, and failing by a known defect", &self.foreseen, true),
            ("Fixes", &self.fixes, false),
            ("New skips", &self.skips, true),
            ("No longer in the report", &self.missing, false),
        ];
        for (title, cases, explained) in sections.iter().filter(|(_, cases, _)| !cases.is_empty()) {
            text += &if markdown {
                format!("\n### {title} ({})\n\n", cases.len())
            } else {
                format!("\n{title} ({}):\n", cases.len())
            };
            for case in *cases {
                let why = why(case)
                    .filter(|_| *explained)
                    .map_or(String::new(), |why| format!(": {}", plain(&why)));
                text +=
                    &format!("{}{}{why}\n", if markdown { "- " } else { "  " }, plain(&case.id));
            }
        }
        if sections.iter().all(|(_, cases, _)| cases.is_empty()) {
            text += "\nNo new failures, fixes or skips.\n";
        }
        text
    }
}
