//! A request from its posting to its last answer.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gin_trace::{TraceEvent, Tracepoint};

use crate::mischief::{Completion, Handling};
use crate::regions::Regions;
use crate::wire::Class;
use crate::{Operation, Payload, Request, Signal, Source, Status};

pub(crate) struct Flight {
    pub context: u64,
    pub operation: Operation,
    pub handling: Handling,
    pub request: Request,
    /// What every event about it says.
    pub trace: TraceEvent,
    pub starts_at: Instant,
    /// The source, if it has been read ahead of sending.
    pub copy: Option<Vec<u8>>,
    pub bytes_sent: u64,
    pub signal_unsent: Option<Signal>,
    /// Frames not yet answered, by [`Class`].
    pub unanswered: [u32; 2],
    pending: bool,
}

impl Flight {
    pub fn new(context: u64, operation: Operation, handling: Handling, request: Request) -> Self {
        if handling.completion == Completion::AtOnce {
            request.finish(Status::Done);
        }
        let signal_unsent = match operation {
            Operation::Put { signal, .. } => signal,
            Operation::Get { .. } | Operation::Atomic { .. } => None,
        };
        Self {
            context,
            operation,
            handling,
            trace: TraceEvent {
                what: operation.what(),
                bytes: operation.bytes(),
                request: request.id(),
                ..TraceEvent::default()
            },
            request,
            starts_at: Instant::now() + handling.delay,
            copy: None,
            bytes_sent: 0,
            signal_unsent,
            unanswered: [0; 2],
            pending: false,
        }
    }

    pub fn bytes_unsent(&self) -> u64 {
        self.operation.bytes() - self.bytes_sent
    }

    /// Whether a frame sent now on the first rail would arrive after this flight's data.
    pub fn data_is_ahead(&self) -> bool {
        self.bytes_unsent() == 0 && self.unanswered[Class::Large as usize] == 0
    }

    pub fn holds_back_strong_signals(&self) -> bool {
        let data_behind = !self.data_is_ahead() && !self.handling.signal_overtakes;
        matches!(self.operation, Operation::Put { .. })
            && (data_behind || self.signal_unsent.is_some())
    }

    fn is_all_sent(&self) -> bool {
        self.bytes_unsent() == 0 && self.signal_unsent.is_none()
    }

    /// Checks this rank's side of the request, and reads the source if that is to be done ahead.
    pub fn prepare(&mut self, regions: &Regions) -> Result<()> {
        let completion = self.handling.completion;
        match self.operation {
            _ if self.copy.is_some() || self.bytes_sent > 0 => {}
            Operation::Get { to, bytes, .. } => regions.check(to, bytes)?,
            Operation::Put { payload: None, .. } | Operation::Atomic { .. } => {}
            Operation::Put {
                payload: Some(Payload { from: Source::Inline(value), bytes, .. }),
                ..
            } => {
                ensure!(bytes <= 8, "an inline value of {bytes} bytes");
                self.copy = Some(value.to_le_bytes().into());
            }
            Operation::Put {
                payload: Some(Payload { from: Source::Region(from), bytes, .. }),
                ..
            } => {
                regions.check(from, bytes).context("its source")?;
                if matches!(completion, Completion::WhenRead(_)) {
                    regions.read_many(vec![(from, self.copy.insert(vec![0; bytes as usize]))])?;
                }
            }
        }
        if let Completion::WhenRead(wait) = completion {
            self.request.finish(Status::Done);
            self.starts_at = Instant::now() + wait;
            self.handling.completion = Completion::WhenApplied;
        }
        Ok(())
    }

    /// Sends nothing more; what is already out is still answered.
    pub fn fail(&mut self) {
        self.request.finish(Status::Failed);
        self.bytes_sent = self.operation.bytes();
        self.signal_unsent = None;
    }

    /// Notes where it stands after a round of sending, and says whether it is over.
    pub fn review(&mut self) -> bool {
        if self.pending == self.is_all_sent() {
            self.pending = !self.pending;
            self.trace.emit(if self.pending {
                Tracepoint::PendingInsert
            } else {
                Tracepoint::PendingRemove
            });
        }
        let over = self.is_all_sent() && self.unanswered == [0; 2];
        if over {
            self.trace.emit(Tracepoint::Completion);
            self.request.end(Status::Done);
        }
        over
    }
}
