//! What `gin-tests check` adds to a program.

pub mod event;
