//! Which case caught which fault, as JSON and as lines for the terminal.

use std::collections::BTreeMap;
use std::fmt;

use gin_api::{Cause, Fault};
use gin_report::events::Run;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct FaultScore {
    pub caught: u64,
    pub runs: u64,
    /// Of the last run that caught it.
    pub cause: Option<Cause>,
    pub finding: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct CaseScore {
    pub id: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_run: Option<String>,
    /// Only the faults that the case claims.
    pub faults: BTreeMap<Fault, FaultScore>,
}

#[derive(Serialize)]
pub(crate) struct MutantResults {
    pub run: Run,
    pub cases: Vec<CaseScore>,
    /// Empty if the suite passed.
    pub problems: Vec<String>,
}

impl fmt::Display for CaseScore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cell = |(fault, score): (&Fault, &FaultScore)| match score
            .cause
            .filter(|_| score.caught == score.runs)
        {
            Some(cause) if score.runs == 1 => format!("{fault} ({cause})"),
            Some(cause) => format!("{fault} ({cause}, {0} of {0})", score.runs),
            None => format!("{fault} (ESCAPED)"),
        };
        let cells = self.faults.iter().map(cell).collect::<Vec<_>>().join(", ");
        let text = self.not_run.as_ref().map_or(cells, |reason| format!("not run: {reason}"));
        write!(f, "{:36} {text}", self.id)
    }
}
