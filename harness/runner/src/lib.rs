//! The supervisors. Rank 0's plans the run, directs every rank's workers and writes the reports;
//! the others relay between it and their keeper, the process that starts and kills workers.

pub mod conclusion;
pub mod console;
pub mod crew;
mod diagnosis;
pub mod events;
pub mod exit;
pub mod fleet;
pub mod fuzzing;
pub mod gates;
pub mod keeper;
pub mod known;
pub mod launcher;
pub mod layout;
mod mesh;
pub mod mutants;
pub mod orders;
pub mod plan;
pub mod report;
pub mod rig;
pub mod select;
pub mod store;
pub mod suite;
pub mod text;
pub mod timeline;
pub mod words;
