//! `gin-tests check`: finds the races and deadlocks of a program.

pub mod analysis;
mod command;
pub mod finding;
mod gathering;
pub mod inquiry;
mod located;
pub mod probe;
pub mod schedule;
pub mod session;
mod spans;
pub mod steps;
mod tally;
#[cfg(test)]
mod tests;
mod trial;
mod words;

pub use self::command::{CheckOptions, run};
pub use self::gathering::{Gathering, follow};
