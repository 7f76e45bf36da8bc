//! The soft NIC's GIN front end: one-sided puts, gets, signals and atomics within a group of ranks.
//!
//! Puts and weak signals arrive in any order, as GIN's contract allows.

mod endpoint;
mod operation;

pub use endpoint::Endpoint;
pub use operation::{Operation, Payload, Source};
