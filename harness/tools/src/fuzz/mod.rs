//! `gin-tests fuzz`: seeded random programs, the model that says what each must do, and shrinking.

mod campaign;
mod generate;
mod model;
mod program;
mod shrink;

pub use campaign::{FuzzOptions, default_path, run};
#[cfg(test)]
pub(crate) use generate::generate;
pub use program::FuzzProgram;
