//! The soft NIC: an RDMA adapter made of software, and the front ends through which libraries use it.
//!
//! Start at [`core`]. The reference and NCCL's [`plugin`] reach it through [`gin`], and any program
//! through [`verbs`]. The [`faults`] are planted in it, and it records what it does in a [`trace`].
//! Through the [`gate`], another process chooses when each request takes effect.

pub mod core;
pub mod faults;
pub mod gate;
pub mod gin;
pub mod plugin;
pub mod trace;
pub mod verbs;
