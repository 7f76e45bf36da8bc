//! The event stream from which every report is derived.

mod case;
mod run;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::case::{CaseResult, InterruptedCase, Output, Status};
pub use self::run::{MachineSummary, RankDevices, Requirement, Run, Suspect};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "events are passed by reference, one at a time")]
pub enum RunEvent {
    RunStarted {
        schema: u32,
        run: Run,
        cases: Vec<String>,
    },
    CaseStarted {
        id: String,
    },
    CaseFinished {
        elapsed: f64,
        case: CaseResult,
    },
    /// A soak has run a case again. `case` has its counts so far, and replaces its earlier result.
    CaseRepeated {
        elapsed: f64,
        case: CaseResult,
    },
    /// The run was stopped while the case ran. Its findings say what each rank was doing.
    CaseInterrupted {
        case: CaseResult,
    },
    /// The hosts that the failures point at, likeliest first.
    SuspectsFound {
        suspects: Vec<Suspect>,
    },
    RunFinished {
        elapsed: f64,
        cut_short: Option<String>,
        error: Option<String>,
        exit_status: Option<u8>,
        #[serde(default)]
        suspects: Vec<Suspect>,
    },
}

/// A duration as reports give it.
pub fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
