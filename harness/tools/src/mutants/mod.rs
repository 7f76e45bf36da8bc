//! `gin-tests mutants`: showing that the cases can fail, under planted faults or with a library's own
//! headers broken.

mod faults;
pub mod headers;
mod results;

pub use faults::run;
