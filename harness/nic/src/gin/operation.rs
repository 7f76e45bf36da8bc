//! What can be asked of an endpoint.

use crate::core::{Atomic, Data, Location, Signal, Span, Verb, WorkRequest};
use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Region(Location),
    /// Up to eight bytes, least significant first.
    Inline(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Payload {
    pub from: Source,
    pub to: Location,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Put { payload: Option<Payload>, signal: Option<Signal> },
    Get { from: Location, to: Location, bytes: u64 },
    Atomic { cell: Location, atomic: Atomic },
}

impl Operation {
    #[inline]
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Put { payload, .. } => payload.map_or(0, |payload| payload.bytes),
            Self::Get { bytes, .. } => *bytes,
            Self::Atomic { atomic, .. } => atomic.bytes() as u64,
        }
    }

    pub(crate) fn on_context(self, context: u64) -> Result<WorkRequest> {
        let (verb, signal) = match self {
            Self::Put { payload: None, signal } => (Verb::Nothing(Vec::new()), signal),
            Self::Put { payload: Some(payload), signal } => (payload.write()?, signal),
            Self::Get { from, to, bytes } => {
                (Verb::Read { from, into: vec![Span { at: to, bytes }] }, None)
            }
            Self::Atomic { cell, atomic } => (Verb::Atomic { cell, atomic, into: None }, None),
        };
        Ok(WorkRequest { signal, stream: context, ..WorkRequest::new(0, verb) })
    }
}

impl Payload {
    fn write(self) -> Result<Verb> {
        let Self { from, to, bytes } = self;
        let data = match from {
            Source::Region(at) => Data::Gather(vec![Span { at, bytes }]),
            Source::Inline(value) => {
                let value = value.to_le_bytes().get(..bytes as usize).map(Vec::from);
                Data::Inline(value.with_context(|| format!("an inline value of {bytes} bytes"))?)
            }
        };
        Ok(Verb::Write { data, to, immediate: None })
    }
}
