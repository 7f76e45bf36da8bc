//! What `gin-tests check` adds to a program.

pub mod clock;
pub mod event;
pub mod frames;
pub mod link;
pub mod probe;
pub mod steering;
