//! The planning and the messages, with no job.

mod budget;
mod demand;
mod hosts;
mod launchers;
mod messages;
mod plan;
mod standstill;
