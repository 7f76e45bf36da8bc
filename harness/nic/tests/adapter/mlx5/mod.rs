//! The DevX queues, driven from host memory as GDAKI drives them from a GPU.

mod commands;
pub mod devx;
pub mod encoder;
mod fuzz_commands;
mod fuzz_entries;
mod opcodes;
mod refusals;
mod rings;
