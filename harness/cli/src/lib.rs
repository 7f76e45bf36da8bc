//! What `gin-tests` shares with its GPU workers.

pub mod worker;
