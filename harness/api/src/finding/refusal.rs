//! The errors that a library gives.

use std::fmt;

use super::connection::FailedConnection;

/// An error that the library returned.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub call: &'static str,
    /// An `ncclResult_t`.
    pub code: i32,
    pub reason: String,
    pub connection: Option<FailedConnection>,
}

impl Refusal {
    pub const INTERNAL_ERROR: i32 = 3;
    pub const INVALID_ARGUMENT: i32 = 4;
    pub const INVALID_USAGE: i32 = 5;

    /// Whether the library blames the caller, not itself or the system.
    pub fn blames_caller(&self) -> bool {
        matches!(self.code, Self::INVALID_ARGUMENT | Self::INVALID_USAGE)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} returned {}: {}", self.call, self.code, self.reason)
    }
}

impl std::error::Error for Refusal {}

/// An error that befell a communicator outside any call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AsyncError {
    /// In the library's own words.
    pub reason: String,
    pub connection: Option<FailedConnection>,
}

impl fmt::Display for AsyncError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for AsyncError {}

impl FailedConnection {
    /// The one that `error` is about, if the library or the soft NIC has named one.
    pub fn of_error(error: &anyhow::Error) -> Option<Self> {
        if let Some(Refusal { connection, .. }) = error.downcast_ref() {
            return connection.clone();
        }
        if let Some(AsyncError { connection, .. }) = error.downcast_ref() {
            return connection.clone();
        }
        Self::of_call(*error.downcast_ref()?)
    }
}
