//! What `gin-tests` shares with its GPU workers and its plugin library.

pub mod gpu_worker;
pub mod plugin;
