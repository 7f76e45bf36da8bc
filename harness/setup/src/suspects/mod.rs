//! Which hosts are likeliest to be at fault, and on what evidence. Nothing here has a side effect.
//!
//! A failed transfer has a sender, a receiver, a link and a library. So a host is named only if it
//! fails with several partners that work with others, and a link only if the rest of the network
//! works. What fails everywhere points at the library, and names nobody.
//!
//! [`investigate`] follows up a run's failed cases. [`failing`] and [`slow`] judge transfers that
//! have been made already.

mod explain;
mod findings;
mod hosts;
mod inquiry;
mod locate;
mod rounds;
mod speed;
mod transfer;

pub use explain::failing;
pub use hosts::Hosts;
pub use inquiry::{Round, investigate};
pub use rounds::{Pair, all_pairs};
pub use speed::slow;
pub use transfer::{Arrival, Transfer};
