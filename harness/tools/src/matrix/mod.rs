//! `gin-tests matrix`: the cases on every **configuration**, which is a release, a NIC and a backend.
//!
//! [`run`] runs each configuration, and [`combine`] reads stored reports instead. Either way each
//! becomes a [`column::Column`] of one [`grid::Grid`], in which [`attribution`] says what each
//! failure follows and [`blame`] says whether it points at the fabric or at the library.

pub mod attribution;
pub mod blame;
pub mod column;
mod folder;
pub mod formats;
pub mod grid;
mod lineup;
mod run;
mod stored;

pub use folder::{clear, files_in, remove_grid};
pub use lineup::{FoundLibraries, Releases};
pub use run::{Work, run};
pub use stored::combine;
