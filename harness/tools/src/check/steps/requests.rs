//! Puts a request of the NIC's in the program's terms, and checks its bounds.

use std::ops::Range;

use gin_nic::gate::{GroupId, Place, Posted, RequestId, Signalling, Transfer};
use gin_preload::check::event::DevComm;

use crate::check::finding::{Mistake, Object};
use crate::check::spans::{Bytes, bytes_at, overlap};
use crate::check::steps::job::Job;
use crate::check::steps::layout::{
    Area, CELL_BYTES, CONSUMED_BYTES, ContextPlace, Layout, bytes_of,
};
use crate::check::steps::step::{Issue, Movement, Party, Request, Signal};

/// The signals that are surely barriers'. Those of the resource list lie at one end or the other of
/// what follows the program's own.
pub(super) fn barrier_signals(dev_comm: &DevComm) -> Range<u32> {
    let DevComm { signals, signals_asked, signals_listed, .. } = *dev_comm;
    signals_asked.saturating_add(signals_listed)..signals.saturating_sub(signals_listed)
}

/// One request's two ends, and what is wrong with it.
pub(super) struct Reading<'a> {
    job: &'a Job,
    party: Party,
    peer: Party,
    group: GroupId,
    place: ContextPlace,
    pub flaws: Vec<(Mistake, Object)>,
}

impl<'a> Reading<'a> {
    /// `None` unless the request is on one of the program's own contexts.
    pub fn of(job: &'a Job, party: Party, posted: &Posted) -> Option<Self> {
        let layout = &job.processes[party].layout;
        let contexts = layout.contexts.get(&posted.route.contexts)?;
        let place = ContextPlace { index: posted.route.context as usize, ..contexts.owner? };
        layout.connection(place).contexts.get(place.index)?;
        let peer = job.member(contexts.group, posted.route.peer)?;
        Some(Self { job, party, peer, group: contexts.group, place, flaws: Vec::new() })
    }

    fn layout(&self, party: Party) -> &'a Layout {
        &self.job.processes[party].layout
    }

    /// The address that names the queue of a request to `peer`, and the queue's size.
    pub fn queue(&self, peer: u32) -> (u64, u32) {
        let context = self.layout(self.party).context(self.place);
        (context.consumed + u64::from(peer) * CONSUMED_BYTES, context.queue_size)
    }

    /// `after_put` is the put with no signal that the same thread has just made on this queue.
    pub fn request(
        &mut self,
        posted: &Posted,
        issue: Option<Issue>,
        after_put: Option<RequestId>,
    ) -> Request {
        let layout = self.layout(self.party);
        let (context, dev_comm) = (layout.context_number(self.place), layout.dev_comm(self.place));
        if context >= dev_comm.contexts {
            let object = Object::Context { rank: self.job.rank(self.party), context };
            self.flaws.push((Mistake::ContextNotAsked { asked: dev_comm.contexts }, object));
        }
        let movement = match posted.transfer {
            Transfer::None => None,
            Transfer::Put { from, to, bytes } => Some(self.movement(false, from, to, bytes)),
            Transfer::Get { from, to, bytes } => Some(self.movement(true, to, from, bytes)),
        };
        let counter = issue.and_then(|issue| issue.counter).filter(|&id| id < dev_comm.counters);
        Request {
            key: (self.party, posted.id),
            peer: self.peer,
            route: posted.route,
            context,
            issue,
            signal: posted.signal.map(|signal| self.signal(posted, signal, after_put)),
            movement,
            consumed: self.queue(posted.route.peer).0,
            counter: counter
                .map(|id| layout.context(self.place).counters + u64::from(id) * CELL_BYTES),
        }
    }

    fn movement(&mut self, is_get: bool, local: Place, remote: Place, bytes: u64) -> Movement {
        let (local, remote) =
            (self.in_window(self.party, local, bytes), self.in_window(self.peer, remote, bytes));
        Movement { is_get, bytes, local, remote }
    }

    /// The bytes of a window that a request names. The NIC knows only the whole allocation.
    fn in_window(&mut self, owner: Party, at: Place, count: u64) -> Option<Bytes> {
        let layout = self.layout(owner);
        let mut region = layout.regions.get(&(self.group, at.key))?.bytes.clone();
        if let Area::Window { shift } = layout.area(region.start) {
            region = bytes_at(region.start.wrapping_add(shift), region.end - region.start);
        }
        let bytes = bytes_at(region.start.saturating_add(at.offset), count);
        let windows =
            layout.windows.iter().filter(|(_, it)| !overlap(&bytes_of(it), &region).is_empty());
        if windows
            .clone()
            .any(|(_, it)| overlap(&bytes_of(it), &bytes) == bytes && !bytes.is_empty())
        {
            return Some(bytes);
        }
        // The owner may not yet have returned from registering the window that is meant.
        if layout.windows_made >= self.layout(self.party).windows_made {
            let below = windows.clone().filter(|(_, it)| it.address <= bytes.start);
            let (number, window) =
                below.max_by_key(|(_, it)| it.address).or(windows.clone().next())?;
            let (rank, offset) = (self.job.rank(owner), bytes.start.wrapping_sub(window.address));
            let object = Object::Window { rank, window: *number, offset, bytes: count };
            self.flaws.push((Mistake::PastWindow { window_bytes: window.bytes }, object));
        }
        None
    }

    fn signal(
        &mut self,
        posted: &Posted,
        signalling: Signalling,
        after_put: Option<RequestId>,
    ) -> Signal {
        let Signalling { cell, addend, is_strong } = signalling;
        let signal = Signal { cell: None, addend, is_strong, is_barrier: false, attached_to: None };
        let layout = self.layout(self.party);
        let first_signal = layout.connection(self.place).contexts[0].signals;
        match layout.regions.get(&(self.group, cell.key)) {
            Some(region) if region.bytes.start != first_signal => {
                Signal { cell: self.va_cell(cell), attached_to: after_put, ..signal }
            }
            _ => self.indexed(posted, cell, signal),
        }
    }

    fn va_cell(&mut self, cell: Place) -> Option<u64> {
        let bytes = self.in_window(self.peer, cell, CELL_BYTES)?;
        let mut windows = self.layout(self.peer).windows.iter();
        if !windows.any(|(_, it)| it.is_strict && bytes_of(it).contains(&bytes.start)) {
            self.flaws
                .push((Mistake::SignalWithoutStrictOrdering, self.job.name(self.peer, &bytes)?));
        }
        Some(bytes.start)
    }

    fn indexed(&mut self, posted: &Posted, cell: Place, signal: Signal) -> Signal {
        let layout = self.layout(self.party);
        let dev_comm = layout.dev_comm(self.place);
        let first = self.place.index as u64 * u64::from(dev_comm.signals);
        let id = (cell.offset / CELL_BYTES).saturating_sub(first) as u32;
        let is_reserved = barrier_signals(dev_comm).contains(&id);
        let is_barrier = is_reserved && self.may_be_barrier(posted, signal, id);
        if id >= dev_comm.signals || is_reserved && !is_barrier {
            let (rank, context) = (self.job.rank(self.peer), layout.context_number(self.place));
            let object = Object::Signal { rank, context, signal: id };
            self.flaws.push((Mistake::SignalNotAsked { asked: dev_comm.signals_asked }, object));
        }
        let region = self.layout(self.peer).regions.get(&(self.group, cell.key));
        let cell = region.and_then(|it| {
            Some(it.bytes.start.saturating_add(cell.offset)).filter(|at| it.bytes.contains(at))
        });
        // A barrier that fences puts promises what a strong signal does, whatever it sends.
        Signal { cell, is_barrier, is_strong: signal.is_strong || is_barrier, ..signal }
    }

    /// A barrier has a signal for each rank of its team, which only that rank raises, by a bare Inc.
    fn may_be_barrier(&self, posted: &Posted, signal: Signal, id: u32) -> bool {
        let layout = self.layout(self.party);
        let (dev_comm, ranks) = (layout.dev_comm(self.place), layout.context(self.place).ranks);
        let rank = self.job.processes[self.party].groups.get(&self.group).copied().unwrap_or(0);
        // No team that takes every so many ranks has two neighbours.
        let is_of_world = dev_comm.signals_listed == 0
            && rank.abs_diff(posted.route.peer) == 1
            && (dev_comm.signals - dev_comm.signals_asked).is_multiple_of(ranks);
        let is_own = !is_of_world || (id - dev_comm.signals_asked) % ranks == rank;
        posted.transfer == Transfer::None && signal.addend.is_none() && is_own
    }
}
