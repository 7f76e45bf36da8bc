//! A request, and the moments at which somebody learnt that it was over.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use gin_preload::check::event::Site;

use crate::check::analysis::order::{Doubts, Knowledge, Mark, Verdict};
use crate::check::steps::Request;

#[derive(Debug)]
pub struct Flight {
    pub request: Rc<Request>,
    /// Its poster's, when the kernel issued it.
    pub knowledge: Knowledge,
    pub is_delivered: Cell<bool>,
    /// When its peer first saw a word that announces it.
    pub arrival: OnceCell<Rc<Mark>>,
    /// When its peer last saw the signal of a barrier that is not known to fence puts, and that barrier's site.
    pub barrier: RefCell<Option<(Rc<Mark>, Site)>>,
    /// When its poster first saw a word that tells of its completion.
    pub completion: OnceCell<Rc<Mark>>,
    /// When its data was first read too early.
    pub presumed: OnceCell<Rc<Mark>>,
}

impl Flight {
    pub fn new(request: Rc<Request>, knowledge: Knowledge) -> Self {
        let (arrival, barrier, completion, presumed) = Default::default();
        Self {
            request,
            knowledge,
            is_delivered: false.into(),
            arrival,
            barrier,
            completion,
            presumed,
        }
    }

    /// The end of its writing.
    pub fn landing(&self) -> &OnceCell<Rc<Mark>> {
        if self.request.is_get() { &self.completion } else { &self.arrival }
    }

    /// Whether one who has `knowledge` knows that it has written its destination, or believes so by a
    /// mistake that has been found.
    pub fn has_written(&self, knowledge: &Knowledge) -> Verdict {
        either(self.is_readable(knowledge), || is_past(&self.presumed, knowledge))
    }

    /// Whether one who has `knowledge` truly knows that.
    pub fn is_readable(&self, knowledge: &Knowledge) -> Verdict {
        let after_barrier = || match &*self.barrier.borrow() {
            Some((mark, site)) => {
                let doubts = knowledge.follows(mark).err();
                let may_count = doubts.as_ref().is_none_or(|doubts| doubts.ends_by.is_some());
                Err(Doubts { fences: may_count.then_some(*site), ..Doubts::default() })
            }
            None => Err(Doubts::default()),
        };
        either(is_past(self.landing(), knowledge), after_barrier)
    }

    /// Likewise, that it has read its source. A put that has arrived has.
    pub fn has_read(&self, knowledge: &Knowledge) -> Verdict {
        either(is_past(&self.completion, knowledge), || self.has_written(knowledge))
    }
}

fn is_past(end: &OnceCell<Rc<Mark>>, knowledge: &Knowledge) -> Verdict {
    end.get().map_or(Err(Doubts::default()), |mark| knowledge.follows(mark))
}

fn either(first: Verdict, second: impl FnOnce() -> Verdict) -> Verdict {
    let Err(one) = first else { return Ok(()) };
    second().map_err(|other| Doubts {
        ends_by: one.ends_by.or(other.ends_by),
        fences: one.fences.or(other.fences),
        polls: None,
    })
}
