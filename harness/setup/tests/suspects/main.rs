//! The inference, on clusters that are only described.

mod cluster;
mod follow_ups;
mod pairs;
