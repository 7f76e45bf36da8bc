//! The part of `libmlx5` that GDAKI uses, which is called DevX.
//!
//! The program gives the adapter its own memory for queues, and makes them with firmware commands.
//! It then writes work queue entries (WQEs) into a ring, and counts them in a doorbell record. The
//! poller turns them into work requests, and writes completion queue entries (CQEs) into another ring.

pub(crate) mod commands;
mod cqe;
pub(crate) mod devx;
pub mod fields;
mod poller;
mod queues;
pub mod wqe;
