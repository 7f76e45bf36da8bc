//! The case API. A [`Case`] gets a [`Test`], makes windows and devComms with it, and runs
//! [`Script`]s: lists of device API calls and checks that the interpreter carries out, or
//! calls of the case's own [`kernel`]. [`StreamWork`] puts scripts among the library's host-side calls.
//! A case of NVSHMEM's API is written with [`shmem`] in place of windows and devComms.
//!
//! That is all that writing a case takes. The other modules are for those who run cases: the
//! [`engine`] carries one out, on a [`target`], and reports each [`finding`].

pub mod budget;
mod case;
mod cell;
mod checks;
mod dev_comm;
mod dev_comm_life;
pub mod engine;
mod expect;
mod feature;
pub mod finding;
mod job;
pub mod kernel;
mod library_log;
mod memory;
mod model;
mod modifiers;
mod number;
mod other_comm;
mod param;
mod pattern;
mod records;
mod run;
mod run_streams;
mod script;
pub mod shmem;
mod skip;
mod stream_work;
mod support;
pub mod target;
mod test;
mod usage;
mod window;

pub use anyhow::Result;
pub use case::{Case, GinUse, Layout, Needs, Setting};
pub use cell::{counter, name_of_cell, signal};
pub use dev_comm::DevComm;
pub use engine::Placement;
pub use feature::Feature;
#[doc(no_inline)]
pub use finding::{Cause, FailedConnection, FieldType, Finding, Kind, Score, Timing};
pub use gin_kernels::Api;
pub use gin_kernels::abi::{
    AtomicOp, BarrierKind, Cell, CommOptions, Connection, Coop, Fence, Form, NO_BLOCK, PointerKind,
    Query, Resources, Sharing, Strength, Team, TimedLoop, ValueType,
};
pub use gin_nic::faults::{Condition, Fault, Site};
pub use modifiers::Entry;
pub use number::number_in;
pub use other_comm::Split;
pub use param::Param;
pub use pattern::Data;
pub use records::RECORD_BYTES;
pub use run_streams::Graph;
pub use script::Script;
pub use skip::{Skip, SkipCause};
pub use stream_work::StreamWork;
pub use support::Support;
pub use target::{Backend, Log, Reduction, Refusal, SEGMENT_BYTES, Segment, WindowFlags};
pub use test::Test;
pub use usage::{Resource, Usage};
pub use window::{Allocation, Span, Window};
