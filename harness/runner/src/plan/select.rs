//! Choosing cases by id, alias or set.

use std::collections::{BTreeMap, BTreeSet};

use gin_api::{Api, Case};
use gin_report::case_names::{gtest_name, gtest_names, names, suggest};
use gin_report::events::Requirement;
use gin_report::events::Run;
use wildmatch::WildMatch;

use crate::plan::rerun::RerunList;
use crate::plan::sets;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub filters: Vec<String>,
    pub skips: Vec<String>,
    /// Filters for the cases that may not skip.
    pub required: Vec<String>,
    /// In googletest's syntax.
    pub gtest_filter: Option<String>,
    pub exact: bool,
    pub include_opt_in: bool,
    pub only_opt_in: bool,
    pub rerun: Option<RerunList>,
    pub shard: Option<Shard>,
    /// The seed of a random order.
    pub shuffle: Option<u64>,
    /// googletest's variables, where they take the place of a flag.
    pub inherited: BTreeMap<String, String>,
    /// The cases that are for another target; see [`Selection::for_apis`].
    pub foreign: BTreeSet<&'static str>,
}

/// Every `count`th of the selected cases, starting with number `index`, which counts from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

fn full_gtest_names(case: &Case) -> impl Iterator<Item = String> {
    gtest_names(case).map(|(suite, name)| format!("{suite}.{name}"))
}

/// Patterns with `*` and `?` are separated by `:`, and those after a `-` exclude. A case is excluded
/// under all its names by the one that reports give it, or by another that is spelt out. A wildcard
/// does not do that, or each name that a case gains could drop it from someone's runs.
fn gtest_selects(filter: &str, case: &Case, name: (&str, &str)) -> bool {
    let matches = |pattern: &str, (suite, name): (&str, &str)| match sets::named(pattern) {
        Some(includes) => includes(case),
        None => WildMatch::new(pattern).matches(&format!("{suite}.{name}")),
    };
    let excludes = |pattern: &str| {
        let is_spelt_out = |it: (&str, &str)| pattern.ends_with(it.1) && matches(pattern, it);
        matches(pattern, name)
            || matches(pattern, gtest_name(case))
            || gtest_names(case).any(is_spelt_out)
    };
    let (wanted, unwanted) = filter.split_once('-').unwrap_or((filter, ""));
    (wanted.is_empty() || wanted.split(':').any(|it| matches(it, name)))
        && !unwanted.split(':').any(excludes)
}

impl Selection {
    pub fn matches(&self, filter: &str, case: &Case) -> bool {
        if let Some(includes) = sets::named(filter) {
            return includes(case);
        }
        let matches = |name: &str| if self.exact { name == filter } else { name.contains(filter) };
        // Only with its dot, or a filter such as `Device` would select every core case.
        names(case).any(matches)
            || filter.contains('.') && full_gtest_names(case).any(|name| matches(&name))
    }

    /// This selection, on a target that has only `apis`. It leaves the other cases out, but for those
    /// that a filter asks for and could not otherwise get, which will skip.
    pub fn for_apis(&self, apis: &[Api], cases: &[Case]) -> Self {
        let is_foreign = |case: &&Case| !apis.contains(&case.needs.api);
        let (foreign, own): (Vec<_>, Vec<_>) = cases.iter().partition(is_foreign);
        let asked = self.filters.iter().chain(&self.required);
        let in_vain =
            Vec::from_iter(asked.filter(|it| !own.iter().any(|case| self.matches(it, case))));
        let is_owed = |case| self.rerun.as_ref().is_some_and(|rerun| rerun.owes(case));
        let is_asked_for = |case| in_vain.iter().any(|it| self.matches(it, case)) || is_owed(case);
        // googletest's filter is one filter too.
        let has_own = own.iter().any(|case| self.includes(case));
        let left_out = foreign.into_iter().filter(|case| has_own && !is_asked_for(case));
        Self { foreign: left_out.map(|case| case.id).collect(), ..self.clone() }
    }

    /// The selected cases, in the order in which they run.
    pub fn select<'a>(&self, cases: &'a [Case]) -> Vec<&'a Case> {
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        let included = cases.iter().filter(|case| self.includes(case));
        let mut selected: Vec<_> = included.skip(index).step_by(count).collect();
        if let Some(seed) = self.shuffle {
            fastrand::Rng::with_seed(seed).shuffle(&mut selected);
        }
        selected
    }

    /// Whether the user has asked for `case`, should it be an opt-in one.
    pub fn opts_in_to(&self, case: &Case) -> bool {
        self.include_opt_in
            || self.only_opt_in
            || self.rerun.as_ref().is_some_and(|rerun| rerun.owes(case))
    }

    /// Whether it is in some shard.
    fn includes(&self, case: &Case) -> bool {
        let any = |filters: &[String]| filters.iter().any(|filter| self.matches(filter, case));
        (self.filters.is_empty() || any(&self.filters))
            && !any(&self.skips)
            && !self.foreign.contains(case.id)
            && self.gtest_names(case).next().is_some()
            && (case.needs.opt_in || !self.only_opt_in)
            && self.rerun.as_ref().is_none_or(|rerun| rerun.includes(case))
    }

    /// Those of a case's names for googletest that `--gtest_filter` leaves.
    pub fn gtest_names(&self, case: &Case) -> impl Iterator<Item = (&'static str, &'static str)> {
        let filter = self.gtest_filter.as_ref();
        gtest_names(case).filter(move |&name| filter.is_none_or(|it| gtest_selects(it, case, name)))
    }

    /// `run`, with what this selection asks of it.
    pub fn describe(&self, cases: &[Case], run: Run) -> Run {
        Run { required: self.requirements(cases), inherited: self.inherited.clone(), ..run }
    }

    /// The command line narrows what it requires. A filter that the job has only inherited does not.
    fn requirements(&self, cases: &[Case]) -> Vec<Requirement> {
        let mut asked = self.select(cases);
        if self.inherited.contains_key("GTEST_FILTER") {
            let unfiltered = Self { gtest_filter: None, ..self.clone() };
            asked.extend(cases.iter().filter(|it| unfiltered.includes(it) && !self.includes(it)));
        }
        let mut all = self.rerun.as_ref().map_or(Vec::new(), |rerun| rerun.requirements(&asked));
        for filter in &self.required {
            let is_named = |case: &&&Case| {
                names(case).any(|it| it == filter) || full_gtest_names(case).any(|it| it == *filter)
            };
            let matching = asked.iter().filter(|case| self.matches(filter, case));
            let cases = matching.map(|case| case.id.to_owned()).collect();
            all.push(Requirement { filter: filter.clone(), cases });
            // Any other whole name of a case is as good as its id.
            let named = asked.iter().filter(is_named).filter(|case| case.id != filter);
            all.extend(named.map(|case| Requirement::by_id(case.id)));
        }
        all.retain(|requirement| !requirement.cases.is_empty());
        all
    }

    /// Why this selection is surely a mistake, if it is.
    pub fn objection(&self, cases: &[Case]) -> Option<String> {
        // What a report leaves to rerun is not the user's choice, and so is no mistake.
        if self.rerun.is_some() {
            return Self { rerun: None, ..self.clone() }.objection(cases);
        }
        let all = [&self.filters, &self.skips, &self.required];
        if let Some(objection) = all.into_iter().flatten().find_map(|it| sets::objection(it)) {
            return Some(objection);
        }
        let idle = self
            .filters
            .iter()
            .chain(&self.required)
            .find(|filter| !cases.iter().any(|case| self.matches(filter, case)));
        // A script that requires a set must still run when it is given a filter.
        let unselected = |filter: &&String| {
            sets::named(filter).is_none()
                && !cases.iter().any(|case| self.matches(filter, case) && self.includes(case))
        };
        if let (None, Some(filter)) = (idle, self.required.iter().find(unselected)) {
            return Some(format!(
                "--require {filter} matches only cases that the filters leave out"
            ));
        }
        if let Some(filter) = idle {
            return Some(format!("no case matches {filter:?}; {}", suggest(filter, cases)));
        }
        let hint = self.gtest_filter.as_ref().map_or(String::new(), |filter| {
            format!("; --gtest_list_tests shows the names that {filter:?} is matched against")
        });
        let selects_any = cases.iter().any(|case| self.includes(case));
        (!selects_any).then(|| format!("the filters leave no case{hint}"))
    }
}
