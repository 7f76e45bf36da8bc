//! `gin-tests check`: finds the races and deadlocks of a program.

pub mod analysis;
pub mod finding;
pub mod probe;
pub mod schedule;
pub mod session;
mod spans;
pub mod steps;
