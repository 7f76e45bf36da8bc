//! One request in the gate, and its two steps.

use std::sync::Arc;

use crate::core::{Data, Request, Signal, Span, Status, Verb};
use crate::gate::message::Route;
use crate::gin::{Endpoint, Operation, Payload, Source};

/// Past this many bytes of copies, a put that must complete has its data delivered instead.
const MOST_COPIED_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Held,
    Ordered,
    Done,
}

pub(super) struct Held {
    endpoint: Arc<Endpoint>,
    route: Route,
    /// What has yet to be posted.
    rest: Option<Operation>,
    /// Of a put's source.
    copy: Option<Vec<u8>>,
    posted: Vec<Request>,
    /// The library's view of it.
    handle: Request,
    completion: Step,
    delivery: Step,
}

impl Held {
    pub fn new(
        endpoint: Arc<Endpoint>,
        route: Route,
        operation: Operation,
        handle: Request,
    ) -> Self {
        Self {
            endpoint,
            route,
            rest: Some(operation),
            copy: None,
            posted: Vec::new(),
            handle,
            completion: Step::Held,
            delivery: Step::Held,
        }
    }

    pub fn complete(&mut self, copied_bytes: &mut u64) {
        if self.completion != Step::Held {
            return;
        }
        self.completion = Step::Ordered;
        match self.rest {
            None | Some(Operation::Put { payload: None, .. }) => {}
            Some(Operation::Put { payload: Some(payload), signal }) => {
                self.copy = self.copy_source(payload, MOST_COPIED_BYTES - *copied_bytes);
                *copied_bytes += self.copy.as_ref().map_or(0, |copy| copy.len() as u64);
                if self.copy.is_none() {
                    self.post(Operation::Put { payload: Some(payload), signal: None });
                    self.rest = signal.map(|_| Operation::Put { payload: None, signal });
                }
            }
            Some(fetch) => {
                self.rest = None;
                self.post(fetch);
            }
        }
    }

    fn copy_source(&self, payload: Payload, room: u64) -> Option<Vec<u8>> {
        let Payload { from: Source::Region(at), bytes, .. } = payload else { return None };
        (bytes <= room).then(|| self.endpoint.copy_of(Span { at, bytes }))?
    }

    pub fn deliver(&mut self, copied_bytes: &mut u64) {
        if self.delivery == Step::Held {
            self.delivery = Step::Ordered;
            *copied_bytes -= self.copy.as_ref().map_or(0, |copy| copy.len() as u64);
            self.rest.take().into_iter().for_each(|operation| self.post(operation));
        }
    }

    fn post(&mut self, operation: Operation) {
        let (copy, stream) = (self.copy.take(), self.route.stream());
        self.posted.push(self.endpoint.post_work(self.route.peer as usize, || {
            let mut work = operation.on_context(stream)?;
            // The orders' sequence is the schedule, so no signal may pass what they sent before it.
            work.signal = work.signal.map(|signal| Signal { strong: true, ..signal });
            if let (Verb::Write { data, .. }, Some(copy)) = (&mut work.verb, copy) {
                *data = Data::Inline(copy);
            }
            Ok(work)
        }));
    }

    /// Ends the steps that are over, and says whether one is still under way.
    pub fn review(&mut self, on_delivered: impl FnOnce()) -> bool {
        if !self.posted.iter().all(Request::is_over) {
            return true;
        }
        // First, so that whatever a kernel does on learning of the completion is later than this.
        if self.delivery == Step::Ordered {
            self.delivery = Step::Done;
            on_delivered();
        }
        if self.completion == Step::Ordered {
            self.completion = Step::Done;
            let has_failed = self.posted.iter().any(|it| it.status() == Status::Failed);
            self.handle.end(if has_failed { Status::Failed } else { Status::Done });
        }
        false
    }

    pub fn is_finished(&self) -> bool {
        self.completion == Step::Done && self.delivery == Step::Done
    }
}
