//! The part of `libmlx5` through which GPUs drive the adapter, which is called DevX.
//!
//! The program gives the adapter its own memory for queues, and makes them with firmware commands.
//! It then writes work queue entries (WQEs) into a send ring, and rings a [`doorbell`]. The poller
//! turns the entries into work requests, and writes completion queue entries (CQEs) into another ring.

mod auditor;
mod capabilities;
pub(crate) mod commands;
mod completion_ring;
mod cqe;
pub(crate) mod devx;
pub(crate) mod direct;
pub(crate) mod doorbell;
pub mod fields;
mod poller;
mod queues;
mod send_ring;
mod transitions;
mod umem;
pub mod wqe;
