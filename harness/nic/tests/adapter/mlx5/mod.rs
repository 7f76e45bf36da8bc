//! The DevX queues, driven from host memory as GDAKI drives them from a GPU.

mod atomics;
mod commands;
pub mod devx;
pub mod direct;
mod doorbells;
pub mod encoder;
mod freedoms;
mod fuzz_commands;
mod fuzz_entries;
mod opcodes;
mod refusals;
mod rings;
