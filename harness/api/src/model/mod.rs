//! What a rank remembers of a case: what its memory and its cells should hold, what it has already
//! reported, and in a rehearsal what it has done. The [`engine`](crate::engine) keeps these current.

pub(crate) mod cell_model;
pub(crate) mod image;
pub(crate) mod reported;
pub(crate) mod session;
pub mod transcript;
