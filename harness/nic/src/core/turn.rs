//! What the engine works on in one turn.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use crate::core::regions::Regions;
use crate::core::{Nic, QueuePair};

/// The engine reads these for a whole turn, so nothing goes away in the middle of one.
#[derive(Default)]
pub(crate) struct Tables {
    pub regions: Regions,
    pub pairs: HashMap<u32, Arc<QueuePair>>,
}

/// What the engine's parts see during one turn.
pub(crate) struct Turn<'a> {
    pub nic: &'a Nic,
    pub regions: &'a Regions,
    pub pairs: &'a HashMap<u32, Arc<QueuePair>>,
    /// With both of these set, another turn is due at once.
    pub has_completed: Cell<bool>,
    pub awaits_completion: Cell<bool>,
}

impl Tables {
    pub fn turn<'a>(&'a self, nic: &'a Nic) -> Turn<'a> {
        Turn {
            nic,
            regions: &self.regions,
            pairs: &self.pairs,
            has_completed: Cell::new(false),
            awaits_completion: Cell::new(false),
        }
    }
}
