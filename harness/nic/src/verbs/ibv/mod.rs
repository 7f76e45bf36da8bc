//! The functions of `libibverbs`. Each object starts with the struct that C knows.
//!
//! A reference in a signature stands for a pointer that the verbs require to be valid.

pub mod address;
pub mod batch;
pub mod buffer;
pub mod channel;
pub mod context;
pub mod cq;
pub mod device;
pub mod dma_buf;
pub mod domain;
pub mod memory;
pub mod open;
pub mod operations;
pub mod poll;
pub mod port;
pub mod post;
pub mod qp;
pub mod qp_create;
pub mod qp_state;
pub mod request;
pub mod section;
pub mod srq;
pub mod target;
