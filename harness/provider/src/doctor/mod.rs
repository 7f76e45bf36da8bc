//! What a target writes its checks for `gin-tests doctor` with.

mod check;
mod host;
pub mod loader;
pub mod locked_memory;
pub mod pci;
pub mod version;

use serde::{Deserialize, Serialize};

pub use check::{Check, Level, SETTINGS};
pub use host::{ALLOW_PEER_MAPPING, Host, NicPort};

/// What a target makes of one rank's host.
#[derive(Default, Serialize, Deserialize)]
pub struct Assessment {
    /// In the order in which they are shown.
    pub checks: Vec<Check>,
    /// The version of its library, if it has one and that was found.
    pub release: Option<String>,
    /// The doctor warns of each of these that is not the same on all ranks.
    pub properties: Vec<Property>,
    /// Where to turn for what the doctor does not check.
    pub see_also: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Property {
    /// Such as `the plugins`.
    pub name: String,
    pub value: Option<String>,
}
