//! A request for the send queue, as either way of posting describes it.

use std::ffi::c_uint;

use crate::core::{
    Atomic, Change, Data, Failure, Location, Reason, Refused, Span, Verb, WorkRequest,
};

use crate::verbs::error::{CallError, CallResult, require};
use crate::verbs::hca::{Hca, PORT_MESSAGE_BYTES};
use crate::verbs::sys::*;

#[derive(Clone, Copy)]
pub enum Operation {
    Write { to: Location, immediate: Option<u32> },
    Send { immediate: Option<u32> },
    Read { from: Location },
    Atomic { cell: Location, atomic: Atomic },
}

impl Operation {
    pub fn fetch_add(cell: Location, operand: u64) -> Self {
        let atomic = Atomic { change: Change::Add, wide: true, operand, expected: 0 };
        Self::Atomic { cell, atomic }
    }

    pub fn compare_swap(cell: Location, expected: u64, operand: u64) -> Self {
        let atomic = Atomic { change: Change::SetIfEqual, wide: true, operand, expected };
        Self::Atomic { cell, atomic }
    }

    pub fn check_inline(self) -> CallResult {
        let sends_data = matches!(self, Self::Write { .. } | Self::Send { .. });
        require!(sends_data, "only a write or a send can be inline");
        Ok(())
    }
}

/// All but its data.
#[derive(Clone, Copy)]
pub struct Head {
    pub id: u64,
    pub flags: c_uint,
    pub operation: Operation,
}

pub struct Request {
    pub head: Head,
    /// Inline only if the operation allows that.
    pub data: Data,
}

/// The requests since `ibv_wr_start`.
#[derive(Default)]
pub struct Batch {
    pub requests: Vec<Request>,
    /// A request that has not been given its data yet.
    pub head: Option<Head>,
    /// The first mistake, which only `ibv_wr_complete` can return.
    pub error: Option<CallError>,
}

/// A list that C has passed, of which the queue allows `most` entries.
///
/// # Safety
/// `list` must have `count` entries.
pub unsafe fn entries<'a>(
    list: *const ibv_sge,
    count: i64,
    most: u32,
) -> CallResult<&'a [ibv_sge]> {
    require!(
        (0..=most.into()).contains(&count),
        "{count} list entries, where the queue allows {most}"
    );
    // SAFETY: the caller's promise. An empty list may be null.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(list, count as usize) } })
}

/// The entries that have any bytes.
pub fn spans(entries: &[ibv_sge]) -> Vec<Span> {
    let span = |it: &ibv_sge| Span {
        at: Location { key: it.lkey, address: it.addr },
        bytes: it.length.into(),
    };
    entries.iter().filter(|entry| entry.length > 0).map(span).collect()
}

/// A copy of `parts`, of which the queue pair allows `most` bytes.
///
/// # Safety
/// They must be readable.
pub unsafe fn inline(
    parts: impl Iterator<Item = ibv_data_buf> + Clone,
    most: u32,
) -> CallResult<Data> {
    let bytes = parts.clone().map(|part| part.length).fold(0, usize::saturating_add);
    if bytes > most as usize {
        let why = format!("{bytes} inline bytes, where the queue pair allows {most}");
        return Err(CallError::Misuse(libc::ENOMEM, why));
    }
    let mut data = Vec::with_capacity(bytes);
    for part in parts.filter(|part| part.length > 0) {
        // SAFETY: the caller's promise.
        data.extend(unsafe { std::slice::from_raw_parts(part.addr.cast::<u8>(), part.length) });
    }
    Ok(Data::Inline(data))
}

impl Request {
    /// As the core takes it, for the queue pair of that number.
    pub fn into_work(self, hca: &Hca, queue_pair: u32, signals_all: bool) -> WorkRequest {
        let Head { id, flags, operation } = self.head;
        // Hardware takes a request of a wrong length, and fails it in its turn.
        let verb = verb_of(operation, self.data, queue_pair).unwrap_or_else(|refused| {
            hca.nic().report(refused, Reason::Length);
            Verb::Malformed(Failure::LocalLength)
        });
        WorkRequest {
            signalled: signals_all || flags & IBV_SEND_SIGNALED != 0,
            fenced: flags & IBV_SEND_FENCE != 0,
            solicited: flags & IBV_SEND_SOLICITED != 0,
            spared: hca.spares(&verb),
            ..WorkRequest::new(id, verb)
        }
    }
}

fn verb_of(operation: Operation, data: Data, queue_pair: u32) -> Result<Verb, Refused> {
    let bytes = data.bytes();
    if bytes > PORT_MESSAGE_BYTES.into() {
        return Err(Refused::LongMessage { bytes, queue_pair });
    }
    let places = |data| match data {
        Data::Gather(spans) => spans,
        Data::Inline(_) => Vec::new(),
    };
    Ok(match operation {
        Operation::Write { to, immediate } => Verb::Write { data, to, immediate },
        Operation::Send { immediate } => Verb::Send { data, immediate },
        Operation::Read { from } => Verb::Read { from, into: places(data) },
        Operation::Atomic { cell, atomic } => match places(data)[..] {
            [Span { at, bytes: 8.. }] => Verb::Atomic { cell, atomic, into: Some(at) },
            _ => return Err(Refused::AtomicResult { bytes, queue_pair }),
        },
    })
}
