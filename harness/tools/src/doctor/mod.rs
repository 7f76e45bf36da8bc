//! `gin-tests doctor`: what a host has, who can reach whose memory, and whether each precondition
//! of GIN holds.
//!
//! Every rank makes an [`Examination`] of its host, with the checks that the target brings. Rank 0
//! puts them together in [`run`], and asks the library itself to move data.

mod checks;
mod differences;
mod examination;
mod job;
mod map;
mod memcpy;
mod page;
mod probe;

pub use examination::Examination;
pub use job::{blockers, options, run};
pub use page::Diagnosis;
pub use probe::Put;
