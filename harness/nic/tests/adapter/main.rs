//! The adapter as C sees it, with queue pairs that lead back to the same port.
#![cfg(rdma_core)]

mod behaviours;
mod connecting;
mod diagnosis;
mod dma_bufs;
mod events;
mod exports;
mod lost_writes;
mod mlx5;
mod objects;
mod paths;
mod queues;
mod rig;
mod transfers;
mod violations;
