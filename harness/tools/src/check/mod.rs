//! `gin-tests check`: finds the races and deadlocks of a program.

pub mod finding;
pub mod probe;
