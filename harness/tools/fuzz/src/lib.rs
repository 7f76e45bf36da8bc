//! Fuzzing: seeded random programs, the model that says what each must do, and shrinking.

mod generate;
mod model;
mod program;
mod shrink;

pub use generate::generate;
pub use program::{Op, Program};
pub use shrink::shrink;
