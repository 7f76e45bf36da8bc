//! The cases that an earlier report leaves to be run again.

use std::collections::{HashMap, HashSet};

use gin_api::Case;
use gin_report::events::Requirement;
use gin_report::events::{CaseResult, Status};
use gin_report::exit::Exit;
use gin_report::report::Report;

#[derive(Clone, Debug)]
pub struct RerunList {
    /// Those that failed, or were required and did not run. To skip now would settle nothing.
    owed: HashSet<String>,
    without_verdict: HashSet<String>,
    /// Those of the earlier run, which still hold for the cases that it did not come to.
    requirements: Vec<Requirement>,
    /// The seed with which each failed case failed.
    seeds: HashMap<String, u64>,
    /// Why the earlier run did not pass, where running cases again cannot settle that.
    pub unsettled: Option<String>,
}

impl RerunList {
    pub fn of(report: &Report, cases: &[Case]) -> Self {
        let ids = |is: &dyn Fn(&CaseResult) -> bool| -> HashSet<_> {
            report.cases.iter().filter(|case| is(case)).map(|case| case.id.clone()).collect()
        };
        let ended_with = |exit: Exit| report.run.exit_status == Some(exit.code());
        let mut without_verdict = ids(&|case| case.planned);
        without_verdict.extend(report.unfinished.iter().cloned());
        // A run that was refused, or an older gin-tests, has not said what was selected. A soak
        // that was cut short has, and has a verdict for all of it.
        let has_soaked = report.cases.iter().any(|case| case.iterations.is_some());
        if !report.run.complete && report.unfinished.is_empty() && !has_soaked {
            let reported = ids(&|_| true);
            let absent = cases.iter().filter(|case| !reported.contains(case.id));
            without_verdict.extend(absent.map(|case| case.id.to_owned()));
        }

        let mut owed = ids(&|case| case.status == Status::Fail);
        if owed.is_empty() && ended_with(Exit::Failed) {
            owed = ids(&|case| case.unexpected_pass.is_some());
        }
        let unmet = report.unmet_requirements();
        owed.extend(unmet.iter().map(|case| case.id.to_owned()));
        let is_unsettled = match report.run.complete {
            true => unmet.is_empty(),
            false => without_verdict.is_empty() && ended_with(Exit::SetUp),
        };
        let seeds = report.cases.iter().filter_map(|case| Some((case.id.clone(), case.seed?)));
        Self {
            owed,
            without_verdict,
            requirements: report.run.required.clone(),
            seeds: seeds.collect(),
            unsettled: report.run.error.clone().filter(|_| is_unsettled),
        }
    }

    /// For a run that is given a seed of its own.
    pub fn without_seeds(self) -> Self {
        Self { seeds: HashMap::new(), ..self }
    }

    pub(crate) fn seed_of(&self, case: &Case) -> Option<u64> {
        self.seeds.get(case.id).copied()
    }

    pub(crate) fn owes(&self, case: &Case) -> bool {
        self.owed.contains(case.id)
    }

    pub(crate) fn includes(&self, case: &Case) -> bool {
        self.owes(case) || self.without_verdict.contains(case.id)
    }

    /// What a rerun of `cases` has to meet.
    pub(crate) fn requirements(&self, cases: &[&Case]) -> Vec<Requirement> {
        let is_open = |id: &&String| cases.iter().any(|it| it.id == *id && !self.owes(it));
        let narrow = |Requirement { filter, cases }: &Requirement| Requirement {
            filter: filter.clone(),
            cases: cases.iter().filter(is_open).cloned().collect(),
        };
        let owed = cases.iter().filter(|case| self.owes(case));
        let owed = owed.map(|case| Requirement::by_id(case.id));
        self.requirements.iter().map(narrow).chain(owed).collect()
    }
}
