//! What `gin-tests` shares with its GPU workers.

pub mod targets;
pub mod worker;
