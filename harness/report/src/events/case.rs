//! What a report says of one case.

use std::collections::BTreeMap;

use gin_api::{Cause, Finding, SkipCause};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    #[default]
    Skip,
}

/// What a worker printed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    pub rank: usize,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [
    {
        "properties": { "status": { "const": "pass" }, "checks": { "minimum": 1 } },
        "required": ["seconds", "checks"],
    },
    {
        "properties": { "status": { "const": "fail" } },
        "required": ["cause", "seconds", "checks", "findings"],
    },
    { "properties": { "status": { "const": "skip" } }, "required": ["reason"] },
]))]
pub struct CaseResult {
    #[schemars(pattern("^[a-z0-9_]+::[a-z0-9_]+$"))]
    pub id: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_cause: Option<SkipCause>,
    /// In a dry run, whether the case would have run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub planned: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// How many times it ran to its end, each time with another seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checks: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub nodes: Option<usize>,
    /// How many contexts the library granted, if the case needs several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contexts: Option<usize>,
    /// How often each outcome of a litmus test was seen, on all ranks together.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outcomes: BTreeMap<String, u64>,
    /// The seed of the repeat that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// What the suite set for this case alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<String>,
    /// Whether `known` is only a limitation, which breaks no promise of the library's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub limitation: bool,
    /// How bad the known defect is, and how to avoid it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workaround: Option<String>,
    /// What a known defect leaves unexplained, where it explains part of the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The known defect that should have made this case fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unexpected_pass: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<Output>,
}

/// A case that has no verdict. Its findings say what each rank was doing.
#[derive(JsonSchema)]
pub struct InterruptedCase {
    pub id: String,
    #[schemars(default)]
    pub findings: Vec<Finding>,
}

impl CaseResult {
    /// What to call the entry in `known`.
    pub fn known_as(&self) -> &'static str {
        if self.limitation { "known limitation" } else { "known defect" }
    }

    pub fn fails_the_run(&self, strict: bool) -> bool {
        let excused = self.known.is_some() && !strict;
        self.status == Status::Fail && !excused || strict && self.unexpected_pass.is_some()
    }
}
