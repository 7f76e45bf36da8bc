//! Gates: the variables of a target that rule cases in or out.

use gin_api::{Feature, GinUse};

/// Its value must be a number, and the same on every rank. The report lists those that are set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate {
    pub name: &'static str,
    pub effect: Effect,
}

/// What a gate does to the plan. A `says` follows the setting in a skip's reason, as in
/// `NAME=0 turns GIN off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// At 0 it rules out the cases that use this much of GIN, or more.
    RulesOutUse { from: GinUse, says: &'static str },
    /// It rules out the cases that need one of `features`.
    RulesOutFeatures { when: When, features: &'static [Feature], says: &'static str },
    /// It asks for the backend of that number, unless it is -1.
    ChoosesBackend,
    /// Above 0, it is the most contexts that a case can have.
    LimitsContexts,
    /// The size of a local team must divide it.
    LimitsTeam,
    /// None by itself, though a case may need it to have some value.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Zero,
    NotZero,
}

impl When {
    pub fn holds_for(self, value: i64) -> bool {
        (value == 0) == (self == Self::Zero)
    }
}
