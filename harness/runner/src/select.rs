//! Choosing cases by id or alias.

use gin_api::Case;

const SUGGESTIONS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub filters: Vec<String>,
    pub skips: Vec<String>,
    /// Filters for the cases that may not skip.
    pub required: Vec<String>,
    pub exact: bool,
    pub include_opt_in: bool,
    pub only_opt_in: bool,
}

fn names(case: &Case) -> impl Iterator<Item = &'static str> {
    [Some(case.id), case.alias].into_iter().flatten()
}

impl Selection {
    pub fn matches(&self, filter: &str, case: &Case) -> bool {
        names(case).any(|name| if self.exact { name == filter } else { name.contains(filter) })
    }

    pub fn includes(&self, case: &Case) -> bool {
        let any = |filters: &[String]| filters.iter().any(|filter| self.matches(filter, case));
        (self.filters.is_empty() || any(&self.filters))
            && !any(&self.skips)
            && (case.needs.opt_in || !self.only_opt_in)
    }

    pub fn requires(&self, case: &Case) -> bool {
        self.required.iter().any(|filter| self.matches(filter, case))
    }

    /// Why this selection is surely a mistake, if it is.
    pub fn objection(&self, cases: &[Case]) -> Option<String> {
        let idle = self
            .filters
            .iter()
            .chain(&self.required)
            .find(|filter| !cases.iter().any(|case| self.matches(filter, case)));
        let unselected = |filter: &&String| {
            !cases.iter().any(|case| self.matches(filter, case) && self.includes(case))
        };
        if let (None, Some(filter)) = (idle, self.required.iter().find(unselected)) {
            return Some(format!(
                "--require {filter} matches only cases that the filters leave out"
            ));
        }
        match idle {
            Some(filter) => Some(format!("no case matches {filter:?}; {}", suggest(filter, cases))),
            None => (!cases.iter().any(|case| self.includes(case)))
                .then(|| "the filters leave no case".into()),
        }
    }
}

/// Names the ids most like `typed`.
pub fn suggest(typed: &str, cases: &[Case]) -> String {
    let typed = typed.to_lowercase();
    let likeness = |case: &Case| {
        let parts = names(case).chain(case.id.split("::"));
        parts
            .map(|part| strsim::normalized_damerau_levenshtein(&typed, &part.to_lowercase()))
            .fold(0.0, f64::max)
    };
    let mut ranked: Vec<_> = cases.iter().map(|case| (likeness(case), case.id)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<_> = ranked.iter().take(SUGGESTIONS).map(|(_, id)| *id).collect();
    format!("the nearest are {} (--list shows all)", nearest.join(", "))
}
