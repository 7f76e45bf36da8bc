//! What `gin-tests exec` puts into a user's program. It depends on neither MPI nor the runner.
//!
//! The [`plugin`] is the soft NIC, and the [`node`] makes a virtual node look like a machine. They take
//! their [`settings`] and their [`place`] from the environment, and tell exec what they see through a
//! [`journal`].

pub mod check;
pub mod copy_server;
pub mod gpu_memory;
pub mod journal;
pub mod node;
pub mod place;
pub mod plugin;
pub mod profiler;
pub mod recorders;
pub mod settings;
pub mod shared_file;
