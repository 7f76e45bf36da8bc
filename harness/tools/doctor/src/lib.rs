//! `gin-tests doctor`: what a host has, who can reach whose memory, and whether each precondition
//! of GIN holds.

mod checks;
mod locality;
mod machine;
mod map;
mod memcpy;
mod page;
mod toolkit;
mod variables;

pub use checks::{Check, Level, Patient};
pub use machine::Machine;
pub use map::Map;
pub use memcpy::time_host_copies;
pub use page::{Backend, Diagnosis, HostPage};
pub use toolkit::{Kit, Toolkit, gpu_vendor};
