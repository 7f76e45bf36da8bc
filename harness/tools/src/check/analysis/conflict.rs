//! Two uses of the same bytes that nothing orders: which are legal, and what mistake the others are.

use std::rc::Rc;

use gin_preload::check::event::Site;

use crate::check::analysis::flight::Flight;
use crate::check::analysis::ledger::{Ledger, Subject};
use crate::check::analysis::news::News;
use crate::check::analysis::order::{Doubts, Mark, Verdict};
use crate::check::finding::{Action, Finding, Mistake, Side};
use crate::check::spans::{Bytes, bytes_at};
use crate::check::steps::{CELL_BYTES, Job, POLLED_BYTES, Party, WORD_BYTES};

pub enum User {
    Load(Rc<Mark>),
    Store(Rc<Mark>),
    Reset(Rc<Mark>),
    Request(Rc<Flight>),
}

impl User {
    fn site(&self) -> Option<Site> {
        match self {
            Self::Load(mark) | Self::Store(mark) | Self::Reset(mark) => mark.site,
            Self::Request(flight) => flight.request.issue.map(|issue| issue.site),
        }
    }

    fn side(&self, job: &Job) -> Side {
        let (mark, action) = match self {
            Self::Load(mark) => (mark, Action::Load),
            Self::Store(mark) => (mark, Action::Store),
            Self::Reset(mark) => (mark, Action::Reset),
            Self::Request(flight) => return job.side_of(&flight.request),
        };
        job.side(mark.kernel.party, mark.site, action)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hazard {
    /// The first reads what the second may not have written yet.
    ReadTooEarly,
    /// The first writes what the second, a request, may still have to read.
    SourceReused,
    /// The first writes what the second may not have read yet.
    Overwrites,
    BothWrite,
    ResetRaces,
    IncAndAddMixed,
}

pub struct Conflict {
    hazard: Hazard,
    first: User,
    second: User,
    bytes: Bytes,
    doubts: Doubts,
}

impl Conflict {
    pub fn of_reset(cell: u64, reset: &Rc<Mark>, update: &Rc<Flight>, doubts: Doubts) -> Self {
        let (first, bytes) = (User::Reset(reset.clone()), bytes_at(cell, CELL_BYTES));
        Self { hazard: Hazard::ResetRaces, first, second: request(update), bytes, doubts }
    }

    pub fn of_mixing(cell: u64, later: &Rc<Flight>, earlier: &Rc<Flight>) -> Self {
        let (first, second, bytes) = (request(later), request(earlier), bytes_at(cell, CELL_BYTES));
        Self { hazard: Hazard::IncAndAddMixed, first, second, bytes, doubts: Doubts::default() }
    }

    /// The bytes are those of `owner`, who has `news`.
    pub fn enter(self, ledger: &mut Ledger, owner: Party, news: &News, job: &Job) {
        let Self { hazard, first, second, bytes, doubts } = self;
        let mistake = match (hazard, &second) {
            (Hazard::ReadTooEarly, User::Request(it)) if it.request.is_get() => {
                Mistake::ReadBeforeGetLanded
            }
            (Hazard::ReadTooEarly, User::Request(it)) => {
                Mistake::ReadBeforeArrival { after: news.assurance(it) }
            }
            (Hazard::ReadTooEarly, _) => Mistake::GetBeforeStore,
            (Hazard::SourceReused, _) => Mistake::SourceReused,
            (Hazard::Overwrites, _) => Mistake::OverwritesRead,
            (Hazard::BothWrite, _) => Mistake::UnorderedWrites,
            (Hazard::ResetRaces, _) => Mistake::ResetRaces,
            (Hazard::IncAndAddMixed, _) => Mistake::IncAndAddMixed,
        };
        let subject = match hazard {
            Hazard::ResetRaces | Hazard::IncAndAddMixed => {
                Subject::other(mistake, first.site(), second.site())
            }
            _ => Subject::race(first.site(), second.site()),
        };
        let may_stand = ledger.enter(subject, doubts, || {
            let sides = vec![first.side(job), second.side(job)];
            Finding { mistake, object: job.name(owner, &bytes), sides, times: 1 }
        });
        // The reader takes the data to be there. Going along with that spares findings that only follow.
        if let (true, Hazard::ReadTooEarly, User::Load(mark), User::Request(writer)) =
            (may_stand, hazard, first, second)
        {
            writer.presumed.get_or_init(|| mark);
        }
    }
}

/// Gathers the conflicts over some bytes.
pub struct Judge<'a> {
    pub conflicts: &'a mut Vec<Conflict>,
    pub bytes: Bytes,
}

impl Judge<'_> {
    pub fn unless(&mut self, verdict: Verdict, conflict: impl FnOnce() -> (Hazard, User, User)) {
        if let Err(doubts) = verdict {
            let ((hazard, first, second), bytes) = (conflict(), self.bytes.clone());
            self.conflicts.push(Conflict { hazard, first, second, bytes, doubts });
        }
    }
}

pub fn request(flight: &Rc<Flight>) -> User {
    User::Request(flight.clone())
}

pub fn race(reader: User, writer: &Rc<Flight>, wanted_older_data: bool) -> (Hazard, User, User) {
    if wanted_older_data {
        (Hazard::Overwrites, request(writer), reader)
    } else {
        (Hazard::ReadTooEarly, reader, request(writer))
    }
}

/// Whether a load that races with `writer` is taken for a poll, though its site never spins. A poll of
/// a larger put would have to spin while the schedule holds that back.
pub fn may_poll(is_strong: bool, load: &Mark, writer: &Flight, holds: bool) -> bool {
    let is_small = writer.request.bytes() <= POLLED_BYTES;
    match is_strong {
        true => is_small || !holds || writer.is_delivered.get(),
        // The host may copy a whole window, with a progress word in it.
        false => is_small && load.site.is_none() && writer.request.signal.is_none(),
    }
}

/// Whether it does not matter which of two requests lands last: each is one word, or both carry the
/// same bytes.
pub fn may_both_write(earlier: &Flight, later: &Flight, unchanged_since: u64) -> bool {
    let path = |flight: &Flight| {
        let ((owner, from), (_, to)) = (flight.request.source()?, flight.request.destination()?);
        Some((owner, to.start.wrapping_sub(from.start)))
    };
    let is_repeat = path(earlier).is_some_and(|it @ (owner, _)| {
        path(later) == Some(it) && unchanged_since <= earlier.knowledge.tick(owner)
    });
    is_repeat || earlier.request.bytes().max(later.request.bytes()) <= WORD_BYTES
}
