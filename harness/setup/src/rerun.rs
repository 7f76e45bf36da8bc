//! Trying a job again with a setting that the user did not make.

use crate::deployment::Deployment;

impl Deployment<'_> {
    /// Plans, and starts every worker, as if the user had set `gate` to `value`.
    pub fn with_gate(mut self, gate: &'static str, value: i64) -> Self {
        self.gates.values.insert(gate, value);
        self.offer.variables.insert(gate.into(), value.to_string());
        self
    }
}
