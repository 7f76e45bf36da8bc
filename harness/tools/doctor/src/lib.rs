//! `gin-tests doctor`: what a host has, who can reach whose memory, and whether each precondition
//! of GIN holds.
//!
//! Every rank makes an [`Examination`] of its host. Rank 0 puts them together in [`run`], and asks
//! the library itself.

mod check;
mod differences;
mod examination;
mod job;
mod map;
mod memcpy;
mod page;
mod preconditions;
mod variables;

pub use examination::Examination;
pub use job::{blockers, run};
