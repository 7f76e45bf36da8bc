//! The body of `gin-tests-probe`, the library through which `check` sees what a program does.
//!
//! It has two ways in. The CUDA driver starts it, as [`INJECTION`] asks, so a process that never uses
//! CUDA pays nothing. It then subscribes to CUDA's Sanitizer API, which tells it of modules, launches
//! and copies. And it is preloaded, so it stands before some [`calls`] of NCCL and MPI.
//!
//! 1. As a module loads, `kernels` has `kernels/probe/callbacks.cu` patched into it. The callbacks do
//!    nothing in a launch that has no table.
//! 2. As NCCL makes a window or a devComm, `objects` finds its memory, tells `check` of it over the
//!    [`Link`], and has `gpu` upload a new table of the ranges to watch.
//! 3. Each launch is given the newest table. Its accesses to those ranges go to the process's [`ring`],
//!    which `check` reads with no help from the process, and so even after a crash.
//! 4. Records name an instruction by its address. At a kernel's first launch, [`notes`] say which code
//!    lies there.
//!
//! The driver may hold its own locks while it calls back. So a lock that a callback takes is never held
//! across a call of the driver.

pub mod calls;
mod copies;
mod driver;
pub mod exits;
mod gpu;
mod kernels;
mod layout;
pub mod notes;
mod objects;
pub mod ring;
mod sanitizer;
mod subscriber;
mod waits;

pub use subscriber::start;

#[cfg(doc)]
use crate::check::link::Link;

/// The library's file, beside `gin-tests`. It must be preloaded before NCCL.
pub const FILE_NAME: &str = "gin-tests-probe";
/// Names a library for the CUDA driver to start as it starts itself.
pub const INJECTION: &str = "CUDA_INJECTION64_PATH";
