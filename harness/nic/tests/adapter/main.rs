//! The adapter as C sees it, with queue pairs that lead back to the same port.
#![cfg(rdma_core)]

mod attributes;
mod batches;
mod behaviours;
mod channels;
mod connecting;
mod diagnosis;
mod dma_bufs;
mod events;
mod exports;
mod fork;
mod host_memory;
mod lost_writes;
mod mlx5;
mod newer_objects;
mod objects;
mod paths;
mod polling;
mod posting;
mod queues;
mod rig;
mod srq;
mod targets;
mod transfers;
mod violations;
