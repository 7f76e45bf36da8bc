//! A gate before the relaxed transport, by which `gin-tests check` chooses the schedule.

mod message;

pub use message::{
    ContextsId, GroupId, Notice, Order, Place, Posted, RequestId, Signalling, Transfer,
};
