//! Results, from the events of a run to every format that shows them. Nothing here needs MPI.
//!
//! A run is a stream of [`events::RunEvent`]s. A [`report::Report`] is that stream folded, and the
//! [`reporter::Reporter`] keeps each of the [`formats`] current as the events come.

pub mod case_names;
pub mod compare;
pub mod describe;
pub mod ending;
pub mod events;
pub mod exit;
pub mod files;
pub mod formats;
pub mod hosts;
pub mod known;
pub mod load;
pub mod lock;
pub mod print;
pub mod progress;
pub mod report;
pub mod reporter;
pub mod requirement;
pub mod rerun;
pub mod secrets;
pub mod store;
pub mod text;
pub mod view;
pub mod words;
