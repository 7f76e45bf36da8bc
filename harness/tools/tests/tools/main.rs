//! The parts of the subcommands that need no job.

mod attribution;
mod grid;
mod pairs;
