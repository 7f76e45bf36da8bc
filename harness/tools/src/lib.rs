//! The subcommands, one to a module.

pub mod bench;
pub mod check;
pub mod doctor;
pub mod exec;
pub mod fuzz;
pub mod matrix;
pub mod mutants;
pub mod repro;
