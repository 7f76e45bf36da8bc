//! The processes of one rank, and the messages between them.
//!
//! The launcher starts a **supervisor** on each rank, which speaks MPI and touches no GPU. Each has
//! a **spawner**, which starts and kills that rank's **workers** on rank 0's orders.

mod child;
pub mod cpus;
pub mod halt;
mod last_words;
mod mpi_channel;
pub mod mpi_library;
pub mod orders;
mod pulse;
pub mod relaunch;
mod roll_call;
pub mod spawner;
mod spawner_handle;
mod stuck_launcher;
pub mod supervisor;
mod worker;
