//! The rights that a request needs.

use serde::{Deserialize, Serialize};

/// What a region or a queue pair allows. Local reads are always allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access(u32);

bitflags::bitflags! {
    impl Access: u32 {
        const LOCAL_WRITE = 1;
        const REMOTE_WRITE = 2;
        const REMOTE_READ = 4;
        const REMOTE_ATOMIC = 8;
    }
}

impl Access {
    pub(crate) fn in_words(self) -> String {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name).collect();
        names.join(" and ").to_lowercase().replace('_', " ")
    }
}
