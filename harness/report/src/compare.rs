//! What changed from one report to the next.

use std::collections::{BTreeSet, HashMap};

use gin_api::Kind;

use crate::describe::why;
use crate::ending::Ending;
use crate::events::{CaseResult, Run, Status};
use crate::report::Report;
use crate::words::{count, escape_markdown, printable};

const NOTHING_COMPARED: &str = "no case has a verdict in both reports";

/// A report, and what to call it.
pub struct Named {
    pub name: String,
    pub report: Report,
}

pub struct Changes<'a> {
    old: &'a Named,
    new: &'a Named,
    failures: Vec<&'a CaseResult>,
    /// Failures that a known defect predicts, of cases that had no verdict or another failure.
    foreseen: Vec<&'a CaseResult>,
    fixes: Vec<&'a CaseResult>,
    skips: Vec<&'a CaseResult>,
    /// As they were in the old report.
    missing: Vec<&'a CaseResult>,
}

/// Whether `new` shows something that `old`, a failure of the same case, does not.
fn fails_anew(old: &CaseResult, new: &CaseResult) -> bool {
    if old.known.is_some() && new.known.is_none() {
        return true;
    }
    let kinds = |case: &CaseResult| -> BTreeSet<_> {
        case.findings.iter().filter(|it| !it.is_incidental()).map(|it| it.kind).collect()
    };
    let (old_kinds, new_kinds) = (kinds(old), kinds(new));
    // A kind that was not recorded may have been any.
    let are_known = !old_kinds.union(&new_kinds).any(|kind| *kind == Kind::Unrecorded);
    let has_new_kind = are_known && !new_kinds.is_subset(&old_kinds);
    old.cause != new.cause || has_new_kind
}

fn has_verdict(Named { report, .. }: &Named) -> bool {
    report.cases.iter().any(|case| case.status != Status::Skip)
}

/// How a series of comparisons ends. With `strict`, a case that no longer runs fails it.
pub fn conclude(steps: &[Changes], strict: bool) -> Ending {
    let objection = steps.iter().flat_map(Changes::objections).next();
    let has_lost_cases = |step: &Changes| step.skips.len() + step.missing.len() > 0;
    let has_compared = steps.iter().all(|step| has_verdict(step.old) && has_verdict(step.new));
    let has_failed = steps.iter().any(|step| !step.failures.is_empty())
        || strict && has_compared && steps.iter().any(has_lost_cases);
    Ending::finished(has_failed, objection.map(|it| format!("the comparison cannot pass: {it}")))
}

/// Why `run`, which is called `name`, cannot show that nothing has got worse.
pub fn objection_to(name: &str, run: &Run) -> Option<String> {
    if !run.complete {
        let why = run.cut_short.as_ref().map_or(String::new(), |why| format!(": {why}"));
        Some(format!("{name} was cut short{why}"))
    } else if run.backend.is_none() {
        Some(format!("GIN was off in {name}"))
    } else {
        run.error.as_ref().map(|error| format!("{name} did not test what it should: {error}"))
    }
}

/// The objection if the two runs tested different things.
pub fn other_target(old: &Run, new: &Run) -> Option<String> {
    (old.target != new.target)
        .then(|| format!("the targets differ: {}, then {}", old.target, new.target))
}

impl<'a> Changes<'a> {
    pub fn between(old: &'a Named, new: &'a Named) -> Self {
        let mut before: HashMap<_, _> =
            old.report.cases.iter().map(|case| (&case.id, case)).collect();
        let mut changes = Self {
            old,
            new,
            failures: Vec::new(),
            foreseen: Vec::new(),
            fixes: Vec::new(),
            skips: Vec::new(),
            missing: Vec::new(),
        };
        for case in &new.report.cases {
            let was = before.remove(&case.id);
            let is_same_failure = was.is_some_and(|was| !fails_anew(was, case));
            match (was.map_or(Status::Skip, |was| was.status), case.status) {
                (Status::Fail, Status::Fail) if is_same_failure => {}
                (Status::Skip | Status::Fail, Status::Fail) if case.known.is_some() => {
                    changes.foreseen.push(case)
                }
                (_, Status::Fail) => changes.failures.push(case),
                (Status::Fail, Status::Pass) => changes.fixes.push(case),
                (Status::Pass | Status::Fail, Status::Skip) => changes.skips.push(case),
                _ => {}
            }
        }
        let ran = old.report.cases.iter().filter(|case| case.status != Status::Skip);
        changes.missing = ran.filter(|case| before.contains_key(&case.id)).collect();
        changes
    }

    /// Why finding no new failure would prove nothing.
    fn objections(&self) -> Vec<String> {
        let of_report = |named @ Named { name, report }: &Named| {
            let is_idle = report.run.complete && !has_verdict(named);
            is_idle.then(|| format!("no case ran in {name}")).or(objection_to(name, &report.run))
        };
        let of_reports = [self.old, self.new].into_iter().filter_map(of_report);
        let objections = of_reports.chain(other_target(&self.old.report.run, &self.new.report.run));
        objections.chain(self.share_no_verdict().then(|| NOTHING_COMPARED.into())).collect()
    }

    fn share_no_verdict(&self) -> bool {
        let decided = |Named { report, .. }: &'a Named| {
            report.cases.iter().filter(|case| case.status != Status::Skip).map(|case| &case.id)
        };
        let before: BTreeSet<_> = decided(self.old).collect();
        !decided(self.new).any(|id| before.contains(id))
    }

    /// What makes the comparison say less than it seems to.
    fn caveats(&self) -> Vec<String> {
        let mut caveats = self.objections();
        let (old, new) = (&self.old.report.run, &self.new.report.run);
        let backend = |run: &Run| run.backend.clone().unwrap_or("none".into());
        for (what, old, new) in
            [("backends", &backend(old), &backend(new)), ("NICs", &old.nic, &new.nic)]
        {
            caveats.extend((old != new).then(|| format!("the {what} differ: {old}, then {new}")));
        }
        let port = |run: &Run| Some(format!("{} with an MTU of {}", run.link()?, run.mtu()?));
        let ports = port(old).zip(port(new)).filter(|(old, new)| old != new);
        caveats.extend(ports.map(|(old, new)| format!("the ports differ: {old}, then {new}")));
        caveats
    }

    pub fn render(&self, markdown: bool) -> String {
        let plain = |text: &str| {
            let line = printable(text.lines().next().unwrap_or_default());
            if markdown { escape_markdown(&line) } else { line }
        };
        let describe = |Named { name, report }: &Named| {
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
        for caveat in self.caveats() {
            text += &format!("{}warning: {}\n", if markdown { "\n" } else { "" }, plain(&caveat));
        }
        let sections = [
            ("New failures", &self.failures, true),
            ("Newly failing by a known defect", &self.foreseen, true),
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
                let why = why(case, &self.new.report.run)
                    .filter(|_| *explained)
                    .map_or(String::new(), |why| format!(": {}", plain(&why)));
                text +=
                    &format!("{}{}{why}\n", if markdown { "- " } else { "  " }, plain(&case.id));
            }
        }
        if !self.share_no_verdict() && sections.iter().all(|(_, cases, _)| cases.is_empty()) {
            text += "\nNo new failures, fixes or skips.\n";
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn failure(finding: Value) -> CaseResult {
        let summary = json!({"pass": 0, "fail": 1, "skip": 0, "known": 0});
        let case = json!({"id": "a", "status": "fail", "cause": "mismatch", "findings": [finding]});
        let report = json!({"schema": 1, "run": {}, "summary": summary, "cases": [case]});
        crate::load::parse(&report.to_string()).unwrap().cases.remove(0)
    }

    #[test]
    fn another_kind_is_news_only_if_both_reports_recorded_kinds() {
        let of_kind = |kind: &str| failure(json!({"rank": 0, "message": "wrong", "kind": kind}));
        let kindless = failure(json!({"rank": 0, "message": "wrong"}));
        assert_eq!(kindless.findings[0].kind, Kind::Unrecorded);
        assert!(fails_anew(&of_kind("wrong_bytes"), &of_kind("wrong_cell")));
        assert!(!fails_anew(&kindless, &of_kind("wrong_cell")));
        assert!(!fails_anew(&of_kind("wrong_cell"), &kindless));
    }
}
